//! Where etcd keeps its files, and what they hold. Nothing here changes them, or reads more than a few pages.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;

use super::{Db, wal};
use crate::protocol::{Contents, Data, Identity};
use crate::util::files::{self, with_extension};

/// etcd preallocates two WAL files of 64 MB.
pub const WAL_RESERVE_BYTES: u64 = 2 * 64_000_000;
/// These start the names of etcd's temporary files, beside its db.
const TRANSFER_PREFIX: &str = "tmp";
const DEFRAGMENTATION_PREFIX: &str = "db.tmp.";

#[derive(Clone, Debug)]
pub struct DataDir {
    pub path: PathBuf,
    /// Set where the WAL is not in its usual place.
    pub separate_wal: Option<PathBuf>,
}

/// What the files show of raft snapshots from a leader. The first two fields both change only when etcd takes one.
#[derive(Clone, Debug)]
pub struct RaftSnapshotMark {
    newest_applied: Option<PathBuf>,
    db_inode: Option<u64>,
    pub db_bytes: u64,
    /// An etcd that was killed during a transfer leaves its file for good.
    partial_transfers: Vec<PathBuf>,
}

impl RaftSnapshotMark {
    pub fn shows_transfer_since(&self, before: &Self) -> bool {
        self.newest_applied.is_some()
            && self.newest_applied != before.newest_applied
            && self.db_inode != before.db_inode
    }
}

impl DataDir {
    pub fn at(path: PathBuf) -> Self {
        Self { path, separate_wal: None }
    }

    pub fn member_dir(&self) -> PathBuf {
        self.path.join("member")
    }

    pub fn usual_wal_dir(&self) -> PathBuf {
        self.member_dir().join("wal")
    }

    pub fn wal_dir(&self) -> PathBuf {
        self.separate_wal.clone().unwrap_or_else(|| self.usual_wal_dir())
    }

    pub(super) fn snap_dir(&self) -> PathBuf {
        self.member_dir().join("snap")
    }

    pub fn db_path(&self) -> PathBuf {
        self.snap_dir().join("db")
    }

    /// Where etcd keeps the db that came with the raft snapshot at `index`, until it has applied it.
    pub(super) fn received_db(&self, index: u64) -> PathBuf {
        self.snap_dir().join(format!("{index:016x}.snap.db"))
    }

    /// Oldest first.
    pub(super) fn wal_files(&self) -> Result<Vec<PathBuf>> {
        with_extension(&self.wal_dir(), "wal")
    }

    /// The raft snapshots, oldest first.
    pub(super) fn snap_files(&self) -> Result<Vec<PathBuf>> {
        with_extension(&self.snap_dir(), "snap")
    }

    /// This is etcd's own test of whether it has data.
    pub fn has_wal(&self) -> Result<bool> {
        Ok(!self.wal_files()?.is_empty())
    }

    pub fn identity(&self) -> Option<Identity> {
        wal::identity(self.wal_files().ok()?.last()?)
    }

    pub fn db(&self) -> std::io::Result<Db> {
        Db::open(&self.db_path())
    }

    pub fn is_open_in_etcd(&self) -> bool {
        files::is_locked(&self.db_path())
    }

    /// 0 where the db cannot be read.
    pub fn applied_index(&self) -> u64 {
        self.db().and_then(|db| db.position()).map_or(0, |position| position.index)
    }

    /// Damage is not looked for.
    pub fn contents(&self) -> Result<Contents> {
        if let Some(newest) = self.wal_files()?.last() {
            return Ok(Contents::Data(self.describe(wal::identity(newest))));
        }
        let is_blank = |path: &PathBuf| {
            path.metadata().is_ok_and(|found| found.len() == 0)
                || Db::open(path).and_then(|db| db.is_blank()).unwrap_or(false)
        };
        let has_db = !files::list(&self.snap_dir())?.iter().all(is_blank);
        let has_stray_wal = !files::list(&self.usual_wal_dir())?.is_empty();
        Ok(if has_db || has_stray_wal { Contents::DbWithoutWal } else { Contents::Empty })
    }

    fn describe(&self, identity: Option<Identity>) -> Data {
        let ids = identity.into_iter().flat_map(|identity| [identity.cluster_id, identity.member_id]).collect();
        let mut data = Data { identity, ids, ..Data::default() };
        if let Ok(db) = self.db() {
            data.is_removed = identity.is_some_and(|identity| db.has_removed(identity.member_id));
            data.ids.extend(db.member_ids());
            data.members = db.members();
        }
        data
    }

    pub fn raft_snapshot_mark(&self) -> RaftSnapshotMark {
        let is_applied =
            |path: &PathBuf| wal::index_in_name(path).is_none_or(|index| !self.received_db(index).exists());
        let db = self.db_path().metadata().ok();
        RaftSnapshotMark {
            newest_applied: self.snap_files().unwrap_or_default().pop().filter(is_applied),
            db_inode: db.as_ref().map(MetadataExt::ino),
            db_bytes: db.map_or(0, |db| db.len()),
            partial_transfers: self.temporary_files(TRANSFER_PREFIX),
        }
    }

    /// How much of a raft snapshot has arrived, while one is on its way.
    pub fn bytes_received_since(&self, before: &RaftSnapshotMark) -> Option<u64> {
        let mut files = self.temporary_files(TRANSFER_PREFIX);
        files.retain(|path| !before.partial_transfers.contains(path));
        files.iter().filter_map(|path| Some(path.metadata().ok()?.len())).max()
    }

    /// How much a defragmentation has written, while it copies. The file's length runs ahead of that.
    pub fn defragmented_bytes(&self) -> Option<u64> {
        let copies = self.temporary_files(DEFRAGMENTATION_PREFIX).into_iter().filter_map(|path| path.metadata().ok());
        // Some versions leave the copy of an attempt that failed.
        copies.max_by_key(|copy| (copy.mtime(), copy.mtime_nsec())).map(|copy| copy.blocks() * 512)
    }

    fn temporary_files(&self, prefix: &str) -> Vec<PathBuf> {
        let mut paths = files::list(&self.snap_dir()).unwrap_or_default();
        paths.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix)));
        paths
    }
}
