//! The log reaches the store whatever happens to the members, and a recovery takes it.

use std::fs;

use super::*;

crate::in_each_store!(every_volume_is_lost_twice_and_the_writes_come_back);

fn every_volume_is_lost_twice_and_the_writes_come_back(version: &str, security: Security, is_s3: bool) {
    let mut cluster = shipping_cluster(3, version, security);
    let _s3 = maybe_in_s3(&mut cluster, is_s3);
    cluster.form_until_ready(3);
    for round in ["first", "second"] {
        has_base(&cluster);
        let writer = Writer::named(round, cluster.access.clone(), cluster[2].client_url());
        writer.makes_progress();
        let shipped = writer.since(0);
        is_shipped(&cluster, shipped.last().unwrap().revision);
        cluster.stop(0..3, SIGKILL);
        let acknowledged = writer.finish();
        cluster.wipe(0..3).form_until_ready(3);
        cluster[0].logs(&["Restoring", "and its log"]);
        let stored = eventually("a read", || cluster.access.read(cluster[1].client_url(), &format!("written/{round}")));
        let kept = acknowledged.iter().take_while(|write| stored.contains_key(&write.key)).count();
        assert!(kept >= shipped.len() && acknowledged[kept..].iter().all(|write| !stored.contains_key(&write.key)));
    }
    assert!(cluster.get(0, "written/first/5").is_some());
    cluster.has_equal_hashes(3);
}

#[test]
fn the_log_has_no_hole_after_each_member_was_killed_or_wiped_in_turn() {
    let mut cluster = formed(3, main_etcd(), Security::Plain);
    let writer = cluster.writer();
    for index in 0..3 {
        cluster[index].stop(SIGKILL);
        writer.makes_progress();
        if index != 1 {
            cluster[index].wipe();
        }
        cluster[index].start();
        cluster.settles(0..3);
    }
    let acknowledged = writer.finish();
    is_shipped(&cluster, acknowledged.last().unwrap().revision);
    assert!(timelines(&cluster).len() == 1 && listed(&cluster[0]).len() == 1, "{:?}", listed(&cluster[0]));
    let keys = past_keys(&cluster[0], &["written/", "--keys-only"]);
    assert!(acknowledged.iter().all(|write| keys.lines().any(|key| key == write.key)));
}

/// A large base takes minutes, and other members may begin to ship meanwhile.
#[test]
fn the_log_continues_a_first_base_that_reaches_the_store_late() {
    let mut cluster = formed(1, main_etcd(), Security::Plain);
    let location = |snapshot: &Value| PathBuf::from(snapshot["location"].as_str().unwrap());
    let (late_base, on_its_way) = (location(&listed(&cluster[0])[0]), cluster.path("on-its-way"));
    // A prune would take the log that only the late base needs.
    cluster[0].run(&["pause"]).succeeds();
    cluster.stop(0..1, SIGTERM);
    fs::rename(&late_base, &on_its_way).unwrap();
    segments(&cluster).iter().for_each(|path| fs::remove_file(path).unwrap());

    cluster.form_until_ready(1);
    has_base(&cluster);
    is_shipped(&cluster, cluster.put(0, "key", "value"));
    cluster.stop(0..1, SIGTERM);
    fs::remove_file(location(&listed(&cluster[0])[0])).unwrap();
    fs::rename(&on_its_way, &late_base).unwrap();
    assert_eq!(past_keys(&cluster[0], &["key", "--keys-only"]).trim(), "key");
}

#[test]
fn a_stop_ships_the_last_write() {
    let mut cluster = formed(1, main_etcd(), Security::Plain);
    is_shipped(&cluster, cluster.put(0, "key", "earlier"));
    cluster.put(0, "key", "the last");
    cluster.stop(0..1, SIGTERM).wipe(0..1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("the last"));
}

#[test]
fn a_survivor_that_has_more_spares_the_replay_and_one_that_has_less_loses() {
    let mut cluster = formed(3, main_etcd(), Security::Plain);
    is_shipped(&cluster, cluster.put(0, "key", "shipped"));
    cluster.put(2, "key", "on the survivor");
    cluster.has_equal_hashes(3);
    cluster[0].stop(SIGKILL);
    cluster[1].stop(SIGKILL);
    cluster.stop(2..3, SIGKILL).wipe(0..2).form_until_ready(3);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("on the survivor"));
    assert!(cluster.members.iter().all(|member| !member.log().contains("and its log")));

    has_base(&cluster);
    cluster[2].stop(SIGKILL);
    is_shipped(&cluster, cluster.put(0, "key", "only in the log"));
    lose_all_volumes(&mut cluster, 2).form(3);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("only in the log"));
}

