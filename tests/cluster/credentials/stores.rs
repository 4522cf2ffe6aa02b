//! The keys of a store, and of what is in it.

use super::*;
use crate::backups::{is_shipped, shipping_cluster};
use crate::snapshots::with_identity;

#[test]
fn an_s3_key_is_read_again() {
    let mut cluster = shipping_cluster(1, main_etcd(), Security::Plain);
    let (mut s3, file) = (S3::new(&cluster, false), cluster.path("s3-secret"));
    s3.start().serve(&mut cluster, "prod");
    replace(&file, S3::SECRET);
    cluster.set("AWS_SECRET_ACCESS_KEY_FILE", &file).form_until_ready(1);
    is_shipped(&cluster, cluster.put(0, "key", "first"));

    s3.server.stop(SIGKILL);
    s3.server.set("MINIO_ROOT_PASSWORD", "greengage/52");
    s3.launch();
    let revision = cluster.put(0, "key", "second");
    cluster[0].logs(&["Cannot ship the log", "signature"]);
    replace(&file, "greengage/52\n");
    is_shipped(&cluster, revision);
    leaks_none_of(&cluster, &[S3::SECRET, "greengage"]);
}

#[test]
fn an_identity_is_read_again_for_saving_and_for_a_recovery_that_waits() {
    let mut cluster = Cluster::plain(1);
    let keys = ["first", "second"].map(|name| fs::read_to_string(with_identity(&mut cluster, name, &[])).unwrap());
    let file = cluster.path("identity");
    replace(&file, &keys[0]);
    cluster.set("ETCD_INIT_SNAPSHOT_IDENTITY_FILE", &file).set("ETCD_DISASTER_RECOVERY", "yes");
    cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "1s").form_until_ready(1);
    replace(&file, format!("{}{}", keys[1], keys[0]));
    cluster[0].logs(&["ETCD_INIT_SNAPSHOT_IDENTITY_FILE has changed"]);
    is_shipped(&cluster, cluster.put(0, "key", "under the second"));

    cluster.stop(0..1, SIGKILL);
    replace(&file, &keys[0]);
    cluster.wipe(0..1).start(0..1)[0].logs(&["Waiting", "ETCD_INIT_SNAPSHOT_IDENTITY"]);
    replace(&file, &keys[1]);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("under the second"));
    leaks_none_of(&cluster, &["AGE-SECRET-KEY"]);
}
