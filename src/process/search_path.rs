//! Finds programs.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

pub fn on_path(name: &OsStr) -> Option<PathBuf> {
    // A link named `etcd` may lead back to the init.
    let this_program = env::current_exe().ok();
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| is_runnable(path) && path.canonicalize().ok() != this_program)
}

pub fn is_runnable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
