//! The journal on disk. Only the running init writes it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::protocol::{Journal, Move};

pub(super) const FILE: &str = "journal.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredJournal {
    founding: Vec<String>,
    is_founder: bool,
    rejoining: bool,
    recovering: bool,
    forced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved: Option<StoredMove>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    confirmed_peer_urls: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredMove {
    member_id: u64,
    is_copy: bool,
}

impl Volume {
    pub fn journal(&self) -> Result<Journal> {
        let StoredJournal { founding, is_founder, rejoining, recovering, forced, moved, confirmed_peer_urls } =
            self.read_state(FILE)?.unwrap_or_default();
        let moved = moved.map(|StoredMove { member_id, is_copy }| Move { member_id, is_copy });
        Ok(Journal { founding, is_founder, rejoining, recovering, forced, moved, confirmed_peer_urls })
    }

    /// Applies one of the journal's own transitions, and returns the result once it is on disk.
    pub fn update_journal(&self, transition: impl FnOnce(Journal) -> Journal) -> Result<Journal> {
        let before = self.journal()?;
        let after = transition(before.clone());
        if after != before {
            self.write_journal(&after)?;
        }
        Ok(after)
    }

    pub(super) fn write_journal(&self, journal: &Journal) -> Result<()> {
        let Journal { founding, is_founder, rejoining, recovering, forced, moved, confirmed_peer_urls } =
            journal.clone();
        let moved = moved.map(|Move { member_id, is_copy }| StoredMove { member_id, is_copy });
        self.write_state(
            FILE,
            StoredJournal { founding, is_founder, rejoining, recovering, forced, moved, confirmed_peer_urls },
        )
    }
}
