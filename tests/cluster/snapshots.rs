//! The `snapshot` commands and the schedule, on a directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

crate::on_each_version!(a_saved_snapshot_is_one_that_etcds_own_tool_restores);
crate::plain_and_secure!(a_job_finds_a_voter_by_the_domain_alone);

fn listed(member: &Member) -> Vec<Value> {
    member.run(&["snapshot", "list", "--json"]).succeeds().json().as_array().unwrap().clone()
}

fn names(member: &Member) -> Vec<String> {
    listed(member).iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

fn etcds_tool_restores(cluster: &Cluster, version: &str, snapshot: &Path) {
    let tool = etcd_tool(version, if version == "3.4.23" { "etcdctl" } else { "etcdutl" });
    let into = tempfile::tempdir_in(cluster.path("")).unwrap();
    Ran::of(Command::new(tool).args(["snapshot", "restore", "--data-dir"]).arg(into.path().join("data")).arg(snapshot))
        .succeeds();
}

/// Sets a new identity on every member, and gives its file.
pub fn with_identity(cluster: &mut Cluster, name: &str, flags: &[&str]) -> std::path::PathBuf {
    let path = cluster.path(name);
    Ran::of(Command::new(tool("age-keygen")).args(flags).arg("-o").arg(&path)).succeeds();
    cluster.set("ETCD_INIT_SNAPSHOT_IDENTITY_FILE", &path);
    path
}

fn a_saved_snapshot_is_one_that_etcds_own_tool_restores(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Password);
    cluster.form(1);
    let revision = cluster.put(0, "key", "value");
    let saved = cluster[0].run(&["snapshot", "save", "--json"]).succeeds().json()["saved"].clone();
    let path = Path::new(saved["location"].as_str().unwrap());
    assert!(saved["name"].as_str().unwrap().starts_with("db-20") && saved["revision"] == revision, "{saved}");
    assert_eq!(
        json!([path.metadata().unwrap().len(), path.metadata().unwrap().permissions().mode() & 0o777]),
        json!([saved["bytes"], 0o600])
    );
    etcds_tool_restores(&cluster, version, path);
    assert_eq!(cluster[0].run(&["snapshot", "verify", "--json"]).succeeds().json()[0]["state"], "ok");
    assert!(cluster[0].run(&["snapshot", "list"]).succeeds().out.contains(saved["name"].as_str().unwrap()));

    let (own, copy) = (cluster[0].data_dir(), cluster[1].data_dir());
    cluster[0].run(&["snapshot", "restore", "--to", own.to_str().unwrap()]).fails_saying(&["second cluster"]);
    cluster.list(1..2)[1].set("ETCD_DATA_DIR", "elsewhere");
    let restore = ["snapshot", "restore", path.to_str().unwrap(), "--to", copy.to_str().unwrap(), "--json"];
    assert_eq!(cluster[1].run(&restore).succeeds().json()["revision"], revision);
    cluster[1].run(&restore).fails_saying(&["not empty"]);
    cluster[1].set("ETCD_DATA_DIR", copy).start_bare();
    assert_eq!(cluster.get(1, "key").as_deref(), Some("value"));
}

