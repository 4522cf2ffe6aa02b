//! A note of damage that etcd would not notice at its next start.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::Volume;
use crate::util::{durable, file_error, small_file};

/// The note is plain text, and these two sentences are its keywords. They are a stored format, and must never be reworded.
const AHEAD: &str = "it holds what its cluster has lost";
const DIVERGED: &str = "etcd raised a CORRUPT alarm, and its hash differs from most voters'";

impl Volume {
    /// The note is inside `member/`, so that it stays with the data that it is about.
    fn damage_note(&self) -> PathBuf {
        self.data_dir.member_dir().join("etcd-init-damaged")
    }

    fn read_damage_note(&self) -> io::Result<String> {
        small_file::read_text(&self.damage_note())
    }

    pub fn note_damage(&self, what: &str) -> Result<()> {
        let path = self.damage_note();
        durable::write(&path, what.as_bytes()).map_err(|error| file_error::explain(&path, &error))
    }

    /// Other damage loses entries. This kind holds wrong ones.
    pub fn note_divergence(&self) -> Result<()> {
        self.note_damage(DIVERGED)
    }

    pub fn has_diverged(&self) -> bool {
        self.read_damage_note().is_ok_and(|note| note.trim().starts_with(DIVERGED))
    }

    pub fn note_lost_writes(&self, loss: &str) -> Result<()> {
        self.note_damage(&format!("{AHEAD}, namely {loss}"))
    }

    pub fn has_lost_writes(&self) -> bool {
        self.read_damage_note().is_ok_and(|note| note.starts_with(AHEAD))
    }

    pub(super) fn noted_damage(&self) -> Option<String> {
        let path = self.damage_note();
        let what = match self.read_damage_note() {
            Ok(note) => note,
            Err(_) if !path.exists() => return None,
            // A note that cannot be read still says that something was wrong.
            Err(error) => format!("the note of it cannot be read: {error}"),
        };
        Some(format!("{} (to start on it all the same, delete {})", what.trim(), path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are released. They must open for ever.
    #[test]
    fn format_1_tells_diverged_data_from_other_damage() {
        let directory = tempfile::tempdir().unwrap();
        let volume = Volume::at(directory.path().to_owned());
        std::fs::create_dir(directory.path().join("member")).unwrap();
        for (note, has_diverged) in [
            ("etcd raised a CORRUPT alarm, and its hash differs from most voters'", true),
            ("the volume is older than what this member had acknowledged", false),
        ] {
            std::fs::write(directory.path().join("member/etcd-init-damaged"), note).unwrap();
            assert_eq!(volume.has_diverged(), has_diverged);
            assert!(volume.noted_damage().unwrap().starts_with(note));
        }
    }
}
