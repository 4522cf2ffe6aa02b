//! What is on disk: etcd's data, and the init's own directory beside it.

pub mod access;
mod bolt;
mod damage;
mod db;
pub mod durable;
mod journal;
mod locate;
#[cfg(test)]
mod properties;
mod removal_note;
mod reset;
mod set_aside;
mod staging;
mod upgrade;
mod wal;

use std::fs::{self, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use bolt::has_magic;
pub use damage::Repairs;
pub use db::{Db, LINEAGE_KEY, Lineage, StoredMember, is_damage};
pub use journal::Journal;
pub use locate::locate;
pub use reset::{ResetRequest, ResetSource};

pub use wal::Scan;

use crate::decide::{Contents, Data, Identity};
use crate::settings::Settings;

/// etcd preallocates two WAL files of this size.
const WAL_FILE_BYTES: u64 = 64_000_000;

#[derive(Clone, Debug)]
pub struct Volume {
    pub data_dir: PathBuf,
    separate_wal: Option<PathBuf>,
}

/// Held for as long as an init works on the volume.
pub struct Claim(#[expect(dead_code, reason = "closing it frees the lock")] File);

impl Volume {
    pub fn new(settings: &Settings) -> Self {
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let data_dir = absolute(&settings.data_dir);
        let separate_wal = settings.wal_dir.as_ref().map(absolute).filter(|wal| *wal != data_dir.join("member/wal"));
        Self { data_dir, separate_wal }
    }

    /// A data directory that is not this member's own.
    pub fn at(data_dir: PathBuf) -> Self {
        Self { data_dir, separate_wal: None }
    }

    pub fn state_dir(&self) -> PathBuf {
        self.data_dir.join("etcd-init")
    }

    fn member_dir(&self) -> PathBuf {
        self.data_dir.join("member")
    }

    pub fn wal_dir(&self) -> PathBuf {
        self.separate_wal.clone().unwrap_or_else(|| self.member_dir().join("wal"))
    }

    pub fn separate_wal(&self) -> Option<&Path> {
        self.separate_wal.as_deref()
    }

    fn snap_dir(&self) -> PathBuf {
        self.member_dir().join("snap")
    }

    pub fn db_path(&self) -> PathBuf {
        self.snap_dir().join("db")
    }

    /// Fails on anything that would make data look like none. Changes nothing.
    pub fn check(&self) -> Result<()> {
        access::check_usable(&self.data_dir)?;
        let usual = self.member_dir().join("wal");
        if self.newest_wal()?.is_none() && newest(&usual, "wal")?.is_some() {
            let (set, usual) = (self.wal_dir(), usual.display());
            bail!(
                "ETCD_WAL_DIR={set:?} holds no WAL, but {usual} does. Move that directory there, or unset the variable"
            );
        }
        Ok(())
    }

    pub fn create(&self) -> Result<()> {
        durable::create_dir(&self.data_dir).map_err(|error| access::explain(&self.data_dir, &error))?;
        // etcd asks for 0700, but runs on a mount point that belongs to someone else.
        if self.data_dir.metadata().is_ok_and(|found| found.mode() & 0o077 != 0)
            && let Err(error) = fs::set_permissions(&self.data_dir, Permissions::from_mode(0o700))
        {
            tracing::warn!("cannot make {} private: {error}", self.data_dir.display());
        }
        Ok(())
    }

    /// `None` while another init has it.
    pub fn claim(&self) -> Result<Option<Claim>> {
        let directory = File::open(&self.data_dir).map_err(|error| access::explain(&self.data_dir, &error))?;
        // NFS cannot lock a directory. etcd's own lock still guards the data there.
        Ok((!matches!(directory.try_lock(), Err(TryLockError::WouldBlock))).then_some(Claim(directory)))
    }

    pub fn is_claimed(&self) -> bool {
        is_locked(&self.data_dir)
    }

    pub fn is_open_in_etcd(&self) -> bool {
        is_locked(&self.db_path())
    }

    fn newest_wal(&self) -> Result<Option<PathBuf>> {
        newest(&self.wal_dir(), "wal")
    }

    pub fn has_data(&self) -> Result<bool> {
        Ok(self.newest_wal()?.is_some())
    }

    pub fn identity(&self) -> Option<Identity> {
        wal::identity(&self.newest_wal().ok()??)
    }

    pub fn contents(&self) -> Result<Contents> {
        let db = Db::open(&self.db_path());
        if let Some(wal) = self.newest_wal()? {
            let (identity, db) = (wal::identity(&wal), db.ok());
            let removed = db.as_ref().zip(identity).is_some_and(|(db, identity)| db.has_removed(identity.member_id));
            let ids = identity.into_iter().flat_map(|identity| [identity.cluster_id, identity.member_id]);
            return Ok(Contents::Data(Data {
                identity,
                removed,
                ids: ids.chain(db.iter().flat_map(Db::member_ids)).collect(),
                members: db.map(|db| db.members()).unwrap_or_default(),
                damage: self.noted_damage(),
            }));
        }
        let snap_files = list(&self.snap_dir())?;
        let is_blank = |path: &PathBuf| {
            path.metadata().is_ok_and(|found| found.len() == 0)
                || Db::open(path).and_then(|db| db.is_blank()).unwrap_or(false)
        };
        let has_stray_wal = !list(&self.member_dir().join("wal"))?.is_empty();
        Ok(if snap_files.iter().all(is_blank) && !has_stray_wal { Contents::Empty } else { Contents::DbWithoutWal })
    }

    /// Removes what a start left that failed before its WAL was in place: a blank db, or staged files.
    pub fn remove_leftovers(&self) -> Result<()> {
        match self.contents()? {
            Contents::Empty => {
                drop(self.staging()?);
                durable::remove(&self.member_dir()).map_err(|error| access::explain(&self.member_dir(), &error))
            }
            _ => bail!("{} is no longer empty", self.data_dir.display()),
        }
    }

    /// Bytes that are missing for a second copy of the data.
    pub fn space_missing(&self) -> u64 {
        let wal = if self.separate_wal.is_none() { 2 * WAL_FILE_BYTES } else { 0 };
        let needed = wal + self.db_path().metadata().map_or(0, |db| db.len());
        self.room_missing_for(needed)
    }

    pub fn room_missing_for(&self, bytes: u64) -> u64 {
        bytes.saturating_sub(free_bytes(&self.data_dir))
    }

    pub fn is_full(&self) -> bool {
        free_bytes(&self.data_dir).min(free_bytes(&self.wal_dir())) < 2 * WAL_FILE_BYTES
    }

    /// Both parts change when etcd takes a raft snapshot from its leader, and only then.
    pub fn raft_snapshot_mark(&self) -> (Option<PathBuf>, Option<u64>) {
        let snapshot = newest(&self.snap_dir(), "snap").ok().flatten();
        let is_applied = |snapshot: &PathBuf| {
            let index =
                snapshot.file_stem().and_then(|stem| stem.to_str()?.split_once('-')).map_or("", |(_, index)| index);
            !snapshot.with_file_name(format!("{index}.snap.db")).exists()
        };
        (snapshot.filter(is_applied), self.db_path().metadata().ok().map(|db| db.ino()))
    }
}

fn free_bytes(path: &Path) -> u64 {
    nix::sys::statvfs::statvfs(path)
        .map_or(u64::MAX, |disk| disk.blocks_available().saturating_mul(disk.fragment_size()))
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn newest(directory: &Path, extension: &str) -> Result<Option<PathBuf>> {
    Ok(with_extension(directory, extension)?.pop())
}

/// Sorted, which for etcd's files is oldest first.
fn with_extension(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = list(directory)?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// A missing directory is empty. An unreadable one never is.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    match paths {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(|error| access::explain(directory, &error)),
    }
}