#[test]
fn packed_snapshots_open_with_age_and_zstd_and_theirs_open_here() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").form(1);
    cluster.put(0, "key", "a secret value");
    let shell = |script: &str, arguments: &[&Path]| {
        Ran::of(Command::new("sh").args(["-ec", script]).arg(tool("age")).args(arguments)).succeeds();
    };
    for (name, flags) in [("classic", &[][..]), ("post-quantum", &["-pq"])] {
        let (identity, plain) = (with_identity(&mut cluster, name, flags), cluster.path("plain"));
        let saved = cluster.save(0);
        assert!(saved.ends_with(".db.zst.age") && !saved.contains("/db-"), "{saved}");
        assert_eq!(places(&fs::read(&saved).unwrap(), "a secret value").count(), 0);
        shell(r#""$0" -d -i "$1" "$2" | zstd -d >"$3""#, &[&identity, Path::new(&saved), &plain]);
        etcds_tool_restores(&cluster, main_etcd(), &plain);

        let theirs = cluster.path("theirs");
        shell(r#"zstd -c "$2" | "$0" -e -a -i "$1" >"$3""#, &[&identity, &plain, &theirs]);
        cluster[0].run(&["snapshot", "verify", theirs.to_str().unwrap()]).succeeds();
    }
    let states = cluster[0].run(&["snapshot", "verify", "--json"]).fails_saying(&["1 of 2 did not verify"]).out;
    assert!(states.contains(r#""locked""#) && states.contains(r#""ok""#), "{states}");
}

#[test]
fn with_the_public_key_alone_it_saves_and_prunes_and_a_recovery_waits_for_the_identity() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.put(0, "key", "older");
    cluster.save(0);
    let identity = with_identity(&mut cluster, "identity", &[]);
    let public = Ran::of(Command::new(tool("age-keygen")).arg("-y").arg(&identity)).succeeds().out;
    cluster[0].unset("ETCD_INIT_SNAPSHOT_IDENTITY_FILE").set("ETCD_INIT_SNAPSHOT_RECIPIENTS", public);
    cluster.put(0, "key", "newer");
    cluster.save(0);
    assert!(cluster[0].run(&["snapshot", "prune"]).succeeds().out.contains("Kept 2"));

    cluster.stop(0..1, SIGKILL).wipe(0..1)[0].start().logs(&["Waiting", "is encrypted", "ETCD_INIT_SNAPSHOT_IDENTITY"]);
    cluster.stop(0..1, SIGTERM).set("ETCD_INIT_SNAPSHOT_IDENTITY_FILE", identity).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("newer"));
}

#[test]
fn among_bad_files_odd_names_and_skewed_clocks_the_freshest_valid_one_is_chosen() {
    let mut stranger = Cluster::plain(1);
    stranger.form(1);
    (0..50).for_each(|_| _ = stranger.put(0, "key", "a stranger's"));
    let foreign = stranger.save_snapshot(0, "db-foreign");

    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").set("ETCD_SNAPSHOT_HISTORY_LIMIT", "99").form(1);
    let store = cluster.path("snapshots");
    let save_as = |cluster: &Cluster, value: &str, name: &str| {
        cluster.put(0, "key", value);
        cluster.save_snapshot(0, name)
    };
    let future = save_as(&cluster, "from a fast clock", "db-2099-01-01_00-00");
    fs::File::open(future)
        .unwrap()
        .set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1 << 24))
        .unwrap();
    let chosen = save_as(&cluster, "the freshest", "db-1999 ünï'code; $(x) -");
    fs::File::open(&chosen).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let flipped = save_as(&cluster, "flipped", "db-flipped");
    patch(&flipped, |file| places(file, "flipped").next().unwrap(), b"F");
    fs::File::options().write(true).open(save_as(&cluster, "cut", "db-cut")).unwrap().set_len(8192).unwrap();
    fs::rename(save_as(&cluster, "unfinished", "db-x"), store.join("db-x.part")).unwrap();
    with_identity(&mut cluster, "identity", &[]);
    for at in [40, 1000] {
        let sealed = cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", if at == 40 { "zstd" } else { "none" }).save(0);
        let other = if fs::read(&sealed).unwrap()[at] == b'A' { b"B" } else { b"A" };
        patch(Path::new(&sealed), |_| at, other);
    }
    fs::write(store.join("db-empty"), "").unwrap();
    fs::write(store.join("db-notes.txt"), "x".repeat(544)).unwrap();
    fs::create_dir(store.join("db-directory")).unwrap();
    std::os::unix::fs::symlink("nowhere", store.join("db-link")).unwrap();
    fs::copy(foreign, store.join("db-foreign")).unwrap();

    cluster.stop(0..1, SIGKILL).wipe(0..1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("the freshest"));
    for words in [
        ["db-flipped", "hash does not match"],
        ["db-cut", "truncated"],
        ["db-empty", "is empty"],
        ["db-notes.txt", "not an etcd snapshot"],
        ["db-foreign", "another cluster's"],
        [".db.zst.age", ": it is"],
        [".db.age", "altered"],
    ] {
        cluster[0].logs(&["Skipping the snapshot", words[0], words[1]]);
    }

    // The retention of none keeps the last good one, and touches nothing that is not this cluster's.
    cluster.set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0")[0].run(&["snapshot", "prune"]).succeeds();
    assert!(chosen.exists() && !store.join("db-2099-01-01_00-00").exists());
    assert!(["db-foreign", "db-notes.txt", "db-x.part"].iter().all(|name| store.join(name).exists()));
}

