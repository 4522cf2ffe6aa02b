//! Restores to a moment, and the commands that read the past.

use std::fs;

use etcd_client::PutOptions;

use super::load::{self, State};
use super::*;

crate::in_each_store!(restores_match_the_source_after_a_mixed_load);

fn restores_match_the_source_after_a_mixed_load(version: &str, security: Security, is_s3: bool) {
    let mut cluster = shipping_cluster(3, version, security);
    let _s3 = maybe_in_s3(&mut cluster, is_s3);
    cluster.form_until_ready(3);
    has_base(&cluster);
    let state = |cluster: &Cluster, revision| State::of(&cluster.access, cluster[0].client_url(), revision);

    // A later base is saved under load, and its sidecar understates it.
    let writer = cluster.writer();
    load::mixed(&cluster, 0, "first");
    cluster.save(1);
    writer.finish();
    load::mixed(&cluster, 1, "second");
    let at_revision = state(&cluster, state(&cluster, 0).revision - 9);
    let (at_time, time) = (state(&cluster, 0), a_quiet_moment());

    cluster.list(0..4).start(3..4).settles(0..4);
    cluster.remove_by_hand(0, cluster.entries(0)[3].id);
    cluster[3].halt();
    let leader = cluster.list(0..3).leader(3);
    cluster[leader].stop(SIGKILL);
    cluster[leader].start();
    cluster.settles(0..3);
    load::mixed(&cluster, 2, "third");
    (0..3).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
    load::with_full_quota(&cluster, 0, true);
    cluster.put(0, "doomed", "");
    load::with_full_quota(&cluster, 0, false);
    let at_end = state(&cluster, 0);
    is_shipped(&cluster, at_end.revision);
    cluster.stop(0..3, SIGKILL);

    assert_eq!(load::restored(&mut cluster, &[]), at_end);
    assert_eq!(load::restored(&mut cluster, &["--to-time", &time]), at_time);
    let State { revision, keys, hash, .. } =
        load::restored(&mut cluster, &["--to-revision", &at_revision.revision.to_string()]);
    assert_eq!((revision, keys, hash), (at_revision.revision, at_revision.keys, at_revision.hash));

    let drill = cluster[0].run(&["snapshot", "drill", "--json"]).succeeds().json();
    let expected = serde_json::json!([at_end.revision, at_end.keys.len(), at_end.hash]);
    assert_eq!(serde_json::json!([drill["revision"], drill["keys"], drill["hash"]]), expected, "{drill}");
    assert!(drill["compared_with"].is_string() && drill["checkpoints"].as_u64() > Some(2), "{drill}");
}

#[test]
fn a_cluster_is_rolled_back_to_a_time_and_its_old_future_stays_restorable() {
    let mut cluster = formed(3, main_etcd(), Security::Password);
    cluster.put(0, "key", "wanted");
    let before = a_quiet_moment();
    let mistake = cluster.put(0, "key", "a mistake").to_string();
    let plan = cluster[1].run(&["reset", "--to-time", &before, "--dry-run"]).succeeds().out;
    assert!(plan.contains("and its log") && plan.contains("dry run"), "{plan}");
    assert!(!cluster[1].data_dir().join("etcd-init/reset.json").exists());

    let first_id = cluster.entries(0)[0].cluster_id;
    cluster[1].run(&["snapshot", "restore", "--to-time", &before, "--yes"]).succeeds();
    until("it is founded anew", || cluster.entries(0)[0].cluster_id != first_id);
    cluster.settles(0..3);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("wanted"));
    is_shipped(&cluster, cluster.put(0, "other", "after"));
    assert_eq!(past_keys(&cluster[0], &["key", "--to-revision", &mistake]), "key\na mistake\n");
    let text = cluster[0].run(&["snapshot", "list"]).succeeds().out;
    assert!(text.contains("(current)") && text.contains("(earlier)") && text.contains("restorable from"), "{text}");

    lose_all_volumes(&mut cluster, 3).form(3);
    assert_eq!([cluster.get(0, "key"), cluster.get(0, "other")].map(Option::unwrap), ["wanted", "after"]);
}

