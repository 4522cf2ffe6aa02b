//! The copy of the db that is kept when etcd's minor version changes.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Volume;
use crate::etcd::Db;
use crate::protocol::Version;
use crate::util::files::list;
use crate::util::{durable, file_error};

impl Volume {
    fn upgrade_dir(&self) -> PathBuf {
        self.state_dir().join("before-upgrade")
    }

    pub fn upgrade_copies(&self) -> Result<Vec<PathBuf>> {
        list(&self.upgrade_dir())
    }

    /// The copy, if that binary can restore it.
    pub fn upgrade_copy_for(&self, binary: Version) -> Option<PathBuf> {
        let fits = |path: &PathBuf| Db::open(path).is_ok_and(|db| db.version().obstacle_to_restore(binary).is_none());
        self.upgrade_copies().ok()?.into_iter().find(fits)
    }

    /// Replaces the copy from the change before. `minor` is the version that wrote the db.
    pub fn keep_copy_of_db(&self, minor: u16) -> Result<PathBuf> {
        self.reserve().check(&self.data_dir.path, self.data_dir.db_path().metadata()?.len())?;
        let older = self.upgrade_copies()?;
        let path = self.upgrade_dir().join(format!("etcd-3.{minor}.db"));
        self.replace_copies(&older, &path).map_err(|error| file_error::explain(&path, &error))?;
        Ok(path)
    }

    /// The older copies go only once the new one is on disk.
    fn replace_copies(&self, older: &[PathBuf], path: &Path) -> io::Result<()> {
        durable::create_dir(&self.state_dir())?;
        durable::create_dir(&self.upgrade_dir())?;
        let db = File::open(self.data_dir.db_path())?;
        durable::write_with(path, |copy| self.reserve().copy(&self.upgrade_dir(), &db, copy))?;
        for older in older.iter().filter(|older| *older != path) {
            durable::remove(older)?;
        }
        Ok(())
    }
}
