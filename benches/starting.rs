//! Starts and restarts.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::support::*;
use crate::{Entrypoint, compare};

const LAUNCHES: usize = 31;
/// Raft's election timer is random, and spreads a first boot over a second.
const BOOTS: usize = 21;
/// One that takes longer has its log shown.
const SLOW_BOOT: Duration = Duration::from_secs(5);
const ROLLS: usize = 7;
/// A write that takes longer goes to the next member, so this bounds what the client adds to a stall.
const WRITE_PATIENCE: Duration = Duration::from_millis(50);

pub fn launch() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    until("the version is stored", || cluster[0].data_dir().join("etcd-init/etcd-binary.json").exists());
    cluster.stop(0..1, SIGTERM);
    let member = &mut cluster[0];
    compare(LAUNCHES, [("launch to etcd's exec, with data", "ms", "at most 10 ms")], |entrypoint| {
        [until_exec(member, entrypoint)]
    });
    compare(LAUNCHES, [("launch to etcd's exec, first single member", "ms", "at most 50 ms")], |entrypoint| {
        let _may_be_missing = std::fs::remove_dir_all(member.data_dir());
        [until_exec(member, entrypoint)]
    });
}

/// With no namespace, whose set-up would be counted. A spawn returns once its exec has succeeded,
/// and the init logs right after its own.
fn until_exec(member: &Member, entrypoint: Entrypoint) -> f64 {
    let mut command =
        Command::new(if entrypoint == Entrypoint::Init { INIT } else { &member.env["ETCD_INIT_ETCD_BIN"] });
    command.env_clear().envs(&member.env).stderr(Stdio::piped());
    let started = Instant::now();
    let mut process = command.spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
    assert!(entrypoint == Entrypoint::Bare || lines.any(|line| line.unwrap().contains("Started etcd")));
    let elapsed = started.elapsed();
    kill(Pid::from_raw(process.id() as i32), SIGTERM).unwrap();
    process.wait().unwrap();
    elapsed.as_secs_f64() * 1e3
}

pub fn boot() {
    let rows = [
        ("three new members: until all vote", "s", "at most 2 s above bare"),
        ("three new members: until all serve", "s", ""),
    ];
    compare(BOOTS, rows, |entrypoint| {
        let mut cluster = Cluster::plain(3);
        let started = Instant::now();
        cluster.members[..3].iter_mut().for_each(|member| entrypoint.start(member));
        let lists_three_voters = |member: &Member| {
            // A port that is still opening holds a request, and the wait would be counted.
            let (_, list) =
                http_within(Duration::from_millis(50), member.peer_url(), "GET /members", "").unwrap_or_default();
            list.matches("clientURLs").count() == 3 && !list.contains("isLearner")
        };
        until("all vote", || cluster.members[..3].iter().any(lists_three_voters));
        let all_vote = started.elapsed();
        (0..3).for_each(|index| _ = cluster.put(index, "key", "value"));
        let all_serve = started.elapsed();
        if entrypoint == Entrypoint::Init && all_serve > SLOW_BOOT {
            eprintln!("a slow boot:");
            cluster.show_logs();
        }
        [all_vote, all_serve].map(|elapsed| elapsed.as_secs_f64())
    });
}

pub fn roll() {
    compare(ROLLS, [("rolling restart: longest write stall", "ms", "within 100 ms of bare")], |entrypoint| {
        let mut cluster = Cluster::plain(3);
        cluster.members[..3].iter_mut().for_each(|member| entrypoint.start(member));
        cluster.settles(0..3);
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
        let longest = writer.finish().windows(2).map(|pair| pair[1].1 - pair[0].1).max().unwrap();
        [longest.as_secs_f64() * 1e3]
    });
}
