//! Tells peers whether this member's etcd is at work, and how much room its volume has. Nothing is measured unasked.

use std::cell::Cell;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use nix::unistd::Pid;

use super::{Restart, TaskContext};
use crate::peers::vitals::{Scope, Vitals, VolumeVitals};
use crate::util::files::free_bytes;

/// Use is judged over at least this long, which spans the pauses of a throttled process.
const WINDOW: Duration = Duration::from_secs(4);
/// etcd is busy above one part in this many of a core. Go's timers take less in an etcd that hangs, and the lowest CPU
/// limit that a cgroup gives by default is twice as much.
const BUSY_CORE_DIVISOR: u32 = 200;

pub async fn answer(shared: &TaskContext) -> Option<Restart> {
    let identity = *shared.identity.wait().await;
    let meter = Meter::since(shared.launched_at);
    let observe = async |scope| {
        let volume = match scope {
            Scope::Etcd => None,
            Scope::EtcdAndVolume => {
                let look = shared.etcd.glance_at_disk(|data_dir| VolumeVitals {
                    free_bytes: free_bytes(&data_dir.path),
                    copied_bytes: data_dir.defragmented_bytes(),
                });
                look.await
            }
        };
        let is_busy = meter.is_busy(Usage::of(shared.etcd.pid()));
        let awaits_restart = shared.context.status.credentials.pending_restart.borrow().is_some();
        Vitals { is_busy, is_starting: !shared.client_port_open.initialized(), awaits_restart, volume }
    };
    match shared.context.peers.answer_vitals(identity, observe).await {}
}

/// What a process has used since it started.
#[derive(Clone, Copy)]
struct Usage {
    at: Instant,
    cpu: Duration,
    disk_bytes: u64,
}

impl Usage {
    /// With its descendants, as a wrapper script may stand in front of etcd.
    fn of(pid: Pid) -> Self {
        let mut usage = Self { at: Instant::now(), cpu: Duration::ZERO, disk_bytes: 0 };
        let mut pids = vec![pid];
        while let Some(pid) = pids.pop() {
            let read = |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
            usage.cpu += ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now).map_or(Duration::ZERO, Duration::from);
            usage.disk_bytes += disk_bytes_in(&read("io"));
            let children = read(&format!("task/{pid}/children"));
            pids.extend(children.split_whitespace().filter_map(|child| child.parse().ok()).map(Pid::from_raw));
        }
        usage
    }
}

/// The file's other counters take in sockets and pipes too.
fn disk_bytes_in(counters: &str) -> u64 {
    let bytes =
        |line: &str| line.strip_prefix("read_bytes: ").or(line.strip_prefix("write_bytes: "))?.parse::<u64>().ok();
    counters.lines().filter_map(bytes).sum()
}

struct Meter {
    baseline: Cell<Usage>,
    /// Becomes the baseline once it is a window old.
    next_baseline: Cell<Usage>,
}

impl Meter {
    fn since(launch: Instant) -> Self {
        let nothing = Usage { at: launch, cpu: Duration::ZERO, disk_bytes: 0 };
        Self { baseline: Cell::new(nothing), next_baseline: Cell::new(nothing) }
    }

    /// After a long time with no question, the first answers cover all of that time.
    fn is_busy(&self, now: Usage) -> bool {
        if now.at - self.next_baseline.get().at >= WINDOW {
            self.baseline.set(self.next_baseline.replace(now));
        }
        let before = self.baseline.get();
        now.disk_bytes > before.disk_bytes
            || now.cpu.saturating_sub(before.cpu) * BUSY_CORE_DIVISOR > now.at - before.at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks once a second for a minute, and gives the last second in which it was busy.
    fn last_busy_second(usage_at: impl Fn(u64) -> (Duration, u64)) -> Option<u64> {
        let launch = Instant::now();
        let meter = Meter::since(launch);
        let is_busy = |second: &u64| {
            let (cpu, disk_bytes) = usage_at(*second);
            meter.is_busy(Usage { at: launch + Duration::from_secs(*second), cpu, disk_bytes })
        };
        (1..=60).filter(is_busy).max()
    }

    #[test]
    fn ten_millicores_or_a_slow_disk_are_busy_and_timers_are_not() {
        assert_eq!(last_busy_second(|second| (Duration::from_millis(10 * second), 0)), Some(60));
        assert_eq!(last_busy_second(|second| (Duration::ZERO, second / 3 * 4096)), Some(60));
        assert_eq!(last_busy_second(|second| (Duration::from_millis(2 * second), 0)), None);
    }

    #[test]
    fn work_that_has_stopped_is_forgotten_within_two_windows() {
        assert_eq!(last_busy_second(|second| (Duration::from_secs(second.min(21)), second.min(21))), Some(27));
    }

    #[test]
    fn only_the_disks_bytes_count() {
        let counters = "rchar: 100\nwchar: 200\nread_bytes: 1\nwrite_bytes: 2\ncancelled_write_bytes: 400\n";
        assert_eq!(disk_bytes_in(counters), 3);
    }
}