#[test]
fn deleted_keys_are_written_back_and_nothing_else_is_touched() {
    let cluster = formed(1, main_etcd(), Security::Password);
    let url = cluster[0].client_url();
    let lease_on = |key: &'static str| {
        let put = async |mut etcd: etcd_client::Client| {
            let lease = etcd.lease_grant(3600, None).await?.id();
            etcd.put(key, "leased", Some(PutOptions::new().with_lease(lease))).await.map(|_| lease)
        };
        cluster.access.call(url, put).unwrap()
    };
    let (kept_lease, revoked_lease) = (lease_on("app/session"), lease_on("app/lock"));
    // More than a page of keys.
    cluster.fill_with_small_keys(0, 300, 10);
    for (key, value) in [("app/a", "1"), ("app/b", "2"), ("app/\u{1b}[2J", "a secret"), ("apple", "before")] {
        cluster.put(0, key, value);
    }
    let before = a_quiet_moment();
    cluster[0].run(&["etcdctl", "del", "--prefix", "app/"]).succeeds();
    cluster.access.call(url, async |mut etcd| etcd.lease_revoke(revoked_lease).await).unwrap();
    for (key, value) in [("app/b", "changed"), ("app/c", "newer"), ("apple", "after")] {
        cluster.put(0, key, value);
    }
    assert_eq!(past_keys(&cluster[0], &["small/", "--to-time", &before, "--keys-only"]).lines().count(), 300);
    let json = cluster[0].run(&["snapshot", "get", "app/a", "--to-time", &before, "--json"]).succeeds().json();
    assert_eq!(json["kvs"][0]["value"], "MQ==", "{json}");

    let (command, revision) = (["snapshot", "restore-keys", "app/", "--to-time", &before], cluster.put(0, "mark", ""));
    let shown = cluster[0].run(&command).fails_saying(&["add --yes"]).out;
    assert!(
        ["+ app/a", "~ app/b", "! app/lock", "1 that came later"].iter().all(|line| shown.contains(line)),
        "{shown}"
    );
    assert!(!shown.contains('\u{1b}') && !shown.contains("a secret"), "{shown}");
    cluster[0].run(&[&command[..], &["--yes"]].concat()).succeeds();
    let now = cluster.access.read(url, "app").unwrap().into_values().collect::<Vec<_>>();
    assert_eq!(now, ["a secret", "1", "2", "newer", "leased", "after"]);
    assert_eq!(cluster.put(0, "mark", ""), revision + 5);
    let session = cluster.access.call(url, async |mut etcd| etcd.get("app/session", None).await).unwrap();
    assert_eq!(session.kvs()[0].lease(), kept_lease);
    assert!(cluster[0].run(&command).succeeds().out.contains("Nothing was changed"));
    let leftovers = cluster[0].data_dir().join("etcd-init").read_dir().unwrap();
    assert!(leftovers.map(|file| file.unwrap().file_name()).all(|name| !name.to_string_lossy().contains("scratch")));
}

#[test]
fn plain_snapshots_serve_the_same_commands_and_one_can_be_pinned() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0").form_until_ready(1);
    let revision = cluster.put(0, "key", "wanted");
    let pinned = cluster.save(0);
    cluster[0].run(&["snapshot", "pin", pinned.rsplit('/').next().unwrap()]).succeeds();
    let before = a_quiet_moment();
    (0..3).for_each(|_| _ = (cluster.put(0, "key", "a mistake"), cluster.save(0)));
    assert_eq!(listed(&cluster[0]).iter().map(|row| row["pinned"].clone()).collect::<Vec<_>>(), [false, true]);

    assert_eq!(past_keys(&cluster[0], &["", "--to-time", &before]), "key\nwanted\n");
    cluster[0].run(&["snapshot", "restore-keys", "key", "--to-time", &before, "--yes"]).succeeds();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("wanted"));
    assert_eq!(cluster[0].run(&["snapshot", "drill", "--json"]).succeeds().json()["keys"], 1);
    let between = (revision + 1).to_string();
    cluster[0]
        .run(&["snapshot", "get", "key", "--to-revision", &between])
        .fails_saying(&[&format!("--to-revision {revision}")]);
    cluster[0].run(&["snapshot", "get", "key", "--to-time", "2d ago"]).fails_saying(&["holds nothing from before"]);
    cluster[0].run(&["snapshot", "pin", "db-misspelt"]).fails_saying(&["does not exist"]);

    cluster[0].run(&["snapshot", "unpin", &pinned]).succeeds();
    cluster.save(0);
    assert!(!fs::exists(pinned).unwrap());
}

#[test]
fn a_moment_or_a_window_that_makes_no_sense_is_refused() {
    let mut cluster = Cluster::new(1, "3.4.23", Security::Plain);
    for (arguments, words) in [
        (&["reset", "--to-time", "2026-01-02T03:04:05"][..], "its zone"),
        (&["reset", "--to-time", "2999-01-02T03:04:05Z"], "in the future"),
        (&["reset", "--to-time", "1m ago", "--to-revision", "2"], "cannot be used with"),
        (&["reset", "--to-revision", "2", "--empty"], "cannot be used with"),
        (&["snapshot", "restore", "db-1", "--to-revision", "2"], "cannot be used with"),
        (&["snapshot", "restore-keys", "key"], "--to-time"),
    ] {
        let ran = cluster[0].run(arguments);
        assert!(ran.code == 2 && ran.err.contains(words), "{arguments:?}: {}", ran.err);
    }
    for (window, words) in
        [("7", "with its unit"), ("a week", "like 12h or 7d"), ("7d", "passwords to its log in clear")]
    {
        cluster[0]
            .set("ETCD_INIT_BACKUP_WINDOW", window)
            .run(&["run"])
            .fails_saying(&["ETCD_INIT_BACKUP_WINDOW", words]);
    }
    assert!(!cluster[0].data_dir().exists());
}
