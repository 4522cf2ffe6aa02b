//! Tells damaged data from data that merely cannot be read now, and copies what is sound. Only the files count.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::slice;

use anyhow::Result;

use super::v2::V2Request;
use super::{DataDir, WalScan, capabilities, is_damage, wal};
use crate::config::Version;
use crate::util::files::with_extension;
use crate::util::{durable, file_error};

/// etcd 3.5 takes some broken logs for torn ones. It cuts them there, keeps a `*.wal.broken` copy, and runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WalRepair {
    copy: PathBuf,
    /// A second repair of one file overwrites its copy.
    written_at: (i64, i64),
}

impl DataDir {
    /// Reads everything, so it is for after a crash. An error is not damage.
    pub fn find_damage(&self) -> Result<Option<String>> {
        let log = WalScan::of(&self.wal_files()?)?;
        if log.damage.is_some() {
            return Ok(log.damage);
        }
        let path = self.db_path();
        let applied = match self.db().and_then(|db| db.check().and_then(|()| db.position())) {
            Ok(position) => position.index,
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            Err(error) if is_damage(&error) => return Ok(Some(format!("{} is corrupt", path.display()))),
            Err(error) => return Err(file_error::explain(&path, &error)),
        };
        let needed = log.snapshot_index;
        Ok(if applied >= needed || self.received_db(needed).exists() {
            None
        } else if applied == 0 {
            Some(format!("{} is missing or blank", path.display()))
        } else {
            Some(format!("{} ends at raft index {applied}, and the WAL resumes at {needed}", path.display()))
        })
    }

    /// The part of the log that etcd would replay: from the file that holds its newest snapshot.
    pub fn read_log(&self) -> Result<WalScan> {
        let files = self.wal_files()?;
        let snapshot = self.usable_snapshots()?.last().and_then(|path| wal::index_in_name(path));
        let first = files.iter().rposition(|path| wal::index_in_name(path) <= snapshot).unwrap_or(0);
        WalScan::of(&files[first..])
    }

    /// The raft snapshots that the db has reached, or that came with a db of their own.
    pub(super) fn usable_snapshots(&self) -> Result<Vec<PathBuf>> {
        let applied = self.applied_index();
        let is_usable = |index| self.can_start_from(index, applied);
        let mut snapshots = self.snap_files()?;
        snapshots.retain(|path| wal::index_in_name(path).is_some_and(is_usable));
        Ok(snapshots)
    }

    fn can_start_from(&self, snapshot_index: u64, applied: u64) -> bool {
        snapshot_index <= applied || self.received_db(snapshot_index).exists()
    }

    pub fn wal_repairs(&self) -> Vec<WalRepair> {
        let describe = |copy: PathBuf| {
            let file = copy.metadata().ok()?;
            Some(WalRepair { copy, written_at: (file.mtime(), file.mtime_nsec()) })
        };
        with_extension(&self.wal_dir(), "broken").unwrap_or_default().into_iter().filter_map(describe).collect()
    }

    /// What was lost, if a repair since `before` cut off more than a torn write. `applied` was the db's index then.
    pub fn harmful_repair(&self, before: &[WalRepair], applied: u64) -> Option<String> {
        let copy = self.wal_repairs().into_iter().find(|repair| !before.contains(repair))?.copy;
        let repaired = copy.with_extension("");
        let repaired_bytes = repaired.metadata().ok()?.len();
        let log = WalScan::of(slice::from_ref(&copy)).ok()?;
        // While etcd is still writing the copy, it reads as a torn log that ends too early.
        if copy.metadata().ok()?.len() < repaired_bytes {
            return None;
        }
        let before_this_file = wal::index_in_name(&repaired).unwrap_or(0).saturating_sub(1);
        let reach = log.last.index.max(before_this_file);
        let ends_early = (reach < applied)
            .then(|| format!("{} ends at raft index {reach}, before the db's {applied}", copy.display()));
        log.damage.or(ends_early).map(|damage| format!("{damage}, and etcd dropped the rest of it"))
    }

    /// Copies what that etcd needs to replay `log` into a new data directory. With no db, it replays from the start.
    pub fn copy_for_replay(&self, log: &WalScan, with_db: bool, binary: Version, into: &Self) -> Result<()> {
        let applied = if with_db { self.applied_index() } else { 0 };
        // Only the db is restored afterwards, and no v2 request adds anything to it that a restore keeps.
        let is_void = |entry: &_| !capabilities::replays_v2_requests(binary) && V2Request::in_entry(entry).is_some();
        let mut files = self.usable_snapshots()?;
        files.extend(with_extension(&self.snap_dir(), "db")?);
        if with_db {
            files.push(self.db_path());
        }
        let copy = || -> io::Result<()> {
            for directory in [&into.path, &into.snap_dir(), &into.wal_dir()] {
                durable::create_dir(directory)?;
            }
            for path in &files {
                std::fs::copy(path, into.snap_dir().join(path.file_name().unwrap_or_default()))?;
            }
            log.copy_as_committed(&into.wal_dir(), |index| self.can_start_from(index, applied), is_void)
        };
        copy().map_err(|error| file_error::explain(&into.path, &error))?;
        // `force-new-cluster` removes the members that the mark names, and those must be the ones that raft starts with.
        if capabilities::starts_from_marks(binary) && applied > into.read_log()?.snapshot_index {
            into.mark_snapshot(applied)?;
        }
        Ok(())
    }
}
