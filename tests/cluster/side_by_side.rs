//! Recoveries in which every member restores at the same time.

use std::collections::BTreeMap;
use std::fs;

use etcd_client::AlarmType;

use crate::support::*;

crate::on_each_version!(each_etcd_loads_once_and_none_is_sent_a_raft_snapshot);
crate::plain_and_secure!(a_survivor_hands_its_db_to_the_others);

/// Three members with recovery on, a key, and a snapshot of it. All are stopped and wiped.
fn lost_cluster(version: &str, security: Security) -> (Cluster, BTreeMap<String, u64>) {
    let mut cluster = Cluster::new(3, version, security);
    let ids = cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    cluster.put(0, "key", "saved");
    cluster.save(0);
    cluster.stop(0..3, SIGKILL).wipe(0..3);
    (cluster, ids)
}

fn generation(cluster: &Cluster, index: usize) -> u64 {
    let lineage: serde_json::Value = serde_json::from_str(&cluster.get(index, "/etcd-init/lineage").unwrap()).unwrap();
    lineage["generation"].as_u64().unwrap()
}

#[track_caller]
fn all_restored_side_by_side(cluster: &Cluster) {
    for member in &cluster.members[..3] {
        let log = member.log();
        let (_, since) = log.split_once("Creating the cluster").unwrap_or_else(|| panic!("{} joined", member.name));
        assert!(since.lines().next().unwrap().contains("side by side"));
        assert_eq!(since.matches("Started etcd").count(), 1);
        assert!(!since.contains("applying snapshot"));
    }
    cluster.has_equal_hashes(3);
}

/// Has that member's restores wait for as long as the file that this returns exists.
fn hold_restores(member: &mut Member) -> std::path::PathBuf {
    let (gate, tool) = (member.home.join("gate"), member.home.join("etcdutl"));
    fs::write(&gate, "").unwrap();
    let script = format!(
        "#!/bin/sh\ncase $* in *--data-dir*) while [ -e '{}' ]; do sleep 0.05; done; esac\nexec '{}' \"$@\"\n",
        gate.display(),
        etcd_tool(at_least_3_5(), "etcdutl").display()
    );
    let write = ["-c", "printf %s \"$1\" >\"$0\"; chmod +x \"$0\"", tool.to_str().unwrap(), &script];
    Ran::of(std::process::Command::new("sh").args(write)).succeeds();
    member.wrap_etcd("");
    gate
}

fn each_etcd_loads_once_and_none_is_sent_a_raft_snapshot(version: &str) {
    let (mut cluster, old_ids) = lost_cluster(version, Security::Password);
    let ids = cluster.form_until_ready(3);
    all_restored_side_by_side(&cluster);
    assert!(ids.values().all(|id| old_ids.values().all(|old| old != id)));
    for index in 0..3 {
        assert_eq!((cluster.get(index, "key").as_deref(), generation(&cluster, index)), (Some("saved"), 1));
    }
    let anonymous = Access::default().put(cluster[0].client_url(), "key", "");
    assert!(anonymous.unwrap_err().contains("user name is empty"));

    // The same snapshot and settings never give the same ids again, and the first entries outlive a restart.
    let again = cluster.stop(0..3, SIGKILL).wipe(0..3).form_until_ready(3);
    assert!(again.values().all(|id| ids.values().all(|earlier| earlier != id)));
    assert_eq!(cluster.stop(0..3, SIGKILL).form_until_ready(3), again);
    cluster.has_equal_hashes(3);
}

fn a_survivor_hands_its_db_to_the_others(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    // This is more than one piece.
    cluster.fill(2, 9);
    cluster.put(2, "key", "unsaved");
    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2).settles(0..3);
    all_restored_side_by_side(&cluster);
    for index in 0..2 {
        cluster[index].logs(&["is fetching the data of m-2"]);
        assert_eq!(cluster.get(index, "key").as_deref(), Some("unsaved"));
    }
}

#[test]
fn the_quick_wait_for_those_that_still_restore() {
    let (mut cluster, _) = lost_cluster(at_least_3_5(), Security::Plain);
    let gates = [hold_restores(&mut cluster[1]), hold_restores(&mut cluster[2])];
    cluster.start(0..3);
    // Its etcd campaigns again and again, and its init asks the roster several times in each of those seconds.
    until("the first has no quorum", || cluster[0].log().matches("is starting a new election").count() >= 3);
    fs::remove_file(&gates[0]).unwrap();
    cluster.put(0, "key", "newer");
    cluster[0].run(&["health", "ready"]).fails_saying(&["being created"]);

    fs::remove_file(&gates[1]).unwrap();
    cluster.settles(0..3);
    all_restored_side_by_side(&cluster);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("newer"));
    cluster[0].becomes_ready();
}

