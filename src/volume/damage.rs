//! Tells damaged data from data that merely cannot be read now. Only what is in the files counts.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::slice;

use anyhow::Result;

use super::wal::{self, Scan};
use super::{Db, Volume, access, durable, is_damage, with_extension};

const DIVERGED: &str = "etcd raised a CORRUPT alarm, and its hash differs from most voters'";

/// Each `*.wal.broken` file, and when it was written.
pub type Repairs = Vec<(PathBuf, i64, i64)>;

impl Volume {
    /// Reads everything, so it is for after a crash. An error is not damage.
    pub fn find_damage(&self) -> Result<Option<String>> {
        let files = with_extension(&self.wal_dir(), "wal")?;
        let log = Scan::of(&files)?;
        if log.damage.is_some() {
            return Ok(log.damage);
        }
        let path = self.db_path();
        let applied = match Db::open(&path).and_then(|db| db.check().and_then(|()| db.position())) {
            Ok((_, applied)) => applied,
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            Err(error) if is_damage(&error) => return Ok(Some(format!("{} is corrupt", path.display()))),
            Err(error) => return Err(access::explain(&path, &error)),
        };
        let needed = log.snapshot_index;
        let is_still_to_apply = self.leaders_db(needed).exists();
        Ok(match applied {
            _ if applied >= needed || is_still_to_apply => None,
            0 => Some(format!("{} is missing or blank", path.display())),
            _ => Some(format!("{} ends at raft index {applied}, and the WAL resumes at {needed}", path.display())),
        })
    }

    /// The part of the log that etcd would replay: from the file that holds its newest snapshot.
    pub fn read_log(&self) -> Result<Scan> {
        let files = with_extension(&self.wal_dir(), "wal")?;
        let snapshot = self.usable_snapshots()?.last().and_then(|path| wal::index_in_name(path));
        let first = files.iter().rposition(|path| wal::index_in_name(path) <= snapshot).unwrap_or(0);
        Scan::of(&files[first..])
    }

    /// The raft snapshots that the db has reached, or that came with a db of their own.
    fn usable_snapshots(&self) -> Result<Vec<PathBuf>> {
        let (applied, mut snapshots) = (self.applied_index(), with_extension(&self.snap_dir(), "snap")?);
        snapshots.retain(|path| {
            wal::index_in_name(path).is_some_and(|index| index <= applied || self.leaders_db(index).exists())
        });
        Ok(snapshots)
    }

    fn leaders_db(&self, index: u64) -> PathBuf {
        self.snap_dir().join(format!("{index:016x}.snap.db"))
    }

    pub fn applied_index(&self) -> u64 {
        Db::open(&self.db_path()).and_then(|db| db.position()).map_or(0, |(_, index)| index)
    }

    /// etcd 3.5 takes some broken logs for torn ones. It cuts them there, keeps a copy, and runs on.
    pub fn repairs(&self) -> Repairs {
        let stamp = |path: PathBuf| path.metadata().ok().map(|file| (path, file.mtime(), file.mtime_nsec()));
        with_extension(&self.wal_dir(), "broken").unwrap_or_default().into_iter().filter_map(stamp).collect()
    }

    /// Whether a repair since `before` cut off more than a torn write. `applied` is the db's index then.
    pub fn harmful_repair(&self, before: &Repairs, applied: u64) -> Option<String> {
        let (path, ..) = self.repairs().into_iter().find(|repair| !before.contains(repair))?;
        // While etcd is still writing the copy, it reads as a torn log that ends too early.
        let cut = path.with_extension("").metadata().ok()?.len();
        let log =
            Scan::of(slice::from_ref(&path)).ok().filter(|_| path.metadata().is_ok_and(|copy| copy.len() >= cut))?;
        let reach = log.last.1.max(wal::index_in_name(&path.with_extension("")).unwrap_or(0).saturating_sub(1));
        let lost = (reach < applied)
            .then(|| format!("{} ends at raft index {reach}, before the db's {applied}", path.display()));
        log.damage.or(lost).map(|damage| format!("{damage}, and etcd dropped the rest of it"))
    }

    /// Inside `member/`, so that it stays with the data that it is about.
    fn damage_note(&self) -> PathBuf {
        self.member_dir().join("etcd-init-damaged")
    }

    /// For damage that etcd would not notice at its next start.
    pub fn note_damage(&self, what: &str) -> Result<()> {
        durable::write(&self.damage_note(), what.as_bytes())
            .map_err(|error| access::explain(&self.damage_note(), &error))
    }

    /// Other damage loses entries. This kind holds wrong ones.
    pub fn note_divergence(&self) -> Result<()> {
        self.note_damage(DIVERGED)
    }

    pub fn has_diverged(&self) -> bool {
        self.noted_damage().is_some_and(|damage| damage.starts_with(DIVERGED))
    }

    pub fn noted_damage(&self) -> Option<String> {
        let path = self.damage_note();
        // A note that cannot be read still says that something was wrong.
        let what = match crate::small_file::read_text(&path) {
            Err(_) if !path.exists() => return None,
            read => read.unwrap_or_else(|error| format!("the note of it cannot be read: {error}")),
        };
        Some(format!("{} (to start on it all the same, delete {})", what.trim(), path.display()))
    }

    /// Copies what etcd needs to replay `log` into a new data directory. With no db, it replays from the start.
    pub fn copy_for_replay(&self, log: &Scan, with_db: bool, into: &Self) -> Result<()> {
        let mut files = self.usable_snapshots()?;
        files.extend(with_extension(&self.snap_dir(), "db")?);
        files.extend(with_db.then(|| self.db_path()));
        let copy = || -> io::Result<()> {
            [&into.data_dir, &into.snap_dir(), &into.wal_dir()]
                .into_iter()
                .try_for_each(|path| durable::create_dir(path))?;
            for path in &files {
                std::fs::copy(path, into.snap_dir().join(path.file_name().unwrap_or_default()))?;
            }
            log.copy_as_committed(&into.wal_dir())
        };
        copy().map_err(|error| access::explain(&into.data_dir, &error))
    }
}
