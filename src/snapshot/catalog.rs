//! Finds the freshest snapshot that verifies, and reads no file twice while it is unchanged.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::verify;
use crate::decide::{Offer, Snapshot};
use crate::volume;

#[derive(Default)]
pub struct Catalog {
    verdicts: HashMap<PathBuf, (Stamp, Verdict)>,
}

type Stamp = (u64, SystemTime);

#[derive(Clone)]
enum Verdict {
    Claims(u64),
    Whole(u64),
    Damaged,
}

impl Catalog {
    /// Ranks by revision, which neither a file's name nor a clock can skew.
    pub fn freshest_in(&mut self, directory: &Path) -> Offer {
        let is_candidate = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("db-") && !name.ends_with(".part") && !path.is_dir()
        };
        let files: Vec<_> = match volume::list(directory) {
            Ok(files) => files.into_iter().filter(is_candidate).collect(),
            Err(error) => return Offer::Unknown(format!("the snapshot store cannot be read ({error})")),
        };
        self.verdicts.retain(|path, _| files.contains(path) || path.parent() != Some(directory));
        match self.freshest(&files) {
            Ok(Some(snapshot)) => Offer::Snapshot(snapshot),
            Ok(None) if files.is_empty() => Offer::Nothing,
            Ok(None) => Offer::Invalid(format!("{} holds snapshots, and none verifies", directory.display())),
            Err(why) => Offer::Unknown(why),
        }
    }

    pub fn single(&mut self, path: &Path) -> Offer {
        match self.freshest(&[path.to_owned()]) {
            Ok(Some(snapshot)) => Offer::Snapshot(snapshot),
            Ok(None) => Offer::Invalid(format!("{} does not verify", path.display())),
            Err(why) => Offer::Unknown(why),
        }
    }

    fn freshest(&mut self, files: &[PathBuf]) -> Result<Option<Snapshot>, String> {
        let unreadable = |path: &Path, error| format!("{} cannot be read ({error})", path.display());
        let mut ranked = Vec::new();
        for path in files {
            if let Verdict::Claims(revision) | Verdict::Whole(revision) =
                self.glance(path).map_err(|error| unreadable(path, error))?
            {
                ranked.push((revision, path));
            }
        }
        ranked.sort();
        for (revision, path) in ranked.into_iter().rev() {
            if self.is_whole(path).map_err(|error| unreadable(path, error))? {
                return Ok(Some(Snapshot { path: path.to_string_lossy().into_owned(), revision }));
            }
        }
        Ok(None)
    }

    fn glance(&mut self, path: &Path) -> io::Result<Verdict> {
        let metadata = path.metadata()?;
        let stamp = (metadata.len(), metadata.modified()?);
        if let Some((_, verdict)) = self.verdicts.get(path).filter(|(known, _)| *known == stamp) {
            return Ok(verdict.clone());
        }
        let verdict = judge(path, verify::claimed_revision(path).map(Verdict::Claims))?;
        self.verdicts.insert(path.to_owned(), (stamp, verdict.clone()));
        Ok(verdict)
    }

    fn is_whole(&mut self, path: &Path) -> io::Result<bool> {
        let Some((_, verdict)) = self.verdicts.get_mut(path) else { return Ok(false) };
        if let Verdict::Claims(revision) = *verdict {
            *verdict = judge(path, verify::check_hash(path).map(|()| Verdict::Whole(revision)))?;
        }
        Ok(matches!(verdict, Verdict::Whole(_)))
    }
}

fn judge(path: &Path, checked: io::Result<Verdict>) -> io::Result<Verdict> {
    match checked {
        Err(error) if verify::is_damage(&error) => {
            tracing::warn!("Skipping the snapshot {}: {error}", path.display());
            Ok(Verdict::Damaged)
        }
        checked => checked,
    }
}
