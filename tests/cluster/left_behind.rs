//! Members whose etcd runs, and has lost touch with its cluster without knowing it.

use nix::sys::signal::kill;

use crate::support::*;

crate::on_each_version!(a_joiner_that_was_evicted_during_its_first_snapshot_rejoins);

fn a_joiner_that_was_evicted_during_its_first_snapshot_rejoins(version: &str) {
    // A restored cluster has no log to send, so a joiner needs a raft snapshot.
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.set("ETCD_INIT_LEARNER_TIMEOUT", "5s").form(1);
    cluster.save_snapshot(0, "db-1");
    cluster.stop(0..1, SIGKILL).wipe(0..1).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(1);

    let (public, private) = (cluster[1].address.clone(), cluster.address(100));
    let link = Proxy::new(cluster.listen(&public, PEER_PORT), (&private, PEER_PORT));
    let listen = cluster[1].peer_url().replace(&public, &private);
    let joiner = cluster.list(0..2)[1].set("ETCD_LISTEN_PEER_URLS", listen);
    joiner.wrap_etcd("[ $1 = --version ] || until [ -e go ]; do sleep 0.05; done").start().logs(&["Started etcd"]);
    link.cut();
    std::fs::write(joiner.home.join("go"), "").unwrap();
    until("it has a WAL", || joiner.has_data());
    joiner.stop(SIGKILL);
    cluster[0].logs(&["evicting the learner"]);

    link.heal();
    cluster.start(1..2).settles(0..2);
    assert_eq!(cluster[1].set_aside().len(), 1);
}

/// Only m-0 has the writes of the returned revisions, and it is absent while the others elect a leader.
fn with_writes_on_one_member(leave: impl FnOnce(&mut Member), later_writes: usize) -> (Cluster, String) {
    let mut cluster = Cluster::plain(3);
    cluster.form_until_ready(3);
    // From 3.6 on, a leader with fewer than 100 entries has no raft snapshot, and panics at a follower that is ahead.
    (0..110).for_each(|_| _ = cluster.put(0, "earlier", ""));
    let image = cluster.path("image");
    copy_tree(&cluster.stop(1..2, SIGTERM)[1].data_dir(), &image);
    cluster.start(1..2).settles(0..3);
    cluster.stop(2..3, SIGTERM);
    let revisions: Vec<_> = (0..20).map(|number| cluster.put(0, &format!("lost/{number}"), "")).collect();
    // A write reaches the db a moment after it is acknowledged.
    until("the db has them", || places(&std::fs::read(cluster[0].db()).unwrap(), "lost/19").next().is_some());

    leave(&mut cluster[0]);
    move_tree(&image, &cluster.stop(1..2, SIGKILL).wipe(1..2)[1].data_dir());
    cluster.start(1..3).entries(1);
    (0..later_writes).for_each(|number| _ = cluster.put(1, &format!("later/{number}"), ""));
    (cluster, format!("the writes of revisions {} to {}", revisions[0], revisions[19]))
}

#[track_caller]
fn says_what_was_lost_and_rejoins(mut cluster: Cluster, loss: &str) {
    cluster[0].logs(&["ERROR", "The cluster has lost", loss]);
    until("it is set aside", || !cluster[0].set_aside().is_empty());
    cluster.settles(0..3);
    cluster.has_equal_hashes(3);
    let kept = std::fs::read(cluster[0].set_aside()[0].join("member/snap/db")).unwrap();
    assert!(places(&kept, "lost/19").next().is_some());
}

#[test]
fn a_member_that_is_ahead_of_its_leader_keeps_that_copy_and_rejoins() {
    let (mut cluster, loss) = with_writes_on_one_member(|member| member.stop(SIGKILL), 0);
    cluster[0].start();
    says_what_was_lost_and_rejoins(cluster, &loss);
}

#[test]
fn it_notices_also_once_the_cluster_has_passed_it() {
    let (mut cluster, loss) = with_writes_on_one_member(|member| member.stop(SIGKILL), 60);
    cluster[0].start();
    says_what_was_lost_and_rejoins(cluster, &loss);
}

#[test]
fn it_notices_also_with_no_restart() {
    let (cluster, loss) = with_writes_on_one_member(|member| freeze(member.etcd_pid()), 0);
    kill(cluster[0].etcd_pid(), Signal::SIGCONT).unwrap();
    says_what_was_lost_and_rejoins(cluster, &loss);
}

#[test]
fn joins_that_never_finish_leave_one_copy_beside_the_voters() {
    let mut cluster = Cluster::plain(3);
    let mut id = cluster.form_until_ready(3)["m-2"];
    // Nobody promotes it while it is a standby.
    cluster.stop(0..3, SIGKILL).set("ETCD_INIT_STANDBY_LEARNERS", "m-2").form(3);
    let mut copies = Vec::new();
    for _ in 0..4 {
        cluster[2].stop(SIGKILL);
        cluster.remove_by_hand(0, id);
        cluster[2].start();
        id = eventually("it is a learner again", || {
            let entries = cluster.entries(0);
            entries.iter().find(|entry| entry.name == "m-2" && entry.learner).map(|entry| entry.id).ok_or("not yet")
        });
        copies.push(cluster[2].set_aside().len());
    }
    assert_eq!(copies, [1, 2, 2, 2]);
    assert!(cluster[2].set_aside().iter().any(|copy| copy.file_name().unwrap().to_str().unwrap().starts_with("1-")));
}
