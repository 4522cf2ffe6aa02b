//! Timelines, and the shipped log.

mod damage;
mod load;
mod moments;
mod outages;
mod shipping;
mod stores;
mod traps;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::snapshots::with_identity;
use crate::support::*;

pub fn shipping_cluster(size: usize, version: &str, security: Security) -> Cluster {
    let mut cluster = Cluster::new(size, version, security);
    ship(&mut cluster, version, security);
    cluster
}

/// Turns shipping and recovery on. The store is encrypted where the cluster has TLS, and on 3.4, which demands that.
pub fn ship<'a>(cluster: &'a mut Cluster, version: &str, security: Security) -> &'a mut Cluster {
    if security == Security::Full || minor_of(version) < 5 {
        with_identity(cluster, "identity", &[]);
        cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd");
    }
    cluster.set("ETCD_INIT_BACKUP_WINDOW", "7d").set("ETCD_DISASTER_RECOVERY", "yes")
}

/// Formed, and with its first base in the store.
fn formed(size: usize, version: &str, security: Security) -> Cluster {
    let mut cluster = shipping_cluster(size, version, security);
    cluster.form_until_ready(size);
    has_base(&cluster);
    cluster
}

/// Waits until one of the members has saved a base since its last start.
#[track_caller]
fn has_base(cluster: &Cluster) {
    until("a base is saved", || {
        cluster.members.iter().any(|member| member.is_started() && member.log().contains("Saved the base"))
    });
}

fn listed(member: &Member) -> Vec<Value> {
    member.run(&["snapshot", "list", "--json"]).succeeds().json().as_array().unwrap().clone()
}

/// Waits until the store restores that revision, and a checkpoint covers it.
#[track_caller]
pub fn is_shipped(cluster: &Cluster, revision: i64) {
    eventually("the write is shipped", || {
        let newest = listed(&cluster[0]).into_iter().next().unwrap_or_default();
        let reach = newest["restorable_revision"].as_i64().max(newest["revision"].as_i64());
        (reach >= Some(revision)).then_some(()).ok_or(newest)
    });
}

/// In a store that is a directory, in order.
fn segments(cluster: &Cluster) -> Vec<PathBuf> {
    let timelines = cluster.path("snapshots/log").read_dir().into_iter().flatten();
    let files =
        timelines.flat_map(|folder| folder.unwrap().path().read_dir().unwrap()).map(|file| file.unwrap().path());
    let mut paths: Vec<_> = files.filter(|path| path.extension().is_some()).collect();
    paths.sort();
    paths
}

fn timelines(cluster: &Cluster) -> Vec<Value> {
    let files = cluster.path("snapshots/.etcd-init/timelines").read_dir().into_iter().flatten();
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some());
    paths.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect()
}

/// A time that is after all that was written so far, and before all that is written next. The init tells times apart
/// only by its looks at the WAL, so this lasts for a few of those.
fn a_quiet_moment() -> String {
    let pause = std::time::Duration::from_millis(400);
    std::thread::sleep(pause);
    let now = chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now()).to_rfc3339();
    std::thread::sleep(pause);
    now
}

/// What `snapshot get` prints.
#[track_caller]
fn past_keys(member: &Member, arguments: &[&str]) -> String {
    member.run(&[&["snapshot", "get"], arguments].concat()).succeeds().out
}

pub fn metric(member: &Member, name: &str) -> Option<f64> {
    let page = member.fetch("/metrics").1;
    page.lines().find_map(|line| line.strip_prefix("etcd_init_")?.strip_prefix(name)?.trim().parse().ok())
}

fn lose_all_volumes(cluster: &mut Cluster, size: usize) -> &mut Cluster {
    cluster.stop(0..size, SIGKILL).wipe(0..size)
}

/// Each place is the name of a test: on a directory or in S3, plain or with TLS, a password and encryption.
#[macro_export]
macro_rules! in_each_store {
    ($($check:ident),+) => {$(
        mod $check {
            use $crate::support::{Security, main_etcd};
            #[test]
            fn directory() {
                super::$check(main_etcd(), Security::Password, false);
            }
            #[test]
            fn secure_s3() {
                super::$check(main_etcd(), Security::Full, true);
            }
            mod plain {
                use super::*;
                #[test]
                fn s3() {
                    super::super::$check(main_etcd(), Security::Plain, true);
                }
                #[test]
                fn secure_directory() {
                    super::super::$check(main_etcd(), Security::Full, false);
                }
            }
            #[test]
            fn directory_on_3_4() {
                super::$check("3.4.23", Security::Password, false);
            }
        }
    )+};
}

/// The server must outlive the test.
fn maybe_in_s3(cluster: &mut Cluster, is_s3: bool) -> Option<S3> {
    let mut s3 = is_s3.then(|| S3::new(cluster, cluster.access.tls.is_some()))?;
    s3.start().serve(cluster, "prod");
    Some(s3)
}