#[test]
fn a_cluster_that_is_lost_before_its_first_snapshot_is_not_taken_for_a_first_install() {
    let mut cluster = Cluster::plain(2);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(2);
    until("the store is marked", || cluster.path("snapshots/.etcd-init/cluster.json").exists());
    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2)[0]
        .logs(&["Waiting", "cluster.json shows that one used this store"]);
    cluster[0].run(&["reset", "--yes"]).fails_saying(&["no copy to recover from", "--empty"]);
    cluster[0].run(&["reset", "--empty", "--yes"]).succeeds();
    cluster.settles(0..2);
}

#[test]
fn recovery_prefers_its_snapshot_to_the_start_up_one() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "key", "seeded");
    let seed = cluster.save_snapshot(0, "seed");
    cluster.set("ETCD_START_FROM_SNAPSHOT", "yes").set("ETCD_INIT_SNAPSHOTS_DIR", seed.parent().unwrap());
    cluster.set("ETCD_INIT_SNAPSHOT_FILENAME", "seed").set("ETCD_DISASTER_RECOVERY", "yes");
    cluster.stop(0..1, SIGKILL).wipe(0..1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("seeded"));
    cluster.put(0, "key", "later");
    cluster.save(0);
    cluster.stop(0..1, SIGKILL).wipe(0..1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("later"));
}

#[test]
fn the_state_existing_does_not_stop_a_start_from_a_snapshot() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "key", "seeded");
    let seed = cluster.save_snapshot(0, "seed");
    cluster.stop(0..1, SIGKILL).wipe(0..1).list(0..3).set("ETCD_INITIAL_CLUSTER_STATE", "existing");
    cluster.set("ETCD_START_FROM_SNAPSHOT", "yes").set("ETCD_INIT_SNAPSHOTS_DIR", seed.parent().unwrap());
    // With no file to start from, the cluster must not be founded empty.
    cluster.set("ETCD_INIT_SNAPSHOT_FILENAME", "late").start(0..3)[0].logs(&["Waiting", "late cannot be read"]);
    fs::rename(&seed, seed.with_file_name("late")).unwrap();
    cluster.settles(0..3);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("seeded"));
}

#[test]
fn a_snapshot_whose_db_has_a_page_of_many_mebibytes_is_restored() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_MAX_REQUEST_BYTES", "33554432").set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.save_snapshot(0, "db-1");
    // bbolt splits no page of under five keys, so all four writes share one.
    for number in 0..3 {
        let url = cluster[0].client_url();
        let put = async {
            let mut kv = cluster.access.connect(url).await?.kv_client().max_encoding_message_size(usize::MAX);
            kv.put(format!("large/{number}"), vec![b'x'; 23 << 20], None).await
        };
        block_on(put).unwrap();
    }
    cluster.put(0, "key", "newer");
    cluster.save_snapshot(0, "db-2");
    cluster.stop(0..1, SIGKILL).wipe(0..1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("newer"));
}

