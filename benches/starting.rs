//! Starts and restarts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use chrono::DateTime;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::ELECTIONS;
use crate::measure::{milliseconds, until_each_serves};
use crate::side::{Both, Side, command_as};
use crate::support::*;
use crate::table::{Row, compare};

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
    stop_and_time_launches(&mut cluster[0], "launch to etcd's exec, with data");

    cluster.form(1);
    cluster.fill(0, LARGE_DB_MIB);
    stop_and_time_launches(&mut cluster[0], "launch to etcd's exec, with a 2 GiB db");

    let row = Row { what: "launch to etcd's exec, first single member", unit: "ms", target: "at most 50 ms" };
    compare(LAUNCHES, [row], |side| {
        let _may_be_missing = std::fs::remove_dir_all(cluster[0].data_dir());
        [milliseconds(until_exec(&cluster[0], side))]
    });
}

fn stop_and_time_launches(member: &mut Member, what: &str) {
    member.stop(SIGTERM);
    nix::unistd::sync();
    let row = Row { what, unit: "ms", target: "at most 5 ms" };
    compare(LAUNCHES, [row], |side| [milliseconds(until_exec(member, side))]);
}

/// A spawn returns once its exec has succeeded, and the init logs right after its own. The time in
/// that line counts, since this process may wait for a core before it reads the line.
fn until_exec(member: &Member, side: Side) -> Duration {
    let program = side.init().unwrap_or_else(|| etcd_tool(main_etcd(), "etcd"));
    let mut command = command_as(member, &program, &[]);
    command.stderr(Stdio::piped());
    let started = SystemTime::now();
    let mut process = command.spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let execed = if side.is_bare() {
        SystemTime::now()
    } else {
        let line = lines.find(|line| line.contains("Started etcd")).unwrap();
        DateTime::parse_from_rfc3339(line.split(' ').next().unwrap()).unwrap().into()
    };
    kill(Pid::from_raw(process.id() as i32), SIGTERM).unwrap();
    process.wait().unwrap();
    execed.duration_since(started).unwrap()
}

pub fn boot() {
    let rows = [
        Row { what: "first boot of three: to the first write", unit: "s", target: "at most 1 s above" },
        Row { what: "first boot of three: until all vote and serve", unit: "s", target: "at most 1 s above" },
    ];
    compare(ELECTIONS, rows, |side| {
        let mut cluster = Cluster::plain(3);
        let started = Instant::now();
        side.start_all(&mut cluster.members[..3]);
        let served = until_each_serves(&cluster, 0..3, started);
        [served.first, served.last]
    });
}

pub fn restart() {
    let mut clusters = Both::new(Side::new_cluster);
    let row = |what| Row { what, unit: "s", target: "at most 0.1 s above" };
    compare(RESTARTS, [row("stop of a follower"), row("its restart, until it serves")], |side| {
        let cluster = clusters.of(side);
        let follower = (cluster.leader(3) + 1) % 3;
        let stop = seconds_to_stop(&mut cluster[follower]);
        let started = Instant::now();
        side.start(&mut cluster[follower]);
        [stop, until_each_serves(cluster, follower..follower + 1, started).last]
    });
    compare(RESTARTS, [row("stop of the leader")], |side| {
        let cluster = clusters.of(side);
        let leader = cluster.leader(3);
        let stop = seconds_to_stop(&mut cluster[leader]);
        side.start(&mut cluster[leader]);
        cluster.settles(0..3);
        [stop]
    });
}

fn seconds_to_stop(member: &mut Member) -> f64 {
    // Finding the pid walks /proc, which must not be counted.
    let init = member.pid();
    let started = Instant::now();
    kill(init, SIGTERM).unwrap();
    member.exit_code();
    started.elapsed().as_secs_f64()
}

pub fn power_cycle() {
    let mut clusters = Both::new(Side::new_cluster);
    let row = Row { what: "power cycle of three, to the first write", unit: "s", target: "at most 0.1 s above" };
    compare(3 * ELECTIONS, [row], |side| {
        let cluster = clusters.of(side);
        cluster.stop(0..3, SIGKILL);
        let started = Instant::now();
        side.start_all(&mut cluster.members[..3]);
        [until_each_serves(cluster, 0..3, started).first]
    });
}

pub fn roll() {
    let row = Row { what: "rolling restart: longest write stall", unit: "ms", target: "within 100 ms of bare" };
    compare(ROLLS, [row], |side| {
        let mut cluster = side.new_cluster();
        let urls = cluster.members[..3].iter().map(|member| member.client_url().to_owned()).collect();
        let writer = Writer::with_patience(cluster.access.clone(), urls, WRITE_PATIENCE);
        for index in 0..3 {
            writer.makes_progress();
            cluster[index].signal(SIGTERM);
            cluster[index].exit_code();
            side.start(&mut cluster[index]);
            cluster.settles(0..3);
        }
        writer.makes_progress();
        let writes = writer.finish();
        let longest = writes.windows(2).map(|pair| pair[1].at - pair[0].at).max().unwrap();
        [milliseconds(longest)]
    });
}
