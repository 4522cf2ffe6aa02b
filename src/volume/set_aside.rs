//! Data that is out of use but kept: renamed inside the data directory, which may be a mount point.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;

use super::Volume;
use crate::etcd::DataDir;
use crate::util::{durable, file_error, files};

const NEVER_VOTED_FILE: &str = "never-voted";

#[derive(Debug)]
pub struct SetAside {
    pub path: PathBuf,
    number: u32,
    /// It is unknown for a db that had no WAL.
    pub cluster_id: Option<u64>,
}

impl SetAside {
    /// The name is `NUMBER-CLUSTER`.
    fn at(path: PathBuf) -> Option<Self> {
        let (number, cluster) = path.file_name()?.to_str()?.split_once('-')?;
        let number = number.parse().ok()?;
        let cluster_id = u64::from_str_radix(cluster, 16).ok();
        Some(Self { path, number, cluster_id })
    }

    /// A WAL on a disk of its own is renamed there, and linked from here.
    fn separate_wal(&self) -> Option<PathBuf> {
        fs::read_link(self.path.join("wal")).ok()
    }

    /// A crash can end a move halfway. The next attempt must finish that copy, or a WAL and its db would lie in two.
    /// `cluster_id` is that of the data still in use, which has none once its WAL has moved.
    fn is_unfinished_move_of(&self, cluster_id: Option<u64>) -> bool {
        let wal_fits = cluster_id.is_none()
            || (cluster_id == self.cluster_id && self.separate_wal().is_none_or(|wal| !wal.exists()));
        wal_fits && !self.path.join("member").exists()
    }

    pub fn as_volume(&self) -> Volume {
        Volume { data_dir: DataDir { path: self.path.clone(), separate_wal: self.separate_wal() } }
    }

    pub fn note_that_it_never_voted(&self) -> Result<()> {
        let path = self.path.join(NEVER_VOTED_FILE);
        durable::write(&path, b"").map_err(|error| file_error::explain(&path, &error))
    }

    pub fn never_voted(&self) -> bool {
        self.path.join(NEVER_VOTED_FILE).exists() && !self.as_volume().has_lost_writes()
    }

    pub fn bytes(&self) -> u64 {
        tree_bytes(&self.path) + self.separate_wal().map_or(0, |wal| tree_bytes(&wal))
    }

    pub fn delete(&self) -> Result<()> {
        for path in self.separate_wal().iter().chain([&self.path]) {
            durable::remove(path).map_err(|error| file_error::explain(path, &error))?;
        }
        Ok(())
    }
}

impl Volume {
    fn set_aside_dir(&self) -> PathBuf {
        self.state_dir().join("set-aside")
    }

    /// Lists the copies, oldest first.
    pub fn set_aside_copies(&self) -> Result<Vec<SetAside>> {
        let mut copies: Vec<_> = files::list(&self.set_aside_dir())?.into_iter().filter_map(SetAside::at).collect();
        copies.sort_by_key(|copy| copy.number);
        Ok(copies)
    }

    /// The space that is missing for a join once the data is set aside. A learner's copy takes the place of an earlier
    /// learner's.
    pub fn bytes_missing_for_rejoin(&self, is_learners: bool) -> u64 {
        let missing = self.bytes_missing_for_second_copy();
        if missing == 0 || !is_learners {
            return missing;
        }
        let cluster_id = self.data_dir.identity().map(|identity| identity.cluster_id);
        let copies = self.set_aside_copies().unwrap_or_default();
        let replaced = copies.iter().filter(|copy| copy.never_voted() && copy.cluster_id == cluster_id);
        missing.saturating_sub(replaced.map(SetAside::bytes).sum())
    }

    pub fn set_aside(&self) -> Result<PathBuf> {
        let cluster_id = self.data_dir.identity().map(|identity| identity.cluster_id);
        let cluster = cluster_id.map_or("unknown".to_owned(), |id| format!("{id:x}"));
        let target = match self.set_aside_copies()?.pop() {
            Some(last) if last.is_unfinished_move_of(cluster_id) => last.path,
            last => self.set_aside_dir().join(format!("{}-{cluster}", last.map_or(1, |last| last.number + 1))),
        };
        self.move_into(&target).map_err(|error| file_error::explain(&target, &error))?;
        Ok(target)
    }

    fn move_into(&self, target: &Path) -> io::Result<()> {
        durable::create_dir(&self.set_aside_dir())?;
        durable::create_dir(target)?;
        // The WAL goes first: a db without one is never started.
        if let Some(wal) = &self.data_dir.separate_wal
            && has_files(wal)
            && !wal.starts_with(self.data_dir.member_dir())
        {
            let name = target.file_name().unwrap_or_default().to_string_lossy();
            let beside = durable::with_suffix(wal, &format!(".set-aside-{name}"));
            durable::remove(&target.join("wal"))?;
            std::os::unix::fs::symlink(&beside, target.join("wal"))?;
            durable::rename(wal, &beside)?;
        }
        if self.data_dir.member_dir().exists() {
            durable::rename(&self.data_dir.member_dir(), &target.join("member"))
        } else {
            Ok(())
        }
    }
}

fn has_files(directory: &Path) -> bool {
    fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_some())
}

fn tree_bytes(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => {
            files::list(path).unwrap_or_default().iter().map(|path| tree_bytes(path)).sum()
        }
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    }
}
