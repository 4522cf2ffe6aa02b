//! The duties of PID 1.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Command;

use nix::sys::signal::kill;

use crate::support::*;

/// Each subshell leaves an orphan. They all die at once, when the pipe that they read is closed.
const ORPHANS: &str = r#"mkfifo pipe; exec 3<>pipe 4<pipe
i=0; while [ $i -lt 1000 ]; do (cat <&4 3>&- >/dev/null &); i=$((i+1)); done
echo orphans made; until [ -e release ]; do sleep 0.02; done; exec 3>&- 4<&-"#;

fn all_orphans_are_reaped(member: &Member) {
    member.logs(&["orphans made"]);
    assert_eq!(children_of(member.pid()).len(), 1001);
    fs::write(member.home.join("release"), "").unwrap();
    until("only the main child is left", || children_of(member.pid()).len() == 1);
}

#[test]
fn a_thousand_orphans_of_etcd_leave_no_zombie() {
    let mut cluster = Cluster::plain(1);
    cluster[0].wrap_etcd(&format!("[ \"$1\" = --version ] || {{ {ORPHANS}; }}")).start();
    all_orphans_are_reaped(&cluster[0]);
    cluster.settles(0..1);
}

#[test]
fn a_thousand_orphans_of_another_command_leave_no_zombie() {
    let mut cluster = Cluster::plain(1);
    cluster[0].arguments = vec!["sh".into(), "-c".into(), format!("{ORPHANS}; exec sleep 600")];
    all_orphans_are_reaped(cluster[0].start());
}

#[test]
fn it_adopts_orphans_when_it_is_not_pid_1() {
    // The orphan outlives its parent, and then names its new one.
    let orphan = r#"while kill -0 $1 2>/dev/null; do sleep 0.01; done; cut -d' ' -f4 /proc/$$/stat"#;
    let script = r#"echo $PPID; sh -c 'sh -c "$0" sh $$ &' "$0" | cat"#;
    let ran = Ran::of(Command::new(INIT).args(["sh", "-c", script, orphan])).succeeds();
    let pids: Vec<_> = ran.out.lines().collect();
    assert_eq!(pids, [pids[0]; 2]);
}

#[test]
fn a_crash_is_mirrored() {
    let mut cluster = Cluster::plain(1);
    // Go turns SIGABRT into a stack dump and status 2.
    for (signal, expected) in [(SIGKILL, 137), (Signal::SIGABRT, 2)] {
        cluster.form(1);
        kill(cluster[0].etcd_pid(), signal).unwrap();
        assert_eq!(cluster[0].exit_code(), expected);
    }
    assert_eq!(cluster[0].wrap_etcd("[ \"$1\" = --version ] || exit 42").start().exit_code(), 42);
}

#[test]
fn a_joiner_whose_etcd_can_never_start_gives_up() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    assert_eq!(cluster.list(0..2)[1].wrap_etcd("exit 42").start().exit_code(), 42);
    cluster[1].logs(&["failed to join 5 times"]);
}

crate::on_each_version!(a_requested_stop_exits_0);

fn a_requested_stop_exits_0(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    for signal in [SIGTERM, Signal::SIGINT] {
        cluster.form(1);
        cluster[0].signal(signal);
        assert_eq!(cluster[0].exit_code(), 0);
        assert!(!cluster[0].log().contains("was killed"));
    }
}

#[test]
fn an_etcd_that_does_not_stop_is_killed_at_the_deadline() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_INIT_STOP_TIMEOUT", "200ms").form(1);
    freeze(cluster[0].etcd_pid());
    cluster[0].stop(SIGTERM);
    cluster[0].logs(&["did not stop within 200ms"]);
}

/// etcd can spend a second of its stop on a connection that is open to its peer port.
#[test]
fn a_stop_closes_the_connection_to_the_peer_port() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_INIT_STOP_TIMEOUT", "1h").form_until_ready(1);
    let peer_port = format!("{}:{PEER_PORT}", cluster[0].address);
    let is_connected = || {
        let sockets = Ran::of(Command::new("ss").args(["-Htn", "state", "established", "dst", &peer_port]));
        !sockets.succeeds().out.is_empty()
    };
    until("the init is connected", is_connected);

    // A frozen etcd closes nothing itself.
    let etcd = cluster[0].etcd_pid();
    freeze(etcd);
    cluster[0].signal(SIGTERM);
    until("the init has closed its connection", || !is_connected());

    kill(etcd, Signal::SIGCONT).unwrap();
    assert_eq!(cluster[0].exit_code(), 0);
}

#[test]
fn sigterm_ends_a_wait_without_finishing_the_question_in_flight() {
    let mut cluster = Cluster::plain(2);
    let mute_peer = cluster.listen(&cluster[1].address, PEER_PORT);
    cluster[0].start();
    let _question = mute_peer.accept().unwrap();
    cluster[0].stop(SIGTERM);
    assert!(!cluster[0].log().contains("no answer in time"), "{}", cluster[0].log());
    assert!(!cluster[0].has_data());
}