#[test]
fn a_member_that_is_cut_in_its_restore_joins_under_another_id() {
    let (mut cluster, _) = lost_cluster(at_least_3_5(), Security::Plain);
    let gate = hold_restores(&mut cluster[2]);
    cluster.start(0..3).put(0, "key", "newer");
    let first_id = cluster.entries(0)[2].id;
    cluster[2].stop(SIGKILL);
    fs::remove_file(gate).unwrap();
    assert_ne!(cluster.start(2..3).settles(0..3)["m-2"], first_id);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("newer"));
}

#[test]
fn a_restore_that_most_members_never_finish_is_recovered_again() {
    let (mut cluster, _) = lost_cluster(at_least_3_5(), Security::Plain);
    let gates = [hold_restores(&mut cluster[1]), hold_restores(&mut cluster[2])];
    cluster.start(0..3)[0].logs(&["Started etcd"]);
    cluster.stop(1..3, SIGKILL);
    gates.iter().for_each(|gate| fs::remove_file(gate).unwrap());
    cluster.start(1..3).settles(0..3);
    assert_eq!((cluster.get(1, "key").as_deref(), generation(&cluster, 1)), (Some("saved"), 2));
}

#[track_caller]
fn a_founder_restored_alone(cluster: &mut Cluster) {
    cluster.form(3);
    let founders = cluster.members[..3].iter().filter(|member| member.log().contains("Creating the cluster"));
    assert_eq!(founders.count(), 1);
    assert_eq!((cluster.get(2, "key").as_deref(), generation(cluster, 2)), (Some("saved"), 1));
}

#[test]
fn members_with_different_versions_of_etcd_leave_it_to_a_founder() {
    let (mut cluster, _) = lost_cluster("3.5.16", Security::Plain);
    cluster[1].use_etcd(at_least_3_5());
    a_founder_restored_alone(&mut cluster);
}

#[test]
fn a_db_that_needs_a_password_is_left_to_a_founder() {
    let (mut cluster, _) = lost_cluster(main_etcd(), Security::Plain);
    cluster.set("ETCD_ROOT_PASSWORD", PASSWORD).set("ETCD_BCRYPT_COST", "4").access.password = Some(PASSWORD.into());
    a_founder_restored_alone(&mut cluster);
}

#[test]
fn a_db_with_an_alarm_is_left_to_a_founder() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    cluster.put(0, "key", "saved");
    // The leader's init would clear it.
    (0..3).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
    cluster.raise_alarm(0, AlarmType::Nospace, ids["m-0"]);
    cluster.save(0);
    a_founder_restored_alone(cluster.stop(0..3, SIGKILL).wipe(0..3));
}

#[test]
fn a_member_with_no_room_for_a_fetched_db_leaves_it_to_a_founder() {
    let (mut cluster, _) = lost_cluster(main_etcd(), Security::Plain);
    let (data, elsewhere) = (cluster[2].data_dir(), cluster[2].home.join("snapshots"));
    cluster[2].set("ETCD_SNAPSHOTS_DIR", elsewhere).prelude =
        format!("mkdir {0}; mount -t tmpfs -o size=100m,mode=700 small {0}", data.display());
    let wal_dir = cluster[2].home.join("wal");
    cluster[2].set("ETCD_WAL_DIR", wal_dir);
    a_founder_restored_alone(&mut cluster);
    cluster[2].logs(&["cannot restore side by side", "the volume needs"]);
}

#[test]
fn a_retired_member_is_not_made_a_voter() {
    let mut cluster = Cluster::plain(3);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    cluster.list(0..2)[0].run(&["preupgrade"]).succeeds();
    cluster.save(0);
    cluster.stop(0..3, SIGKILL).wipe(0..3).list(0..3).start(0..3).settles(0..2);
    cluster[2].logs(&["Waiting", "retired"]);
}

#[test]
fn a_waiting_room_gives_its_db_to_no_stranger() {
    let (mut cluster, _) = lost_cluster(at_least_3_5(), Security::Plain);
    (0..3).for_each(|index| drop(hold_restores(&mut cluster[index])));
    cluster.start(0..3)[0].logs(&["Restoring"]);
    let report = |index: usize| -> serde_json::Value {
        serde_json::from_str(&http(cluster[index].peer_url(), "GET /etcd-init/member", "").unwrap().1).unwrap()
    };
    // All that a caller can read: the digest, and a member's nonce.
    let (digest, nonce) = (report(0)["restorer"]["holds"][0]["digest"].clone(), report(1)["nonce"].clone());
    let request = format!(
        "GET /etcd-init/db HTTP/1.0\r\netcd-init-ticket: {}\r\netcd-init-digest: {}\r\netcd-init-offset: 0\r\n\
         etcd-init-length: 16\r\nrest:",
        nonce.as_str().unwrap(),
        digest.as_str().unwrap()
    );
    assert_eq!(http(cluster[0].peer_url(), &request, "").unwrap(), (503, String::new()));
}
