//! A reset request on disk, with the snapshot that it may name.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::protocol::reset::{ResetRequest, ResetSource};
use crate::util::reserve::Reserve;
use crate::util::{durable, file_error};

pub(super) const REQUEST_FILE: &str = "reset.json";
const SOURCE_FILE: &str = "reset.db";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredRequest {
    without: Vec<String>,
    #[serde(with = "StoredSource")]
    source: ResetSource,
    replaces: Option<u64>,
    member_id: Option<u64>,
    agreed: bool,
}

/// serde checks that this mirrors `ResetSource`, so a change there cannot change the format unnoticed.
#[derive(Serialize, Deserialize)]
#[serde(remote = "ResetSource", tag = "kind", rename_all = "kebab-case")]
enum StoredSource {
    Freshest,
    Data,
    Empty,
    File { label: String, written_at: i64, member_id: Option<u64> },
}

impl Volume {
    /// What a copy on this volume must leave to etcd.
    pub fn reserve(&self) -> Reserve {
        Reserve::for_etcd_in(&self.data_dir.path, self.data_dir.separate_wal.as_deref())
    }

    pub fn reset_file(&self) -> PathBuf {
        self.state_file(SOURCE_FILE)
    }

    /// As much of the stored request as is still in force.
    pub fn reset_request(&self) -> Result<Option<ResetRequest>> {
        let Some(StoredRequest { without, source, replaces, member_id, agreed }) = self.read_state(REQUEST_FILE)?
        else {
            return Ok(None);
        };
        let written_at = self.state_file(REQUEST_FILE).metadata().and_then(|file| file.modified());
        // A network volume's clock may run ahead of this machine's.
        let age = written_at.map_or(Duration::MAX, |at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()));
        Ok(ResetRequest { without, source, replaces, member_id, agreed }.in_force(age, self.data_dir.identity()))
    }

    pub fn has_reset_request(&self) -> bool {
        self.state_file(REQUEST_FILE).exists()
    }

    /// An earlier request goes first, so that none ever names another's file.
    pub fn request_reset(&self, request: ResetRequest, source: Option<&File>) -> Result<()> {
        let explain = |error| file_error::explain(&self.reset_file(), &error);
        if let Some(source) = source {
            self.check_room_for_reset_file(source).map_err(explain)?;
        }
        self.clear_reset_request()?;
        if let Some(source) = source {
            self.store_reset_file(source).map_err(explain)?;
        }
        self.write_reset_request(request)
    }

    /// Applies one of the request's own transitions, if there is a request.
    pub fn update_reset_request(&self, transition: impl FnOnce(ResetRequest) -> ResetRequest) -> Result<()> {
        let Some(before) = self.reset_request()? else { return Ok(()) };
        let after = transition(before.clone());
        if after == before { Ok(()) } else { self.write_reset_request(after) }
    }

    pub fn clear_reset_request(&self) -> Result<()> {
        self.remove_state(REQUEST_FILE)?;
        self.remove_state(SOURCE_FILE)
    }

    /// A request that is refused leaves the earlier one as it was.
    fn check_room_for_reset_file(&self, source: &File) -> io::Result<()> {
        let replaced_bytes = self.reset_file().metadata().map_or(0, |file| file.len());
        self.reserve().check(&self.data_dir.path, source.metadata()?.len().saturating_sub(replaced_bytes))
    }

    fn store_reset_file(&self, mut source: &File) -> io::Result<()> {
        durable::create_dir(&self.state_dir())?;
        source.rewind()?;
        durable::write_with(&self.reset_file(), |copy| self.reserve().copy(&self.state_dir(), source, copy))
    }

    fn write_reset_request(&self, request: ResetRequest) -> Result<()> {
        let ResetRequest { without, source, replaces, member_id, agreed } = request;
        self.write_state(REQUEST_FILE, StoredRequest { without, source, replaces, member_id, agreed })
    }
}
