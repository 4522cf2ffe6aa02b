//! Both builds in one cluster, as during an upgrade or a rollback.

use super::{Build, writer_through};
use crate::support::*;

#[test]
fn a_cluster_rolls_to_this_tree_and_back() {
    let mut cluster = Build::Released.cluster(3, Security::Full);
    cluster.form_until_ready(3);
    let cluster_id = cluster.entries(0)[0].cluster_id;
    let writer = cluster.writer();
    for build in [Build::Current, Build::Released] {
        restart_as(build, &mut cluster, 0, &writer);
        restart_as(build, &mut cluster, 1, &writer);
        wipe_and_rejoin_under(build, &mut cluster, 2);
        restart_as(build, &mut cluster, 2, &writer);
    }
    assert_eq!(cluster.entries(0)[0].cluster_id, cluster_id);
    cluster.holds_all_of(writer, 0..3);
    cluster.has_equal_hashes(3);
}

fn restart_as(build: Build, cluster: &mut Cluster, index: usize, writer: &Writer) {
    let ids = cluster.settles(0..3);
    cluster[index].stop(SIGTERM);
    cluster[index].init = build.path();
    cluster[index].start().becomes_ready();
    build.assert_runs_on(&cluster[index]);
    assert_eq!(cluster.settles(0..3), ids);
    writer.makes_progress();
}

/// Both other members run `leaders_build`, so whichever of them leads promotes the joiner.
fn wipe_and_rejoin_under(leaders_build: Build, cluster: &mut Cluster, index: usize) {
    let name = cluster[index].name.clone();
    let old_id = cluster.settles(0..3)[&name];
    cluster[index].stop(SIGKILL);
    leaders_build.assert_runs_on(&cluster[cluster.leader(3)]);
    cluster[index].wipe().start().becomes_ready();
    leaders_build.other().assert_runs_on(&cluster[index]);
    assert_ne!(cluster.settles(0..3)[&name], old_id);
}

#[test]
fn a_released_survivor_recovers_with_mutual_tls() {
    founds_and_recovers(Build::Released, Security::Full);
}

#[test]
fn a_current_survivor_recovers_with_mutual_tls() {
    founds_and_recovers(Build::Current, Security::Full);
}

/// With no peer TLS, each build must accept the HMAC on the other's answers.
#[test]
fn a_released_survivor_recovers_with_a_password_alone() {
    founds_and_recovers(Build::Released, Security::Password);
}

#[test]
fn a_current_survivor_recovers_with_a_password_alone() {
    founds_and_recovers(Build::Current, Security::Password);
}

fn founds_and_recovers(survivors_build: Build, security: Security) {
    let mut cluster = survivors_build.other().cluster(3, security);
    cluster[2].init = survivors_build.path();
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    let old_cluster = cluster.entries(0)[0].cluster_id;
    let writer = writer_through(&cluster, 2);

    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2).settles(0..3);
    survivors_build.assert_runs_on(&cluster[2]);
    survivors_build.other().assert_runs_on(&cluster[0]);
    assert_ne!(cluster.entries(0)[0].cluster_id, old_cluster);
    cluster.holds_all_of(writer, 0..3);
    cluster.has_equal_hashes(3);
}
