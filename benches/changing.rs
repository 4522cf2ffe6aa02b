//! Changes of members, beside an operator's script that takes each step as soon as etcd allows it.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::ELECTIONS;
use crate::measure::{Served, until_each_serves};
use crate::side::{Both, Side, etcdutl_restore, tool_command};
use crate::support::*;
use crate::table::{Row, compare};

const CHANGES: usize = 11;
/// etcd refuses a change until its members have been connected for 5 s. Neither side is timed for that.
pub const CONNECTED: Duration = Duration::from_millis(5500);

pub fn replace() {
    time_change("replacing a wiped follower, until it serves", seconds_to_replace);
}

pub fn grow() {
    time_change("three to five, until both serve", seconds_to_grow);
}

pub fn seconds_to_replace(side: Side, cluster: &mut Cluster, leader: usize) -> f64 {
    let wiped = (leader + 1) % 3;
    let id = cluster.entries(leader)[wiped].id;
    cluster[wiped].stop(SIGKILL);
    cluster[wiped].wipe();
    let started = Instant::now();
    if side.is_bare() {
        etcdctl(&cluster[leader], &["member", "remove", &format!("{id:x}")]);
        add_by_hand(cluster, leader, wiped);
    } else {
        side.start(&mut cluster[wiped]);
    }
    until_each_serves(cluster, wiped..wiped + 1, started).last
}

pub fn seconds_to_grow(side: Side, cluster: &mut Cluster, leader: usize) -> f64 {
    seconds_to_add(side, cluster, leader, 3..5)
}

pub fn seconds_to_add(side: Side, cluster: &mut Cluster, leader: usize, joiners: Range<usize>) -> f64 {
    let started = Instant::now();
    if side.is_bare() {
        for joiner in joiners.clone() {
            // Bare etcd refuses a list with members that have not been added yet.
            cluster.list(0..joiner + 1);
            add_by_hand(cluster, leader, joiner);
        }
    } else {
        cluster.list(0..joiners.end);
        side.start_all(&mut cluster.members[joiners.clone()]);
    }
    until_each_serves(cluster, joiners, started).last
}

struct Formed {
    cluster: Cluster,
    at: Instant,
}

/// Each run gets a new cluster. One side's waits out `CONNECTED` while the other side is timed.
fn time_change(what: &str, change: impl Fn(Side, &mut Cluster, usize) -> f64) {
    let form = |side: Side| Some(Formed { cluster: side.new_cluster(), at: Instant::now() });
    let mut waiting = Both::new(form);
    compare(CHANGES, [Row { what, unit: "s", target: "at most 0.5 s above" }], |side| {
        let mut formed = waiting.of(side).take().unwrap();
        std::thread::sleep(CONNECTED.saturating_sub(formed.at.elapsed()));
        let leader = formed.cluster.leader(3);
        let seconds = change(side, &mut formed.cluster, leader);
        drop(formed);
        *waiting.of(side) = form(side);
        [seconds]
    });
}

fn add_by_hand(cluster: &mut Cluster, leader: usize, joiner: usize) {
    let add = ["member", "add", &cluster[joiner].name, "--learner", "--peer-urls", cluster[joiner].peer_url()];
    let id = etcdctl(&cluster[leader], &add)["member"]["ID"].as_u64().unwrap();
    cluster[joiner].set("ETCD_INITIAL_CLUSTER_STATE", "existing").start_bare();
    etcdctl(&cluster[leader], &["member", "promote", &format!("{id:x}")]);
}

/// The command is repeated until etcd takes it, ever less often, so that a long wait leaves the cores to etcd.
fn etcdctl(through: &Member, arguments: &[&str]) -> serde_json::Value {
    let started = Instant::now();
    eventually("etcdctl succeeds", || {
        std::thread::sleep(started.elapsed() / 50);
        let mut command = tool_command("etcdctl", &["--endpoints", through.client_url(), "-w", "json"]);
        let ran = Ran::of(command.args(arguments));
        if ran.code == 0 { Ok(ran.json()) } else { Err(ran.err) }
    })
}

pub fn recover() {
    // Every run uses this one cluster, since a survivor's data names its addresses.
    let mut cluster = Side::UnderTest.new_cluster();
    cluster.fill(0, 1);
    cluster.put(0, "saved", "yes");
    let snapshot = cluster.save(0);
    cluster.stop(0..3, SIGKILL);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes");

    let row = |what| Row { what, unit: "s", target: "at most 3 s above" };
    compare(ELECTIONS, [row("recovery from a snapshot, until all serve")], |side| {
        cluster.wipe(0..3);
        [seconds_to_recover(side, &mut cluster, &snapshot)]
    });
    compare(ELECTIONS, [row("recovery from one survivor, until all serve")], |side| {
        cluster.wipe(0..3);
        // The script has no way to keep a survivor's log, so it restores the snapshot here too.
        if !side.is_bare() {
            side.form(&mut cluster);
            cluster.stop(0..3, SIGKILL).wipe(1..3);
        }
        [seconds_to_recover(side, &mut cluster, &snapshot)]
    });
}

fn seconds_to_recover(side: Side, cluster: &mut Cluster, snapshot: &str) -> f64 {
    let served = time_recovery(side, cluster, snapshot);
    cluster.stop(0..3, SIGKILL);
    served.last
}

pub fn time_recovery(side: Side, cluster: &mut Cluster, snapshot: &str) -> Served {
    time_recovery_of(3, side, cluster, snapshot)
}

pub fn time_recovery_of(size: usize, side: Side, cluster: &mut Cluster, snapshot: &str) -> Served {
    let started = Instant::now();
    if side.is_bare() {
        std::thread::scope(|scope| {
            for member in &cluster.members[..size] {
                scope.spawn(|| restore_by_hand(member, snapshot));
            }
        });
    }
    side.start_all(&mut cluster.members[..size]);
    let served = until_each_serves(cluster, 0..size, started);
    assert_eq!(cluster.get(0, "saved").as_deref(), Some("yes"));
    served
}

fn restore_by_hand(member: &Member, snapshot: &str) {
    let mut etcdutl = etcdutl_restore(snapshot, &member.data_dir());
    etcdutl.args(["--name", &member.name, "--initial-advertise-peer-urls", member.peer_url()]);
    etcdutl.args(["--initial-cluster", &member.env["ETCD_INITIAL_CLUSTER"]]);
    Ran::of(&mut etcdutl).succeeds();
}
