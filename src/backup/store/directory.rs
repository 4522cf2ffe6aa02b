//! A store on a file system, which several members may share.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use tempfile::NamedTempFile;

use super::{Backend, Body, Item, Room, Stored, Upload};
use crate::backup::name::PARTIAL;
use crate::util::durable;
use crate::util::watched::Pulse;

/// The disk starts on each stretch while the next arrives, so the last flush is short.
const WRITEBACK_BYTES: u64 = 16 << 20;
/// A mount of an object store uploads the whole file when it is flushed, and shows no progress meanwhile.
const SLOWEST_FLUSH_BYTES_PER_SECOND: u64 = 1 << 20;
/// An empty partial file may be one that its writer is about to lock.
const EMPTY_FILE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Directory {
    pub path: PathBuf,
    pub pulse: Arc<Pulse>,
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// `None` for a directory or a pipe, and for a file that was pruned meanwhile.
fn describe(path: &Path) -> io::Result<Option<Item>> {
    let Some(metadata) = unless_missing(path.metadata())?.filter(fs::Metadata::is_file) else { return Ok(None) };
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return Ok(None) };
    Ok(Some(Item::new(name, metadata.len(), metadata.modified()?)))
}

impl Directory {
    fn paths(&self, folder: &str) -> io::Result<Vec<PathBuf>> {
        unless_missing(fs::read_dir(self.path.join(folder)))?
            .into_iter()
            .flatten()
            .map(|entry| Ok(entry?.path()))
            .collect()
    }
}

impl Backend for Directory {
    fn list(&self, folder: &str) -> Result<Vec<Item>> {
        Ok(self.paths(folder)?.iter().filter_map(|path| describe(path).transpose()).collect::<io::Result<_>>()?)
    }

    fn read(&self, name: &str) -> Result<Option<Stored>> {
        let path = self.path.join(name);
        let Some(item) = describe(&path)? else { return Ok(None) };
        Ok(unless_missing(File::open(path))?.map(|file| Stored { item, body: Body::File(file) }))
    }

    fn create(&self, name: &str, room: Option<Room>) -> Result<Box<dyn Upload>> {
        let path = self.path.join(name);
        let parent = path.parent().unwrap_or(&self.path);
        fs::create_dir_all(parent)?;
        // The file is made for its owner alone: a snapshot holds every secret.
        let file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(parent)?;
        // Where a file system has no locks, `sweep` cannot take one either.
        let _ = file.as_file().try_lock();
        let mut sink: Box<dyn Write> = Box::new(file.as_file().try_clone()?);
        if let Some(Room { reserve, bytes }) = room {
            reserve.check(parent, bytes)?;
            sink = Box::new(reserve.guard(parent, sink));
        }
        Ok(Box::new(Partial { file, sink, path, written: 0, pulse: self.pulse.clone() }))
    }

    fn delete(&self, name: &str) -> Result<()> {
        Ok(unless_missing(fs::remove_file(self.path.join(name))).map(drop)?)
    }

    fn sweep(&self, folder: &str) {
        for path in self.paths(folder).unwrap_or_default() {
            let is_partial = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL));
            if is_partial && is_abandoned(&path) == Some(true) {
                let _may_be_someone_elses = fs::remove_file(path);
            }
        }
    }
}

/// A writer holds a lock on its file for as long as it lives. `None` means that this cannot be told.
fn is_abandoned(path: &Path) -> Option<bool> {
    let file = File::options().write(true).open(path).ok()?;
    let metadata = file.metadata().ok()?;
    let is_new = metadata.len() == 0 && metadata.modified().ok()?.elapsed().ok()? < EMPTY_FILE_TIMEOUT;
    Some(!is_new && file.try_lock().is_ok())
}

struct Partial {
    file: NamedTempFile,
    /// Writes to `file`.
    sink: Box<dyn Write>,
    path: PathBuf,
    written: u64,
    pulse: Arc<Pulse>,
}

impl Write for Partial {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pulse.check_wanted()?;
        let length = self.sink.write(bytes)?;
        self.pulse.beat();
        let stretch = self.written / WRITEBACK_BYTES;
        self.written += length as u64;
        if self.written / WRITEBACK_BYTES > stretch {
            let start = (stretch * WRITEBACK_BYTES) as _;
            let length = WRITEBACK_BYTES as _;
            let _only_a_hint =
                posix_fadvise(self.file.as_file(), start, length, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Partial {
    fn finish(self: Box<Self>) -> Result<()> {
        let flush_time = Duration::from_secs(self.written / SLOWEST_FLUSH_BYTES_PER_SECOND);
        let extra_time = self.pulse.allow_extra(flush_time);
        self.file.as_file().sync_all()?;
        self.pulse.beat();
        drop(extra_time);
        self.pulse.check_wanted()?;
        self.file.persist(&self.path).map_err(|failed| failed.error)?;
        Ok(durable::sync_parent(&self.path)?)
    }
}
