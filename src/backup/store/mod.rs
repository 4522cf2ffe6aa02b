//! A directory or an S3 prefix. Whatever goes wrong here says nothing about what it holds.

mod directory;
mod s3;

use std::fs::File;
use std::io::{Read, Write};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};

use crate::config::{InitSettings, Location};

/// Sidecars and the marker are a few KiB.
const MAX_SMALL_BYTES: u64 = 256 << 10;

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

trait Backend: Send + Sync {
    /// The files directly in it.
    fn list(&self) -> Result<Vec<Item>>;
    fn read(&self, name: &str) -> Result<Option<Stored>>;
    fn create(&self, name: &str) -> Result<Box<dyn Upload>>;
    fn delete(&self, name: &str) -> Result<()>;
    /// Deletes what killed saves left.
    fn sweep(&self) {}
}

pub struct Store {
    pub location: Location,
    backend: Box<dyn Backend>,
}

impl Store {
    pub fn new(location: &Location, init: &InitSettings) -> Result<Self> {
        let backend: Box<dyn Backend> = match location {
            Location::Path(path) => Box::new(directory::Directory(path.clone())),
            Location::S3 { bucket, key } => {
                Box::new(s3::Prefix::new(bucket, key, init.s3.as_ref().map_err(|errors| anyhow!(errors.join("; ")))?)?)
            }
        };
        Ok(Self { location: location.clone(), backend })
    }

    /// Lists the files that are named as snapshots.
    pub fn list(&self) -> Result<Vec<Item>> {
        let mut items = self.backend.list().with_context(|| format!("cannot list {}", self.location))?;
        items.retain(|item| super::name::is_snapshot(&item.name));
        items.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(items)
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Stored>> {
        self.backend.read(name).with_context(|| self.cannot("read", name))
    }

    pub(super) fn create(&self, name: &str) -> Result<Box<dyn Upload>> {
        self.backend.sweep();
        self.backend.create(name).with_context(|| self.cannot("write", name))
    }

    pub(super) fn delete(&self, name: &str) -> Result<()> {
        self.backend.delete(name).with_context(|| self.cannot("delete", name))
    }

    pub(super) fn read_small(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(Stored { body, .. }) = self.read(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        body.into_reader().take(MAX_SMALL_BYTES).read_to_end(&mut bytes).with_context(|| self.cannot("read", name))?;
        Ok(Some(bytes))
    }

    pub(super) fn write_small(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut upload = self.backend.create(name)?;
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
