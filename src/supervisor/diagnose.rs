//! Finds out why etcd ended. Only evidence makes it damage: in the files, or in etcd's own words.

use anyhow::Result;
use tracing::{error, warn};

use crate::etcd::log_lines::{FatalCause, FatalMessage};
use crate::protocol::Exit;
use crate::tasks::PreLaunchState;
use crate::volume::Volume;

pub struct ExitDiagnosis {
    pub exit: Exit,
    /// What etcd would find again at its next start. Other damage is noted on the volume.
    pub damage: Option<String>,
    /// What etcd said, if it blamed a version.
    pub refusal: Option<String>,
}

/// This may read every file. `None` means that etcd left no data, and had room for it.
pub fn diagnose(
    volume: &Volume,
    status: i32,
    had_voted: bool,
    message: &FatalMessage,
    before: &PreLaunchState,
) -> Result<Option<ExitDiagnosis>> {
    let exit = Exit { status, had_voted, disk_was_full: ran_out_of_disk(volume, status, message) };
    if !volume.data_dir.has_wal()? && !exit.disk_was_full {
        return Ok(None);
    }
    if message.cause == FatalCause::PermissionDenied {
        // Reading the files fails with an error that names the file, its owner and the fix.
        let _not_damage = damage_in_files(volume, message);
    }
    let damage = if status == 0 || exit.disk_was_full || message.cause.blames_the_machine() {
        None
    } else if let Some(damage) = damage_that_etcd_would_run_on(volume, message, before) {
        note_or_return(volume, damage)
    } else {
        damage_in_files(volume, message)
    };
    Ok(Some(ExitDiagnosis { exit, damage, refusal: message.version_refusal() }))
}

/// The init does not hear what etcd sends to systemd's journal, so after a failure with no message the volume decides.
fn ran_out_of_disk(volume: &Volume, status: i32, message: &FatalMessage) -> bool {
    message.cause == FatalCause::DiskFull || (status != 0 && message.text.is_empty() && volume.is_full())
}

/// Under the next leader etcd would run on such data, and have forgotten its votes.
fn damage_that_etcd_would_run_on(volume: &Volume, message: &FatalMessage, before: &PreLaunchState) -> Option<String> {
    let rolled_back = (message.cause == FatalCause::RolledBack)
        .then(|| "the volume is older than what this member had acknowledged".to_owned());
    before.harmful_repair(&volume.data_dir).or(rolled_back)
}

/// Gives the damage back if the volume cannot hold the note.
fn note_or_return(volume: &Volume, damage: String) -> Option<String> {
    let error = volume.note_damage(&damage).err()?;
    warn!("{error:#}");
    Some(damage)
}

/// Files that cannot be read are logged, and are not damage.
fn damage_in_files(volume: &Volume, message: &FatalMessage) -> Option<String> {
    match volume.data_dir.find_damage() {
        Ok(None) if message.cause == FatalCause::Damage => Some(format!("etcd says {:?}", message.text)),
        Ok(found) => found,
        Err(error) => {
            error!("{error:#}");
            None
        }
    }
}
