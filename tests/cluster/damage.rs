//! Data that is damaged, and failures that only look like it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

crate::on_each_version!(
    each_kind_of_damage_is_replaced_from_a_healthy_cluster,
    a_lone_member_with_an_old_db_waits_for_a_reset,
    a_member_that_diverged_is_replaced_and_the_alarm_stays
);

fn break_a_checksum(member: &Member) {
    patch(&member.wal(), |log| places(log, "landmark").next().unwrap(), b"X");
}

/// The top of the length word of the frame that has the landmark.
pub fn break_a_length(member: &Member) {
    let frame = |log: &[u8]| {
        let (landmark, mut at) = (places(log, "landmark").next().unwrap(), 0);
        loop {
            let next = at + 8 + (u32::from_le_bytes(log[at..at + 4].try_into().unwrap()) as usize).next_multiple_of(8);
            if next > landmark {
                return at + 4;
            }
            at = next;
        }
    };
    patch(&member.wal(), frame, &[1]);
}

fn break_the_first_record(member: &Member) {
    patch(&member.wal(), |_| 0, &[0xff; 64]);
}

fn zero_the_dbs_head(member: &Member) {
    patch(&member.db(), |_| 0, &[0; 8192]);
}

fn garble_the_dbs_pages(member: &Member) {
    let length = member.db().metadata().unwrap().len() as usize;
    patch(&member.db(), |_| 8192, &vec![0x5a; length - 8192]);
}

fn delete_the_db(member: &Member) {
    fs::remove_file(member.db()).unwrap();
}

fn each_kind_of_damage_is_replaced_from_a_healthy_cluster(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    // Without a raft snapshot, etcd makes a missing db again from its log.
    cluster.set("ETCD_SNAPSHOT_COUNT", "20").set("ETCD_STRICT_RECONFIG_CHECK", "false").form(3);
    let writer = cluster.writer();
    let kinds = [
        (break_a_checksum as fn(&Member), "a checksum does not match"),
        (break_a_length, "impossible length"),
        (break_the_first_record, "is broken at byte 0"),
        (zero_the_dbs_head, "db is corrupt"),
        (garble_the_dbs_pages, "db is corrupt"),
        (delete_the_db, "db is missing or blank"),
    ];
    for (damage, words) in kinds {
        until("it is a voter", || cluster[2].log().contains("is a voter"));
        cluster.put(2, "landmark", "");
        (0..25).for_each(|_| _ = cluster.put(2, "key", "value"));
        let (ids, _) = (cluster.settles(0..3), cluster[2].stop(SIGTERM));
        damage(&cluster[2]);
        cluster[2].start().logs(&["Setting the data aside", "is damaged", words]);
        assert_ne!(cluster.settles(0..3)["m-2"], ids["m-2"]);
    }
    cluster.holds_all_of(writer, 0..3);
    cluster.has_equal_hashes(3);
}

#[test]
fn a_replacement_that_is_cut_before_its_data_is_set_aside_goes_on() {
    let mut cluster = Cluster::plain(3);
    cluster.form_until_ready(3);
    zero_the_dbs_head(&cluster.stop(2..3, SIGTERM)[2]);
    let journal = cluster[2].data_dir().join("etcd-init/journal.json");
    for step in 0.. {
        assert_eq!(cluster[2].cut_at("rename", step).start().exit_code(), 137);
        if fs::read_to_string(&journal).unwrap().replace(' ', "").contains(r#""rejoining":true"#) {
            break;
        }
    }
    assert!(cluster[2].has_data());
    cluster[2].unset("LD_PRELOAD").start().logs(&["Setting the data aside", "is damaged"]);
    cluster.settles(0..3);
}

crate::on_each_version!(a_joiner_whose_raft_snapshots_were_deleted_is_replaced);

