//! etcd 3.6 and 3.7: the way up to them, the ways back, and what they do differently.

mod back;
mod recording;
mod running;
mod sources;
mod steps;
mod up;

use crate::support::*;

/// Founded by etcd alone, and now under the init.
fn adopted(size: usize, version: &str) -> Cluster {
    let mut cluster = Cluster::new(size, version, Security::Plain);
    cluster.members[..size].iter_mut().for_each(|member| _ = member.start_bare());
    cluster.settles(0..size);
    cluster.reaches_version(size, version).stop(0..size, SIGKILL).form_until_ready(size);
    cluster
}

/// Three members, on which a person has turned authentication on.
fn adopted_with_password(version: &str) -> Cluster {
    let mut cluster = adopted(3, version);
    cluster.enable_authentication_by_hand(0, PASSWORD);
    cluster.access.password = Some(PASSWORD.to_owned());
    cluster.set("ETCD_ROOT_PASSWORD", PASSWORD).set("ETCD_BCRYPT_COST", "4");
    cluster
}

fn upgrade<'a>(cluster: &'a mut Cluster, size: usize, version: &str) -> &'a mut Cluster {
    cluster.roll_to(size, version).reaches_version(size, version)
}

fn write_keys(cluster: &Cluster, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| _ = cluster.put(0, &format!("key/{number}"), "value"));
}

#[track_caller]
fn count_keys(cluster: &Cluster, index: usize) -> usize {
    eventually("a read", || cluster.access.read(cluster[index].client_url(), "key/")).len()
}

/// Whether each init has kept its etcd running, from its first start to its last stop.
#[track_caller]
fn no_etcd_has_failed(cluster: &Cluster) {
    for member in &cluster.members {
        assert!(!member.whole_log().contains("etcd exited"), "the etcd of {} failed", member.name);
    }
}

/// Makes two tests of `$check`, on etcd 3.6 and on 3.7.
macro_rules! on_current_versions {
    ($($check:ident),+) => {$(
        mod $check {
            #[test]
            fn etcd_3_6() {
                super::$check($crate::support::etcd_3(6));
            }
            #[test]
            fn etcd_3_7() {
                super::$check($crate::support::etcd_3(7));
            }
        }
    )+};
}
use on_current_versions;
