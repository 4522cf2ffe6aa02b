//! Lists directories, and asks about files without changing them.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file_error;

/// A missing directory is empty. An unreadable one never is.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    match paths {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(|error| file_error::explain(directory, &error)),
    }
}

/// Sorted by name.
pub fn with_extension(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = list(directory)?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// A file system that does not say has no limit.
pub fn free_bytes(path: &Path) -> u64 {
    let disk = nix::sys::statvfs::statvfs(path);
    disk.map_or(u64::MAX, |disk| disk.blocks_available().saturating_mul(disk.fragment_size()))
}

pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A path that fits in a socket's address, which has 107 bytes. A longer one is reached through its open directory.
pub struct SocketPath {
    pub path: PathBuf,
    _directory: Option<File>,
}

impl SocketPath {
    pub fn to(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if path.as_os_str().len() > 100 => {
                let directory = File::open(parent)?;
                let path = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name);
                Ok(Self { path, _directory: Some(directory) })
            }
            _ => Ok(Self { path: path.to_owned(), _directory: None }),
        }
    }
}
