//! A store's snapshots, timelines and shipped log: saving, checking, choosing and pruning them.
//!
//! What is not `async` blocks, for minutes if need be, so callers run it as a job.

mod catalog;
mod drill_record;
mod freshness;
mod header;
mod job;
mod listing;
pub mod log;
mod marker;
mod metadata;
mod name;
mod open;
mod pack;
mod pin;
mod prune;
mod route;
mod save;
mod store;
mod take;
mod timeline;

use std::sync::Arc;

pub use catalog::{Catalog, Entry, PlainFile};
pub use job::{KeptCatalog, patience, start_job};
pub use listing::{Chooser, Freshest, Listing};
pub use metadata::SnapshotMetadata;
pub use open::{Opened, Problem};
pub use prune::Pruned;
pub use route::{LogRoute, Moment, Reach, Route};
pub use save::{Naming, Saved};
pub use store::{Item, Store};
pub use take::take_snapshot;
pub use timeline::{Whereabouts, heartbeat_interval};

use crate::util::progress::{Progress, Work};

/// A transfer calls this as it goes.
pub type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

fn report(work: &Work, bytes_done: u64, on_progress: Option<&OnProgress>) {
    work.advance_to(bytes_done);
    if let Some(on_progress) = on_progress {
        on_progress(&work.progress());
    }
}
