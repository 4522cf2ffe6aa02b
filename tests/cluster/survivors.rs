//! Clusters that have lost most of their volumes, and not all.

use std::fs;

use crate::support::*;

crate::on_each_version!(a_killed_survivor_brings_back_every_write_in_its_log, one_of_two_wiped_recovers);
crate::plain_and_secure!(
    a_running_survivor_wins_over_an_older_snapshot,
    a_late_member_of_the_old_history_is_set_aside_and_joins
);

fn recovering(size: usize, version: &str, security: Security) -> Cluster {
    let mut cluster = Cluster::new(size, version, security);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(size);
    cluster
}

/// Found by searching the file, so that nothing of the init's own reading is trusted.
fn keys_in_log(member: &Member) -> Vec<String> {
    let log = fs::read(member.wal()).unwrap();
    let key = |at: usize| String::from_utf8(log[at..at + usize::from(log[at - 1])].to_vec()).unwrap();
    places(&log, "written/").map(key).collect()
}

fn a_killed_survivor_brings_back_every_write_in_its_log(version: &str) {
    let mut cluster = recovering(3, version, Security::Plain);
    cluster.save(0);
    let (writer, survivor) = (cluster.writer(), cluster.leader(3));
    writer.makes_progress();
    for index in (0..3).filter(|index| *index != survivor) {
        cluster[index].stop(SIGKILL);
        cluster[index].wipe();
    }
    // It still leads, so it logs this, and never learns whether it is committed.
    let url = cluster[survivor].client_url().to_owned();
    std::thread::spawn(move || Access::default().put(&url, "written/last", ""));
    until("the write is in its log", || keys_in_log(&cluster[survivor]).contains(&"written/last".to_owned()));
    cluster[survivor].stop(SIGKILL);
    let logged = keys_in_log(&cluster[survivor]);

    cluster.form(3);
    let line = cluster[survivor].logs(&["Restoring the data of", "revision", "s old", "every write in that log"]);
    assert!(line.contains("WARN"));
    let stored = cluster.access.read(cluster[0].client_url(), "written/").unwrap();
    assert!(logged.len() > 10 && logged.iter().all(|key| stored.contains_key(key)), "{logged:?} {stored:?}");
    assert_eq!(cluster[survivor].set_aside().len(), 1);
    cluster.holds_all_of(writer, 0..3);
    cluster.has_equal_hashes(3);
}

fn a_running_survivor_wins_over_an_older_snapshot(security: Security) {
    let mut cluster = recovering(3, main_etcd(), security);
    cluster.save(0);
    // Written through the survivor, which has then applied each.
    let writer = Writer::start(cluster.access.clone(), vec![cluster[2].client_url().to_owned()]);
    writer.makes_progress();
    let revision = cluster.put(2, "key", "value");
    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2).settles(0..3);
    cluster[2].logs(&["Setting the data aside for a recovery", "no data on m-0, m-1"]);
    cluster[0].logs(&["Creating the cluster", "from the data of m-2"]);
    assert!(cluster.put(0, "key", "value") > revision + 1_000_000);
    cluster.holds_all_of(writer, 0..3);
    cluster.has_equal_hashes(3);
}

#[test]
fn a_newer_snapshot_wins_over_a_survivor() {
    let mut cluster = recovering(3, main_etcd(), Security::Plain);
    cluster.put(2, "key", "older");
    cluster[2].stop(SIGKILL);
    cluster.put(0, "key", "newer");
    let snapshot = cluster.save_snapshot(0, "db-1");
    cluster.stop(0..2, SIGKILL).wipe(0..2).form(3);
    cluster[0].logs(&["Restoring", snapshot.to_str().unwrap(), "Writes after that revision are missing"]);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("newer"));
    assert_eq!(cluster[2].set_aside().len(), 1);
}