/// Starts a wiped member whose store has a plain snapshot, and a newer one that `tool` has packed.
fn recovering_from_the_output_of(tool: &str) -> Cluster {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.put(0, "key", "older");
    cluster.save_snapshot(0, "db-1");
    cluster.put(0, "key", "newer");
    let line = format!(r#"cat "$0" | {tool} >"$0.zst" && rm "$0""#);
    Ran::of(Command::new("sh").args(["-c", &line]).arg(cluster.save_snapshot(0, "db-2"))).succeeds();
    cluster.stop(0..1, SIGKILL).wipe(0..1).start(0..1);
    cluster
}

#[test]
fn a_snapshot_that_pzstd_packed_is_restored() {
    assert_eq!(recovering_from_the_output_of("pzstd -c").get(0, "key").as_deref(), Some("newer"));
}

#[test]
fn a_snapshot_with_too_large_a_zstd_window_is_awaited_and_not_skipped() {
    let cluster = recovering_from_the_output_of("zstd --long=30");
    cluster[0].logs(&["Waiting", "db-2.zst", "window", "zstd -d --long=31"]);
    let (packed, plain) = (cluster.path("snapshots/db-2.zst"), cluster.path("plain"));
    Ran::of(Command::new("zstd").args(["-d", "--long=31", "-o"]).args([&plain, &packed])).succeeds();
    fs::rename(plain, packed).unwrap();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("newer"));
}

#[test]
fn retention_counts_older_files_and_keeps_a_day_for_each_tier() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    for time in ["01_10-00", "01_11-00", "02_10-00", "02_11-00", "03_10-00"] {
        cluster.put(0, "key", time);
        cluster.save_snapshot(0, &format!("db-2020-01-{time}"));
    }
    let plan =
        cluster[0].set("ETCD_INIT_SNAPSHOT_KEEP_DAILY", "3").run(&["snapshot", "prune", "--dry-run", "--json"]).json();
    assert_eq!(plan["pruned"], json!(["db-2020-01-02_10-00", "db-2020-01-01_10-00"]));
    assert_eq!(names(&cluster[0]).len(), 5);
    cluster[0].unset("ETCD_INIT_SNAPSHOT_KEEP_DAILY");
    let saved = cluster.save(0);
    assert_eq!(names(&cluster[0]), [saved.rsplit('/').next().unwrap(), "db-2020-01-03_10-00"]);
}

#[test]
fn a_save_that_is_killed_at_each_step_leaves_only_whole_snapshots() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0").set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.save(0);
    for step in 0.. {
        cluster.put(0, "key", &step.to_string());
        let code = cluster[0].cut_at("fsync unlink", step).run(&["snapshot", "save"]).code;
        cluster[0].unset("LD_PRELOAD").run(&["snapshot", "verify"]).succeeds();
        if code == 0 {
            assert!(step > 8, "only {step} steps");
            break;
        }
        assert_eq!(code, 137);
    }

    // With every byte written, and none published.
    cluster.put(0, "key", "saved");
    cluster.save(0);
    let partials = |cluster: &Cluster| {
        let files = cluster.path("snapshots").read_dir().unwrap().map(Result::unwrap);
        files
            .filter(|file| {
                file.file_name().to_string_lossy().starts_with(".partial")
                    && file.metadata().is_ok_and(|file| file.len() > 0)
            })
            .count()
    };
    cluster.put(0, "key", "not saved");
    cluster[1].env = cluster[0].env.clone();
    cluster[1].arguments = vec!["snapshot".into(), "save".into()];
    // The timeline's record is flushed first.
    for step in 0.. {
        cluster[1].cut_at("fsync", step).start();
        assert_eq!(cluster[1].exit_code(), 137);
        if partials(&cluster) == 1 {
            break;
        }
    }
    cluster.stop(0..1, SIGKILL).wipe(0..1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("saved"));
    cluster.save(0);
    assert_eq!((partials(&cluster), names(&cluster[0]).len()), (0, 1));
}

#[test]
fn a_member_without_quorum_saves_nothing() {
    let mut cluster = Cluster::plain(2);
    cluster.form(2);
    cluster.stop(1..2, SIGKILL)[0].run(&["snapshot", "save"]).fails_saying(&["quorum"]);
    assert!(names(&cluster[0]).is_empty());
}