#[test]
fn small_segments_merge_and_what_has_left_the_window_goes() {
    let mut cluster = shipping_cluster(1, main_etcd(), Security::Plain);
    cluster
        .set("ETCD_INIT_BACKUP_WINDOW", "20s")
        .set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0")
        .with_http()
        .form_until_ready(1);
    has_base(&cluster);
    let (first_base, writer) = (listed(&cluster[0])[0]["location"].clone(), cluster.writer());
    until("segments are merged", || segments(&cluster).iter().any(|path| path.extension().unwrap() == "parts"));
    let first_segment = segments(&cluster).remove(0).file_name().unwrap().to_str().unwrap()[..12].to_owned();
    until("the first base goes", || !fs::exists(first_base.as_str().unwrap()).unwrap());
    // A merge at the end of a span can join it to entries that the next base needs, and it then goes with that one.
    until("the first segment goes", || {
        segments(&cluster).iter().all(|path| !path.to_str().unwrap().contains(&format!("/{first_segment}-")))
    });

    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(metric(&cluster[0], "first_restorable_timestamp_seconds").unwrap() < now - 15.0);
    let last = writer.finish().pop().unwrap();
    is_shipped(&cluster, last.revision);
    // With no more pruning, the window's oldest moment can be read at leisure.
    cluster.stop(0..1, SIGTERM);
    assert!(past_keys(&cluster[0], &["written/", "--to-time", "18s ago", "--keys-only"]).lines().count() > 10);
    assert!(past_keys(&cluster[0], &[&last.key, "--keys-only"]).contains(&last.key));
    cluster[0].run(&["snapshot", "verify"]).succeeds();
    assert!(cluster[0].run(&["snapshot", "drill", "--json"]).succeeds().json()["compared_with"].is_string());
    cluster.form(1);
    until("the drill shows", || metric(&cluster[0], "last_good_drill_timestamp_seconds") > Some(now - 1.0));
}

#[test]
fn marks_and_logins_are_no_activity_and_no_token_is_shipped() {
    let mut cluster = shipping_cluster(1, at_least_3_5(), Security::Password);
    cluster.with_http().form_until_ready(1);
    has_base(&cluster);
    let login = serde_json::json!({ "name": "root", "password": PASSWORD }).to_string();
    let log_in = || http(cluster[0].client_url(), "POST /v3/auth/authenticate", &login).unwrap().1;
    let token = serde_json::from_str::<Value>(&log_in()).unwrap()["token"]
        .as_str()
        .unwrap()
        .split('.')
        .next()
        .unwrap()
        .to_owned();
    assert!(places(&fs::read(cluster[0].wal()).unwrap(), &token).next().is_some());
    is_shipped(&cluster, cluster.put(0, "key", "a value"));
    until("nothing waits", || metric(&cluster[0], "unshipped_age_seconds") == Some(0.0));

    let (before, seen_at) = (segments(&cluster), timelines(&cluster)[0]["seen_at"].clone());
    until("a heartbeat passes", || !log_in().is_empty() && timelines(&cluster)[0]["seen_at"] != seen_at);
    assert_eq!(segments(&cluster), before);
    let shipped: Vec<_> = before.iter().flat_map(|path| fs::read(path).unwrap()).collect();
    assert_eq!((places(&shipped, "a value").count() > 0, places(&shipped, &token).count()), (true, 0));
}

#[test]
fn segments_open_with_age_and_zstd_and_a_recovery_waits_for_their_key() {
    let mut cluster = formed(1, at_least_3_5(), Security::Plain);
    let identity = with_identity(&mut cluster, "later-identity", &[]);
    let public = Ran::of(std::process::Command::new(tool("age-keygen")).arg("-y").arg(&identity)).succeeds().out;
    cluster.stop(0..1, SIGTERM).set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd");
    cluster[0].unset("ETCD_INIT_SNAPSHOT_IDENTITY_FILE").set("ETCD_INIT_SNAPSHOT_RECIPIENTS", public).start();
    is_shipped(&cluster, cluster.put(0, "key", "a secret value"));
    let mut opened = String::new();
    for path in segments(&cluster) {
        assert_eq!(places(&fs::read(&path).unwrap(), "a secret value").count(), 0);
        let mut open = std::process::Command::new("sh");
        opened +=
            &Ran::of(open.args(["-c", r#""$0" -d -i "$1" "$2" | zstd -d"#]).args([&tool("age"), &identity, &path])).out;
    }
    assert!(opened.contains("a secret value"));

    lose_all_volumes(&mut cluster, 1)[0].start().logs(&["Waiting", ".part", "ETCD_INIT_SNAPSHOT_IDENTITY"]);
    cluster.stop(0..1, SIGTERM).set("ETCD_INIT_SNAPSHOT_IDENTITY_FILE", identity).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("a secret value"));
}

#[test]
fn with_no_password_the_log_is_shipped_and_called_unverified() {
    let mut cluster = formed(1, main_etcd(), Security::Password);
    is_shipped(&cluster, cluster.put(0, "key", "first"));
    cluster
        .access
        .call(cluster[0].client_url(), async |mut etcd| etcd.user_change_password("root", "other").await)
        .unwrap();
    cluster.access.password = Some("other".to_owned());
    cluster.put(0, "key", "unverified");
    cluster[0].logs(&["no checkpoints", "unverified"]);
    until("it is shipped", || past_keys(&cluster[0], &["key"]).contains("unverified"));
    assert!(cluster[0].run(&["snapshot", "get", "key"]).succeeds().err.contains("unverified after revision"));
}
