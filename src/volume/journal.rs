//! The journal on disk. Only the running init writes it.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::protocol::{Journal, Move};

pub(super) const FILE: &str = "journal.json";

/// Tasks update the journal from several threads.
static UPDATING: Mutex<()> = Mutex::new(());

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredJournal {
    founding: Vec<String>,
    is_founder: bool,
    rejoining: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    awaits_new_data: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    joining: bool,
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
        let stored: StoredJournal = self.read_state(FILE)?.unwrap_or_default();
        Ok(Journal {
            founding: stored.founding,
            is_founder: stored.is_founder,
            rejoining: stored.rejoining,
            awaits_new_data: stored.awaits_new_data,
            joining: stored.joining,
            recovering: stored.recovering,
            forced: stored.forced,
            moved: stored.moved.map(|StoredMove { member_id, is_copy }| Move { member_id, is_copy }),
            confirmed_peer_urls: stored.confirmed_peer_urls,
        })
    }

    /// Applies one of the journal's own transitions, and returns the result once it is on disk.
    pub fn update_journal(&self, transition: impl FnOnce(Journal) -> Journal) -> Result<Journal> {
        let _one_at_a_time = UPDATING.lock().unwrap_or_else(PoisonError::into_inner);
        let before = self.journal()?;
        let after = transition(before.clone());
        if after != before {
            self.write_journal(&after)?;
        }
        Ok(after)
    }

    pub(super) fn write_journal(&self, journal: &Journal) -> Result<()> {
        let stored = StoredJournal {
            founding: journal.founding.clone(),
            is_founder: journal.is_founder,
            rejoining: journal.rejoining,
            awaits_new_data: journal.awaits_new_data,
            joining: journal.joining,
            recovering: journal.recovering,
            forced: journal.forced,
            moved: journal.moved.map(|Move { member_id, is_copy }| StoredMove { member_id, is_copy }),
            confirmed_peer_urls: journal.confirmed_peer_urls.clone(),
        };
        self.write_state(FILE, stored)
    }
}