#[test]
fn a_terminal_shows_progress_and_a_log_does_not() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.fill(0, 2);
    let line = format!("{INIT} snapshot save one-file");
    assert!(
        Ran::of(cluster[0].in_namespace("script").args(["-qec", &line, "/dev/null"])).succeeds().out.contains("%)")
    );
    assert_eq!(cluster[0].run(&["snapshot", "verify", "one-file"]).succeeds().err, "");
}

fn a_job_finds_a_voter_by_the_domain_alone(security: Security) {
    let mut cluster = Cluster::new(2, main_etcd(), security);
    cluster.form(2);
    let (first, second) = (cluster[0].address.clone(), cluster[1].address.clone());
    cluster.set_hosts(&[(DOMAIN, &first), (DOMAIN, &second), ("m-0.set.test", &first), ("m-1.set.test", &second)]);
    let job = &mut cluster[4];
    job.env
        .retain(|name, _| !["PEER", "_URLS", "INITIAL", "ETCD_NAME", "ALLOW"].iter().any(|part| name.contains(part)));
    // The port that a Job assumes is etcd's usual one, which this machine may be using.
    job.set("ETCD_LISTEN_CLIENT_URLS", format!("http://{}:{CLIENT_PORT}", job.address));
    job.set("ETCD_CLUSTER_DOMAIN", DOMAIN).set("MY_STS_NAME", "m");
    assert!(Path::new(&cluster.save(4)).exists());
}

#[test]
fn the_schedule_takes_one_snapshot_in_each_interval_whoever_leads() {
    let mut cluster = Cluster::plain(3);
    cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "2s").set("ETCD_SNAPSHOT_HISTORY_LIMIT", "99").form(3);
    let saves = |member: &Member| member.log().matches("Saved the scheduled snapshot").count();
    let leader = cluster.leader(3);
    until("two are saved", || saves(&cluster[leader]) >= 2);
    cluster[leader].stop(SIGTERM);
    let next = cluster.leader(3);
    let before = saves(&cluster[next]);
    until("the next leader goes on", || saves(&cluster[next]) >= before + 2);
    let interval =
        |row: &Value| chrono::DateTime::parse_from_rfc3339(row["time"].as_str().unwrap()).unwrap().timestamp() / 2;
    let intervals: Vec<_> = listed(&cluster[next]).iter().map(interval).collect();
    assert!(intervals.len() >= 4 && intervals.windows(2).all(|pair| pair[0] != pair[1]), "{intervals:?}");
}

#[test]
fn a_copy_is_kept_before_the_minor_version_changes_and_it_restores() {
    let mut cluster = Cluster::new(1, "3.4.23", Security::Plain);
    cluster.form(1);
    cluster.put(0, "key", "before");
    until("the version is decided", || {
        !http(cluster[0].client_url(), "GET /version", "").unwrap().1.contains("not_decided")
    });
    cluster.stop(0..1, SIGTERM)[0].use_etcd(etcd_3(5)).start();
    cluster.put(0, "key", "after");
    let copy = cluster[0].data_dir().join("etcd-init/before-upgrade/etcd-3.4.db");
    let before = listing(&copy);
    cluster.stop(0..1, SIGTERM).form(1);
    assert!(copy.exists() && listing(&copy) == before);
    assert!(cluster[0].run(&["status"]).succeeds().out.contains("etcd-3.4.db"));

    cluster.list(1..2)[1].run(&["reset", "--from", copy.to_str().unwrap(), "--yes"]).succeeds();
    cluster.start(1..2);
    assert_eq!(cluster.get(1, "key").as_deref(), Some("before"));
}

crate::on_each_version!(alarms_that_come_with_a_snapshot_stay_only_where_they_hold);

