//! The journal on disk. Only the running init writes it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::protocol::Journal;

const FILE: &str = "journal.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredJournal {
    founding: Vec<String>,
    is_founder: bool,
    rejoining: bool,
    recovering: bool,
    forced: bool,
}

impl Volume {
    pub fn journal(&self) -> Result<Journal> {
        let StoredJournal { founding, is_founder, rejoining, recovering, forced } =
            self.read_state(FILE)?.unwrap_or_default();
        Ok(Journal { founding, is_founder, rejoining, recovering, forced })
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
        let Journal { founding, is_founder, rejoining, recovering, forced } = journal.clone();
        self.write_state(FILE, StoredJournal { founding, is_founder, rejoining, recovering, forced })
    }
}
