//! An operator's `reset`, from the command that records it until the member has new data.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Volume, access, durable};

const REQUEST: &str = "reset.json";
/// A request to stop a healthy cluster must not lie in wait on a volume that comes back weeks later.
const REPLACING_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResetRequest {
    pub without: Vec<String>,
    pub source: ResetSource,
    /// A cluster to stop even if it has quorum.
    pub replaces: Option<u64>,
    /// Whose data the volume held. Any other data came later, and so ends the request.
    pub member_id: Option<u64>,
    /// The roster had stopped, and this member backed a founder.
    pub agreed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ResetSource {
    #[default]
    Freshest,
    Data,
    Empty,
    /// Already verified and unpacked, so that the init needs no credential or key.
    File {
        label: String,
        written_at: i64,
        member_id: Option<u64>,
    },
}

impl Volume {
    pub fn reset_file(&self) -> PathBuf {
        self.state_file("reset.db")
    }

    pub fn reset_request(&self) -> Result<Option<ResetRequest>> {
        let Some(mut request) = self.read_state::<ResetRequest>(REQUEST)? else { return Ok(None) };
        let written = self.state_file(REQUEST).metadata().and_then(|file| file.modified());
        // A network volume's clock may run ahead of ours.
        let age = written.map_or(Duration::MAX, |at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()));
        request.replaces.take_if(|_| age > REPLACING_LIFETIME);
        Ok(self.identity().is_none_or(|now| Some(now.member_id) == request.member_id).then_some(request))
    }

    pub fn has_reset_request(&self) -> bool {
        self.state_file(REQUEST).exists()
    }

    /// An earlier request goes first, so that none ever names another's file.
    pub fn request_reset(&self, request: ResetRequest, file: Option<&File>) -> Result<()> {
        self.clear_reset_request()?;
        if let Some(mut file) = file {
            let copy = |copy: &mut File| file.rewind().and_then(|()| io::copy(&mut file, copy)).map(drop);
            let copied =
                durable::create_dir(&self.state_dir()).and_then(|()| durable::write_with(&self.reset_file(), copy));
            copied.map_err(|error| access::explain(&self.reset_file(), &error))?;
        }
        self.write_state(REQUEST, request)
    }

    /// A member that has answered may go on to found, and its silence must then count again.
    pub fn agree_reset(&self, answering: &[String]) -> Result<()> {
        let Some(before) = self.reset_request()? else { return Ok(()) };
        let mut request = ResetRequest { agreed: true, replaces: None, ..before.clone() };
        request.without.retain(|name| !answering.contains(name));
        if request == before { Ok(()) } else { self.write_state(REQUEST, request) }
    }

    pub fn clear_reset_request(&self) -> Result<()> {
        self.remove_state(REQUEST)?;
        self.remove_state("reset.db")
    }
}
