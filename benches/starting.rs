//! Starts and restarts.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use chrono::DateTime;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::support::*;
use crate::{ELECTIONS, Entrypoint, compare, until_each_serves};

const LAUNCHES: usize = 31;
const RESTARTS: usize = 21;
const LARGE_DB_MIB: usize = 2048;
const ROLLS: usize = 7;
/// A write that takes longer goes to the next member, so this bounds what the client adds to a stall.
const WRITE_PATIENCE: Duration = Duration::from_millis(50);

pub fn launch() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_QUOTA_BACKEND_BYTES", "8000000000").form(1);
    until("the version is stored", || cluster[0].data_dir().join("etcd-init/etcd-binary.json").exists());
    for (what, mebibytes) in [("with data", 0), ("with a 2 GiB db", LARGE_DB_MIB)] {
        if !cluster[0].is_started() {
            cluster.form(1);
        }
        cluster.fill(0, mebibytes);
        cluster.stop(0..1, SIGTERM);
        nix::unistd::sync();
        compare(LAUNCHES, [(&format!("launch to etcd's exec, {what}"), "ms", "at most 10 ms")], |entrypoint| {
            [until_exec(&cluster[0], entrypoint)]
        });
    }
    let member = &cluster[0];
    compare(LAUNCHES, [("launch to etcd's exec, first single member", "ms", "at most 50 ms")], |entrypoint| {
        let _may_be_missing = std::fs::remove_dir_all(member.data_dir());
        [until_exec(member, entrypoint)]
    });
}

/// With no namespace, whose set-up would be counted. A spawn returns once its exec has succeeded,
/// and the init logs right after its own. The line's time counts, as its reader may wait for a core.
fn until_exec(member: &Member, entrypoint: Entrypoint) -> f64 {
    let mut command =
        Command::new(if entrypoint == Entrypoint::Init { init_under_test() } else { etcd_tool(NEWEST, "etcd") });
    command.env_clear().envs(&member.env).stderr(Stdio::piped());
    let started = SystemTime::now();
    let mut process = command.spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let execed = match entrypoint {
        Entrypoint::Bare => SystemTime::now(),
        Entrypoint::Init => {
            let line = lines.find(|line| line.contains("Started etcd")).unwrap();
            DateTime::parse_from_rfc3339(line.split(' ').next().unwrap()).unwrap().into()
        }
    };
    kill(Pid::from_raw(process.id() as i32), SIGTERM).unwrap();
    process.wait().unwrap();
    execed.duration_since(started).unwrap().as_secs_f64() * 1e3
}

pub fn boot() {
    let rows = [
        ("first boot of three: to the first write", "s", "at most 1 s above"),
        ("first boot of three: until all vote and serve", "s", "at most 1 s above"),
    ];
    compare(ELECTIONS, rows, |entrypoint| {
        let (mut cluster, started) = (Cluster::plain(3), Instant::now());
        entrypoint.start_all(&mut cluster.members[..3]);
        let seconds = until_each_serves(&cluster, 0..3, started);
        [seconds[0], seconds[2]]
    });
}

pub fn restart() {
    let mut clusters = [Entrypoint::Init, Entrypoint::Bare].map(Entrypoint::form);
    let rows = [
        ("stop of a follower", "s", "at most 0.1 s above"),
        ("its restart, until it serves", "s", "at most 0.1 s above"),
    ];
    compare(RESTARTS, rows, |entrypoint| {
        let cluster = &mut clusters[entrypoint as usize];
        let follower = (cluster.leader(3) + 1) % 3;
        let stop = seconds_to_stop(&mut cluster[follower]);
        let started = Instant::now();
        entrypoint.start(&mut cluster[follower]);
        [stop, until_each_serves(cluster, follower..follower + 1, started)[0]]
    });
    compare(RESTARTS, [("stop of the leader", "s", "at most 0.1 s above")], |entrypoint| {
        let cluster = &mut clusters[entrypoint as usize];
        let leader = cluster.leader(3);
        let stop = seconds_to_stop(&mut cluster[leader]);
        entrypoint.start(&mut cluster[leader]);
        cluster.settles(0..3);
        [stop]
    });
}

fn seconds_to_stop(member: &mut Member) -> f64 {
    let (init, started) = (member.pid(), Instant::now());
    kill(init, SIGTERM).unwrap();
    member.exit_code();
    started.elapsed().as_secs_f64()
}

pub fn power_cycle() {
    let mut clusters = [Entrypoint::Init, Entrypoint::Bare].map(Entrypoint::form);
    compare(3 * ELECTIONS, [("power cycle of three, to the first write", "s", "at most 0.1 s above")], |entrypoint| {
        let cluster = clusters[entrypoint as usize].stop(0..3, SIGKILL);
        let started = Instant::now();
        entrypoint.start_all(&mut cluster.members[..3]);
        [until_each_serves(cluster, 0..3, started)[0]]
    });
}

pub fn roll() {
    compare(ROLLS, [("rolling restart: longest write stall", "ms", "within 100 ms of bare")], |entrypoint| {
        let mut cluster = entrypoint.form();
        let urls = cluster.members[..3].iter().map(|member| member.client_url().to_owned()).collect();
        let writer = Writer::with_patience(cluster.access.clone(), urls, WRITE_PATIENCE);
        for index in 0..3 {
            writer.makes_progress();
            cluster[index].signal(SIGTERM);
            cluster[index].exit_code();
            entrypoint.start(&mut cluster[index]);
            cluster.settles(0..3);
        }
        writer.makes_progress();
        let longest = writer.finish().windows(2).map(|pair| pair[1].at - pair[0].at).max().unwrap();
        [longest.as_secs_f64() * 1e3]
    });
}
