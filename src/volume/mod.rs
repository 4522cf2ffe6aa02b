//! A member's volume: etcd's data directory, and the init's own files inside it.

pub mod auto_tls;
mod damage_note;
mod journal;
mod known_binary;
mod locate;
#[cfg(test)]
mod properties;
mod removal_note;
mod reset;
mod root_password;
mod scratch;
mod set_aside;
pub mod socket_dir;
mod staging;
mod state_file;
mod upgrade;

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::locate::locate;
pub use self::scratch::Scratch;
pub use self::set_aside::SetAside;
pub use self::staging::Staging;
use crate::config::Settings;
use crate::etcd::{DataDir, WAL_RESERVE_BYTES};
use crate::protocol::Contents;
use crate::util::files::{self, free_bytes};
use crate::util::{durable, file_error};

const PAUSED_FILE: &str = "paused";

#[derive(Clone, Debug)]
pub struct Volume {
    pub data_dir: DataDir,
}

#[derive(Serialize, Deserialize)]
struct StoredPause {
    #[serde(default)]
    until_restart: bool,
}

/// Held for as long as an init works on the volume.
pub struct Claim(#[expect(dead_code, reason = "closing it frees the lock")] File);

impl Volume {
    pub fn new(settings: &Settings) -> Self {
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let mut data_dir = DataDir::at(absolute(&settings.data_dir));
        data_dir.separate_wal = settings.wal_dir.as_ref().map(absolute).filter(|wal| *wal != data_dir.usual_wal_dir());
        Self { data_dir }
    }

    /// A data directory that is not this member's own.
    pub fn at(path: PathBuf) -> Self {
        Self { data_dir: DataDir::at(path) }
    }

    /// Holds the init's own files.
    pub fn state_dir(&self) -> PathBuf {
        self.data_dir.path.join("etcd-init")
    }

    /// Fails on anything that would make data look like none. Changes nothing.
    pub fn check(&self) -> Result<()> {
        file_error::check_usable(&self.data_dir.path)?;
        if !self.data_dir.has_wal()? && DataDir::at(self.data_dir.path.clone()).has_wal()? {
            bail!(
                "ETCD_WAL_DIR={:?} holds no WAL, but {} does. Move that directory there, or unset the variable",
                self.data_dir.wal_dir(),
                self.data_dir.usual_wal_dir().display()
            );
        }
        Ok(())
    }

    pub fn create(&self) -> Result<()> {
        let path = &self.data_dir.path;
        durable::create_dir(path).map_err(|error| file_error::explain(path, &error))?;
        // etcd asks for 0700, but runs on a mount point that belongs to someone else.
        if path.metadata().is_ok_and(|found| found.mode() & 0o077 != 0)
            && let Err(error) = fs::set_permissions(path, Permissions::from_mode(0o700))
        {
            tracing::warn!("cannot make {} private: {error}", path.display());
        }
        Ok(())
    }

    /// `None` while another init has it.
    pub fn claim(&self) -> Result<Option<Claim>> {
        let path = &self.data_dir.path;
        let directory = File::open(path).map_err(|error| file_error::explain(path, &error))?;
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            // NFS cannot lock a directory. etcd's own lock still guards the data there.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Some(Claim(directory))),
        }
    }

    pub fn is_claimed(&self) -> bool {
        files::is_locked(&self.data_dir.path)
    }

    /// With any damage that was noted.
    pub fn contents(&self) -> Result<Contents> {
        let mut contents = self.data_dir.contents()?;
        if let Contents::Data(data) = &mut contents {
            data.damage = self.noted_damage();
        }
        Ok(contents)
    }

    /// Removes what a start left that failed before its WAL was in place: a blank db, or staged files.
    pub fn remove_leftovers(&self) -> Result<()> {
        if !matches!(self.contents()?, Contents::Empty) {
            bail!("{} is no longer empty", self.data_dir.path.display());
        }
        drop(self.staging()?);
        let member_dir = self.data_dir.member_dir();
        durable::remove(&member_dir).map_err(|error| file_error::explain(&member_dir, &error))
    }

    pub fn bytes_missing_for_second_copy(&self) -> u64 {
        let wal_bytes = if self.data_dir.separate_wal.is_none() { WAL_RESERVE_BYTES } else { 0 };
        let db_bytes = self.data_dir.db_path().metadata().map_or(0, |db| db.len());
        self.bytes_missing_for(wal_bytes + db_bytes)
    }

    pub fn bytes_missing_for(&self, bytes: u64) -> u64 {
        bytes.saturating_sub(free_bytes(&self.data_dir.path))
    }

    pub fn is_full(&self) -> bool {
        free_bytes(&self.data_dir.path).min(free_bytes(&self.data_dir.wal_dir())) < WAL_RESERVE_BYTES
    }

    pub fn has_pause_file(&self) -> bool {
        self.state_file(PAUSED_FILE).exists()
    }

    pub fn pause(&self) -> Result<()> {
        self.write_state(PAUSED_FILE, serde_json::Map::new())
    }

    /// A pause that is there already stays as it is.
    pub fn pause_until_restart(&self) -> Result<()> {
        if self.has_pause_file() { Ok(()) } else { self.write_state(PAUSED_FILE, StoredPause { until_restart: true }) }
    }

    /// For an init that has just claimed the volume.
    pub fn end_pause_until_restart(&self) {
        if let Ok(Some(StoredPause { until_restart: true })) = self.read_state(PAUSED_FILE)
            && let Err(error) = self.resume()
        {
            tracing::warn!("{error:#}");
        }
    }

    pub fn resume(&self) -> Result<()> {
        self.remove_state(PAUSED_FILE)
    }
}
