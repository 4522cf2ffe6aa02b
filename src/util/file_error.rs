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
        match check_directory(path, needed) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            checked => return checked.map_err(|error| explain(directory, &error)),
        }
    }
    Ok(())
}

fn check_directory(path: &Path, needed: AccessFlags) -> io::Result<()> {
    if !path.metadata()?.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    Ok(access(path, needed)?)
}

pub fn explain(path: &Path, error: &io::Error) -> Error {
    let shown = path.display();
    match error.kind() {
        ErrorKind::PermissionDenied => explain_denial(path, error),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            anyhow!("cannot write {shown}: the volume is full. Grow it, or free some space")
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

/// Blames the deepest part of the path that this user can still see.
fn explain_denial(path: &Path, error: &io::Error) -> Error {
    let shown = path.display();
    let uid = geteuid();
    let gid = getegid();
    let Some((blocking, metadata)) = path.ancestors().find_map(|path| Some((path.display(), path.metadata().ok()?)))
    else {
        return anyhow!("cannot use {shown} as UID {uid}: {error}");
    };
    anyhow!(
        "cannot use {shown} as UID {uid}: {blocking} has owner {}:{} and mode {:04o}. \
         Run `chown -R {uid}:{gid} {blocking}` and `chmod u+rwX {blocking}`, or set the pod's fsGroup",
        metadata.uid(),
        metadata.gid(),
        metadata.mode() & 0o7777
    )
}