fn alarms_that_come_with_a_snapshot_stay_only_where_they_hold(version: &str) {
    use etcd_client::AlarmType;
    let mut cluster = Cluster::new(1, version, Security::Password);
    let id = cluster.set("ETCD_DISASTER_RECOVERY", "yes").form(1)["m-0"];
    cluster.fill(0, 2);
    // Or the init would clear NOSPACE before the snapshot is taken.
    cluster[0].run(&["pause"]).succeeds();
    cluster.raise_alarm(0, AlarmType::Nospace, id);
    cluster.raise_alarm(0, AlarmType::Corrupt, 77);
    let saved = cluster.save(0);
    let alarms_after_restore = |cluster: &mut Cluster| {
        cluster.stop(0..1, SIGKILL).wipe(0..1).form(1);
        cluster[0].run(&["status", "--json"]).succeeds().json()["members"][0]["alarms"].clone()
    };
    assert_eq!(alarms_after_restore(&mut cluster), json!([]));
    cluster[0].logs(&["Cleared the NOSPACE alarm that came with the data"]);
    cluster.put(0, "key", "value");
    assert_eq!(alarms_after_restore(cluster.set("ETCD_QUOTA_BACKEND_BYTES", "1000000")), json!(["NOSPACE"]));
    // With no sidecar, nothing says that the snapshot is not the corrupt member's.
    let name = saved.rsplit('/').next().unwrap();
    fs::remove_file(cluster.path(&format!("snapshots/.etcd-init/about-{name}.json"))).unwrap();
    assert_eq!(alarms_after_restore(cluster.set("ETCD_QUOTA_BACKEND_BYTES", "0")), json!(["CORRUPT"]));
}

#[test]
fn a_zstd_file_with_a_dbs_magic_in_its_place_is_still_unpacked() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").form(1);
    let path = cluster.save(0);
    let skippable_frame = b"\x50\x2a\x4d\x18\x0c\0\0\0........\xed\xda\x0c\xed";
    fs::write(&path, [&skippable_frame[..], &fs::read(&path).unwrap()].concat()).unwrap();
    cluster[0].run(&["snapshot", "verify"]).succeeds();
}

/// Each command gets a new, empty volume of that size.
fn with_volume_of(member: &mut Member, mebibytes: u32) -> &mut Member {
    member.prelude = format!("mount -t tmpfs -o size={mebibytes}m tmpfs data");
    member
}

#[test]
fn unpacking_stops_at_the_size_in_the_dbs_header() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    let good = cluster.save(0);
    let padded = cluster.path("snapshots/snapshot-padded.db.zst");
    let pad = r#"(cat "$0"; head -c 400M /dev/zero) | zstd -o "$1""#;
    Ran::of(Command::new("sh").args(["-c", pad, &good]).arg(&padded)).succeeds();
    let member = with_volume_of(&mut cluster[0], 300);
    let verdict = member.run(&["snapshot", "verify", padded.to_str().unwrap(), "--json"]).json()[0].clone();
    assert!(verdict["state"] == "damaged" && verdict["problem"].to_string().contains("header"), "{verdict}");
    assert!(member.run(&["snapshot", "prune"]).succeeds().out.contains("Kept 1"));
}

#[test]
fn work_on_the_live_volume_leaves_etcd_its_reserve() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.fill(0, 3);
    let plain = cluster.save_snapshot(0, "plain").display().to_string();
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").save(0);
    let member = with_volume_of(&mut cluster[0], 162);
    let verdict = member.run(&["snapshot", "verify", "--json"]).json()[0].clone();
    assert!(verdict["state"] == "unreadable" && verdict["problem"].to_string().contains("reserve"), "{verdict}");
    member.run(&["snapshot", "save", "data/store/"]).fails_saying(&["reserve"]);
    member.run(&["snapshot", "restore", &plain, "--to", "data/drill"]).fails_saying(&["reserve"]);
    // A prune needs no copy, and a store elsewhere no reserve.
    assert!(member.run(&["snapshot", "prune"]).succeeds().out.contains("Kept 1"));
    member.run(&["snapshot", "save"]).succeeds();
    member.stop(SIGTERM);
    member.run(&["reset", "--from", &plain, "--yes"]).fails_saying(&["reserve"]);
    with_volume_of(member, 170).run(&["snapshot", "verify"]).succeeds();
}
