//! Members that must not be let in: strangers, namesakes and retired learners.

use crate::support::*;

#[test]
fn one_stray_host_in_one_list_draws_nobody_into_a_stranger() {
    in_own_network(|| {
        let mut stranger = Cluster::plain(3);
        stranger.set("ETCD_INITIAL_CLUSTER_TOKEN", "theirs").form_until_ready(3);
        let entries = stranger.entries(0);

        let mut cluster = Cluster::plain(3);
        let right = cluster[0].env["ETCD_INITIAL_CLUSTER"].clone();
        let wrong = right.replace(cluster[2].peer_url(), stranger[2].peer_url());
        cluster[0].set("ETCD_INITIAL_CLUSTER", wrong);
        cluster.start(0..3);
        // m-2 asks nobody who has its own name, and so only awaits the others.
        for index in 0..2 {
            cluster[index].logs(&["Waiting", "little in common with this member's list", stranger[0].peer_url()]);
        }

        cluster.stop(0..1, SIGTERM)[0].set("ETCD_INITIAL_CLUSTER", right).start();
        cluster.settles(0..3);
        assert_eq!(stranger.entries(0), entries);
    });
}

/// A list cannot tell a lone stranger from a cluster that is to grow.
#[test]
fn a_stray_host_with_another_token_is_not_joined() {
    in_own_network(|| {
        let mut stranger = Cluster::plain(1);
        stranger.set("ETCD_INITIAL_CLUSTER_TOKEN", "theirs").form_until_ready(1);
        until("the token is recorded", || stranger.get(0, "/etcd-init/token").is_some());
        let mut cluster = Cluster::plain(2);
        let list = format!("m-0={},m-1={}", stranger[0].peer_url(), cluster[1].peer_url());
        cluster[1].set("ETCD_INITIAL_CLUSTER", list).start().logs(&["Waiting", "another ETCD_INITIAL_CLUSTER_TOKEN"]);
        assert_eq!(stranger.entries(0).len(), 1);

        cluster.stop(1..2, SIGTERM)[1].set("ETCD_INITIAL_CLUSTER_TOKEN", "theirs").start().becomes_ready();
    });
}

#[test]
fn a_leader_with_a_stray_host_in_its_list_does_not_add_it() {
    in_own_network(|| {
        let (mut cluster, mut other) = (Cluster::plain(2), Cluster::plain(4));
        other[3].start().logs(&["Waiting"]);
        let list = format!("m-3={},{}", other[3].peer_url(), cluster[0].env["ETCD_INITIAL_CLUSTER"]);
        cluster.list(0..1).form_until_ready(1);
        cluster.stop(0..1, SIGTERM)[0].set("ETCD_ADVERTISE_CLIENT_URLS", "unix://local:0");
        cluster[0].set("ETCD_INITIAL_CLUSTER", list).start().becomes_ready();
        // m-1 reaches no client port, so only the leader can add it, and the leader comes to the stray host first.
        cluster.list(0..2)[1].start().logs(&["is a voter"]);
        assert!(!cluster[0].log().contains("adding m-3"));
    });
}

#[test]
fn clusters_that_one_list_names_each_say_so() {
    let mut cluster = Cluster::plain(3);
    for index in 0..3 {
        cluster.list(index..index + 1)[index].start().becomes_ready();
    }
    cluster.stop(0..3, SIGTERM).list(0..3).start(0..3);
    for index in 0..3 {
        cluster[index].logs(&["WARN", "names separate clusters", "To make them one, choose whose data stays"]);
    }
    cluster.put(0, "key", "value");
    cluster.stop(1..3, SIGTERM).wipe(1..3).start(1..3).settles(0..3);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("value"));
}

#[test]
fn a_standby_learner_stays_one() {
    let mut cluster = Cluster::plain(2);
    cluster.set("ETCD_INIT_STANDBY_LEARNERS", "m-2").set("ETCD_INIT_LEARNER_TIMEOUT", "2s").form_until_ready(2);
    let add = ["etcdctl", "member", "add", "m-2", "--learner", "--peer-urls", cluster[2].peer_url()];
    eventually("the addition", || {
        Some(cluster[0].run(&add)).filter(|ran| ran.code != 0).map_or(Ok(()), |ran| Err(ran.err))
    });
    cluster.list(0..3)[2].set("ETCD_INITIAL_CLUSTER_STATE", "existing").start_bare();
    until("it has announced itself", || cluster.entries(0).iter().any(|entry| entry.name == "m-2"));

    // Under the init it does not ask either, and is not stuck in silence. By then the leader has had most of a minute.
    cluster.stop(2..3, SIGKILL)[2].start().logs(&["still a learner", "ETCD_INIT_STANDBY_LEARNERS"]);
    cluster[2].logs(&["etcd runs, and this member is not ready: this member is a learner"]);
    assert!(cluster.entries(0)[2].learner);
}

#[test]
fn a_wiped_member_under_another_members_name_waits() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.form_until_ready(3);
    cluster.stop(2..3, SIGKILL).wipe(2..3)[2].set("ETCD_NAME", "m-1");
    let list = format!("m-0={},m-1={}", cluster[0].peer_url(), cluster[2].peer_url());
    cluster[2].set("ETCD_INITIAL_CLUSTER", list).start();
    let waiting = format!("Waiting: the cluster already has m-1 (id {:x})", ids["m-1"]);
    // By the reminder, the leader has looked at the roster several times.
    until("the reminder", || cluster[2].log().matches(&waiting).count() >= 2);
    cluster.settles(0..2);

    cluster.stop(2..3, SIGTERM).list(0..3)[2].set("ETCD_NAME", "m-2").start();
    cluster.settles(0..3);
}

#[test]
fn a_successor_at_a_new_address_names_the_command_that_lets_it_in() {
    let mut cluster = Cluster::plain(3);
    cluster.form_until_ready(3);
    let writer = cluster.writer();
    cluster.stop(2..3, SIGKILL).wipe(2..3);
    let moved = cluster[2].peer_url().replace(&PEER_PORT.to_string(), "12390");
    cluster[2].set("ETCD_LISTEN_PEER_URLS", &moved).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &moved);
    let line = cluster.list(0..3)[2].start().logs(&["Waiting: the cluster already has m-2", "member remove"]);

    let advice: Vec<_> = line.split('`').nth(1).unwrap().split(' ').collect();
    let id = u64::from_str_radix(advice[4], 16).unwrap();
    assert_eq!(advice[..4], ["etcd-init", "etcdctl", "member", "remove"]);
    cluster.remove_by_hand(0, id);
    cluster.settles(0..3);
    cluster.holds_all_of(writer, 0..3);
}

/// Under plain etcd no leader's init evicts it.
#[test]
fn a_retired_learner_does_not_promote_itself() {
    let mut cluster = Cluster::plain(1);
    cluster[0].start_bare();
    cluster.put(0, "/etcd-init/retired/m-1", "");
    cluster[0].run(&["etcdctl", "member", "add", "m-1", "--learner", "--peer-urls", cluster[1].peer_url()]).succeeds();
    cluster.list(0..2)[1].start().logs(&["still a learner", "m-1 was retired"]);
    assert!(cluster.entries(0).iter().any(|entry| entry.name == "m-1" && entry.learner));

    cluster[0].run(&["etcdctl", "del", "/etcd-init/retired/m-1"]).succeeds();
    cluster.settles(0..2);
}
