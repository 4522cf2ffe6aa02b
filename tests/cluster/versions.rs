//! A binary of another minor version than its data, with etcd 3.4 and 3.5. `upgrades` has the later ones.

use crate::support::*;

const OLD: &str = "3.4.23";

#[test]
fn an_older_binary_waits_and_the_data_stays_as_it_is() {
    let mut cluster = formed_on(1, etcd_3(5), Security::Plain);
    let before = listing(&cluster.stop(0..1, SIGTERM)[0].data_dir().join("member"));
    let words = ["data is of etcd 3.5", "binary is 3.4.23", "run etcd 3.5 again"];
    cluster[0].use_etcd(OLD).start().waits_before_etcd("etcd-too-old", &words);
    assert_eq!(cluster[0].run(&["plan", "--json"]).succeeds().json()["code"], "etcd-too-old");
    assert_eq!(listing(&cluster[0].data_dir().join("member")), before);
    cluster.switch_to(1, etcd_3(5)).settles(0..1);
}

#[test]
fn a_binary_two_versions_newer_waits() {
    let mut cluster = formed_on(1, OLD, Security::Plain);
    let before = listing(&cluster.stop(0..1, SIGTERM)[0].data_dir().join("member"));
    // The init must wait on the version alone, so a stand-in that only names one will do.
    cluster[0].wrap_etcd("echo 'etcd Version: 3.6.4'; exit");
    let words = ["data is of etcd 3.4", "binary is 3.6.4", "run etcd 3.5 on every member first"];
    cluster[0].start().waits_before_etcd("etcd-too-new", &words);
    assert_eq!(listing(&cluster[0].data_dir().join("member")), before);
}

#[test]
fn the_old_binary_and_one_reset_roll_an_upgrade_back() {
    let mut cluster = formed_on(3, OLD, Security::Password);
    cluster.put(0, "key", "before");
    cluster.roll_to(3, etcd_3(5)).reaches_version(3, etcd_3(5)).put(0, "key", "after");
    let copy = cluster.switch_to(3, OLD)[0].copy_before_upgrade(OLD).display().to_string();
    cluster[0].waits_before_etcd("etcd-too-old", &[&copy]);
    cluster[0].run(&["reset", "--from", &copy, "--yes"]).succeeds();
    cluster.settles(0..3);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("before"));
}

#[test]
fn a_member_that_the_upgrade_to_3_5_marks_as_removed_keeps_its_id() {
    let mut cluster = Cluster::grown_by_hand_on_3_4();
    let ids = cluster.settles(0..3);
    cluster.roll_to(3, "3.5.30")[2].logs(&["Removing zombie member", &format!("{:x}", ids["m-2"])]);
    assert_eq!(cluster.switch_to(3, "3.5.30").settles(0..3), ids);
}

#[test]
fn members_that_the_init_added_on_3_4_are_not_marked_so() {
    let mut cluster = formed_on(3, OLD, Security::Password);
    cluster.roll_to(3, "3.5.30");
    assert!(cluster.members[..3].iter().all(|member| !member.log().contains("Removing zombie member")));
}

#[test]
fn a_joiner_that_is_too_old_for_its_cluster_waits() {
    let mut cluster = formed_on(1, etcd_3(5), Security::Plain);
    cluster.list(0..2)[1].use_etcd(OLD).start().logs(&["Waiting", "etcd-refuses-version", "incompatible"]);
    cluster[1].stop(SIGTERM);
    cluster[1].use_etcd(etcd_3(5)).start();
    cluster.settles(0..2);
}

#[test]
fn a_version_that_only_etcd_notices_is_a_wait_too() {
    let mut cluster = formed_on(1, OLD, Security::Plain);
    // The init did not see this upgrade, and takes 3.4 for the binary that ran last.
    cluster.stop(0..1, SIGTERM)[0].use_etcd(etcd_3(5)).start_bare();
    cluster.reaches_version(1, etcd_3(5)).stop(0..1, SIGKILL);
    cluster[0].use_etcd(OLD).start().logs(&["Waiting", "etcd-refuses-version", "downgrade"]);
    cluster.switch_to(1, etcd_3(5)).settles(0..1);
}

#[test]
fn the_list_of_snapshots_has_their_versions() {
    let mut cluster = formed_on(1, OLD, Security::Plain);
    cluster.save(0);
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").roll_to(1, etcd_3(5)).put(0, "key", "value");
    cluster.save(0);
    let rows = cluster[0].run(&["snapshot", "list", "--json"]).succeeds().json();
    assert!(rows[0]["name"].as_str().unwrap().ends_with(".zst"), "{rows}");
    assert_eq!([&rows[0]["version"], &rows[1]["version"]], ["3.5", "3.4"]);
    let table = cluster[0].run(&["snapshot", "list"]).succeeds().out;
    assert!(table.contains("VERSION") && table.contains(" 3.4 "), "{table}");
}
