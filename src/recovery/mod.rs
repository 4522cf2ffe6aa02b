//! Makes a cluster's first data: finds the copies that it could come from, replays logs, and prepares a founder.

pub mod create;
mod replay;
mod sharing;
mod sources;
mod temporary;

use std::fs::File;
use std::sync::Arc;

pub use self::sharing::Sharing;
pub use self::sources::{Holdings, SourceFinder, Thoroughness};
use crate::protocol::Source;

/// A source, and its db. An open file cannot be deleted from under a restore.
#[derive(Clone)]
pub struct OpenSource {
    source: Source,
    file: Arc<File>,
    /// The member that the data came from, where that is known.
    member_id: Option<u64>,
}
