//! Changes of members, beside an operator's script that takes each step as soon as etcd allows it.

use std::time::{Duration, Instant};

use crate::support::*;
use crate::{ELECTIONS, Entrypoint, compare, restore_command, tool_command, until_each_serves};

const CHANGES: usize = 11;
/// etcd refuses a change until its members have been connected for 5 s. Neither side is timed for that.
const CONNECTED: Duration = Duration::from_millis(5500);

/// Tried until etcd takes it.
fn etcdctl(through: &Member, arguments: &[&str]) -> serde_json::Value {
    eventually("etcdctl succeeds", || {
        let ran =
            Ran::of(tool_command("etcdctl", &["--endpoints", through.client_url(), "-w", "json"]).args(arguments));
        if ran.code == 0 { Ok(ran.json()) } else { Err(ran.err) }
    })
}

/// `listed` is how many members there are with this one.
fn add_by_hand(cluster: &mut Cluster, leader: usize, joiner: usize, listed: usize) {
    let (name, url) = (&cluster[joiner].name, cluster[joiner].peer_url());
    let id = etcdctl(&cluster[leader], &["member", "add", name, "--learner", "--peer-urls", url])["member"]["ID"]
        .as_u64()
        .unwrap();
    cluster.list(0..listed)[joiner].set("ETCD_INITIAL_CLUSTER_STATE", "existing").start_bare();
    etcdctl(&cluster[leader], &["member", "promote", &format!("{id:x}")]);
}

/// On a new cluster each time. One side's waits out `CONNECTED` while the other is timed.
fn time_change(what: &str, change: impl Fn(Entrypoint, &mut Cluster, usize) -> f64) {
    let form = |entrypoint: Entrypoint| Some((entrypoint.form(), Instant::now()));
    let mut waiting = [Entrypoint::Init, Entrypoint::Bare].map(form);
    compare(CHANGES, [(what, "s", "at most 0.5 s above")], |entrypoint| {
        let (mut cluster, formed) = waiting[entrypoint as usize].take().unwrap();
        std::thread::sleep(CONNECTED.saturating_sub(formed.elapsed()));
        let leader = cluster.leader(3);
        let seconds = change(entrypoint, &mut cluster, leader);
        drop(cluster);
        waiting[entrypoint as usize] = form(entrypoint);
        [seconds]
    });
}

pub fn replace() {
    time_change("replacing a wiped follower, until it serves", |entrypoint, cluster, leader| {
        let wiped = (leader + 1) % 3;
        let id = cluster.entries(leader)[wiped].id;
        cluster.stop(wiped..wiped + 1, SIGKILL)[wiped].wipe();
        let started = Instant::now();
        if entrypoint == Entrypoint::Init {
            cluster[wiped].start();
        } else {
            etcdctl(&cluster[leader], &["member", "remove", &format!("{id:x}")]);
            add_by_hand(cluster, leader, wiped, 3);
        }
        until_each_serves(cluster, wiped..wiped + 1, started)[0]
    });
}

pub fn grow() {
    time_change("three to five, until both serve", |entrypoint, cluster, leader| {
        let started = Instant::now();
        match entrypoint {
            Entrypoint::Init => _ = cluster.list(0..5).start(3..5),
            Entrypoint::Bare => (3..5).for_each(|joiner| add_by_hand(cluster, leader, joiner, joiner + 1)),
        }
        until_each_serves(cluster, 3..5, started)[1]
    });
}

/// The script restores a snapshot on all three at once. It has no way to keep a survivor's log.
pub fn recover() {
    let mut source = Entrypoint::Init.form();
    source.fill(0, 1);
    source.put(0, "saved", "yes");
    let snapshot = source.save(0);
    source.stop(0..3, SIGKILL);

    for (what, survivors) in [("from a snapshot", 0), ("from one survivor", 1)] {
        compare(ELECTIONS, [(&format!("recovery {what}, until all serve"), "s", "at most 3 s above")], |entrypoint| {
            // The survivor's data names these addresses.
            let cluster = &mut source;
            if entrypoint == Entrypoint::Init && survivors > 0 {
                cluster.wipe(0..3).form_until_ready(3);
                cluster.stop(0..3, SIGKILL);
            }
            cluster
                .set("ETCD_DISASTER_RECOVERY", "yes")
                .wipe(if entrypoint == Entrypoint::Init { survivors } else { 0 }..3);
            let started = Instant::now();
            if entrypoint == Entrypoint::Bare {
                std::thread::scope(|scope| {
                    cluster.members[..3].iter().for_each(|member| _ = scope.spawn(|| restore(member, &snapshot)))
                });
            }
            entrypoint.start_all(&mut cluster.members[..3]);
            let seconds = until_each_serves(cluster, 0..3, started)[2];
            assert_eq!(cluster.get(0, "saved").as_deref(), Some("yes"));
            cluster.stop(0..3, SIGKILL);
            [seconds]
        });
    }
}

fn restore(member: &Member, snapshot: &str) {
    let mut etcdutl = restore_command(snapshot, member.data_dir());
    etcdutl.args(["--name", &member.name, "--initial-advertise-peer-urls", member.peer_url()]);
    Ran::of(etcdutl.args(["--initial-cluster", &member.env["ETCD_INITIAL_CLUSTER"]])).succeeds();
}
