//! Where a WAL, or a replay of it, misleads.

use std::fs;

use etcd_client::{Permission, PutOptions, Txn, TxnOp};

use super::load::{self, State};
use super::*;

/// Leaves writes in the leader's WAL that no other member has, and has the others go on. Gives the old leader, stopped.
fn depose_leader_with_a_tail(cluster: &mut Cluster) -> usize {
    let leader = cluster.leader(3);
    let others: Vec<_> = (0..3).filter(|index| *index != leader).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let etcd = runtime.block_on(cluster.access.connect(cluster[leader].client_url())).unwrap();
    others.iter().for_each(|index| freeze(cluster[*index].etcd_pid()));
    let put = async |number| etcd.clone().put(format!("never/{number}"), "", None).await;
    let in_wal = async {
        while places(&fs::read(cluster[leader].wal()).unwrap(), "never/").count() < 20 {
            tokio::task::yield_now().await;
        }
    };
    runtime.block_on(async {
        tokio::select! {
            replies = futures_util::future::join_all((0..20).map(put)) => panic!("{replies:?}"),
            () = in_wal => {}
        }
    });
    cluster.stop(0..3, SIGKILL);
    others.iter().for_each(|index| _ = cluster[*index].start());
    leader
}

fn a_tail_that_was_never_committed_is_not_shipped(version: &str, is_overtaken_by_a_snapshot: bool) {
    let mut cluster = shipping_cluster(3, version, Security::Plain);
    if is_overtaken_by_a_snapshot {
        cluster.set("ETCD_SNAPSHOT_COUNT", "10").set("ETCD_SNAPSHOT_CATCHUP_ENTRIES", "5");
    }
    cluster.form_until_ready(3);
    has_base(&cluster);
    is_shipped(&cluster, cluster.put(0, "key", "before"));
    // The others then cannot ship, so it is the old leader that must tell what was committed.
    let store = cluster[0].env["ETCD_SNAPSHOTS_DIR"].clone();
    cluster.set("ETCD_SNAPSHOTS_DIR", "/dev/null/store");
    let deposed = depose_leader_with_a_tail(&mut cluster);
    let other = (deposed + 1) % 3;
    (0..60).for_each(|number| _ = cluster.put(other, &format!("later/{number}"), ""));
    cluster.set("ETCD_SNAPSHOTS_DIR", store)[deposed].start();
    cluster.settles(0..3);
    let revision = cluster.put(other, "key", "after");
    is_shipped(&cluster, revision);

    assert_eq!(cluster[deposed].log().contains("has a hole"), is_overtaken_by_a_snapshot);
    let source = State::of(&cluster.access, cluster[other].client_url(), 0);
    assert!(source.keys.len() == 61 || minor_of(version) < 5);
    assert_eq!(load::restored(&mut cluster, &[]), source);
    if minor_of(version) >= 5 {
        assert!(segments(&cluster).iter().all(|path| places(&fs::read(path).unwrap(), "never/").next().is_none()));
    }
}

#[test]
fn a_tail_that_was_overwritten_is_not_shipped() {
    a_tail_that_was_never_committed_is_not_shipped(main_etcd(), false);
}

#[test]
fn a_tail_below_a_raft_snapshot_is_not_shipped() {
    a_tail_that_was_never_committed_is_not_shipped(at_least_3_5(), true);
}

