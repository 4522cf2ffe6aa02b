//! A store that is away, while etcd goes on and purges its WAL.

use std::fs;

use super::*;

/// etcd purges all but its newest WAL file, at each half minute.
fn with_purged_wal() -> (Cluster, S3) {
    let mut cluster = shipping_cluster(1, at_least_3_5(), Security::Plain);
    let mut s3 = maybe_in_s3(&mut cluster, true).unwrap();
    cluster.set("ETCD_MAX_WALS", "1").set("ETCD_SNAPSHOT_COUNT", "10").with_http().form_until_ready(1);
    has_base(&cluster);
    is_shipped(&cluster, cluster.put(0, "key", "before"));
    s3.server.stop(SIGKILL);

    let first_wal = cluster[0].wal();
    cluster.put(0, "early", "in the purged file");
    // A write that etcd refuses fills its log, and not its db.
    let refused = async |mut etcd: etcd_client::Client| {
        Ok(etcd.put("filler", vec![0; 1 << 20], Some(etcd_client::PutOptions::new().with_lease(7))).await.is_err())
    };
    while cluster[0].wal() == first_wal {
        eventually("a refused write", || cluster.access.call(cluster[0].client_url(), refused));
    }
    (0..30).for_each(|_| _ = cluster.put(0, "key", "during"));
    until("etcd purges the file", || !first_wal.exists());
    (cluster, s3)
}

#[test]
fn what_etcd_purged_meanwhile_is_shipped_when_the_store_returns() {
    let (mut cluster, mut s3) = with_purged_wal();
    cluster[0].logs(&["Cannot ship the log"]);
    assert!(metric(&cluster[0], "unshipped_age_seconds") > Some(1.0));
    assert!(metric(&cluster[0], r#"failed_saves_total{kind="log"}"#) > Some(0.0));
    s3.start();
    is_shipped(&cluster, cluster.put(0, "key", "after"));
    assert_eq!(listed(&cluster[0]).len(), 1);
    let holds_purged_file = || {
        let open = fs::read_dir(format!("/proc/{}/fd", cluster[0].pid())).unwrap();
        open.flat_map(|file| fs::read_link(file.ok()?.path()).ok())
            .any(|path| path.to_string_lossy().ends_with(".wal (deleted)"))
    };
    until("the file is let go", || !holds_purged_file());
    lose_all_volumes(&mut cluster, 1).form(1);
    assert_eq!(cluster.get(0, "early").as_deref(), Some("in the purged file"));
}

#[test]
fn a_restart_meanwhile_leaves_a_hole_which_is_reported_and_closed() {
    let (mut cluster, mut s3) = with_purged_wal();
    let in_the_hole = a_quiet_moment();
    cluster.stop(0..1, SIGKILL).form(1);
    cluster.put(0, "key", "after the restart");
    s3.start();
    cluster[0].logs(&["has a hole", "A new base closes it"]);
    has_base(&cluster);
    is_shipped(&cluster, cluster.put(0, "key", "after"));
    assert_eq!(metric(&cluster[0], "log_holes_total"), Some(1.0));
    assert!(cluster[0].run(&["snapshot", "list"]).succeeds().out.contains("the log has a hole from"));
    cluster[0].run(&["snapshot", "get", "key", "--to-time", &in_the_hole]).fails_saying(&["hole"]);
    lose_all_volumes(&mut cluster, 1).form(1);
    assert_eq!([cluster.get(0, "key"), cluster.get(0, "early")].map(Option::unwrap), ["after", "in the purged file"]);
}

#[test]
fn a_member_whose_store_hangs_is_stood_in_for() {
    let mut cluster = shipping_cluster(3, main_etcd(), Security::Plain);
    let log = cluster.path("snapshots/log");
    let hangs: Vec<_> = cluster.members[..3].iter_mut().map(|member| member.hang_under(&log)).collect();
    cluster.form_until_ready(3);
    has_base(&cluster);
    for (index, hang) in hangs.iter().enumerate() {
        // The other two cannot ship, so one of them had the turn, or this one keeps it.
        hangs.iter().filter(|other| !std::ptr::eq(*other, hang)).for_each(Hang::hang);
        let before = segments(&cluster);
        cluster.put(index, "key", &index.to_string());
        until("it is shipped", || {
            segments(&cluster) != before && past_keys(&cluster[index], &["key"]) == format!("key\n{index}\n")
        });
        hangs.iter().for_each(Hang::unhang);
    }
    hangs.iter().for_each(Hang::spared_the_main_thread);
}
