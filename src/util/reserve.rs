//! The room that work on a live volume leaves to etcd, which exits when it cannot write.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::free_bytes;

/// Two WAL files of 64 MB, and two steps of the db's growth.
pub const RESERVE_BYTES: u64 = 160 << 20;
/// etcd and others write meanwhile, so free space is measured again after each such stretch.
const STRETCH_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct Reserve {
    live_dirs: Vec<PathBuf>,
}

impl Reserve {
    /// A directory that does not exist has no etcd to protect.
    pub fn for_etcd_in(data_dir: &Path, wal_dir: Option<&Path>) -> Self {
        Self { live_dirs: [data_dir].into_iter().chain(wal_dir).map(Path::to_owned).collect() }
    }

    /// Fails if `bytes` more in `directory` would eat into the reserve. Another file system has none.
    pub fn check(&self, directory: &Path, bytes: u64) -> io::Result<()> {
        if self.covers(directory) { spare_bytes(directory, bytes).map(drop) } else { Ok(()) }
    }

    /// Has `file`, which lies in `directory`, fail before it eats into the reserve.
    pub fn guard<W: Write>(&self, directory: &Path, file: W) -> Guarded<W> {
        Guarded { file, directory: self.covers(directory).then(|| directory.to_owned()), allowance: 0 }
    }

    /// Copies the rest of `source` to `copy`, which lies in `directory`. The kernel moves the bytes where it can.
    pub fn copy(&self, directory: &Path, mut source: &File, copy: &mut File) -> io::Result<()> {
        let mut bytes_left = source.metadata()?.len().saturating_sub(source.stream_position()?);
        loop {
            self.check(directory, bytes_left)?;
            match io::copy(&mut source.take(STRETCH_BYTES), copy)? {
                STRETCH_BYTES => bytes_left = bytes_left.saturating_sub(STRETCH_BYTES),
                _ => return Ok(()),
            }
        }
    }

    fn covers(&self, directory: &Path) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|found| found.dev());
        device(directory).is_some_and(|ours| self.live_dirs.iter().any(|live| device(live) == Some(ours)))
    }
}

/// Gives the bytes that are spare, if `bytes` are.
fn spare_bytes(directory: &Path, bytes: u64) -> io::Result<u64> {
    let free = free_bytes(directory);
    let missing = bytes.saturating_add(RESERVE_BYTES).saturating_sub(free);
    if missing == 0 {
        return Ok(free - RESERVE_BYTES);
    }
    Err(io::Error::other(format!(
        "the volume needs {} MiB more, to leave etcd its reserve of {} MiB",
        missing.div_ceil(1 << 20),
        RESERVE_BYTES >> 20
    )))
}

pub struct Guarded<W> {
    file: W,
    /// `None` where there is no reserve to keep.
    directory: Option<PathBuf>,
    /// What may be written before the next measurement.
    allowance: u64,
}

impl<W: Write> Write for Guarded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(directory) = &self.directory
            && bytes.len() as u64 > self.allowance
        {
            self.allowance = spare_bytes(directory, bytes.len() as u64)?.min(STRETCH_BYTES);
        }
        let length = self.file.write(bytes)?;
        self.allowance = self.allowance.saturating_sub(length as u64);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
