//! What a member remembers of the root password, and a person's request to set it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Volume;
use crate::config::Password;

const MEMORY_FILE: &str = "root-password.json";
const REQUEST_FILE: &str = "reset-password";

/// It is as hard to guess from as the hash in etcd's db, which lies beside it.
#[derive(Serialize, Deserialize)]
struct Memory {
    bcrypt: String,
}

impl Volume {
    /// Whether that is the last password that worked for this member, where one is known. This runs bcrypt.
    pub fn remembers_password(&self, password: &Password) -> Option<bool> {
        let memory: Memory = self.read_state(MEMORY_FILE).ok()??;
        bcrypt::verify(password.expose(), &memory.bcrypt).ok()
    }

    pub fn remember_password(&self, password: &Password, cost: u32) -> Result<()> {
        self.write_state(MEMORY_FILE, Memory { bcrypt: bcrypt::hash(password.expose(), cost)? })
    }

    pub fn request_password_reset(&self) -> Result<()> {
        self.write_state(REQUEST_FILE, serde_json::Map::new())
    }

    pub fn has_password_request(&self) -> bool {
        self.state_file(REQUEST_FILE).exists()
    }

    pub fn clear_password_request(&self) -> Result<()> {
        self.remove_state(REQUEST_FILE)
    }
}
