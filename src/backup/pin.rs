//! A pin keeps a snapshot from every prune. It is a file of its own, so any tool's snapshot can have one.

use anyhow::Result;

use super::{Store, name};

impl Store {
    /// The names of the snapshots that are pinned.
    pub fn pins(&self) -> Result<Vec<String>> {
        let pins = self.list_folder(name::PINS)?;
        Ok(pins.iter().filter_map(|pin| pin.name.strip_prefix(name::PIN_PREFIX)).map(str::to_owned).collect())
    }

    pub fn pin(&self, snapshot: &str) -> Result<()> {
        self.write_small(&name::pin(snapshot), b"")
    }

    pub fn unpin(&self, snapshot: &str) -> Result<()> {
        self.delete(&name::pin(snapshot))
    }
}
