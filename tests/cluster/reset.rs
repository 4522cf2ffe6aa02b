//! Recovery by hand.

use std::fs;

use crate::support::*;

crate::plain_and_secure!(
    with_recovery_off_it_waits_for_a_reset_in_a_running_member,
    a_snapshot_replaces_a_cluster_that_has_quorum
);

fn formed(size: usize, version: &str, security: Security) -> Cluster {
    let mut cluster = Cluster::new(size, version, security);
    cluster.form_until_ready(size);
    cluster
}

fn with_recovery_off_it_waits_for_a_reset_in_a_running_member(security: Security) {
    let mut cluster = formed(3, main_etcd(), security);
    cluster.put(2, "key", "value");
    cluster[2].run(&["reset", "--yes"]).fails_saying(&["has quorum, so there is nothing to recover"]);
    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2);
    cluster[0].logs(&["Waiting: m-2 runs cluster", "ETCD_DISASTER_RECOVERY=yes or run `etcd-init reset`"]);
    cluster[2].logs(&["Waiting: etcd has no quorum", "m-0 has no data", "run `etcd-init reset`"]);

    let shown = cluster[2].run(&["reset"]).fails_saying(&["--yes"]).out;
    assert!(shown.contains("the data of m-2") && shown.contains("sets it aside"), "{shown}");
    assert!(!cluster[2].data_dir().join("etcd-init/reset.json").exists());
    // On the survivor or on an empty member, it comes to the same.
    cluster[if security == Security::Plain { 2 } else { 0 }].run(&["reset", "--yes"]).succeeds();
    cluster.settles(0..3);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    until("the request is used up", || {
        (0..3).all(|index| !cluster[index].data_dir().join("etcd-init/reset.json").exists())
    });
}

#[test]
fn a_survivor_goes_on_alone_once_a_person_has_typed_yes() {
    let mut cluster = formed(3, main_etcd(), Security::Plain);
    cluster.put(0, "key", "value");
    cluster.stop(1..3, SIGKILL)[0].logs(&["Waiting", "no answer from m-1", "no answer from m-2"]);
    let type_in = |answer: &str| {
        let line = format!("echo {answer} | script -qec '{INIT} reset --without m-1,m-2' /dev/null");
        Ran::of(cluster[0].in_namespace("sh").args(["-c", &line]))
    };
    assert_eq!(type_in("no").code, 1);
    assert!(type_in("yes").succeeds().out.contains("there will be two"));
    cluster.settles(0..1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    // Together they would be a quorum of the old cluster, as the warning says.
    cluster.start(1..2).settles(0..2);
    cluster.start(2..3).settles(0..3);
    cluster.has_equal_hashes(3);
}

fn a_snapshot_replaces_a_cluster_that_has_quorum(security: Security) {
    let mut cluster = formed(3, main_etcd(), security);
    cluster.put(0, "key", "wanted");
    let snapshot = cluster.save(0);
    let (revision, follower) = (cluster.put(0, "key", "a mistake"), (cluster.leader(3) + 1) % 3);
    let old_cluster = cluster.entries(0)[0].cluster_id;
    assert!(cluster[follower].run(&["snapshot", "restore", &snapshot, "--yes"]).succeeds().out.contains("HAS QUORUM"));
    until("another cluster runs", || cluster.entries(0)[0].cluster_id != old_cluster);
    cluster.settles(0..3);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("wanted"));
    assert!(cluster.put(1, "other", "") > revision);
    assert!((0..3).all(|index| cluster[index].set_aside().len() == 1));
    cluster.has_equal_hashes(3);
}

#[test]
fn after_a_rollback_on_an_etcd_that_cannot_raise_the_revision_its_own_snapshots_win() {
    let mut cluster = formed(1, "3.4.23", Security::Plain);
    let early = cluster.save_snapshot(0, "db-early");
    (0..20).for_each(|_| _ = cluster.put(0, "key", "rolled back"));
    cluster.save_snapshot(0, "db-late");
    cluster[0].run(&["reset", "--from", early.to_str().unwrap(), "--yes"]).succeeds();
    until("it is rolled back", || cluster.get(0, "key").is_none());
    cluster.put(0, "key", "current");
    cluster.save_snapshot(0, "db-current");
    cluster.stop(0..1, SIGKILL).wipe(0..1).set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("current"));
}

