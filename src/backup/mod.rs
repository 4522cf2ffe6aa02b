//! Snapshots: saving, checking, choosing and pruning them.
//!
//! All but `take_snapshot` blocks, for minutes if need be, so callers leave the main thread first.

mod catalog;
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
pub use marker::marker_location;
pub use metadata::SnapshotMetadata;
pub use open::{Opened, Problem};
pub use prune::Pruned;
pub use save::{Naming, Saved};
pub use store::{Item, Store};
pub use take::take_snapshot;

/// A transfer calls this with the bytes that are done, and the total.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;
