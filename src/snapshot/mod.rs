//! Snapshots: saving, checking, choosing, pruning and restoring them.
//!
//! All but `restore` blocks, for minutes if need be. Callers go through [`off_thread`].

mod catalog;
mod facts;
mod marker;
mod name;
mod open;
mod pack;
mod prune;
mod restore;
mod save;
mod store;

use std::sync::Arc;

use anyhow::Result;

pub use catalog::{Catalog, Clues, Entry};
pub use facts::Facts;

pub use open::{Opened, Problem};
pub use prune::Pruned;
pub use restore::restore;
pub use save::{Naming, Saved, save};
pub use store::{Item, Store};

/// Hears how many bytes are done, and of how many.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Keeps the one thread that serves signals and peers free.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
