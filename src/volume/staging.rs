//! A data directory that is made on the side, and appears whole or not at all.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::{Volume, access, durable};

pub struct Staging<'a> {
    volume: &'a Volume,
    pub data_dir: PathBuf,
    /// Beside the real one, since a rename cannot cross disks.
    pub wal_dir: Option<PathBuf>,
}

impl Volume {
    /// Drops whatever an earlier attempt left: it never served, and its source still exists.
    pub fn staging(&self) -> Result<Staging<'_>> {
        let staging = Staging {
            volume: self,
            data_dir: self.state_dir().join("staging"),
            wal_dir: self.separate_wal.as_ref().map(|wal| durable::with_suffix(wal, ".staging")),
        };
        let cleared = durable::create_dir(&self.state_dir()).and_then(|()| staging.clear());
        cleared.map_err(|error| access::explain(&staging.data_dir, &error))?;
        Ok(staging)
    }
}

impl Staging<'_> {
    fn clear(&self) -> io::Result<()> {
        self.wal_dir.iter().chain([&self.data_dir]).try_for_each(|path| durable::remove(path))
    }

    pub fn publish(self) -> Result<()> {
        self.move_into_place().map_err(|error| access::explain(&self.volume.member_dir(), &error))
    }

    /// The WAL goes last: its arrival is what gives the volume data.
    fn move_into_place(&self) -> io::Result<()> {
        self.wal_dir.iter().chain([&self.data_dir]).try_for_each(|path| durable::sync_tree(path))?;
        durable::rename(&self.data_dir.join("member"), &self.volume.member_dir())?;
        if let Some(wal) = &self.wal_dir {
            durable::rename(wal, &self.volume.wal_dir())?;
        }
        self.clear()
    }
}
