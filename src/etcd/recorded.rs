//! The readers, on files and lines that etcd 3.6 and 3.7 have written. `tests/cluster/upgrades/recording.rs` has how.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::log_lines::{FatalCause, FatalMessage, LogEvent, SnapshotStage};
use super::{DataDir, Db};
use crate::protocol::upkeep::AlarmKind;
use crate::protocol::{DataVersion, Version};

const MINORS: [u16; 2] = [6, 7];

fn recorded(minor: u16, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recorded/etcd-3.{minor}/{name}"))
}

fn unpack(minor: u16) -> (TempDir, DataDir) {
    let directory = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xf"]).arg(recorded(minor, "files.tar.zst")).current_dir(directory.path());
    assert!(tar.status().unwrap().success());
    let data_dir = DataDir::at(directory.path().to_owned());
    (directory, data_dir)
}

#[test]
fn a_db_and_a_snapshot_say_what_they_hold() {
    for minor in MINORS {
        let (directory, data_dir) = unpack(minor);
        let version = Some(Version::new(minor, 0));
        for db in [data_dir.db().unwrap(), Db::open(&directory.path().join("snapshot.db")).unwrap()] {
            db.check().unwrap();
            assert_eq!(db.version(), DataVersion { cluster: version, storage: version });
            assert!(db.version().obstacle_to_restore(Version::new(minor - 1, 30)).is_some());
            assert_eq!(db.version().obstacle_to_restore(Version::new(minor, 0)), None);
            let last = db.last_write_up_to(db.revision().unwrap()).unwrap().unwrap();
            assert_eq!((last.key.as_slice(), last.value.as_slice()), (&b"key/29"[..], &b"value"[..]));
            assert!(db.has_authentication().unwrap());
            assert_eq!(db.alarms().unwrap(), [AlarmKind::NoSpace]);
            assert_eq!(db.member_ids(), [data_dir.identity().unwrap().member_id]);
            assert_eq!(db.members()[0].name, "m-0");
        }
    }
}

#[test]
fn a_wal_is_whole_and_ends_where_its_db_does() {
    for minor in MINORS {
        let (_directory, data_dir) = unpack(minor);
        let log = data_dir.read_log().unwrap();
        assert!(log.is_whole() && log.last.index > 30);
        assert_eq!(log.last, data_dir.db().unwrap().position().unwrap());
        assert_eq!(data_dir.find_damage().unwrap(), None);
    }
}

#[test]
fn the_v2_requests_of_3_5_are_found_until_a_mark_is_past_them() {
    let (_directory, data_dir) = unpack(6);
    let (legacy, applied) = (data_dir.legacy(true).unwrap(), data_dir.applied_index());
    assert!(legacy.last_v2_entry.is_some_and(|index| index < applied), "{legacy:?}");
    assert_eq!((legacy.applied_index, legacy.has_v2_data, legacy.stale_members), (Some(applied), false, Vec::new()));

    assert!(data_dir.mark_snapshot(applied - 1).is_err());
    data_dir.mark_snapshot(applied).unwrap();
    let log = data_dir.read_log().unwrap();
    assert_eq!((log.is_whole(), log.snapshot_index, log.last.index), (true, applied, applied));
    assert_eq!(data_dir.legacy(true).unwrap().last_v2_entry, None);
    let (_directory, upgraded) = unpack(7);
    assert_eq!(upgraded.legacy(true).unwrap().last_v2_entry, None);
}

#[test]
fn the_v2_requests_that_a_db_lacks_are_translated_in_their_places() {
    let (_directory, data_dir) = unpack(6);
    let last = data_dir.read_log().unwrap().last;
    std::fs::remove_file(data_dir.db_path()).unwrap();
    data_dir.translate_v2_requests().unwrap();
    let log = data_dir.read_log().unwrap();
    assert_eq!((log.is_whole(), log.last, data_dir.legacy(true).unwrap().last_v2_entry), (true, last, None));
}

#[test]
fn a_copy_for_a_replay_has_no_mark_that_its_db_has_not_reached() {
    let (directory, data_dir) = unpack(7);
    let log = data_dir.read_log().unwrap();
    let copy = DataDir::at(directory.path().join("copy"));
    data_dir.copy_for_replay(&log, false, Version::new(7, 0), &copy).unwrap();
    let copied = copy.read_log().unwrap();
    assert!(log.snapshot_index > 0 && copied.is_whole());
    assert_eq!((copied.snapshot_index, copied.last), (0, log.last));
    assert_eq!(copy.legacy(true).unwrap().last_v2_entry, None);
}

#[test]
fn each_line_has_its_meaning() {
    for minor in MINORS {
        let lines = std::fs::read_to_string(recorded(minor, "lines.tsv")).unwrap();
        for (name, line) in lines.lines().map(|line| line.split_once('\t').unwrap()) {
            let event = match name {
                "elected" => Some(LogEvent::LeaderElected),
                "added" | "promoted" | "connected" => Some(LogEvent::Changed),
                "receiving" => Some(LogEvent::Snapshot(SnapshotStage::Receiving)),
                "applying" => Some(LogEvent::Snapshot(SnapshotStage::Applying)),
                "applied" => Some(LogEvent::Snapshot(SnapshotStage::Applied)),
                "closed" => Some(LogEvent::DataClosed),
                _ => None,
            };
            assert_eq!(LogEvent::in_line(line.as_bytes()), event, "{line}");
            let cause = FatalMessage::in_line(line.as_bytes()).map(|message| message.cause);
            assert_eq!(cause, (name == "other-version").then_some(FatalCause::Version), "{line}");
        }
    }
}
