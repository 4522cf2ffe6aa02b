//! What the init costs, beside etcd and its tools in the same run. Names of parts select them.

mod changing;
mod running;
mod snapshots;
mod starting;
#[path = "../tests/support/mod.rs"]
mod support;

/// Runs of whatever waits on raft's election timer, which is random over a second.
const ELECTIONS: usize = 21;

/// Which side of a comparison.
#[derive(Clone, Copy, PartialEq)]
enum Entrypoint {
    Init,
    Bare,
}

impl Entrypoint {
    fn start(self, member: &mut support::Member) {
        match self {
            Self::Init => member.start(),
            Self::Bare => member.start_bare(),
        };
    }

    fn start_all(self, members: &mut [support::Member]) {
        members.iter_mut().for_each(|member| self.start(member));
    }

    /// Three members that all serve.
    fn form(self) -> support::Cluster {
        let mut cluster = support::Cluster::plain(3);
        self.start_all(&mut cluster.members[..3]);
        cluster.settles(0..3);
        if self == Self::Init {
            cluster.members[..3].iter().for_each(support::Member::becomes_ready);
        }
        cluster
    }
}

fn main() {
    let parts: [(&str, fn()); 12] = [
        ("launch", starting::launch),
        ("boot", starting::boot),
        ("restart", starting::restart),
        ("power", starting::power_cycle),
        ("roll", starting::roll),
        ("replace", changing::replace),
        ("grow", changing::grow),
        ("recover", changing::recover),
        ("throughput", running::throughput),
        ("idle", running::idle),
        ("probe", running::probe),
        ("snapshot", snapshots::save_and_restore),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("etcd {}; median (least to most)", support::NEWEST);
    row("", "etcd-init", "etcd, etcdctl or etcdutl", "target");
    parts
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
        .for_each(|(_, part)| part());
}

fn row(what: &str, init: &str, bare: &str, target: &str) {
    println!("{what:56}{init:32}{bare:32}{target}");
}

/// Alternates the two, so that a drift of the machine hits both alike.
fn compare<const N: usize>(
    runs: usize,
    rows: [(&str, &str, &str); N],
    mut measure: impl FnMut(Entrypoint) -> [f64; N],
) {
    let samples: Vec<_> = (0..runs).map(|_| [Entrypoint::Init, Entrypoint::Bare].map(&mut measure)).collect();
    for (index, (what, unit, target)) in rows.into_iter().enumerate() {
        let [init, bare] = [0, 1].map(|side| {
            let mut values: Vec<_> = samples.iter().map(|sample| sample[side][index]).collect();
            values.sort_by(f64::total_cmp);
            format!("{:.2} {unit} ({:.2} to {:.2})", values[runs / 2], values[0], values[runs - 1])
        });
        row(what, &init, &bare, target);
    }
}

/// The seconds from `started` until each of these members has taken a write, soonest first.
fn until_each_serves(
    cluster: &support::Cluster,
    members: std::ops::Range<usize>,
    started: std::time::Instant,
) -> Vec<f64> {
    let serves = |index| {
        let url = cluster[index].client_url();
        // A write that is lost in a change of leader is held for 7 s, and a read is not.
        support::eventually("a read", || cluster.access.read(url, "none"));
        support::eventually("a write", || cluster.access.put(url, "key", "value"));
        started.elapsed().as_secs_f64()
    };
    let mut seconds: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = members.map(|index| scope.spawn(move || serves(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    seconds.sort_by(f64::total_cmp);
    if std::env::var("BENCH_LOGS_ABOVE").is_ok_and(|limit| seconds[seconds.len() - 1] > limit.parse().unwrap()) {
        cluster.show_logs();
    }
    seconds
}

/// Runs a command that must succeed. Gives its seconds, and its seconds of CPU.
fn cost_of(command: &mut std::process::Command) -> [f64; 2] {
    use nix::libc;
    use std::process::Stdio;
    let started = std::time::Instant::now();
    #[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
    let pid = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().id() as i32;
    let mut status = 0;
    // SAFETY: rusage is plain numbers, and both outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    [started.elapsed().as_secs_f64(), seconds(usage.ru_utime) + seconds(usage.ru_stime)]
}

/// With no namespace, whose set-up would be counted.
fn init_command(member: &support::Member, arguments: &[&str]) -> std::process::Command {
    let mut command = std::process::Command::new(support::init_under_test());
    command.env_clear().envs(&member.env).args(arguments);
    command
}

/// `etcdctl` or `etcdutl`, with none of this process's variables.
fn tool_command(name: &str, arguments: &[&str]) -> std::process::Command {
    let mut command = std::process::Command::new(support::etcd_tool(support::NEWEST, name));
    command.env_clear().args(arguments);
    command
}

/// With the revision bump that the init gives a restore.
fn restore_command(snapshot: &str, data_dir: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    let mut etcdutl = tool_command("etcdutl", &["snapshot", "restore", snapshot]);
    etcdutl.args(["--bump-revision=1000000000", "--mark-compacted", "--data-dir"]).arg(data_dir);
    etcdutl
}
