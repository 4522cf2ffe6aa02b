//! Makes a cluster's first data: finds the copies that it could come from, replays logs, and prepares a founder.

mod accounts;
pub mod create;
mod follower;
pub mod past;
mod replay;
mod sharing;
pub mod shipped;
mod sources;
mod temporary;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub use self::sharing::Sharing;
pub use self::sources::{Holdings, SourceFinder, Thoroughness};
use crate::protocol::Source;
use crate::util::watched::Job;

const READ_PATIENCE: Duration = Duration::from_secs(30);

/// A source, and its db. An open file cannot be deleted from under a restore.
#[derive(Clone)]
pub struct OpenSource {
    source: Source,
    file: Arc<File>,
    /// The member that the data came from, where that is known.
    member_id: Option<u64>,
}

impl OpenSource {
    /// The file may lie in a store, so this has a deadline on progress.
    async fn read<T: Send + 'static>(&self, work: impl FnOnce(&File) -> io::Result<T> + Send + 'static) -> Result<T> {
        let file = self.file.clone();
        Job::start(self.source.label.clone(), Arc::default(), move || Ok(work(&file)?))?.finish(READ_PATIENCE).await
    }
}
