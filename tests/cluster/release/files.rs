//! This tree on the files that the release wrote.

use std::fs;

use serde_json::Value;

use super::{Build, writer_through};
use crate::damage::break_a_length;
use crate::snapshots::with_identity;
use crate::support::*;

#[test]
fn a_reset_request_is_acted_on() {
    let mut cluster = Build::Released.cluster(3, Security::Password);
    cluster.form_until_ready(3);
    let writer = writer_through(&cluster, 2);
    cluster.stop(0..3, SIGKILL).wipe(0..2);
    // Recovery is off and m-1 stays away, so nothing but this request lets the others go on.
    cluster[2].run(&["reset", "--without", "m-1", "--yes"]).succeeds();

    Build::Current.install_on_all(&mut cluster);
    cluster.start(0..1).start(2..3).settles([0, 2]);
    cluster.holds_all_of(writer, [0, 2]);
}

#[test]
fn a_reset_request_that_brings_a_snapshot_is_acted_on() {
    let mut cluster = Build::Released.cluster(1, Security::Plain);
    cluster.form_until_ready(1);
    cluster.put(0, "key", "wanted");
    let snapshot = cluster.save(0);
    cluster.put(0, "key", "a mistake");
    cluster.stop(0..1, SIGTERM)[0].run(&["reset", "--from", &snapshot, "--yes"]).succeeds();
    // The request's own copy is then the only one.
    fs::remove_file(snapshot).unwrap();

    Build::Current.install_on_all(&mut cluster);
    cluster[0].start().logs(&["Restoring"]);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("wanted"));
}

#[test]
fn a_plain_snapshot_is_restored() {
    let snapshot = restores_a_released_snapshot(Build::Released.cluster(1, Security::Password));
    assert!(snapshot.contains("/db-"), "{snapshot}");
}

#[test]
fn a_compressed_and_encrypted_snapshot_is_restored() {
    let mut cluster = Build::Released.cluster(1, Security::Password);
    with_identity(&mut cluster, "identity", &[]);
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd");
    let snapshot = restores_a_released_snapshot(cluster);
    assert!(snapshot.ends_with(".db.zst.age"), "{snapshot}");
}

/// Gives the snapshot's location.
fn restores_a_released_snapshot(mut cluster: Cluster) -> String {
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(1);
    let writer = writer_through(&cluster, 0);
    let before_the_save = writer.since(0);
    let snapshot = cluster.save(0);
    drop(writer);
    cluster.stop(0..1, SIGKILL).wipe(0..1);
    let listed = |cluster: &Cluster| cluster[0].run(&["snapshot", "list", "--json"]).succeeds().json()[0].take();
    let as_released = listed(&cluster);

    Build::Current.install_on_all(&mut cluster);
    // A listing does not unpack a file, so a packed one's revision comes from its sidecar.
    assert!(as_released["revision"].is_u64(), "{as_released}");
    assert_keeps_fields(&as_released, &listed(&cluster));
    cluster[0].run(&["snapshot", "verify"]).succeeds();
    cluster.form(1);
    cluster[0].logs(&["Restoring", &snapshot]);
    let stored = eventually("a read", || cluster.access.read(cluster[0].client_url(), "written/"));
    assert!(before_the_save.iter().all(|write| stored.contains_key(&write.key)), "{before_the_save:?} {stored:?}");
    snapshot
}

#[test]
fn the_builds_take_turns_on_a_store_with_a_shipped_log() {
    let mut cluster = crate::backups::shipping_cluster(1, main_etcd(), Security::Plain);
    cluster.form_until_ready(1);
    crate::backups::is_shipped(&cluster, cluster.put(0, "key", "in the log"));

    // The release ships nothing, so its snapshot is past the end of the log.
    Build::Released.install_on_all(cluster.stop(0..1, SIGTERM));
    cluster.form_until_ready(1);
    cluster.put(0, "key", "in the release's snapshot");
    cluster.save(0);
    cluster[0].run(&["snapshot", "verify"]).succeeds();
    for build in [Build::Current, Build::Released, Build::Current] {
        let saved = cluster.get(0, "key");
        build.install_on_all(cluster.stop(0..1, SIGKILL).wipe(0..1));
        cluster.form_until_ready(1);
        assert_eq!(cluster.get(0, "key"), saved, "{build:?}");
        let revision = cluster.put(0, "key", "");
        cluster.put(0, "key", &format!("after revision {revision}"));
        cluster.save(0);
    }
}

#[test]
fn a_stores_marker_keeps_an_empty_cluster_from_being_founded() {
    let mut cluster = Build::Released.cluster(1, Security::Plain);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(1);
    until("the store is marked", || cluster.path("snapshots/.etcd-init/cluster.json").exists());
    cluster.stop(0..1, SIGKILL).wipe(0..1);

    Build::Current.install_on_all(&mut cluster);
    cluster[0].start().logs(&["Waiting", "cluster.json shows that one used this store"]);
    assert!(!cluster[0].has_data());
}

#[test]
fn set_aside_data_is_listed_and_recovered_from() {
    let mut cluster = Build::Released.cluster(1, Security::Plain);
    cluster.form_until_ready(1);
    let writer = writer_through(&cluster, 0);
    let acknowledged = writer.finish();
    cluster[0].run(&["reset", "--empty", "--yes"]).succeeds();
    until("an empty cluster runs", || cluster.get(0, &acknowledged[0].key).is_none());
    cluster[0].becomes_ready();
    let listed = |cluster: &Cluster| cluster[0].run(&["status", "--json"]).succeeds().json()["set_aside"][0].take();
    let as_released = listed(&cluster);

    Build::Current.install_on_all(&mut cluster);
    assert_keeps_fields(&as_released, &listed(&cluster));
    // What was set aside is then the only copy.
    fs::remove_dir_all(cluster.stop(0..1, SIGTERM)[0].data_dir().join("member")).unwrap();
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    let stored = eventually("a read", || cluster.access.read(cluster[0].client_url(), "written/"));
    assert!(acknowledged.iter().all(|write| stored.contains_key(&write.key)), "{acknowledged:?} {stored:?}");
}

#[test]
fn a_damage_note_keeps_the_data_from_serving() {
    let mut cluster = Build::Released.cluster(1, Security::Plain);
    cluster.form_until_ready(1);
    cluster.put(0, "landmark", "");
    cluster.put(0, "key", "value");
    break_a_length(&cluster.stop(0..1, SIGTERM)[0]);
    let waiting = ["Waiting: this member's data is damaged", "etcd dropped the rest"];
    cluster[0].start().logs(&waiting);
    cluster[0].stop(SIGTERM);
    assert!(cluster[0].data_dir().join("member/etcd-init-damaged").exists());

    // etcd has cut the log short by now and would run on it, so only the note tells of the damage.
    Build::Current.install_on_all(&mut cluster);
    cluster[0].start().logs(&waiting);
    cluster[0].run(&["reset", "--yes"]).succeeds();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

/// This tree may add fields.
#[track_caller]
fn assert_keeps_fields(released: &Value, current: &Value) {
    for (field, value) in released.as_object().expect("the release lists nothing") {
        assert_eq!(current.get(field), Some(value), "{field}, in {released} and {current}");
    }
}
