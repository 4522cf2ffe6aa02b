//! The version of the binary that ran here last, so that a restart need not run `etcd --version`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::config::Version;

const FILE: &str = "etcd-binary.json";

#[derive(Serialize, Deserialize)]
struct KnownBinary {
    fingerprint: String,
    etcd: String,
}

impl Volume {
    pub fn known_version(&self, fingerprint: &str) -> Option<Version> {
        let known: KnownBinary = self.read_state(FILE).ok()??;
        Version::parse(&known.etcd).filter(|_| known.fingerprint == fingerprint)
    }

    /// The version that ran here last, whichever binary that was.
    pub fn last_version(&self) -> Option<Version> {
        Version::parse(&self.read_state::<KnownBinary>(FILE).ok()??.etcd)
    }

    pub fn remember_version(&self, fingerprint: String, version: Version) -> Result<()> {
        self.write_state(FILE, KnownBinary { fingerprint, etcd: version.to_string() })
    }
}
