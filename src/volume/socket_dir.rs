//! Places that only this user can enter, on a root file system that may be read-only.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Volume;
use crate::util::durable;
use crate::util::files::SocketPath;

pub fn temporary_dir() -> Result<TempDir> {
    let private = std::fs::Permissions::from_mode(0o700);
    let in_dir = |parent| tempfile::Builder::new().prefix("etcd-init-").permissions(private.clone()).tempdir_in(parent);
    let made = in_dir(std::env::temp_dir()).or_else(|_| in_dir(PathBuf::from("/dev/shm")));
    made.context("cannot make a temporary directory; mount a writable /tmp")
}

/// etcd's working directory while it listens on a socket: 3.4 takes no path to one.
pub enum SocketDir {
    /// Where the init's other commands look for it.
    OnVolume(PathBuf),
    /// Some network file systems hold no sockets.
    Temporary(TempDir),
}

impl SocketDir {
    pub fn new(volume: &Volume) -> Result<Self> {
        match try_socket_in(&volume.state_dir()) {
            Ok(()) => Ok(Self::OnVolume(volume.state_dir())),
            Err(_) => temporary_dir().map(Self::Temporary),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::OnVolume(path) => path,
            Self::Temporary(directory) => directory.path(),
        }
    }
}

fn try_socket_in(directory: &Path) -> std::io::Result<()> {
    let trial = directory.join("trial:0");
    durable::create_dir(directory)?;
    durable::remove(&trial)?;
    let socket = SocketPath::to(&trial)?;
    UnixListener::bind(&socket.path)?;
    durable::remove(&trial)
}