#[test]
fn other_signals_reach_the_child() {
    let traps = "trap 'echo got HUP' HUP; trap 'exit 9' USR1; echo trapping; while :; do sleep 0.02; done";
    let mut cluster = Cluster::plain(1);
    cluster[0].wrap_etcd(traps);
    cluster[1].arguments = vec!["sh".into(), "-c".into(), traps.into()];
    for member in &mut cluster.members[..2] {
        member.start().logs(&["trapping"]);
        member.signal(Signal::SIGHUP);
        member.logs(&["got HUP"]);
        member.signal(Signal::SIGUSR1);
        assert_eq!(member.exit_code(), 9);
    }
}

#[test]
fn other_commands_run_unchecked_and_give_their_status() {
    let mut cluster = Cluster::plain(1);
    let member = cluster[0].set("ETCD_SNAPSHOT_COUNT", "many");
    assert_eq!(member.run(&["sh", "-c", "echo $ETCD_SNAPSHOT_COUNT"]).succeeds().out, "many\n");
    assert_eq!(member.run(&["--", "sh", "-c", "exit 3"]).code, 3);
    assert_eq!(member.run(&["sh", "-c", "kill $$"]).code, 143);
    assert_eq!(member.run(&["no-such-command"]).code, 127);
    let etcd = etcd_tool(main_etcd(), "etcd");
    assert!(member.run(&[etcd.to_str().unwrap(), "grpc-proxy"]).succeeds().out.contains("grpc-proxy"));
    assert_eq!(member.run(&["/etc/hosts"]).code, 126);
}

#[test]
fn another_command_gets_the_terminal() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let script = "trap 'exit 7' INT; read line; echo \"read $line\"; while :; do sleep 0.02; done";
    let mut command = Command::new("setsid");
    command
        .args(["--ctty", INIT, "sh", "-c", script])
        .stdin(terminal.slave.try_clone().unwrap())
        .stdout(terminal.slave);
    let mut init = command.spawn().unwrap();

    let mut keyboard = File::from(terminal.master);
    nix::fcntl::fcntl(&keyboard, nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK)).unwrap();
    keyboard.write_all(b"hello\n").unwrap();
    let mut screen = Vec::new();
    until("the command reads the terminal", || {
        let _would_block = keyboard.read_to_end(&mut screen);
        String::from_utf8_lossy(&screen).contains("read hello")
    });
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(init.wait().unwrap().code(), Some(7));
}

#[test]
fn etcd_gets_only_the_variables_that_it_needs() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Password);
    let passed = [("ETCD_UNSUPPORTED_ARCH", "arm64"), ("GOMAXPROCS", "3"), ("TZ", "UTC")];
    passed.iter().for_each(|(name, value)| _ = cluster.set(name, value));
    cluster.set("NOTIFY_SOCKET", "/nonexistent").set("ETCDCTL_USER", "root:x").form(1);

    let environment = fs::read_to_string(format!("/proc/{}/environ", cluster[0].etcd_pid())).unwrap();
    let is_of_interest = |pair: &&str| ["ETCD", "NOTIFY", "GOMAX", "TZ"].iter().any(|prefix| pair.starts_with(prefix));
    let mut found: Vec<_> = environment.split('\0').filter(is_of_interest).collect();
    found.sort();
    assert_eq!(found, passed.map(|(name, value)| format!("{name}={value}")));
}

#[test]
fn only_an_etcd_that_is_blind_to_the_cpu_limit_is_given_gomaxprocs() {
    // With one core, no limit is below the machine's.
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    for (version, expected) in [("3.5.16", has_cores.then_some("1")), (main_etcd(), None)] {
        let mut cluster = Cluster::new(1, version, Security::Plain);
        // A limit of 1.5 CPUs, as both versions of cgroups show it. Only the member's mount namespace has these files.
        cluster[0].prelude = r#"mount -t tmpfs tmpfs /sys/fs/cgroup
            for group in $(cut -d: -f3 /proc/self/cgroup); do
                one=/sys/fs/cgroup/cpu$group two=/sys/fs/cgroup$group
                mkdir -p "$one" "$two"
                echo 150000 >"$one/cpu.cfs_quota_us"; echo 100000 >"$one/cpu.cfs_period_us"
                echo cpu >"$two/cgroup.controllers"; echo 150000 100000 >"$two/cpu.max"
            done"#
            .into();
        cluster.form(1);
        let environment = fs::read_to_string(format!("/proc/{}/environ", cluster[0].etcd_pid())).unwrap();
        assert_eq!(environment.split('\0').find_map(|pair| pair.strip_prefix("GOMAXPROCS=")), expected, "{version}");
    }
}

#[test]
fn an_ordinary_restart_runs_etcd_once() {
    let mut cluster = Cluster::plain(1);
    cluster[0].wrap_etcd("echo \"$1\" >>calls").set("ETCD_EXPERIMENTAL_COMPACTION_BATCH_LIMIT", "500");
    cluster.form(1);
    until("the version is stored", || cluster[0].data_dir().join("etcd-init/etcd-binary.json").exists());
    fs::remove_file(cluster.stop(0..1, SIGTERM)[0].home.join("calls")).unwrap();
    cluster.form(1);
    assert_eq!(fs::read_to_string(cluster[0].home.join("calls")).unwrap(), "--config-file\n");
}