/// Such a member's WAL has a gap, which only the raft snapshot that it was sent bridges.
fn a_joiner_whose_raft_snapshots_were_deleted_is_replaced(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    cluster.set("ETCD_SNAPSHOT_COUNT", "20").set("ETCD_STRICT_RECONFIG_CHECK", "false").form_until_ready(3);
    (0..45).for_each(|number| _ = cluster.put(0, "key", &number.to_string()));
    // After a restart a leader has no entries from before its last raft snapshot, and must send that.
    cluster.stop(0..3, SIGTERM).wipe(2..3);
    let ids = cluster.form_until_ready(3);
    cluster[2].logs(&["is a voter"]);
    cluster.put(2, "key", "last");
    for file in cluster.stop(2..3, SIGTERM)[2].data_dir().join("member/snap").read_dir().unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "snap") {
            fs::remove_file(path).unwrap();
        }
    }
    let keeps_id = cluster.start(2..3).settles(0..3)["m-2"] == ids["m-2"];
    // From 3.7 on, etcd does not read those files.
    assert_eq!(keeps_id, minor_of(version) >= 7);
    if !keeps_id {
        cluster[2].logs(&["Setting the data aside", "is damaged", "wal: slice bounds out of range"]);
    }
    assert_eq!(cluster.get(2, "key").as_deref(), Some("last"));
}

#[test]
fn a_panic_of_gos_runtime_is_not_damage() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.stop(0..1, SIGTERM)[0].wrap_etcd(
        r#"if [ "$1" = --config-file ]; then
            echo 'panic: runtime error: slice bounds out of range [:9] with capacity 0' >&2
            echo 'go.etcd.io/etcd/server/v3/wal: slice bounds out of range' >&2; exit 2
        fi"#,
    );
    assert_eq!(cluster[0].start().exit_code(), 2);
    assert!(!cluster[0].log().contains("damaged"));
}

crate::on_each_version!(a_follower_on_an_older_copy_of_its_volume_is_replaced);

fn a_follower_on_an_older_copy_of_its_volume_is_replaced(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    // A new leader would not know how far the follower had got.
    cluster.set("ETCD_ELECTION_TIMEOUT", "2000").form(3);
    let (follower, saved, writer) = ((cluster.leader(3) + 1) % 3, cluster.path("saved"), cluster.writer());
    cluster[follower].becomes_ready();
    cluster[follower].stop(SIGTERM);
    copy_tree(&cluster[follower].data_dir(), &saved);
    cluster[follower].start();
    writer.makes_progress();
    cluster.put(follower, "key", "value");
    cluster[follower].stop(SIGTERM);
    copy_tree(&saved, &cluster[follower].wipe().data_dir());
    cluster[follower].start().logs(&["Setting the data aside", "older than what this member had acknowledged"]);
    cluster.settles(0..3);
    cluster.holds_all_of(writer, 0..3);
}

fn a_lone_member_with_an_old_db_waits_for_a_reset(version: &str) {
    for has_whole_log in [true, false] {
        let mut cluster = Cluster::new(1, version, Security::Plain);
        cluster.set("ETCD_SNAPSHOT_COUNT", "10").set("ETCD_DISASTER_RECOVERY", "yes").form(1);
        cluster.put(0, "landmark", "");
        let old_db = fs::read(cluster.stop(0..1, SIGTERM)[0].db()).unwrap();
        cluster.form(1);
        (0..30).for_each(|number| _ = cluster.put(0, "key", &number.to_string()));
        fs::write(cluster.stop(0..1, SIGTERM)[0].db(), old_db).unwrap();
        if !has_whole_log {
            break_a_checksum(&cluster[0]);
        }
        cluster[0].start().logs(&["Waiting: this member's data is damaged", "run `etcd-init reset`"]);
        cluster[0].run(&["health", "live"]).succeeds();
        assert!(cluster[0].set_aside().is_empty());

        assert!(
            cluster[0].run(&["reset", "--yes"]).succeeds().out.contains("Writes that are in none of these are lost")
        );
        cluster.settles(0..1);
        cluster[0].logs(&["Restoring the data of m-0", "are missing"]);
        assert!(cluster.get(0, "landmark").is_some());
        assert_eq!(cluster.get(0, "key"), has_whole_log.then(|| "29".to_owned()));
    }
}

#[test]
fn a_lone_member_whose_log_etcd_cuts_short_serves_nobody_even_after_a_restart() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "landmark", "");
    cluster.put(0, "key", "value");
    break_a_length(&cluster.stop(0..1, SIGTERM)[0]);
    for _ in 0..2 {
        cluster[0].start().logs(&["Waiting: this member's data is damaged", "etcd dropped the rest", "delete "]);
        cluster[0].stop(SIGTERM);
    }
    cluster[0].run(&["reset", "--yes"]).succeeds();
    cluster.form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn a_write_that_a_power_cut_tore_is_not_damage() {
    let mut cluster = Cluster::plain(1);
    let ids = cluster.form(1);
    cluster.put(0, "key", "value");
    let end = |log: &[u8]| (log[..1 << 20].iter().rposition(|byte| *byte != 0).unwrap() + 1).next_multiple_of(8);
    // The frame's length and first bytes reached the disk, and its other sectors did not.
    patch(&cluster.stop(0..1, SIGTERM)[0].wal(), end, &[0, 8, 0, 0, 0, 0, 0, 0, 8, 2, 16, 1]);
    assert_eq!(cluster.form(1), ids);
    cluster[0].logs(&["is a voter"]);
    assert!(cluster[0].wal().with_extension("wal.broken").exists() && !cluster[0].log().contains("damaged"));
}

