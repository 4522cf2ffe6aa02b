//! Clusters that are founded from a snapshot.

use std::fs;

use crate::support::*;

crate::on_each_version!(all_wiped_come_back_from_the_newest_snapshot_that_verifies);

fn all_wiped_come_back_from_the_newest_snapshot_that_verifies(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(3);
    let (mut files, mut revision) = (Vec::new(), 0);
    for day in ["01", "02", "03", "04"] {
        revision = cluster.put(0, "day", day);
        files.push(cluster.save_snapshot(0, &format!("db-2026-01-{day}_00-00")));
    }
    let mut flipped = fs::read(&files[2]).unwrap();
    *flipped.last_mut().unwrap() ^= 1;
    fs::write(&files[2], flipped).unwrap();
    fs::File::options().write(true).open(&files[3]).unwrap().set_len(9000).unwrap();
    let old_cluster = cluster.entries(0)[0].cluster_id;

    cluster.stop(0..3, SIGKILL).wipe(0..3).form(3);
    for index in 0..3 {
        assert_eq!(cluster.get(index, "day").as_deref(), Some("02"));
    }
    cluster[0].logs(&["WARN", "Skipping the snapshot", "db-2026-01-04_00-00", "truncated"]);
    cluster[0].logs(&["WARN", "Skipping the snapshot", "db-2026-01-03_00-00", "hash does not match"]);
    cluster[0].logs(&["Creating the cluster", "db-2026-01-02_00-00", "disaster-recovery"]);
    assert_ne!(cluster.entries(0)[0].cluster_id, old_cluster);
    match version {
        "3.4.23" => drop(cluster[0].logs(&["cannot raise the revision"])),
        _ => assert!(cluster.put(1, "day", "05") > revision),
    }
}

#[test]
fn the_member_that_has_the_freshest_snapshot_founds() {
    let mut cluster = Cluster::plain(3);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(3);
    // Enough keys for a tree of several levels, and a name that sorts before the older file's.
    let writer = cluster.writer();
    cluster.save_snapshot(0, "db-z");
    until("many writes", || writer.count() > 200);
    writer.finish();
    cluster.put(0, "key", "newer");
    let own_store = cluster[2].home.join("snapshots");
    fs::create_dir(&own_store).unwrap();
    move_tree(&cluster.save_snapshot(0, "db-a"), &own_store.join("db-a"));
    fs::copy(cluster.path("snapshots/db-z"), own_store.join("db-z")).unwrap();
    cluster[2].set("ETCD_SNAPSHOTS_DIR", own_store);

    cluster.stop(0..3, SIGKILL).wipe(0..3).form(3);
    cluster[2].logs(&["Creating the cluster", "db-a"]);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("newer"));
}

#[test]
fn with_no_snapshot_that_verifies_it_waits_for_one() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.put(0, "key", "value");
    let (file, held_back) = (cluster.save_snapshot(0, "db-1"), cluster.path("held-back"));
    fs::rename(&file, &held_back).unwrap();
    fs::write(&file, [7; 512 + 32]).unwrap();

    cluster.stop(0..1, SIGKILL).wipe(0..1).start(0..1)[0].logs(&[
        "Waiting",
        "none verifies",
        "To restore, provide a snapshot",
    ]);
    fs::rename(held_back, file).unwrap();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn a_start_up_snapshot_seeds_an_empty_cluster_and_never_data() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "key", "seeded");
    let seed = cluster.save_snapshot(0, "seed");
    cluster.stop(0..1, SIGKILL).wipe(0..1).list(0..2).set("ETCD_START_FROM_SNAPSHOT", "yes");
    cluster.set("ETCD_INIT_SNAPSHOTS_DIR", seed.parent().unwrap()).set("ETCD_INIT_SNAPSHOT_FILENAME", "seed").form(2);
    assert_eq!(cluster.get(1, "key").as_deref(), Some("seeded"));

    cluster.put(0, "key", "newer");
    fs::remove_file(seed).unwrap();
    cluster.stop(0..2, SIGKILL).form(2);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("newer"));
}

#[test]
fn a_restore_that_is_cut_is_finished_by_the_next_start() {
    let mut cluster = Cluster::plain(1);
    let wal_dir = cluster[0].home.join("other-disk/wal");
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").set("ETCD_WAL_DIR", &wal_dir).form(1);
    cluster.put(0, "key", "value");
    cluster.save_snapshot(0, "db-1");
    cluster.stop(0..1, SIGKILL).wipe(0..1);
    fs::remove_dir_all(&wal_dir).unwrap();

    let (staged, published) = (cluster[0].data_dir().join("etcd-init/staging"), cluster[0].data_dir().join("member"));
    cluster.start(0..1);
    until("the restore begins", || staged.exists() || published.exists());
    cluster.stop(0..1, SIGKILL).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));

    // As if it had been cut between its two renames.
    cluster.stop(0..1, SIGKILL);
    fs::remove_dir_all(&wal_dir).unwrap();
    cluster.form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}
