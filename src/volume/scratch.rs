//! Data directories for a look at the past. They are no member's, and go when the work ends.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Volume;
use crate::etcd::WAL_RESERVE_BYTES;
use crate::util::durable;
use crate::util::files::{free_bytes, list};
use crate::util::units::human_size;

const PREFIX: &str = "etcd-init-scratch-";
/// A directory this new may be one whose maker is about to lock it.
const LOCK_GRACE: Duration = Duration::from_secs(10);

pub struct Scratch {
    pub volume: Volume,
    _directory: TempDir,
    /// Shows other processes that it is in use.
    _lock: File,
}

impl Volume {
    /// Where a packed snapshot is unpacked. The volume has space for a db, where /tmp may not.
    pub fn scratch_dir(&self) -> PathBuf {
        let data_dir = &self.data_dir.path;
        if data_dir.is_dir() && self.check().is_ok() { data_dir.clone() } else { std::env::temp_dir() }
    }

    /// For a db of `bytes`. What a killed process left is deleted first.
    pub fn scratch(&self, bytes: u64) -> Result<Scratch> {
        let parent = Some(self.state_dir()).filter(|state_dir| state_dir.is_dir()).unwrap_or_else(std::env::temp_dir);
        for leftover in list(&parent)?.iter().filter(|path| is_left_over(path) == Some(true)) {
            let _may_be_someone_elses = durable::remove(leftover);
        }
        let make = || {
            let needed = bytes.saturating_add(WAL_RESERVE_BYTES);
            self.reserve().check(&parent, needed)?;
            ensure!(free_bytes(&parent) > needed, "there is no room for {}", human_size(needed));
            let private = std::fs::Permissions::from_mode(0o700);
            let directory = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(&parent)?;
            let lock = File::open(&directory)?;
            // Where a file system has no locks, `is_left_over` cannot take one either.
            let _ = lock.try_lock();
            Ok(Scratch { volume: Volume::at(directory.path().join("data")), _directory: directory, _lock: lock })
        };
        make().with_context(|| format!("cannot work in {}", parent.display()))
    }
}

fn is_left_over(path: &Path) -> Option<bool> {
    path.file_name()?.to_str()?.strip_prefix(PREFIX)?;
    let directory = File::open(path).ok()?;
    Some(directory.metadata().ok()?.modified().ok()?.elapsed().ok()? > LOCK_GRACE && directory.try_lock().is_ok())
}
