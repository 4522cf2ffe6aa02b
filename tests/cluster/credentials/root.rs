//! The root password: at a founding, when it is lost, and in a rotation.

use super::*;
use crate::backups::{is_shipped, ship};

crate::on_each_version!(
    a_recovery_gives_root_the_configured_password,
    one_command_gets_a_lost_password_back,
    a_password_that_changed_while_all_were_down_is_rotated
);

fn a_recovery_gives_root_the_configured_password(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Password);
    let app = with_app(&mut cluster);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    app.put(cluster[0].client_url(), "written/key", "value").unwrap();
    cluster.save(0);

    // As in a new namespace, where every Secret is made anew.
    replace(&cluster.path("app-password"), "another");
    cluster.stop(0..3, SIGKILL).wipe(0..3).set("ETCD_ROOT_PASSWORD", NEW_PASSWORD);
    cluster.access.password = Some(NEW_PASSWORD.to_owned());
    cluster.form_until_ready(3);
    assert_eq!(app.read(cluster[2].client_url(), "written/").unwrap()["written/key"], "value");
    cluster[0].logs(&["WARN", "The restored data has another root password"]);
    leaks_none_of(&cluster, &[PASSWORD, NEW_PASSWORD, APP_PASSWORD]);
}

#[test]
fn a_root_that_had_no_password_gets_one_at_a_founding() {
    let mut cluster = Cluster::plain(1);
    cluster.form_until_ready(1);
    cluster.put(0, "key", "value");
    cluster[0].run(&["etcdctl", "user", "add", "root", "--no-password"]).succeeds();
    cluster[0].run(&["etcdctl", "auth", "enable"]).succeeds();
    cluster.stop(0..1, SIGTERM).set("ETCD_ROOT_PASSWORD", PASSWORD).set("ETCD_BCRYPT_COST", "4");
    cluster[0].run(&["reset", "--from-data", "--yes"]).succeeds();
    root_gets(cluster.start(0..1), PASSWORD);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

fn one_command_gets_a_lost_password_back(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Full);
    let app = with_app(&mut cluster);
    let ids = cluster.with_http().form_until_ready(3);
    cluster.stop(0..3, SIGTERM).set("ETCD_ROOT_PASSWORD", NEW_PASSWORD).form_until_ready(3);
    let writer = writer_as(&app, &cluster, 3);
    until("it shows", || is_pending(&cluster[0], "root-password"));
    let status = cluster[0].run(&["status"]).fails_saying(&["cannot log in"]);
    assert!(status.out.contains("has quorum") && status.out.contains("reset-password"), "{}", status.out);
    assert!(!(status.out + &status.err).contains("no quorum"));
    let json = cluster[1].run(&["status", "--json"]).json();
    assert!(json["quorum"] == true && json["authentication"] == "cannot-log-in", "{json}");

    cluster[1].run(&["reset-password"]).fails_saying(&["--yes"]);
    assert!(cluster[1].run(&["reset-password", "--yes"]).succeeds().out.contains("The others serve meanwhile"));
    root_gets(&mut cluster, NEW_PASSWORD);
    assert_eq!((cluster.settles(0..3), starts_of(&cluster[0]), starts_of(&cluster[2])), (ids, 1, 1));
    cluster.holds_all_of(writer, 0..3);
    until("the others notice", || !is_pending(&cluster[0], "root-password"));
    assert!(cluster[2].run(&["reset-password"]).succeeds().out.contains("already"));
    assert!(!cluster[1].data_dir().join("etcd-init/key-file").exists());
    leaks_none_of(&cluster, &[PASSWORD, NEW_PASSWORD]);
}

#[test]
fn a_wiped_member_that_cannot_log_in_says_so_and_advises_no_reset() {
    let mut cluster = Cluster::new(3, main_etcd(), Security::Password);
    cluster.form_until_ready(3);
    cluster.stop(0..3, SIGTERM).wipe(2..3).set("ETCD_ROOT_PASSWORD", NEW_PASSWORD).start(0..3);
    let line = cluster[2].logs(&["WARN", "has quorum, but this member cannot log in"]);
    assert!(line.contains("`etcd-init reset-password`") && !line.contains("`etcd-init reset`"), "{line}");
    assert!(cluster[0].run(&["reset-password", "--yes"]).succeeds().out.contains("The cluster pauses"));
    root_gets(&mut cluster, NEW_PASSWORD);
    cluster.settles(0..3);
}

