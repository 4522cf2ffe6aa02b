//! Members whose etcd takes long to load. A throttle makes a small db do for a large one.

use std::time::{Duration, Instant};

use etcd_client::AlarmType;

use crate::support::*;

/// At `PERCENT` of a core, these take several seconds to load.
const KEYS: usize = 50_000;
const PERCENT: u32 = 4;

/// Its log no longer starts at the beginning, so whoever is behind needs a raft snapshot.
fn slow_to_load(size: usize, keys: usize, learner_timeout: &str) -> Cluster {
    let mut cluster = Cluster::plain(size);
    cluster.set("ETCD_SNAPSHOT_COUNT", "100").set("ETCD_SNAPSHOT_CATCHUP_ENTRIES", "20");
    cluster.set("ETCD_INIT_LEARNER_TIMEOUT", learner_timeout).form_until_ready(size);
    cluster.fill_with_small_keys(0, keys, 8);
    cluster
}

fn has_logged(member: &Member, words: &str) -> bool {
    member.log().contains(words)
}

#[track_caller]
fn took_one_transfer_and_one_load(member: &Member) {
    let count = |words| member.log().matches(words).count();
    assert_eq!(["receiving database snapshot", "applied snapshot", "Started etcd"].map(count), [1; 3]);
    assert!(member.set_aside().is_empty());
}

/// The joiner stays throttled until it votes.
fn joins_under_writes(learner_timeout: &str) {
    let mut cluster = slow_to_load(1, KEYS, learner_timeout);
    let writer = cluster.writer();
    // Until etcd has a WAL, it has no id to give vitals for.
    let lighter = Throttle::new(cluster.list(0..2)[1].start(), 3 * PERCENT);
    until("it has a WAL", || cluster[1].has_data());
    let throttle = Throttle::new(&cluster[1], PERCENT);
    drop(lighter);
    until("the leader decides", || has_logged(&cluster[1], "is a voter") || has_logged(&cluster[0], "evicting"));
    drop(throttle);
    assert!(!has_logged(&cluster[0], "evicting"));
    took_one_transfer_and_one_load(&cluster[1]);
    cluster.settles(0..2);
    cluster.holds_all_of(writer, 0..2);
}

#[test]
fn a_joiner_whose_load_outlasts_the_learner_timeout_is_promoted() {
    joins_under_writes("5s");
}

#[test]
fn a_slow_joiner_takes_one_snapshot_while_the_leader_trims_its_log() {
    joins_under_writes("10m");
}

#[test]
fn a_slow_voter_that_lags_takes_one_snapshot() {
    let mut cluster = slow_to_load(3, 0, "30s");
    cluster.stop(2..3, SIGTERM).put(0, "key", "value");
    cluster.fill_with_small_keys(0, KEYS, 8);
    let writer = cluster.writer();
    let throttle = Throttle::new(cluster.with_http()[2].start(), PERCENT);
    until("the load shows", || cluster[2].fetch("/status").1.contains("Loading the leader's raft snapshot"));
    cluster[2].logs(&["is a voter"]);
    drop(throttle);
    took_one_transfer_and_one_load(&cluster[2]);
    cluster.holds_all_of(writer, 0..3);
}

/// Leaves m-1 stopped, as a learner that has all the data, and the leader paused. Returns the learner's id.
fn add_stopped_learner(cluster: &mut Cluster) -> u64 {
    cluster[0].run(&["pause"]).succeeds();
    // So that it does not ask for its own promotion.
    cluster.list(0..2)[1].set("ETCD_INIT_STANDBY_LEARNERS", "m-1").start().logs(&["ready to serve client requests"]);
    cluster[1].stop(SIGTERM);
    cluster.entries(0).into_iter().find(|entry| entry.learner).unwrap().id
}

#[test]
fn a_learner_that_restarts_is_not_evicted_while_it_loads() {
    let mut cluster = slow_to_load(1, KEYS, "2s");
    let id = add_stopped_learner(&mut cluster);
    let throttle = Throttle::new(cluster[1].start(), PERCENT);
    cluster[1].logs(&["Started etcd"]);
    cluster[0].run(&["resume"]).succeeds();
    let decision = cluster[0].logs(&["As leader", "the learner m-1"]);
    drop(throttle);
    assert!(decision.contains("promoting"), "{decision}");
    assert_eq!(cluster.settles(0..2)["m-1"], id);
}

#[test]
fn a_learner_whose_etcd_is_stopped_is_evicted_though_its_init_answers() {
    let mut cluster = slow_to_load(1, 0, "3s");
    add_stopped_learner(&mut cluster);
    cluster[1].start().logs(&["ready to serve client requests"]);
    freeze(cluster[1].etcd_pid());
    cluster[0].run(&["resume"]).succeeds();
    cluster[0].logs(&["evicting the learner m-1", "does not answer"]);
}

/// As under an older init, or behind a firewall.
#[test]
fn with_no_vitals_each_eviction_doubles_the_time_that_a_learner_gets() {
    let mut cluster = slow_to_load(1, 0, "1s");
    let _taken = std::net::UdpSocket::bind((cluster[1].address.as_str(), PEER_PORT)).unwrap();
    cluster.list(0..2);
    let add = ["etcdctl", "member", "add", "m-1", "--learner", "--peer-urls", cluster[1].peer_url()];
    for (round, least_seconds) in [1, 2, 4, 8].into_iter().enumerate() {
        let added = eventually("a learner is added", || {
            Some(Instant::now()).filter(|_| cluster[0].run(&add).code == 0).ok_or("refused")
        });
        until("it is evicted", || cluster[0].log().matches("evicting").count() > round);
        assert!(added.elapsed() > Duration::from_secs(least_seconds), "eviction {round} came early");
    }
    cluster.start(1..2).settles(0..2);
    cluster[1].logs(&["Peers get no vitals", "in use"]);
}

#[test]
fn a_founding_has_not_stalled_while_a_member_loads() {
    const PAST_THE_STALL: Duration = Duration::from_secs(26);
    let mut cluster = slow_to_load(1, 3 * KEYS, "30s");
    // A db with an alarm is restored by a founder alone, and the others get theirs from it.
    cluster[0].run(&["pause"]).succeeds();
    cluster.raise_alarm(0, AlarmType::Nospace, cluster.entries(0)[0].id);
    cluster.save_snapshot(0, "db-1");
    cluster.stop(0..1, SIGKILL).wipe(0..1).list(0..3).set("ETCD_DISASTER_RECOVERY", "yes");
    cluster.start(0..3);
    let throttle = Throttle::new(&cluster[2], 4 * PERCENT);
    cluster[2].logs(&["restoring mvcc store"]);
    drop(throttle);

    // On its data, etcd loads before it opens any port.
    cluster[2].stop(SIGKILL);
    let throttle = Throttle::new(cluster[2].start(), PERCENT / 2);
    let restarted = Instant::now();
    until("a stall would have shown", || restarted.elapsed() > PAST_THE_STALL || has_logged(&cluster[2], "is a voter"));
    let ready: Vec<_> = (0..2).filter(|index| cluster[*index].run(&["health", "ready"]).code == 0).collect();
    assert!(ready.is_empty() || has_logged(&cluster[2], "kvstore restored"), "{ready:?} did not wait");
    drop(throttle);
    cluster.settles(0..3);
    cluster[0].logs(&["Restarting etcd", "founding-complete"]);
    assert!(!has_logged(&cluster[0], "evicting"));
}
