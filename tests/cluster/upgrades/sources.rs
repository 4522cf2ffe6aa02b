//! Recoveries from copies that another version has written.

use super::*;

on_current_versions!(a_db_that_is_older_than_its_whole_wal_is_caught_up, a_snapshot_of_3_4_is_restored);

fn a_db_that_is_older_than_its_whole_wal_is_caught_up(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.set("ETCD_SNAPSHOT_COUNT", "20").set("ETCD_MAX_SNAPSHOTS", "0").form_until_ready(1);
    write_keys(&cluster, 0..30);
    let old_db = cluster.stop(0..1, SIGTERM).path("old.db");
    std::fs::copy(cluster[0].db(), &old_db).unwrap();
    write_keys(cluster.start(0..1), 30..80);
    std::fs::copy(&old_db, cluster.stop(0..1, SIGTERM)[0].db()).unwrap();

    cluster[0].start().logs(&["Waiting", "ends at raft index"]);
    cluster[0].run(&["reset", "--yes"]).succeeds();
    assert_eq!(count_keys(&cluster, 0), 80);
}

fn a_snapshot_of_3_4_is_restored(version: &str) {
    let mut cluster = formed_on(3, etcd_3(4), Security::Password);
    write_keys(&cluster, 0..5);
    cluster.save(0);
    cluster.stop(0..3, SIGKILL).wipe(0..3).members.iter_mut().for_each(|member| _ = member.use_etcd(version));
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    assert_eq!(count_keys(cluster.reaches_version(3, version), 2), 5);
}

/// The member's db stays behind its log, which ends in what 3.5 writes at each start.
fn leave_entries_unapplied(cluster: &mut Cluster, index: usize) {
    let old_db = cluster.stop(index..index + 1, SIGTERM).path("old.db");
    std::fs::copy(cluster[index].db(), &old_db).unwrap();
    cluster[index].start().becomes_ready();
    cluster.put(index, "key/last", "only in the log");
    std::fs::copy(&old_db, cluster.stop(index..index + 1, SIGKILL)[index].db()).unwrap();
}

#[test]
fn the_log_of_an_earlier_version_is_replayed_to_its_end_by_3_7() {
    for version in [4, 5].map(etcd_3) {
        let mut cluster = adopted(3, version);
        write_keys(&cluster, 0..5);
        leave_entries_unapplied(&mut cluster, 0);
        cluster.stop(1..3, SIGKILL).wipe(1..3).members.iter_mut().for_each(|member| _ = member.use_etcd(etcd_3(7)));
        cluster.start(0..3)[0].waits_before_etcd("etcd-too-new", &[]);
        cluster[0].run(&["reset", "--yes"]).succeeds();
        cluster.settles(0..3);
        assert_eq!(count_keys(&cluster, 2), 6);
    }
}

/// Member 1 is left with only a copy that it set aside under 3.5, and member 0 survives with the last write.
fn with_an_old_copy_and_a_fresher_survivor() -> Cluster {
    let mut cluster = formed_on(3, etcd_3(5), Security::Plain);
    let id = cluster.settles(0..3)["m-1"];
    leave_entries_unapplied(&mut cluster, 1);
    cluster.remove_by_hand(0, id);
    let copy = cluster.path("copy");
    copy_tree(&cluster[1].data_dir().join("member"), &copy);
    cluster.wipe(1..2).start(1..2).settles(0..3);
    upgrade(upgrade(&mut cluster, 3, etcd_3(6)), 3, etcd_3(7)).put(0, "key/newest", "value");
    let set_aside = cluster.stop(0..3, SIGKILL).wipe(1..3)[1].data_dir().join("etcd-init/set-aside/1-unknown");
    std::fs::create_dir_all(&set_aside).unwrap();
    move_tree(&copy, &set_aside.join("member"));
    cluster.set("ETCD_DISASTER_RECOVERY", "yes");
    cluster
}

#[test]
fn a_copy_that_was_set_aside_under_3_5_does_not_block_a_fresher_survivor() {
    let mut cluster = with_an_old_copy_and_a_fresher_survivor();
    cluster.form(3);
    assert_eq!(count_keys(&cluster, 1), 2);
    cluster[1].logs(&["Replaying the log"]);
}

#[test]
fn nor_does_one_whose_replay_fails() {
    let mut cluster = with_an_old_copy_and_a_fresher_survivor();
    cluster[1].wrap_etcd("! grep -qs force-new-cluster \"$2\" || { echo 'panic: for no known cause' >&2; exit 2; }");
    cluster.form(3);
    assert_eq!(count_keys(&cluster, 1), 2);
}

#[test]
fn a_snapshot_of_a_later_version_is_refused_before_anything_stops() {
    let mut later = formed_on(1, etcd_3(7), Security::Plain);
    let snapshot = later.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").save(0);
    assert_eq!(later[0].run(&["snapshot", "list", "--json"]).succeeds().json()[0]["version"], "3.7");
    for version in [5, 6].map(etcd_3) {
        let mut cluster = formed_on(1, version, Security::Plain);
        let (ids, elsewhere) = (cluster.settles(0..1), cluster.path("elsewhere"));
        let words = [snapshot.as_str(), "it is of etcd 3.7", version];
        cluster[0].run(&["reset", "--from", &snapshot, "--yes"]).fails_saying(&words);
        cluster[0].run(&["snapshot", "restore", &snapshot, "--to", elsewhere.to_str().unwrap()]).fails_saying(&words);
        assert!(!elsewhere.exists() && !cluster[0].data_dir().join("etcd-init/reset.json").exists());
        assert_eq!(cluster.settles(0..1), ids);
    }
}

#[test]
fn a_recovery_waits_for_an_etcd_that_can_read_the_freshest_snapshot() {
    let mut cluster = formed_on(2, etcd_3(5), Security::Plain);
    cluster.save(0);
    upgrade(&mut cluster, 2, etcd_3(6)).put(0, "key", "newest");
    cluster.save(0);
    cluster.stop(0..2, SIGKILL).wipe(0..2).members.iter_mut().for_each(|member| _ = member.use_etcd(etcd_3(5)));
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").start(0..2);
    (0..2).for_each(|index| cluster[index].waits_before_etcd("source-unusable", &["it is of etcd 3.6"]));
    assert_eq!(cluster.switch_to(2, etcd_3(6)).get(1, "key").as_deref(), Some("newest"));
}