fn one_of_two_wiped_recovers(version: &str) {
    let mut cluster = recovering(2, version, Security::Password);
    for (round, wiped) in [0, 1].into_iter().enumerate() {
        cluster.put(1 - wiped, "round", &round.to_string());
        cluster.stop(wiped..wiped + 1, SIGKILL).wipe(wiped..wiped + 1).start(wiped..wiped + 1).settles(0..2);
        assert_eq!(cluster.get(wiped, "round"), Some(round.to_string()));
    }
    assert!(cluster.get(0, "/etcd-init/lineage").unwrap().contains(r#""generation":2"#));
}

#[test]
fn of_two_survivors_the_longer_log_wins() {
    let mut cluster = recovering(5, main_etcd(), Security::Plain);
    cluster[0].stop(SIGKILL);
    cluster.put(1, "key", "only in the second");
    cluster.stop(1..5, SIGKILL).wipe(2..5).form(5);
    cluster[1].logs(&["Restoring the data of m-1"]);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("only in the second"));
}

crate::on_each_version!(a_learner_is_a_source_when_no_voter_is_left);

fn a_learner_is_a_source_when_no_voter_is_left(version: &str) {
    let mut cluster = recovering(1, version, Security::Plain);
    cluster.put(0, "key", "value");
    cluster[0].run(&["pause"]).succeeds();
    cluster.list(0..2).start(1..2);
    until("it has announced itself", || cluster.entries(0).iter().any(|entry| entry.name == "m-1" && entry.learner));
    cluster[1].run(&["pause"]).succeeds();
    until("it has the key", || cluster[1].run(&["etcdctl", "get", "key", "--consistency=s"]).out.contains("value"));
    cluster.stop(0..1, SIGKILL).wipe(0..1)[1].run(&["resume"]).succeeds();
    cluster.start(0..1).settles(0..2);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn a_removed_member_is_a_source_when_no_voter_is_left() {
    let mut cluster = recovering(2, main_etcd(), Security::Plain);
    cluster.put(1, "key", "value");
    cluster[1].run(&["prestop"]).succeeds();
    cluster[1].logs(&["etcd exited"]);
    cluster.stop(0..1, SIGKILL).wipe(0..1).start(0..1).settles(0..2);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn two_wiped_members_that_are_cut_off_wait_and_then_the_survivor_wins() {
    let mut cluster = Cluster::plain(3);
    let links: Vec<_> = (0..3)
        .map(|index| {
            Proxy::new(cluster.listen(&cluster.address(100 + index), PEER_PORT), (&cluster[index].address, PEER_PORT))
        })
        .collect();
    // Each side reaches the other through the links alone.
    for index in 0..3 {
        let address = |peer: usize| cluster.address(peer + if (peer == 2) == (index == 2) { 1 } else { 100 });
        let hosts: String = (0..3).map(|peer| format!("{} m-{peer}.{DOMAIN}\n", address(peer))).collect();
        fs::write(cluster[index].home.join("hosts"), hosts).unwrap();
        cluster[index].prelude = "mount --bind hosts /etc/hosts".into();
        cluster[index].set("ETCD_INITIAL_ADVERTISE_PEER_URLS", format!("http://m-{index}.{DOMAIN}:{PEER_PORT}"));
    }
    cluster.list(0..3).set("ETCD_DISASTER_RECOVERY", "yes").form(3);
    cluster.save(0);
    cluster.put(2, "key", "after the snapshot");

    links.iter().for_each(Proxy::cut);
    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2);
    (0..2).for_each(|index| drop(cluster[index].logs(&["Waiting: no answer from m-2"])));
    cluster[2].logs(&["Waiting: etcd has no quorum", "no answer from m-0", "no answer from m-1"]);
    assert!(!cluster[0].has_data() && !cluster[1].has_data() && cluster[2].set_aside().is_empty());
    links.iter().for_each(Proxy::heal);
    cluster.settles(0..3);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("after the snapshot"));
}

fn a_late_member_of_the_old_history_is_set_aside_and_joins(security: Security) {
    let mut cluster = recovering(3, main_etcd(), security);
    cluster.put(0, "key", "in the snapshot");
    // etcdctl's file has no sidecar, and the marker goes too, so nothing names the old cluster's id.
    cluster.save_snapshot(0, "db-1");
    cluster.put(2, "key", "only in the old history");
    cluster.stop(0..3, SIGKILL).wipe(0..2);
    fs::remove_dir_all(cluster.path("snapshots/.etcd-init")).unwrap();
    cluster.start(0..2)[0].logs(&["Waiting: no answer from m-2"]);
    cluster[0].run(&["reset", "--without", "m-2", "--yes"]).succeeds();
    cluster.settles(0..2);

    cluster.start(2..3).settles(0..3);
    cluster[2].logs(&["Setting the data aside", "was recovered from this member's"]);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("in the snapshot"));
    let log = cluster[2].set_aside()[0].join("member/wal/0000000000000000-0000000000000000.wal");
    assert!(places(&fs::read(log).unwrap(), "only in the old").count() > 0);
    cluster.has_equal_hashes(3);
}

