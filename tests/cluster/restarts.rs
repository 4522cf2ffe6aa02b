//! Members that come back, with or without their data.

use crate::support::*;

crate::on_each_version!(
    all_stopped_come_back_one_at_a_time,
    all_killed_come_back_one_at_a_time,
    an_older_snapshot_is_not_used_over_data,
    a_wiped_member_replaces_its_entry
);

fn all_stopped_come_back_one_at_a_time(version: &str) {
    power_cycle(Cluster::new(3, version, Security::Plain), &[SIGTERM], |_| ());
}

fn all_killed_come_back_one_at_a_time(version: &str) {
    power_cycle(Cluster::new(3, version, Security::Plain), &[SIGKILL], |_| ());
}

fn an_older_snapshot_is_not_used_over_data(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes");
    power_cycle(cluster, &[SIGTERM, SIGKILL], |cluster| drop(cluster.save_snapshot(0, "db-2026-01-01_00-00")));
}

fn power_cycle(mut cluster: Cluster, signals: &[Signal], once_formed: fn(&Cluster)) {
    let ids = cluster.set("ETCD_DISABLE_PRESTOP", "yes").form(3);
    once_formed(&cluster);
    let writer = cluster.writer();
    for signal in signals {
        writer.makes_progress();
        (0..3).for_each(|index| drop(cluster[index].run(&["prestop"]).succeeds()));
        cluster.stop(0..3, *signal);
        // This line comes only after seconds alone.
        cluster[2].start().logs(&["etcd has no quorum", "no answer from m-0", "no answer from m-1"]);
        cluster[0].start();
        writer.makes_progress();
        cluster[1].start();
        assert_eq!(cluster.settles(0..3), ids);
    }
    cluster.holds_all_of(writer, 0..3);
    assert!(
        cluster.members.iter().all(|member| !member.whole_log().contains("Restoring") && member.set_aside().is_empty())
    );
}

fn a_wiped_member_replaces_its_entry(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    // The first name would found, if it took its peers for empty.
    let before = cluster.set("ETCD_INITIAL_CLUSTER_STATE", "new").form(3);
    let writer = cluster.writer();
    writer.makes_progress();
    cluster.stop(0..1, SIGKILL).wipe(0..1);
    writer.makes_progress();
    let written = writer.count();

    let after = cluster.start(0..1).settles(0..3);
    assert_ne!(after["m-0"], before["m-0"]);
    assert_eq!((after["m-1"], after["m-2"]), (before["m-1"], before["m-2"]));
    assert!(writer.count() > written, "the others served meanwhile");
    cluster[0].logs(&["as a learner"]);
    cluster.holds_all_of(writer, 0..3);
}

#[test]
fn two_wiped_members_wait_while_the_third_is_silent_or_alone() {
    let mut cluster = Cluster::plain(3);
    cluster.form(3);
    cluster[2].becomes_ready();
    cluster.stop(0..3, SIGKILL).wipe(0..2).start(0..2);
    cluster[0].logs(&["Waiting: no answer from m-2"]);
    cluster[2].start();
    cluster[0].logs(&["Waiting", "m-2 runs cluster", "creates no cluster"]);
    cluster[2].logs(&["etcd has no quorum", "m-0 has no data", "m-1 has no data"]);
    assert!(!cluster[0].has_data() && !cluster[1].has_data());
}

#[test]
fn a_member_that_was_given_up_on_reports_the_new_cluster_and_keeps_its_data() {
    let mut cluster = Cluster::plain(2);
    cluster.form(2);
    cluster.stop(0..2, SIGKILL).wipe(0..1);
    cluster[0].run(&["reset", "--without", "m-1", "--yes"]).succeeds();
    cluster.form(1);
    cluster[1].start().logs(&["m-0 belongs to another cluster"]);
    assert!(cluster[1].has_data() && cluster[1].set_aside().is_empty());
    cluster.settles(0..1);
}

#[test]
fn force_new_cluster_acts_once() {
    let mut cluster = Cluster::plain(2);
    cluster.form(2);
    cluster.stop(0..2, SIGKILL).wipe(1..2);
    cluster.set("ETCD_FORCE_NEW_CLUSTER", "true").form(1);
    // A joiner is killed as soon as it has a WAL, which the setting would act on.
    cluster.start(1..2);
    until("it has a WAL", || cluster[1].has_data());
    let ids = cluster.stop(1..2, SIGKILL).start(1..2).settles(0..2);
    assert_eq!(cluster.stop(0..1, SIGTERM).start(0..1).settles(0..2), ids);
    cluster[0].logs(&["ETCD_FORCE_NEW_CLUSTER has already acted"]);
}
