//! Snapshots: saving, checking, choosing and pruning them.
//!
//! All but `take_snapshot` blocks, for minutes if need be, so callers run it as a job.

mod catalog;
mod header;
mod job;
mod marker;
mod metadata;
mod name;
mod open;
mod pack;
mod prune;
mod save;
mod store;
mod take;

use std::sync::Arc;

pub use catalog::{Catalog, Entry, Freshest, PlainFile};
pub use job::{patience, start_job};
pub use marker::marker_location;
pub use metadata::SnapshotMetadata;
pub use open::{Opened, Problem};
pub use prune::Pruned;
pub use save::{Naming, Saved};
pub use store::{Item, Store};
pub use take::take_snapshot;

use crate::util::progress::{Progress, Work};

/// A transfer calls this as it goes.
pub type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

fn report(work: &Work, bytes_done: u64, on_progress: Option<&OnProgress>) {
    work.advance_to(bytes_done);
    if let Some(on_progress) = on_progress {
        on_progress(&work.progress());
    }
}
