//! File operations that survive a power cut whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

const OWNER_ONLY: u32 = 0o600;

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with(path, |file| file.write_all(bytes))
}

pub fn write_with(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let (partial, file) = write_beside(path, fill)?;
    file.sync_all()?;
    rename(&partial, path)
}

/// The write is atomic but not flushed, which is enough for files that the next start can make again.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // ext4 starts to write a file out when it is renamed over another, which would delay each start.
    if is_as_written(path, bytes) {
        return Ok(());
    }
    let (partial, _) = write_beside(path, |file| file.write_all(bytes))?;
    remove_on_error(&partial, fs::rename(&partial, path))
}

fn is_as_written(path: &Path, bytes: &[u8]) -> bool {
    let is_alike = |file: fs::Metadata| {
        file.is_file()
            && file.len() == bytes.len() as u64
            && file.mode() & 0o777 == OWNER_ONLY
            && file.uid() == geteuid().as_raw()
    };
    fs::symlink_metadata(path).is_ok_and(is_alike) && fs::read(path).is_ok_and(|stored| stored == bytes)
}

fn write_beside(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<(PathBuf, File)> {
    let partial = with_suffix(path, ".partial");
    remove(&partial)?;
    let mut file = File::options().write(true).create_new(true).mode(OWNER_ONLY).open(&partial)?;
    remove_on_error(&partial, fill(&mut file))?;
    Ok((partial, file))
}

fn remove_on_error(partial: &Path, result: io::Result<()>) -> io::Result<()> {
    if result.is_err() {
        let _the_first_error_says_more = fs::remove_file(partial);
    }
    result
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_parent(to)?;
    if from.parent() != to.parent() { sync_parent(from) } else { Ok(()) }
}

/// Makes a directory that only its owner can enter.
pub fn create_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(parent(path))?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_parent(path)
}

/// Removes a file or a tree. One that is not there is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

pub fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(suffix);
    path.with_file_name(name)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn an_unflushed_file_is_replaced_only_if_its_text_or_mode_differs() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        let write = |text: &str| {
            write_unsynced(&path, text.as_bytes()).unwrap();
            let file = fs::metadata(&path).unwrap();
            assert_eq!((fs::read_to_string(&path).unwrap().as_str(), file.mode() & 0o777), (text, OWNER_ONLY));
            file.ino()
        };
        assert_eq!(write("one"), write("one"));
        write("two");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        write("two");
    }
}
