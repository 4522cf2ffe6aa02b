//! Volumes that are unreadable, mounted, locked, half there or of another version.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

#[test]
fn an_unreadable_volume_is_one_error_and_never_empty() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.stop(0..1, SIGTERM);
    let (data_dir, own_uid) = (cluster[0].data_dir(), nix::unistd::geteuid());
    // Copies, since the checkout may be closed to the other user.
    let (init, etcd) = (cluster.path("etcd-init"), cluster.path("etcd"));
    Ran::of(Command::new("cp").arg(INIT).arg(etcd_tool(main_etcd(), "etcd")).arg(cluster.path(""))).succeeds();
    fs::remove_file(cluster[0].home.join("etcd.yaml")).unwrap();
    let mut command = Command::new(init);
    command.env_clear().envs(&cluster[0].env).env("ETCD_INIT_ETCD_BIN", etcd);
    // Only root can be someone else. Anyone can lock themselves out.
    let (uid, mode) = if own_uid.is_root() { (1001, 0o700) } else { (own_uid.as_raw(), 0) };
    if own_uid.is_root() {
        fs::set_permissions(cluster.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        command.uid(uid).gid(0);
    }
    fs::set_permissions(&data_dir, fs::Permissions::from_mode(mode)).unwrap();

    let parts = [
        data_dir.display().to_string(),
        format!("owner {own_uid}:"),
        format!("mode {mode:04o}"),
        format!("UID {uid}"),
        "chown".into(),
    ];
    let ran = Ran::of(&mut command).fails_saying(&parts.each_ref().map(String::as_str));
    assert_eq!(ran.err.matches("ERROR").count(), 1, "{}", ran.err);
    fs::set_permissions(&data_dir, fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_mount_point_with_lost_and_found_is_empty_and_can_restore_and_set_aside() {
    let mut cluster = Cluster::plain(1);
    let (data_dir, found) = (cluster[0].data_dir(), cluster[0].data_dir().join("lost+found"));
    fs::create_dir_all(&found).unwrap();
    fs::write(found.join("#12"), "fragment").unwrap();
    let before = listing(&found);
    cluster[0].prelude = "mount --bind data data".into();
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.put(0, "key", "value");
    cluster.save_snapshot(0, "db-1");

    cluster.stop(0..1, SIGTERM);
    fs::remove_dir_all(data_dir.join("member/wal")).unwrap();
    cluster.form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    cluster[0].logs(&["Restoring"]);
    assert!(cluster[0].set_aside()[0].join("member/snap/db").exists());
    assert_eq!(listing(&found), before);
}

#[test]
fn it_waits_for_another_etcd_to_free_the_data() {
    let mut cluster = Cluster::plain(1);
    cluster[0].start_bare();
    cluster.put(0, "key", "value");
    cluster[1].env = cluster[0].env.clone();
    cluster[1].start().logs(&["Waiting: another process holds the lock"]);

    cluster[0].stop(SIGKILL);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    cluster[1].assert_running();
    assert!(cluster[0].set_aside().is_empty());
}

#[test]
fn two_inits_never_share_a_volume() {
    let mut cluster = Cluster::plain(2);
    cluster[0].start().logs(&["Waiting: no answer"]);
    let shared = cluster[0].data_dir();
    cluster[1].set("ETCD_DATA_DIR", shared).start().logs(&["Waiting: another process holds the lock"]);
    // It has the other's disk open.
    cluster[1].stop(SIGTERM);
}

#[test]
fn a_db_with_no_wal_is_never_served_and_stays_put_while_the_member_waits() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "key", "value");
    let (wal, away) = (cluster.stop(0..1, SIGTERM)[0].data_dir().join("member/wal"), cluster[0].home.join("wal"));
    fs::rename(&wal, &away).unwrap();
    cluster[0].start().logs(&["Waiting", "has no WAL in"]);
    fs::rename(away, wal).unwrap();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));

    let elsewhere = cluster.path("elsewhere");
    cluster.stop(0..1, SIGTERM)[0]
        .set("ETCD_WAL_DIR", elsewhere)
        .run(&[])
        .fails_saying(&["ETCD_WAL_DIR", "holds no WAL"]);
}

/// Leaves a stopped member whose data is of that version.
fn with_data_of(version: &str) -> Cluster {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.form(1);
    until("the cluster version is decided", || {
        !http(cluster[0].client_url(), "GET /version", "").unwrap().1.contains("not_decided")
    });
    cluster.stop(0..1, SIGTERM);
    cluster
}

#[test]
fn a_journal_from_a_later_release_never_stops_a_member_with_data() {
    let mut cluster = with_data_of(main_etcd());
    let (journal, later) = (cluster[0].data_dir().join("etcd-init/journal.json"), r#"{"version":2}"#);
    fs::create_dir_all(journal.parent().unwrap()).unwrap();
    fs::write(&journal, later).unwrap();
    cluster.form(1);
    cluster.stop(0..1, SIGTERM);
    assert_eq!(fs::read_to_string(&journal).unwrap(), later);

    fs::remove_dir_all(cluster[0].data_dir().join("member")).unwrap();
    cluster[0].run(&[]).fails_saying(&["journal.json has format 2", "newer etcd-init"]);
}

#[test]
fn a_damaged_file_of_the_init_is_set_aside_and_the_member_rejoins() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.set("ETCD_STRICT_RECONFIG_CHECK", "false").form_until_ready(3);
    cluster.put(0, "key", "value");
    let state = cluster.stop(2..3, SIGTERM)[2].data_dir().join("etcd-init");
    let files = [("journal.json", vec![0; 90]), ("reset.json", br#"{"version":1,"without":["m-"#.to_vec())];
    files.iter().for_each(|(name, bytes)| fs::write(state.join(name), bytes).unwrap());
    fs::remove_dir_all(cluster[2].data_dir().join("member/wal")).unwrap();

    let before = listing(&state);
    cluster[2].run(&["plan"]).succeeds();
    assert_eq!(listing(&state), before);

    assert_ne!(cluster.start(2..3).settles(0..3)["m-2"], ids["m-2"]);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("value"));
    for (name, bytes) in files {
        cluster[2].logs(&["WARN", &format!("{name} is damaged"), &format!("{name}.damaged-1")]);
        assert_eq!(fs::read(state.join(format!("{name}.damaged-1"))).unwrap(), bytes);
    }
}
