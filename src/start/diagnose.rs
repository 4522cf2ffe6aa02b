//! Finds out why etcd ended. Only evidence makes it damage: in the files, or in etcd's own words.

use tracing::{error, warn};

use crate::decide::Exit;
use crate::duties::Before;
use crate::node::Node;
use crate::snapshot::off_thread;

const NO_ROOM: [&str; 2] = ["no space left", "disk quota exceeded"];
const THE_MACHINE: [&str; 7] = [
    "permission denied",
    "read-only file system",
    "input/output error",
    "too many open files",
    "cannot allocate memory",
    "out of memory",
    "address already in use",
];
/// Damage that reading the files' structure does not show.
const DAMAGE: [&str; 5] = [
    "unmarshal mvccpb.KeyValue",
    "cannot unmarshal event",
    "failed to get all reachable pages",
    "wal: file not found",
    "wal: snapshot not found",
];
/// The leader knows of entries that this member acknowledged and no longer has.
const ROLLED_BACK: &str = "Was the raft log corrupted, truncated, or lost?";

pub struct Ending {
    pub exit: Exit,
    /// What etcd would find again at its next start. Other damage is noted on the volume.
    pub damage: Option<String>,
}

pub fn ran_out_of_room(last_words: &str) -> bool {
    NO_ROOM.iter().any(|words| last_words.contains(words))
}

pub(super) fn blames_the_machine(last_words: &str) -> bool {
    ran_out_of_room(last_words) || THE_MACHINE.iter().any(|words| last_words.contains(words))
}

pub async fn diagnose(node: &Node, status: i32, had_voted: bool, last_words: &str, before: &Before) -> Ending {
    let volume = node.volume.clone();
    let says = |words: &&str| last_words.contains(words);
    let exit = Exit { status, had_voted, ran_out_of_room: ran_out_of_room(last_words) };
    if status == 0 || blames_the_machine(last_words) {
        if says(&"permission denied") {
            // This names the file, its owner and the fix.
            off_thread(move || volume.find_damage()).await.err().inspect(|error| error!("{error:#}"));
        }
        return Ending { exit, damage: None };
    }
    let rolled_back = || "the volume is older than what this member had acknowledged".to_owned();
    let lasting = volume.harmful_repair(&before.repairs, before.applied_index).or(says(&ROLLED_BACK).then(rolled_back));
    if let Some(damage) = lasting {
        // Under the next leader etcd would run, and have forgotten its votes.
        let unnoted = volume.note_damage(&damage).inspect_err(|error| warn!("{error:#}")).is_err();
        return Ending { exit, damage: unnoted.then_some(damage) };
    }
    let damage = match off_thread(move || volume.find_damage()).await {
        Ok(found) => found.or(DAMAGE.iter().any(says).then(|| format!("etcd says {last_words:?}"))),
        Err(error) => {
            error!("{error:#}");
            None
        }
    };
    Ending { exit, damage }
}
