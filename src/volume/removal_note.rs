//! `member_removal.log`, beside the data directory. Bitnami's older images go by it, so it must be
//! true if someone returns to one.

use std::path::PathBuf;

use super::Volume;
use crate::protocol::Identity;
use crate::util::durable;

impl Volume {
    fn removal_note(&self) -> PathBuf {
        self.data_dir.path.with_file_name("member_removal.log")
    }

    pub fn note_removal(&self, Identity { cluster_id, member_id }: Identity) {
        let line = format!("Member {member_id:x} removed from cluster {cluster_id:x}\n");
        let _may_be_outside_the_volume = durable::write(&self.removal_note(), line.as_bytes());
    }

    pub fn forget_removal(&self) {
        let _usually_missing = std::fs::remove_file(self.removal_note());
    }
}
