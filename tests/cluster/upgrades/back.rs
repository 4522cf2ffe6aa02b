//! The ways back from an upgrade.

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Founder {
    Init,
    PlainEtcd,
}

/// Three members with a password, that have come from 3.4 to the version before 3.`minor`.
fn about_to_go_to(minor: u16, founder: Founder) -> Cluster {
    let mut cluster = match founder {
        Founder::Init => formed_on(3, etcd_3(4), Security::Password),
        Founder::PlainEtcd => adopted_with_password(etcd_3(4)),
    };
    (5..minor).for_each(|minor| _ = upgrade(&mut cluster, 3, etcd_3(minor)));
    cluster
}

fn etcds_own_downgrade_loses_nothing(minor: u16, founder: Founder) {
    let (old, new) = (etcd_3(minor - 1), etcd_3(minor));
    let mut cluster = about_to_go_to(minor, founder);
    let (ids, writer) = (cluster.settles(0..3), cluster.writer());
    upgrade(&mut cluster, 3, new)[0].run(&["etcdctl", "downgrade", "enable", &format!("3.{}", minor - 1)]).succeeds();
    cluster.reaches_version(3, old).roll_to(3, old).holds_all_of(writer, 0..3);
    assert_eq!(cluster.settles(0..3), ids);
    no_etcd_has_failed(&cluster);
}

fn a_reset_from_the_copy_loses_only_later_writes(minor: u16, founder: Founder) {
    let (old, new) = (etcd_3(minor - 1), etcd_3(minor));
    let mut cluster = about_to_go_to(minor, founder);
    let writer = cluster.writer();
    writer.makes_progress();
    let before = writer.since(0);
    writer.makes_progress();
    upgrade(&mut cluster, 3, new).put(0, "key", "after the upgrade");
    cluster.save(0);

    let copy = cluster.switch_to(3, old)[0].copy_before_upgrade(old).display().to_string();
    cluster.members[..3].iter_mut().for_each(|member| member.waits_before_etcd("etcd-too-old", &["Rollback"]));
    cluster[0].run(&["reset", "--yes"]).fails_saying(&[&format!("it is of etcd 3.{minor}"), "nothing was changed"]);
    cluster[0].run(&["reset", "--from", &copy, "--yes"]).succeeds();
    cluster.settles(0..3);
    writer.makes_progress();
    let stored = eventually("a read", || cluster.access.read(cluster[2].client_url(), "written/"));
    assert!(before.iter().all(|write| stored.contains_key(&write.key)));
    assert_eq!(cluster.get(1, "key"), None);
    drop(writer);

    // The later version's data and snapshot are still there, and hold up neither a recovery nor a second try.
    cluster.members[..3].iter().for_each(Member::becomes_ready);
    cluster.put(0, "key", "after the rollback");
    cluster.stop(0..3, SIGKILL).wipe(1..3).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    assert_eq!(upgrade(&mut cluster, 3, new).get(2, "key").as_deref(), Some("after the rollback"));
}

macro_rules! from_each_version_and_founder {
    ($($check:ident),+) => {$(
        mod $check {
            use super::Founder;

            #[test]
            fn from_3_6() {
                super::$check(6, Founder::Init);
            }
            #[test]
            fn from_3_7() {
                super::$check(7, Founder::Init);
            }
            #[test]
            fn from_3_7_founded_by_plain_etcd() {
                super::$check(7, Founder::PlainEtcd);
            }
        }
    )+};
}

from_each_version_and_founder!(etcds_own_downgrade_loses_nothing, a_reset_from_the_copy_loses_only_later_writes);

#[test]
fn a_roll_that_is_not_over_is_undone_by_the_old_image_alone() {
    let mut cluster = formed_on(3, etcd_3(5), Security::Plain);
    let writer = cluster.writer();
    for minor in [6, 7] {
        for version in [minor, minor - 1].map(etcd_3) {
            cluster[2].stop(SIGTERM);
            cluster[2].use_etcd(version).start().becomes_ready();
            writer.makes_progress();
        }
        upgrade(&mut cluster, 3, etcd_3(minor));
    }
    cluster.holds_all_of(writer, 0..3);
    no_etcd_has_failed(&cluster);
}

#[test]
fn one_member_on_the_old_image_waits_and_cannot_stop_the_others() {
    let mut cluster = formed_on(3, etcd_3(5), Security::Plain);
    upgrade(&mut cluster, 3, etcd_3(6)).stop(2..3, SIGTERM);
    cluster[2].use_etcd(etcd_3(5)).start().waits_before_etcd("etcd-too-old", &["etcd-3.5.db"]);
    let copy = cluster[2].copy_before_upgrade(etcd_3(5));
    cluster[2].run(&["reset", "--from", copy.to_str().unwrap(), "--yes"]).fails_saying(&["give every member"]);
    cluster.put(0, "key", "value");
}
