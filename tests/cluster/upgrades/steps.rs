//! Upgrades that need a step which only a person can take.

use super::*;

const NEEDS_STEP: &str = "upgrade-needs-step";

#[test]
fn promotions_that_3_5_16_did_not_store_need_a_later_3_5() {
    let mut cluster = formed_on(3, "3.5.16", Security::Plain);
    let (ids, writer) = (cluster.settles(0..3), cluster.writer());
    cluster.stop(2..3, SIGTERM)[2].use_etcd(etcd_3(6)).start().waits_before_etcd(NEEDS_STEP, &["learners", "3.5.26"]);
    upgrade(cluster.roll_to(3, "3.5.30"), 3, etcd_3(6));
    upgrade(&mut cluster, 3, etcd_3(7)).holds_all_of(writer, 0..3);
    assert_eq!(cluster.settles(0..3), ids);
    no_etcd_has_failed(&cluster);
}

#[test]
fn what_etcd_mends_by_itself_needs_no_step() {
    for mut cluster in [formed_on(2, "3.5.16", Security::Plain), adopted(2, "3.5.16")] {
        let ids = cluster.settles(0..2);
        upgrade(upgrade(&mut cluster, 2, etcd_3(6)), 2, etcd_3(7));
        assert_eq!(cluster.settles(0..2), ids);
    }
}

#[test]
fn members_that_a_restore_on_3_4_left_in_the_db_need_a_later_3_5() {
    let mut cluster = formed_on(1, "3.4.23", Security::Plain);
    let former_id = cluster.settles(0..1)["m-0"];
    cluster.save(0);
    cluster.stop(0..1, SIGKILL).wipe(0..1).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(1);
    upgrade(&mut cluster, 1, "3.5.16").switch_to(1, etcd_3(6));
    cluster[0].waits_before_etcd(NEEDS_STEP, &[&format!("{former_id:x}"), "3.5.26"]);
    upgrade(cluster.roll_to(1, "3.5.30"), 1, etcd_3(6));
}

#[test]
fn members_that_the_upgrade_to_3_5_marked_as_removed_need_new_ids() {
    let mut cluster = Cluster::grown_by_hand_on_3_4();
    upgrade(&mut cluster, 3, "3.5.30").stop(0..1, SIGTERM);
    cluster[0].use_etcd(etcd_3(6)).start().waits_before_etcd(NEEDS_STEP, &["m-2", "as removed"]);
    cluster.stop(0..1, SIGTERM)[0].use_etcd("3.5.30").start();
    cluster.settles(0..3);
    cluster[2].run(&["prestop"]).succeeds();
    let ids = cluster.stop(2..3, SIGTERM).start(2..3).settles(0..3);
    assert_eq!(upgrade(&mut cluster, 3, etcd_3(6)).settles(0..3), ids);
}

#[test]
fn a_move_that_3_5_16_did_not_store_needs_a_later_3_5() {
    let mut cluster = adopted(3, "3.5.16");
    let id = cluster.settles(0..3)["m-0"];
    let url = format!("http://{}:{PEER_PORT}", cluster.address(50));
    cluster.stop(0..1, SIGTERM)[0].set("ETCD_LISTEN_PEER_URLS", &url).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &url);
    cluster.list(0..3).start(0..1);
    until("it has moved", || cluster.entries(2)[0].peer_urls == [url.clone()]);
    cluster.stop(2..3, SIGTERM)[2].use_etcd(etcd_3(6)).start().waits_before_etcd(NEEDS_STEP, &[&format!("{id:x}")]);
}

#[test]
fn data_of_the_v2_api_is_named_in_the_log_and_in_a_raft_snapshot() {
    let mut cluster = Cluster::new(1, etcd_3(5), Security::Plain);
    cluster.set("ETCD_ENABLE_V2", "true").form_until_ready(1);
    let is_held_back = |cluster: &mut Cluster| {
        cluster.switch_to(1, etcd_3(6))[0].waits_before_etcd(NEEDS_STEP, &["v2 API", "ETCD_SNAPSHOT_COUNT=1"]);
    };
    let snapshot_after = |cluster: &mut Cluster, request: &str| {
        cluster.set("ETCD_SNAPSHOT_COUNT", "1").switch_to(1, etcd_3(5)).settles(0..1);
        assert_eq!(http(cluster[0].client_url(), request, "").unwrap().0, 200);
        write_keys(cluster, 0..3);
    };
    assert_eq!(http(cluster[0].client_url(), "PUT /v2/keys/old?value=1", "").unwrap().0, 201);
    is_held_back(cluster.reaches_version(1, etcd_3(5)));
    snapshot_after(&mut cluster, "GET /v2/keys/old");
    is_held_back(&mut cluster);
    snapshot_after(&mut cluster, "DELETE /v2/keys/old");
    upgrade(&mut cluster, 1, etcd_3(6));
}

#[test]
fn an_early_3_6_needs_a_later_one_unless_the_member_is_paused() {
    let mut cluster = Cluster::new(1, etcd_3(6), Security::Plain);
    cluster[0].wrap_etcd("[ \"$1\" != --version ] || { echo 'etcd Version: 3.6.4'; exit; }");
    cluster.form_until_ready(1);
    until("it is remembered", || cluster[0].data_dir().join("etcd-init/etcd-binary.json").exists());
    cluster.reaches_version(1, etcd_3(6)).switch_to(1, etcd_3(7));
    cluster[0].waits_before_etcd(NEEDS_STEP, &["3.6.4", "3.6.11"]);
    cluster[0].run(&["pause"]).succeeds();
    cluster.settles(0..1);
}

#[test]
fn discovery_that_etcd_has_dropped_founds_no_cluster() {
    for (minor, name, value) in [(7, "ETCD_DISCOVERY", "http://127.0.0.1:1/token"), (6, "ETCD_PROXY", "on")] {
        let mut cluster = Cluster::new(3, etcd_3(minor), Security::Plain);
        cluster.set(name, value)[0].run(&[]).fails_saying(&[name, "no such way to find its peers"]);
        assert!(!cluster[0].has_data());
    }
}

#[test]
fn discovery_that_is_left_set_founds_no_second_cluster_after_a_removal() {
    let mut cluster = formed_on(3, etcd_3(7), Security::Plain);
    let id = cluster.settles(0..3)["m-2"];
    cluster.stop(2..3, SIGTERM).remove_by_hand(0, id);
    cluster[2].set("ETCD_DISCOVERY", "http://127.0.0.1:1/token").start().logs(&["ETCD_DISCOVERY", "no such way"]);
    assert!(!cluster[2].has_data());
}
