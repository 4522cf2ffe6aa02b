//! Users and roles from a file.

use etcd_client::{Client, Permission};

use super::*;

fn users_of(cluster: &Cluster) -> Vec<String> {
    let list = async |mut etcd: Client| Ok(etcd.user_list().await?.users().to_vec());
    eventually("a list", || cluster.access.call(cluster[0].client_url(), list))
}

crate::on_each_version!(they_exist_at_once_and_follow_the_file);

fn they_exist_at_once_and_follow_the_file(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Password);
    let (app, file) = (with_app(&mut cluster), cluster.path("users.yaml"));
    cluster.with_http().start(0..3)[1].becomes_ready();
    let may_write = |key| app.put(cluster[1].client_url(), key, "").is_ok();
    assert!(may_write("written/key") && !may_write("other"));
    let writer = writer_as(&app, &cluster, 3);

    let by_hand = async |mut etcd: Client| {
        etcd.user_add("guest", "guest", None).await?;
        etcd.role_grant_permission("app", Permission::write("by-hand")).await
    };
    cluster.access.call(cluster[0].client_url(), by_hand).unwrap();
    let grants =
        "      - {key: one, access: write}\n      - {key: a, rangeEnd: c, access: write}\nusers:\n  - {name: by-name}";
    replace(&file, USERS.replace("users:", grants));
    until("it has the new grants", || may_write("one") && may_write("b") && users_of(&cluster).len() == 4);
    assert!(!may_write("one/more") && !may_write("c"));

    replace(&cluster.path("app-password"), "medlar\r\n");
    until("the new password works", || may_write("written/key"));
    let old_login = cluster.access.connect_as(cluster[0].client_url(), "app", APP_PASSWORD);
    assert!(block_on(old_login).is_err());

    replace(&file, USERS.replace("[app]}", "[apq]}"));
    cluster[0].logs(&["ERROR", "No user is changed", "users.yaml", "line 6", "did you mean app?"]);
    assert!(is_pending(&cluster[0], "users") && cluster[0].run(&["status"]).succeeds().out.contains("line 6"));
    assert!(may_write("one"));

    replace(&file, USERS);
    until("what is no longer declared goes", || users_of(&cluster) == ["app", "guest", "root"]);
    assert!(may_write("by-hand") && !may_write("one") && !may_write("b"));
    cluster.holds_all_of(writer, 0..3);
    leaks_none_of(&cluster, &[PASSWORD, APP_PASSWORD, "medlar"]);
}

#[test]
fn a_bad_file_stops_a_first_start_and_not_a_member_with_data() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Password);
    let (app, file) = (with_app(&mut cluster), cluster.path("users.yaml"));
    let bad = USERS.replace("readwrite", "all");
    replace(&file, &bad);
    cluster[0].run(&["run"]).fails_saying(&["ETCD_INIT_USERS_FILE", "line 4", "write read, write or readwrite"]);
    assert!(!cluster[0].data_dir().exists());

    replace(&file, format!("\u{feff}{}", USERS.replace('\n', "\r\n")));
    cluster.form_until_ready(1);
    replace(&file, &bad);
    cluster.stop(0..1, SIGTERM).form_until_ready(1);
    cluster[0].logs(&["ERROR", "line 4"]);
    app.put(cluster[0].client_url(), "written/key", "").unwrap();
}

#[test]
fn a_user_with_no_password_is_known_by_its_certificate_and_can_get_one_later() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Full);
    let (app, file) = (with_app(&mut cluster), cluster.path("users.yaml"));
    replace(&file, USERS.replace("passwordFile: app-password, ", ""));
    cluster.form_until_ready(1);
    let tls = Some((cluster.authority.path.clone(), cluster.authority.issue("app", &[])));
    Access { tls, ..Access::default() }.put(cluster[0].client_url(), "written/key", "").unwrap();
    replace(&file, USERS);
    eventually("its password works", || app.put(cluster[0].client_url(), "written/key", ""));
}

#[test]
fn a_leader_that_has_yet_to_get_the_new_file_does_not_undo_it() {
    let mut cluster = Cluster::new(2, main_etcd(), Security::Password);
    with_app(&mut cluster);
    let files = ["first.yaml", "second.yaml"].map(|name| cluster.path(name));
    for (index, file) in files.iter().enumerate() {
        replace(file, USERS);
        cluster[index].set("ETCD_INIT_USERS_FILE", file);
    }
    let ids = cluster.with_http().form_until_ready(2);
    let leader = cluster.leader(2);
    let longer = format!("{USERS}  - {{name: later}}\n");
    replace(&files[leader], &longer);
    until("the user is there", || users_of(&cluster).len() == 3);
    let hand_over = async |mut etcd: Client| etcd.move_leader(ids[&cluster[1 - leader].name]).await;
    cluster.access.call(cluster[leader].client_url(), hand_over).unwrap();
    cluster[1 - leader].logs(&["another member has applied a newer file"]);
    assert_eq!(users_of(&cluster).len(), 3);
    replace(&files[1 - leader], &longer);
    until("nothing is pending", || !is_pending(&cluster[1 - leader], "users"));
}

#[test]
fn users_that_the_backup_has_cost_a_recovery_no_time() {
    let mut cluster = Cluster::new(3, main_etcd(), Security::Password);
    let app = with_app(&mut cluster);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
    cluster.save(0);
    cluster.stop(0..3, SIGKILL).wipe(0..3).start(0..3)[2].logs(&["Restoring"]);
    cluster[2].becomes_ready();
    app.put(cluster[2].client_url(), "written/key", "").unwrap();
    replace(&cluster.path("users.yaml"), "users: []");
    until("the record came back too", || users_of(&cluster) == ["root"]);
}