#[test]
fn without_the_setting_a_changed_file_changes_nothing_and_a_change_by_hand_is_followed() {
    let mut cluster = with_password_files(1, main_etcd(), Security::Password);
    cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "1s").form_until_ready(1);
    let saves_go_on = |cluster: &Cluster| {
        let saves = || cluster[0].log().matches("Saved the scheduled snapshot").count();
        let goal = saves() + 2;
        until("snapshots are saved", || saves() >= goal);
    };
    saves_go_on(&cluster);
    replace(&password_file(&cluster, 0), NEW_PASSWORD);
    cluster[0].logs(&["WARN", "ETCD_ROOT_PASSWORD has changed, and the cluster's has not"]);
    saves_go_on(&cluster);
    assert!(is_pending(&cluster[0], "root-password"));

    let change = async |mut etcd: etcd_client::Client| etcd.user_change_password("root", NEW_PASSWORD).await;
    cluster.access.call(cluster[0].client_url(), change).unwrap();
    saves_go_on(&cluster);
    until("nothing is pending", || !is_pending(&cluster[0], "root-password"));

    replace(&password_file(&cluster, 0), "");
    cluster[0].logs(&["Keeping the value that was read before", "the file is empty"]);
    saves_go_on(&cluster);
    assert_eq!(starts_of(&cluster[0]), 1);
}

crate::plain_and_secure!(a_rotation_finishes_though_members_lag_restart_and_are_wiped);

fn a_rotation_finishes_though_members_lag_restart_and_are_wiped(security: Security) {
    let security = if security == Security::Plain { Security::Password } else { security };
    let mut cluster = with_password_files(3, main_etcd(), security);
    let app = with_app(&mut cluster);
    ship(&mut cluster, main_etcd(), security).set("ETCD_INIT_ROTATE_ROOT_PASSWORD", "yes").form_until_ready(3);
    cluster.members[..3].iter().for_each(|it| until("it is remembered", || remembers_a_password(it)));
    let (writer, cluster_id) = (writer_as(&app, &cluster, 3), cluster.entries(0)[0].cluster_id);

    let [stale, first, wiped] = [0, 1, 2].map(|offset| (cluster.leader(3) + offset) % 3);
    replace(&password_file(&cluster, first), NEW_PASSWORD);
    root_gets(&mut cluster, NEW_PASSWORD);
    until("a member that can log in leads", || cluster.leader(3) == first);
    cluster.save(first);

    cluster[stale].stop(SIGTERM);
    cluster[stale].start().logs(&["is not this cluster's root password"]);
    cluster[wiped].stop(SIGKILL);
    cluster[wiped].wipe().start().logs(&["Waiting", "cannot log in"]);
    writer.makes_progress();
    for index in [wiped, stale] {
        replace(&password_file(&cluster, index), NEW_PASSWORD);
    }
    cluster.settles(0..3);
    until("all have it", || cluster.members[..3].iter().all(|member| !is_pending(member, "root-password")));
    is_shipped(&cluster, cluster.put(0, "key", "value"));
    cluster[stale].run(&["snapshot", "drill"]).succeeds();
    assert_eq!((cluster.entries(0)[0].cluster_id, starts_of(&cluster[stale])), (cluster_id, 1));
    cluster.holds_all_of(writer, 0..3);
    leaks_none_of(&cluster, &[PASSWORD, NEW_PASSWORD, APP_PASSWORD]);
}

fn remembers_a_password(member: &Member) -> bool {
    member.data_dir().join("etcd-init/root-password.json").exists()
}

fn a_password_that_changed_while_all_were_down_is_rotated(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Password);
    let ids = cluster.set("ETCD_INIT_ROTATE_ROOT_PASSWORD", "yes").form_until_ready(3);
    cluster.members[..3].iter().for_each(|it| until("it is remembered", || remembers_a_password(it)));
    cluster.put(0, "key", "value");
    cluster.stop(0..3, SIGKILL).set("ETCD_ROOT_PASSWORD", NEW_PASSWORD).start(0..3);
    root_gets(&mut cluster, NEW_PASSWORD);
    assert_eq!((cluster.settles(0..3), cluster.get(2, "key").as_deref()), (ids, Some("value")));

    // As in a roll of a changed variable, which gets no further than its first member.
    cluster.members[..3].iter().for_each(Member::becomes_ready);
    cluster.stop(2..3, SIGTERM)[2].set("ETCD_ROOT_PASSWORD", "a third").start().becomes_ready();
    root_gets(&mut cluster, "a third");
}
