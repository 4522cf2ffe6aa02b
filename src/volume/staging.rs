//! A data directory that is made on the side, and appears whole or not at all.

use std::io;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Volume;
use crate::etcd::DataDir;
use crate::util::blocking::on_disk;
use crate::util::progress::Work;
use crate::util::{durable, file_error};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_IDLE_LOOKS: u32 = 60;
/// A restore cuts these off the end of a snapshot.
const HASH_BYTES: u64 = 32;

/// The directory is deleted when this is dropped, so a failure leaves nothing.
pub struct Staging {
    target: Volume,
    pub volume: Volume,
}

impl Volume {
    /// Drops whatever an earlier attempt left: it never served, and its source still exists.
    pub fn staging(&self) -> Result<Staging> {
        // A separate WAL is staged beside the real one, since a rename cannot cross disks.
        let separate_wal = self.data_dir.separate_wal.as_ref().map(|wal| durable::with_suffix(wal, ".staging"));
        let data_dir = DataDir { path: self.state_dir().join("staging"), separate_wal };
        let staging = Staging { target: self.clone(), volume: Volume { data_dir } };
        let cleared = durable::create_dir(&self.state_dir()).and_then(|()| staging.clear());
        cleared.map_err(|error| file_error::explain(&staging.volume.data_dir.path, &error))?;
        Ok(staging)
    }
}

impl Staging {
    fn paths(&self) -> impl Iterator<Item = &std::path::PathBuf> {
        self.volume.data_dir.separate_wal.iter().chain([&self.volume.data_dir.path])
    }

    fn clear(&self) -> io::Result<()> {
        for path in self.paths() {
            durable::remove(path)?;
        }
        Ok(())
    }

    /// Runs `step`, which begins by copying a db of `bytes` here, and shows the size of the copy as its progress. It fails
    /// if that copy stops growing, as it does when the source's disk hangs.
    pub async fn while_db_is_copied<T>(
        &self,
        what: String,
        bytes: u64,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let work = Work::begin(&what, Some(bytes));
        let until_stalled = async {
            let (mut most_seen, mut idle_looks) = (0, 0);
            while idle_looks < MAX_IDLE_LOOKS {
                tokio::time::sleep(LOOK_INTERVAL).await;
                let path = self.volume.data_dir.db_path();
                let copied = on_disk(move || path.metadata().ok().map(|db| db.len())).await;
                let is_idle = copied.is_some_and(|copied| copied <= most_seen && copied + HASH_BYTES < bytes);
                idle_looks = if is_idle { idle_looks + 1 } else { 0 };
                most_seen = most_seen.max(copied.unwrap_or(0));
                work.advance_to(most_seen.min(bytes));
            }
        };
        tokio::select! {
            done = step => done,
            () = until_stalled => bail!("{what} has made no progress for {MAX_IDLE_LOOKS} s"),
        }
    }

    pub fn publish(self) -> Result<()> {
        self.move_into_place().map_err(|error| file_error::explain(&self.target.data_dir.member_dir(), &error))
    }

    /// The WAL goes last: its arrival is what gives the volume data.
    fn move_into_place(&self) -> io::Result<()> {
        for path in self.paths() {
            durable::sync_tree(path)?;
        }
        durable::rename(&self.volume.data_dir.member_dir(), &self.target.data_dir.member_dir())?;
        if let Some(wal) = &self.volume.data_dir.separate_wal {
            durable::rename(wal, &self.target.data_dir.wal_dir())?;
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // The next attempt clears what this cannot.
        let _ = self.clear();
    }
}
