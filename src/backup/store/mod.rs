//! A directory or an S3 prefix. Whatever goes wrong here says nothing about what it holds.

#[cfg(test)]
mod contract;
mod directory;
mod s3;
mod s3_http;

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};

use crate::config::{Location, Settings};
use crate::util::reserve::Reserve;
use crate::util::watched::Pulse;

/// Sidecars and the marker are a few KiB.
pub(super) const MAX_SMALL_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub name: String,
    pub bytes: u64,
    /// The time since the Unix epoch.
    pub modified: std::time::Duration,
}

impl Item {
    fn new(name: &str, bytes: u64, modified: SystemTime) -> Self {
        Self {
            name: name.to_owned(),
            bytes,
            modified: modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default(),
        }
    }

    /// When it was saved, in Unix seconds.
    pub fn time(&self) -> i64 {
        super::name::time_in(&self.name).unwrap_or(self.modified.as_secs() as i64)
    }
}

/// A file that is open for reading.
pub struct Stored {
    pub item: Item,
    pub body: Body,
}

pub enum Body {
    File(File),
    Stream(Box<dyn Read>),
}

/// Appears under its name only once it is finished. Dropped before that, it leaves nothing.
pub trait Upload: Write {
    fn finish(self: Box<Self>) -> Result<()>;
}

/// What a large file needs of a store that may lie on etcd's volume.
#[derive(Clone, Copy)]
struct Room<'a> {
    reserve: &'a Reserve,
    /// It is 0 where the size cannot be told in advance.
    bytes: u64,
}

trait Backend: Send + Sync {
    /// The files directly in that folder, by their last name. The top one is "".
    fn list(&self, folder: &str) -> Result<Vec<Item>>;
    fn read(&self, name: &str) -> Result<Option<Stored>>;
    fn create(&self, name: &str, room: Option<Room>) -> Result<Box<dyn Upload>>;
    fn delete(&self, name: &str) -> Result<()>;
    /// Deletes what killed saves left.
    fn sweep(&self, _folder: &str) {}
}

pub struct Store {
    pub location: Location,
    pub(super) pulse: Arc<Pulse>,
    pub(super) reserve: Reserve,
    backend: Box<dyn Backend>,
}

impl Store {
    pub fn new(location: &Location, settings: &Settings, pulse: Arc<Pulse>) -> Result<Self> {
        let backend: Box<dyn Backend> = match location {
            Location::Path(path) => Box::new(directory::Directory { path: path.clone(), pulse: pulse.clone() }),
            Location::S3 { bucket, key } => {
                let s3 = settings.init.s3.as_ref().map_err(|errors| anyhow!(errors.join("; ")))?;
                Box::new(s3::Prefix::new(bucket, key, s3, pulse.clone())?)
            }
        };
        let reserve = Reserve::for_etcd_in(&settings.data_dir, settings.wal_dir.as_deref());
        Ok(Self { location: location.clone(), pulse, reserve, backend })
    }

    /// Every call goes through this, so that work which was given up makes no further one.
    fn backend(&self) -> Result<&dyn Backend> {
        self.pulse.check_wanted()?;
        Ok(&*self.backend)
    }

    /// Lists the files that are named as snapshots.
    pub fn list(&self) -> Result<Vec<Item>> {
        let mut items = self.list_folder("")?;
        items.retain(|item| super::name::is_snapshot(&item.name));
        Ok(items)
    }

    pub(super) fn list_folder(&self, folder: &str) -> Result<Vec<Item>> {
        let place = || if folder.is_empty() { self.location.clone() } else { self.location.join(folder) };
        let mut items = self.backend()?.list(folder).with_context(|| format!("cannot list {}", place()))?;
        items.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(items)
    }

    pub(super) fn sweep(&self, folder: &str) -> Result<()> {
        self.backend().map(|backend| backend.sweep(folder))
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Stored>> {
        self.backend()?.read(name).with_context(|| self.cannot("read", name))
    }

    pub(super) fn create(&self, name: &str, bytes: u64) -> Result<Box<dyn Upload>> {
        self.sweep("")?;
        let room = Room { reserve: &self.reserve, bytes };
        self.backend()?.create(name, Some(room)).with_context(|| self.cannot("write", name))
    }

    pub(super) fn delete(&self, name: &str) -> Result<()> {
        self.backend()?.delete(name).with_context(|| self.cannot("delete", name))
    }

    pub(super) fn read_small(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read_up_to(name, MAX_SMALL_BYTES)?.map(|(_, bytes)| bytes))
    }

    pub(super) fn read_up_to(&self, name: &str, max_bytes: u64) -> Result<Option<(Item, Vec<u8>)>> {
        let Some(Stored { item, body }) = self.read(name)? else { return Ok(None) };
        let mut bytes = Vec::with_capacity(item.bytes.min(max_bytes) as usize);
        body.into_reader().take(max_bytes).read_to_end(&mut bytes).with_context(|| self.cannot("read", name))?;
        self.pulse.beat();
        Ok(Some((item, bytes)))
    }

    pub(super) fn write_small(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(name, bytes, None)
    }

    /// As `write_small`, but it leaves etcd its reserve.
    pub(super) fn write_whole(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(name, bytes, Some(Room { reserve: &self.reserve, bytes: bytes.len() as u64 }))
    }

    fn write(&self, name: &str, bytes: &[u8], room: Option<Room>) -> Result<()> {
        let write = || {
            let mut upload = self.backend()?.create(name, room)?;
            upload.write_all(bytes)?;
            upload.finish()
        };
        write().with_context(|| self.cannot("write", name))
    }

    pub(super) fn cannot(&self, verb: &str, name: &str) -> String {
        format!("cannot {verb} {}", self.location.join(name))
    }
}

impl Body {
    pub fn into_reader(self) -> Box<dyn Read> {
        match self {
            Self::File(file) => Box::new(file),
            Self::Stream(stream) => stream,
        }
    }
}
