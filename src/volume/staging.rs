//! A data directory that is made on the side, and appears whole or not at all.

use std::io;
use std::time::Duration;

use anyhow::Result;

use super::Volume;
use crate::etcd::DataDir;
use crate::util::blocking::on_disk;
use crate::util::progress::Work;
use crate::util::{durable, file_error};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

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

    /// Runs `step`, which writes the staged db, and shows the size of that as its progress.
    pub async fn while_db_grows<T>(&self, work: Work, step: impl Future<Output = T>) -> T {
        let follow = async {
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                let path = self.volume.data_dir.db_path();
                work.advance_to(on_disk(move || path.metadata().map_or(0, |db| db.len())).await);
            }
        };
        tokio::select! {
            done = step => done,
            never = follow => never,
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