fn a_member_that_diverged_is_replaced_and_the_alarm_stays(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    let ids = cluster.set("ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME", "1s").form(3);
    cluster.put(2, "key", "right value");
    cluster[2].logs(&["is a voter"]);
    let db = cluster.stop(2..3, SIGTERM)[2].db();
    for at in places(&fs::read(&db).unwrap(), "right value") {
        patch(&db, |_| at, b"wrong");
    }
    cluster[2].start().logs(&["Setting the data aside", "CORRUPT alarm", "hash differs"]);
    let after = cluster.settles(0..3);
    assert!((after["m-0"], after["m-1"]) == (ids["m-0"], ids["m-1"]) && after["m-2"] != ids["m-2"]);
    assert_eq!(cluster.get(2, "key").as_deref(), Some("right value"));

    cluster[2].logs(&["every voter now has the same hash", "alarm disarm"]);
    assert!(cluster.access.put(cluster[0].client_url(), "key", "").is_err_and(|error| error.contains("corrupt")));
    cluster[2].run(&["etcdctl", "alarm", "disarm"]).succeeds();
    cluster.put(0, "key", "");
}

#[test]
fn a_permission_error_is_not_damage() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.form(3);
    cluster[2].stop(SIGTERM);
    for file in [cluster[2].db(), cluster[2].wal()] {
        fs::set_permissions(&file, fs::Permissions::from_mode(0o0)).unwrap();
        let mut powerless = cluster[2].in_namespace("setpriv");
        powerless.args(["--bounding-set=-dac_override,-dac_read_search", INIT]);
        assert_ne!(cluster[2].spawn(powerless).exit_code(), 0);
        cluster[2].logs(&["ERROR", file.to_str().unwrap(), "mode 0000"]);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    }
    assert!(cluster[2].set_aside().is_empty());
    assert_eq!(cluster.start(2..3).settles(0..3), ids);
}

#[test]
fn a_full_disk_is_not_damage_and_is_waited_out() {
    let mut cluster = Cluster::plain(3);
    cluster[2].prelude = "mkdir data; mount -t tmpfs -o size=300m tmpfs data".into();
    let ids = cluster.form(3);
    let filler = format!("/proc/{}/root{}/filler", cluster[2].pid(), cluster[2].data_dir().display());
    assert!(fs::write(&filler, vec![1; 200 << 20]).is_err());
    cluster.fill(0, 3);
    cluster[2].logs(&["Waiting: etcd ran out of disk"]);
    fs::remove_file(filler).unwrap();
    assert_eq!(cluster.settles(0..3), ids);
    assert!(!cluster[2].log().contains("damaged"));
}

#[test]
fn a_joiner_waits_out_a_full_disk() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster[1].prelude = "mkdir data; mount -t tmpfs -o size=300m tmpfs data; fallocate -l 290m data/filler".into();
    cluster.list(0..2).start(1..2)[1].logs(&["Waiting: etcd ran out of disk"]);
    fs::remove_file(format!("/proc/{}/root{}/filler", cluster[1].pid(), cluster[1].data_dir().display())).unwrap();
    cluster.settles(0..2);
}

#[test]
fn a_disk_that_was_full_for_a_moment_does_not_end_the_init() {
    let mut cluster = Cluster::plain(1);
    let ids = cluster.form(1);
    cluster.stop(0..1, SIGTERM)[0].wrap_etcd(
        r#"if [ "$1" = --config-file ] && mkdir "$0.once" 2>/dev/null; then
            echo 'panic: write member/snap/db: no space left on device' >&2; exit 2
        fi"#,
    );
    assert_eq!(cluster.form(1), ids);
    cluster[0].logs(&["etcd ran out of disk, and the volume has room"]);
}
