//! The version of the binary that ran here last, so that a restart need not run `etcd --version`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::protocol::Version;
use crate::protocol::upgrade::LastRun;

const FILE: &str = "etcd-binary.json";

#[derive(Serialize, Deserialize)]
struct KnownBinary {
    fingerprint: String,
    etcd: String,
    #[serde(default)]
    has_served: bool,
}

impl Volume {
    pub fn known_version(&self, fingerprint: &str) -> Option<Version> {
        let known: KnownBinary = self.read_state(FILE).ok()??;
        Version::parse(&known.etcd).filter(|_| known.fingerprint == fingerprint)
    }

    /// Whichever binary that was.
    pub fn last_run(&self) -> Option<LastRun> {
        let KnownBinary { etcd, has_served, .. } = self.read_state(FILE).ok()??;
        Some(LastRun { version: Version::parse(&etcd)?, has_served })
    }

    pub fn remember_run(&self, fingerprint: String, run: LastRun) -> Result<()> {
        if self.known_version(&fingerprint).is_some() && self.last_run() == Some(run) {
            return Ok(());
        }
        self.write_state(FILE, KnownBinary { fingerprint, etcd: run.version.to_string(), has_served: run.has_served })
    }
}
