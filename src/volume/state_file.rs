//! The init's small, versioned JSON files.
//!
//! A reader ignores fields that it does not know. The version rises only when that would be unsafe.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::Volume;
use super::journal::{self, StoredJournal};
use super::reset::{self, StoredRequest};
use crate::util::{durable, file_error};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

enum Stored<T> {
    Missing,
    Damaged,
    Sound(T),
}

impl Volume {
    pub(super) fn state_file(&self, name: &str) -> PathBuf {
        self.state_dir().join(name)
    }

    /// A file that is damaged reads as none. These hold no data, and nothing safe depends on them alone.
    pub(super) fn read_state<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(match self.load_state(name)? {
            Stored::Sound(body) => Some(body),
            Stored::Missing | Stored::Damaged => None,
        })
    }

    fn load_state<T: DeserializeOwned>(&self, name: &str) -> Result<Stored<T>> {
        let path = self.state_file(name);
        let bytes = match crate::util::small_file::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Stored::Missing),
            Err(error) if matches!(error.kind(), ErrorKind::FileTooLarge | ErrorKind::IsADirectory) => {
                return Ok(Stored::Damaged);
            }
            read => read.map_err(|error| file_error::explain(&path, &error))?,
        };
        let Ok(Versioned { version, body }) = serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes) else {
            return Ok(Stored::Damaged);
        };
        if version > VERSION {
            bail!(
                "{} has format {version}, and this etcd-init reads {VERSION}; run the newer etcd-init",
                path.display()
            );
        }
        Ok(serde_json::from_value(body).map_or(Stored::Damaged, Stored::Sound))
    }

    /// For the init that holds the volume, before it writes any of them.
    pub fn set_aside_damaged_files(&self) {
        self.set_aside_if_damaged::<StoredJournal>(journal::FILE);
        self.set_aside_if_damaged::<StoredRequest>(reset::REQUEST_FILE);
    }

    fn set_aside_if_damaged<T: DeserializeOwned>(&self, name: &str) {
        if !matches!(self.load_state::<T>(name), Ok(Stored::Damaged)) {
            return;
        }
        let path = self.state_file(name);
        let mut places = (1..u32::MAX).map(|number| durable::with_suffix(&path, &format!(".damaged-{number}")));
        let Some(kept) = places.find(|place| !place.exists()) else { return };
        match durable::rename(&path, &kept) {
            Ok(()) => warn!("{} is damaged. It holds no data, and is kept as {}", path.display(), kept.display()),
            Err(error) => warn!("{} is damaged, and cannot be set aside: {error}", path.display()),
        }
    }

    pub(super) fn write_state(&self, name: &str, body: impl Serialize) -> Result<()> {
        let path = self.state_file(name);
        let bytes = serde_json::to_vec(&Versioned { version: VERSION, body })?;
        let written = durable::create_dir(&self.state_dir()).and_then(|()| durable::write(&path, &bytes));
        written.map_err(|error| file_error::explain(&path, &error))
    }

    pub(super) fn remove_state(&self, name: &str) -> Result<()> {
        let path = self.state_file(name);
        if path.exists() {
            durable::remove(&path)
                .and_then(|()| durable::sync_parent(&path))
                .map_err(|error| file_error::explain(&path, &error))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Version;
    use crate::protocol::Journal;
    use crate::protocol::reset::{ResetRequest, ResetSource};

    /// These are released. They must open for ever.
    #[test]
    fn format_1_opens_with_fields_that_a_later_release_adds() {
        let directory = tempfile::tempdir().unwrap();
        let volume = Volume::at(directory.path().to_owned());
        std::fs::create_dir(volume.state_dir()).unwrap();
        for (name, text) in [
            (
                "journal.json",
                r#"{"version":1,"founding":["b"],"is_founder":true,"rejoining":true,"recovering":true,"forced":true,"later":0}"#,
            ),
            (
                "reset.json",
                r#"{"version":1,"without":["c"],"source":{"kind":"data"},"replaces":1,"member_id":2,"agreed":true}"#,
            ),
            ("etcd-binary.json", r#"{"version":1,"fingerprint":"f","etcd":"3.5.30"}"#),
        ] {
            std::fs::write(volume.state_file(name), text).unwrap();
        }
        let journal = Journal {
            founding: vec!["b".into()],
            is_founder: true,
            rejoining: true,
            recovering: true,
            forced: true,
            ..Journal::default()
        };
        assert_eq!(volume.journal().unwrap(), journal);
        let reset = ResetRequest {
            without: vec!["c".into()],
            source: ResetSource::Data,
            replaces: Some(1),
            member_id: Some(2),
            agreed: true,
        };
        assert_eq!(volume.reset_request().unwrap(), Some(reset));
        assert_eq!((volume.known_version("f"), volume.known_version("g")), (Some(Version::new(5, 30)), None));
    }
}