#[test]
fn a_volume_or_its_db_moves_to_fresh_machines() {
    let mut cluster = formed(2, main_etcd(), Security::Plain);
    cluster.put(0, "key", "value");
    cluster[1].stop(SIGKILL);
    cluster[0].stop(SIGTERM);
    let db = cluster[0].db();
    copy_tree(&cluster[0].data_dir(), &cluster[2].data_dir());
    cluster.list(2..3)[2].run(&["reset", "--from-data", "--without", "m-1", "--yes"]).succeeds();
    cluster.start(2..3).settles(2..3);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("value"));

    cluster.list(3..5)[4].run(&["reset", "--from-data", "--yes"]).fails_saying(&["m-4 has no data"]);
    cluster[4].run(&["reset", "--from", "/etc/passwd", "--yes"]).fails_saying(&["/etc/passwd", "not an etcd snapshot"]);
    assert!(!cluster[4].data_dir().exists());
    cluster[4].run(&["reset", "--from", db.to_str().unwrap(), "--yes"]).succeeds();
    fs::remove_file(db).unwrap();
    cluster.start(3..5).settles(3..5);
    assert_eq!(cluster.get(3, "key").as_deref(), Some("value"));
}

#[test]
fn a_reset_that_a_returning_quorum_overtakes_is_dropped() {
    let mut cluster = formed(3, main_etcd(), Security::Plain);
    let ids = cluster.settles(0..3);
    cluster.stop(0..3, SIGKILL)[0].run(&["reset", "--yes"]).succeeds();
    cluster[0].run(&["reset", "--cancel"]).succeeds();
    cluster[0].run(&["reset", "--cancel"]).fails_saying(&["no reset"]);
    assert!(cluster[0].run(&["reset", "--yes"]).succeeds().out.contains("It first waits for m-1"));
    cluster.start(1..3).put(1, "key", "value");
    cluster[0].start().logs(&["Dropping the reset"]);
    assert_eq!(cluster.settles(0..3), ids);
}

#[test]
fn a_restore_into_a_stopped_cluster_holds_although_its_old_quorum_starts_first() {
    let mut cluster = formed(3, main_etcd(), Security::Plain);
    cluster.put(0, "key", "wanted");
    cluster.save(0);
    cluster.put(0, "key", "a mistake");
    cluster.stop(0..3, SIGKILL)[0].run(&["snapshot", "restore", "--yes"]).succeeds();
    assert_eq!(cluster.start(1..3).get(1, "key").as_deref(), Some("a mistake"));
    cluster.start(0..1)[0].logs(&["Restoring"]);
    cluster.settles(0..3);
    assert_eq!(cluster.get(1, "key").as_deref(), Some("wanted"));
}

#[test]
fn a_rollback_that_a_paused_member_holds_up_can_be_called_off() {
    let mut cluster = formed(3, main_etcd(), Security::Plain);
    cluster.put(0, "key", "value");
    (1..3).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
    cluster[1].run(&["reset", "--empty", "--yes"]).fails_saying(&["paused"]);
    cluster[0].run(&["reset", "--empty", "--yes"]).succeeds();
    cluster[0].logs(&["Waiting: the reset on m-0 awaits m-1 and m-2", "reset --cancel"]);
    cluster[0].run(&["reset", "--cancel"]).succeeds();
    (1..3).for_each(|index| drop(cluster[index].run(&["resume"]).succeeds()));
    cluster.settles(0..3);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn data_whose_password_is_not_known_is_recovered_and_gets_the_configured_one() {
    let mut cluster = formed(1, main_etcd(), Security::Password);
    cluster.put(0, "key", "value");
    cluster.stop(0..1, SIGKILL).set("ETCD_ROOT_PASSWORD", "wrong");
    cluster.form(1);
    cluster[0].run(&["reset", "--from-data", "--yes"]).succeeds();
    cluster[0].logs(&["The restored data has another root password"]);
    cluster.access.password = Some("wrong".to_owned());
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}
