//! Ways to time a cluster or a command.

use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::libc;

use crate::support::*;

/// When the first and the last of some members took a write, in seconds.
pub struct Served {
    pub first: f64,
    pub last: f64,
}

pub fn until_each_serves(cluster: &Cluster, members: Range<usize>, started: Instant) -> Served {
    let until_serves = |index: usize| {
        let url = cluster[index].client_url();
        // A read goes first, since etcd holds a write for 7 s if a change of leader loses it.
        eventually("a read", || cluster.access.read(url, "none"));
        eventually("a write", || cluster.access.put(url, "key", "value"));
        started.elapsed().as_secs_f64()
    };
    let mut seconds = Vec::new();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for index in members {
            threads.push(scope.spawn(move || until_serves(index)));
        }
        for thread in threads {
            seconds.push(thread.join().unwrap());
        }
    });
    seconds.sort_by(f64::total_cmp);
    let served = Served { first: seconds[0], last: seconds[seconds.len() - 1] };
    if std::env::var("BENCH_LOGS_ABOVE").is_ok_and(|limit| served.last > limit.parse().unwrap()) {
        cluster.show_logs();
    }
    served
}

pub struct Cost {
    pub elapsed: Duration,
    pub cpu: Duration,
}

/// Runs a command that must succeed.
pub fn cost_of(command: &mut Command) -> Cost {
    cost_with_exit_code(command, 0)
}

/// Runs a command that must exit with `code`.
pub fn cost_with_exit_code(command: &mut Command, code: i32) -> Cost {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let started = Instant::now();
    #[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
    let pid = command.spawn().unwrap().id() as i32;
    let mut status = 0;
    // SAFETY: rusage is plain numbers, and it and `status` outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    let elapsed = started.elapsed();
    assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == code, "{command:?} has wait status {status}");
    Cost { elapsed, cpu: duration(usage.ru_utime) + duration(usage.ru_stime) }
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