#[test]
fn a_wipe_during_a_founding_is_recovered_from_even_with_recovery_off() {
    for wiped in [0, 1] {
        let mut cluster = Cluster::plain(3);
        cluster[2].wrap_etcd("[ -e release ] || exec sleep 600");
        cluster.start(0..3)[1].logs(&["is a voter"]);
        cluster.stop(wiped..wiped + 1, SIGKILL).wipe(wiped..wiped + 1).stop(2..3, SIGKILL);
        fs::write(cluster[2].home.join("release"), "").unwrap();
        cluster.start(wiped..wiped + 1).start(2..3).settles(0..3);
    }
}

#[test]
fn a_recovery_that_is_killed_at_each_step_is_finished_by_the_next_start() {
    let mut cluster = recovering(2, main_etcd(), Security::Password);
    cluster.save(0);
    cluster.put(1, "key", "only in the log");
    let saved = cluster.stop(0..2, SIGKILL).path("saved");
    copy_tree(&cluster[1].data_dir(), &saved);
    for step in 0.. {
        copy_tree(&saved, &cluster.wipe(0..2)[1].data_dir());
        cluster[1].cut_at("rename", step);
        cluster.start(0..2);
        until("it is cut, or done", || cluster[1].has_exited() || cluster[1].log().contains("is a voter"));
        if !cluster[1].has_exited() {
            return assert!(step > 6, "only {step} steps");
        }
        assert_eq!(cluster[1].exit_code(), 137);
        cluster[1].unset("LD_PRELOAD").start();
        cluster.settles(0..2);
        assert_eq!(cluster.get(0, "key").as_deref(), Some("only in the log"), "step {step}");
        cluster.stop(0..2, SIGKILL);
    }
}

#[test]
fn force_new_cluster_that_is_left_set_acts_neither_in_a_recovery_nor_after_it() {
    let mut cluster = Cluster::plain(3);
    cluster.set("ETCD_FORCE_NEW_CLUSTER", "true").set("ETCD_DISASTER_RECOVERY", "yes").form(3);
    cluster.put(2, "key", "value");
    let ids = cluster.stop(0..3, SIGKILL).wipe(0..2).form(3);
    assert_eq!(cluster.stop(0..3, SIGKILL).form(3), ids);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    cluster.has_equal_hashes(3);
}

#[test]
fn a_fence_that_fails_is_tried_again_ever_later() {
    let mut cluster = recovering(2, main_etcd(), Security::Plain);
    cluster.put(1, "key", "value");
    // A link that leads nowhere lists as an empty directory, and cannot be made one.
    let obstacle = cluster[1].data_dir().join("etcd-init/set-aside");
    std::os::unix::fs::symlink("nowhere", &obstacle).unwrap();
    cluster.stop(0..1, SIGKILL).wipe(0..1).start(0..1)[1].logs(&["tried again in 4s"]);

    let log = cluster[1].log();
    let time_of = |line: &str| line[..27].parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let fences: Vec<_> =
        log.lines().filter(|line| line.contains("Setting the data aside for a recovery")).map(time_of).collect();
    assert!(fences[1] - fences[0] > chrono::TimeDelta::seconds(2), "{fences:?}");
    std::fs::remove_file(obstacle).unwrap();
    cluster.settles(0..2);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}
