//! Upgrades that are a change of image and nothing else.

use super::*;

/// Each roll begins as soon as the last member of the one before is ready.
fn goes_from_3_4_to_3_7(cluster: &mut Cluster) {
    let (ids, writer) = (cluster.settles(0..3), cluster.writer());
    for minor in 5..=7 {
        writer.makes_progress();
        cluster.roll_to(3, etcd_3(minor));
    }
    cluster.reaches_version(3, etcd_3(7)).holds_all_of(writer, 0..3);
    cluster.has_equal_hashes(3);
    assert_eq!(cluster.settles(0..3), ids);
    assert!(Access { password: None, ..cluster.access.clone() }.put(cluster[0].client_url(), "key", "").is_err());
    no_etcd_has_failed(cluster);
}

#[test]
fn a_cluster_that_the_init_founded_goes_from_3_4_to_3_7() {
    goes_from_3_4_to_3_7(&mut formed_on(3, etcd_3(4), Security::Full));
}

#[test]
fn a_cluster_that_plain_etcd_founded_goes_from_3_4_to_3_7() {
    goes_from_3_4_to_3_7(&mut adopted_with_password(etcd_3(4)));
}

#[test]
fn all_members_at_once_go_from_3_4_to_3_7_with_no_clean_stop() {
    let mut cluster = formed_on(3, etcd_3(4), Security::Password);
    let writer = cluster.writer();
    for version in [5, 6, 7].map(etcd_3) {
        writer.makes_progress();
        cluster.stop(0..3, SIGKILL).members.iter_mut().for_each(|member| _ = member.use_etcd(version));
        cluster.form_until_ready(3);
        cluster.reaches_version(3, version);
    }
    cluster.holds_all_of(writer, 0..3);
    no_etcd_has_failed(&cluster);
}

#[test]
fn the_entries_that_3_5_left_in_the_log_do_not_stop_3_7() {
    let mut cluster = Cluster::new(1, etcd_3(5), Security::Plain);
    for version in [5, 6].map(etcd_3) {
        cluster[0].use_etcd(version).start_bare();
        write_keys(&cluster, 0..30);
        cluster.reaches_version(1, version).stop(0..1, SIGKILL);
    }
    cluster[0].use_etcd(etcd_3(7)).start_bare().logs(&["unmarshal should never fail"]);
    cluster[0].halt();

    cluster[0].start().logs(&["Adding a snapshot mark"]);
    assert_eq!(count_keys(&cluster, 0), 30);
    write_keys(&cluster, 30..40);
    cluster.stop(0..1, SIGKILL).form(1);
    assert_eq!(count_keys(&cluster, 0), 40);
    no_etcd_has_failed(&cluster);
}

#[test]
fn a_log_that_a_power_cut_tore_is_repaired_by_etcd_and_then_marked() {
    let mut cluster = formed_on(1, etcd_3(5), Security::Plain);
    write_keys(upgrade(&mut cluster, 1, etcd_3(6)), 0..30);
    let wal = cluster.stop(0..1, SIGKILL)[0].wal();
    // The length of a record that was never written.
    let end = |log: &[u8]| (log.iter().rposition(|byte| *byte != 0).unwrap() + 1).next_multiple_of(8);
    patch(&wal, end, &2048_u64.to_le_bytes());
    cluster[0].use_etcd(etcd_3(7)).start();
    assert_eq!(count_keys(&cluster, 0), 30);
}

#[test]
fn a_recovered_cluster_goes_from_3_4_to_3_7() {
    let mut cluster = formed_on(3, etcd_3(4), Security::Plain);
    write_keys(&cluster, 0..5);
    cluster.save(0);
    let ids = cluster.stop(0..3, SIGKILL).wipe(0..3).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    (5..=7).for_each(|minor| _ = upgrade(&mut cluster, 3, etcd_3(minor)));
    assert_eq!((cluster.settles(0..3), count_keys(&cluster, 2)), (ids, 5));
    no_etcd_has_failed(&cluster);
}

#[test]
fn a_second_roll_may_begin_before_the_clusters_version_has_followed_the_first() {
    let mut cluster = formed_on(3, etcd_3(5), Security::Plain);
    // etcd raises the version only while every member answers, and these two are never up together on 3.6.
    for index in [0, 2] {
        cluster[index].stop(SIGTERM);
        cluster[index].use_etcd(etcd_3(6)).start().becomes_ready();
    }
    cluster[2].stop(SIGTERM);
    cluster[2].use_etcd(etcd_3(7)).start().waits_before_etcd("etcd-too-new", &["run etcd 3.6 on every member"]);
    cluster[1].stop(SIGTERM);
    cluster[1].use_etcd(etcd_3(6)).start();
    cluster.settles(0..3);
    upgrade(&mut cluster, 3, etcd_3(7));
    no_etcd_has_failed(&cluster);
}

#[test]
fn a_member_that_is_wiped_during_the_roll_to_3_7_rejoins() {
    let mut cluster = adopted(3, etcd_3(5));
    write_keys(upgrade(&mut cluster, 3, etcd_3(6)), 0..5);
    // Its leader still has the log from its first entry on, and sends it all.
    cluster.stop(2..3, SIGKILL).wipe(2..3)[2].use_etcd(etcd_3(7)).start();
    cluster.settles(0..3);
    assert_eq!(count_keys(upgrade(&mut cluster, 3, etcd_3(7)), 2), 5);
}
