//! What the init remembers between starts, in small versioned JSON files.
//!
//! A reader ignores fields that it does not know. The version rises only when that would be unsafe.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Volume, durable};
use crate::settings::Version;

const VERSION: u32 = 1;
const JOURNAL: &str = "journal.json";

const BINARY: &str = "etcd-binary.json";
const PAUSED: &str = "paused";

/// Only the running init writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    /// The other members that agreed to found this cluster, until they all vote.
    pub founding: Vec<String>,
    pub is_founder: bool,
    /// Data was set aside, and this member has not been a voter since.
    pub rejoining: bool,
    /// It fenced itself or agreed to a recovery, and has not been a voter since.
    pub recovering: bool,
    /// `force-new-cluster` has acted, or was set before there was data. It must not act while it stays set.
    pub forced: bool,
}

#[derive(Serialize, Deserialize)]
struct KnownBinary {
    fingerprint: String,
    etcd: String,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl Volume {
    pub fn journal(&self) -> Result<Journal> {
        Ok(self.read_state(JOURNAL)?.unwrap_or_default())
    }

    pub fn update_journal(&self, change: impl FnOnce(&mut Journal)) -> Result<()> {
        let before = self.journal()?;
        let mut after = before.clone();
        change(&mut after);
        if after == before { Ok(()) } else { self.write_state(JOURNAL, after) }
    }

    pub fn is_founding(&self) -> bool {
        self.journal().is_ok_and(|journal| !journal.founding.is_empty())
    }

    pub fn is_paused(&self) -> bool {
        self.state_file(PAUSED).exists()
    }

    pub fn pause(&self) -> Result<()> {
        self.write_state(PAUSED, serde_json::Map::new())
    }

    pub fn resume(&self) -> Result<()> {
        self.remove_state(PAUSED)
    }

    pub fn known_version(&self, fingerprint: &str) -> Option<Version> {
        let known: KnownBinary = self.read_state(BINARY).ok()??;
        Version::parse(&known.etcd).filter(|_| known.fingerprint == fingerprint)
    }

    /// The version that ran here last, whichever binary that was.
    pub fn last_version(&self) -> Option<Version> {
        Version::parse(&self.read_state::<KnownBinary>(BINARY).ok()??.etcd)
    }

    pub fn remember_version(&self, fingerprint: String, version: Version) -> Result<()> {
        self.write_state(BINARY, KnownBinary { fingerprint, etcd: version.to_string() })
    }

    pub(super) fn state_file(&self, name: &str) -> PathBuf {
        self.state_dir().join(name)
    }

    pub(super) fn read_state<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.state_file(name);
        let bytes = match crate::small_file::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| super::access::explain(&path, &error))?,
        };
        let damaged = || format!("{} is damaged; delete it, as it holds no data", path.display());
        let Versioned { version, body } =
            serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).with_context(damaged)?;
        if version > VERSION {
            bail!(
                "{} has format {version}, and this etcd-init reads {VERSION}; run the newer etcd-init",
                path.display()
            );
        }
        serde_json::from_value(body).map(Some).with_context(damaged)
    }

    pub(super) fn write_state(&self, name: &str, body: impl Serialize) -> Result<()> {
        let path = self.state_file(name);
        let bytes = serde_json::to_vec(&Versioned { version: VERSION, body })?;
        let written = durable::create_dir(&self.state_dir()).and_then(|()| durable::write(&path, &bytes));
        written.map_err(|error| super::access::explain(&path, &error))
    }

    pub(super) fn remove_state(&self, name: &str) -> Result<()> {
        let path = self.state_file(name);
        if path.exists() {
            durable::remove(&path)
                .and_then(|()| durable::sync_parent(&path))
                .map_err(|error| super::access::explain(&path, &error))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::volume::{ResetRequest, ResetSource};

    /// These are released. They must open for ever.
    #[test]
    fn format_1_opens_with_fields_that_a_later_release_adds() {
        let directory = tempfile::tempdir().unwrap();
        let volume = Volume { data_dir: directory.path().to_owned(), separate_wal: None };
        std::fs::create_dir(volume.state_dir()).unwrap();
        for (name, text) in [
            (
                JOURNAL,
                r#"{"version":1,"founding":["b"],"is_founder":true,"rejoining":true,"recovering":true,"forced":true,"later":0}"#,
            ),
            (
                "reset.json",
                r#"{"version":1,"without":["c"],"source":{"kind":"data"},"replaces":1,"member_id":2,"agreed":true}"#,
            ),
            (BINARY, r#"{"version":1,"fingerprint":"f","etcd":"3.5.30"}"#),
        ] {
            std::fs::write(volume.state_file(name), text).unwrap();
        }
        let journal =
            Journal { founding: vec!["b".into()], is_founder: true, rejoining: true, recovering: true, forced: true };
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
