//! Turns a failed file operation into a message with its cause and fix.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use nix::unistd::{AccessFlags, access, getegid, geteuid};

/// Checks that `directory` can be used or, if it is missing, made.
pub fn check_usable(directory: &Path) -> Result<()> {
    for (depth, path) in directory.ancestors().enumerate() {
        let needed =
            AccessFlags::W_OK | AccessFlags::X_OK | if depth == 0 { AccessFlags::R_OK } else { AccessFlags::F_OK };
        match path.metadata().and_then(|found| {
            if found.is_dir() { Ok(access(path, needed)?) } else { Err(ErrorKind::NotADirectory.into()) }
        }) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            checked => return checked.map_err(|error| explain(directory, &error)),
        }
    }
    Ok(())
}

pub fn explain(path: &Path, error: &io::Error) -> Error {
    let shown = path.display();
    match error.kind() {
        ErrorKind::PermissionDenied => {
            let (uid, gid) = (geteuid(), getegid());
            let Some((blocking, found)) =
                path.ancestors().find_map(|path| Some((path.display(), path.metadata().ok()?)))
            else {
                return anyhow!("cannot use {shown} as UID {uid}: {error}");
            };
            anyhow!(
                "cannot use {shown} as UID {uid}: {blocking} has owner {}:{} and mode {:04o}. \
                 Run `chown -R {uid}:{gid} {blocking}` and `chmod u+rwX {blocking}`, or set the pod's fsGroup",
                found.uid(),
                found.gid(),
                found.mode() & 0o7777
            )
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            anyhow!("cannot write {shown}: the volume is full. Grow it, or run `etcd-init set-aside clear`")
        }
        ErrorKind::ReadOnlyFilesystem => {
            anyhow!(
                "cannot write {shown}: the file system is read-only. Mount a writable volume there, or set ETCD_DATA_DIR"
            )
        }
        ErrorKind::NotADirectory => anyhow!("cannot use {shown}: not a directory. Point ETCD_DATA_DIR at one"),
        _ => anyhow!("cannot use {shown}: {error}"),
    }
}