#[test]
fn a_lease_does_not_expire_in_a_replay_that_stalls_and_keeps_its_ttl() {
    let mut cluster = formed(1, main_etcd(), Security::Plain);
    let leased = async |mut etcd: etcd_client::Client| {
        let lease = etcd.lease_grant(2, None).await?.id();
        etcd.put("leased", "", Some(PutOptions::new().with_lease(lease))).await.map(|_| lease)
    };
    cluster.access.call(cluster[0].client_url(), leased).unwrap();
    cluster.put(0, "key", "value");
    cluster.stop(0..1, SIGTERM);

    // The log arrives only after the lease's TTL, and several election timeouts.
    let (log, job) = (cluster.path("snapshots/log"), &mut cluster.members[0]);
    let hang = job.hang_under(log);
    job.set("HANG_CALLS", "read").arguments = ["snapshot", "get", "leased", "--json"].map(String::from).to_vec();
    hang.hang();
    job.start().logs(&["Still waiting"]);
    hang.unhang();
    assert_eq!(job.exit_code(), 0);
    assert!(job.log().contains(r#""key":"bGVhc2Vk""#), "{}", job.log());
}

/// 3.5.16 lets a user who may only write ask for the previous value. 3.5.30 refuses the very same entry.
#[test]
fn a_replay_that_diverges_stops_at_the_last_checkpoint_that_held() {
    let mut cluster = formed(1, "3.5.16", Security::Password);
    let url = cluster[0].client_url().to_owned();
    let add_user = async |mut etcd: etcd_client::Client| {
        etcd.role_add("writer").await?;
        etcd.role_grant_permission("writer", Permission::write("key")).await?;
        etcd.user_add("writer", "lime", None).await?;
        etcd.user_grant_role("writer", "writer").await
    };
    cluster.access.call(&url, add_user).unwrap();
    let held = cluster.put(0, "key", "verified");
    is_shipped(&cluster, held);
    let judged_differently = async {
        let put = TxnOp::put("key", "accepted by 3.5.16", Some(PutOptions::new().with_prev_key()));
        cluster.access.connect_as(&url, "writer", "lime").await?.txn(Txn::new().and_then([put])).await
    };
    block_on(judged_differently).unwrap();
    is_shipped(&cluster, cluster.put(0, "later", ""));
    cluster[0].run(&["snapshot", "drill"]).succeeds();

    lose_all_volumes(&mut cluster, 1)[0].use_etcd("3.5.30");
    cluster[0].run(&["snapshot", "drill"]).fails_saying(&["diverges", "3.5.16"]);
    cluster[0]
        .run(&["reset", "--to-time", "now", "--yes"])
        .fails_saying(&["diverges", &format!("--to-revision {held}")]);
    cluster.form(1);
    cluster[0].logs(&["diverges", "etcd 3.5.16", "the last checkpoint that held"]);
    assert_eq!([cluster.get(0, "key"), cluster.get(0, "later")], [Some("verified".to_owned()), None]);
}

#[test]
fn each_change_of_etcd_gets_a_base_and_an_older_one_refuses_the_log() {
    let mut cluster = formed(1, "3.4.23", Security::Password);
    load::mixed(&cluster, 0, "on-3-4");
    for version in ["3.5.16", "3.5.30"] {
        let source = State::of(&cluster.access, cluster[0].client_url(), 0);
        cluster.stop(0..1, SIGTERM)[4].use_etcd(version);
        assert_eq!(load::restored(&mut cluster, &[]), source);
        cluster[0].use_etcd(version).start();
        has_base(&cluster);
        cluster.reaches_version(1, version);
        load::mixed(&cluster, 0, &format!("on-{version}"));
    }
    assert_eq!(timelines(&cluster).len(), 1);
    cluster.stop(0..1, SIGTERM).wipe(0..1)[0].use_etcd("3.4.23").start().logs(&["Waiting", "its log is of etcd 3.5"]);
}

/// 3.4 stores its index only with a key. A replay from there would take the put that the alarm had refused.
#[test]
fn a_snapshot_of_3_4_does_not_understate_its_index() {
    let mut cluster = formed(1, "3.4.23", Security::Plain);
    cluster[0].run(&["pause"]).succeeds();
    cluster.put(0, "doomed", "");
    load::with_full_quota(&cluster, 0, true);
    cluster.save(0);
    is_shipped(&cluster, cluster.put(0, "key", "value"));
    let source = State::of(&cluster.access, cluster[0].client_url(), 0);
    assert_eq!(load::restored(&mut cluster, &[]), source);
}

#[test]
fn a_source_that_hit_its_quota_replays_exactly() {
    let mut cluster = shipping_cluster(1, main_etcd(), Security::Plain);
    cluster.set("ETCD_QUOTA_BACKEND_BYTES", "300000").form_until_ready(1);
    cluster[4].unset("ETCD_QUOTA_BACKEND_BYTES");
    has_base(&cluster);
    cluster[0].run(&["pause"]).succeeds();
    cluster.put(0, "doomed", "");
    let (value, mut number) = ("x".repeat(20_000), 0);
    until("the quota is hit", || {
        number += 1;
        cluster
            .access
            .put(cluster[0].client_url(), &format!("large/{number}"), &value)
            .is_err_and(|why| why.contains("space"))
    });
    cluster[0].run(&["etcdctl", "del", "doomed"]).succeeds();
    let source = State::of(&cluster.access, cluster[0].client_url(), 0);
    is_shipped(&cluster, source.revision);
    assert_eq!(load::restored(&mut cluster, &[]), source);
}

/// The cluster keeps its id, and overtakes the store before the init can look.
#[test]
fn force_new_cluster_on_an_old_copy_begins_a_timeline() {
    let mut cluster = formed(1, main_etcd(), Security::Plain);
    let old_copy = cluster.stop(0..1, SIGTERM).path("old-copy");
    copy_tree(&cluster[0].data_dir(), &old_copy);
    cluster.form(1);
    is_shipped(&cluster, cluster.put(0, "key", "abandoned"));
    lose_all_volumes(&mut cluster, 1);
    copy_tree(&old_copy, &cluster[0].data_dir());

    cluster[0].set("ETCD_FORCE_NEW_CLUSTER", "true").start_bare();
    (0..30).for_each(|number| _ = cluster.put(0, &format!("live/{number}"), ""));
    cluster[0].halt();
    cluster[0].unset("ETCD_FORCE_NEW_CLUSTER").start().logs(&["has writes that this cluster lacks"]);
    let revision = cluster.put(0, "other", "live");
    until("the new timeline has a base", || {
        listed(&cluster[0])[0]["timeline"].as_str().is_some_and(|id| id.ends_with("-1"))
    });
    is_shipped(&cluster, revision);
    lose_all_volumes(&mut cluster, 1).form(1);
    assert_eq!([cluster.get(0, "key"), cluster.get(0, "other")], [None, Some("live".to_owned())]);
}
