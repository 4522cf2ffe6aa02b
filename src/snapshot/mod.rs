//! Snapshot files: choosing one that is whole, and restoring it.

mod catalog;
mod restore;
mod verify;

pub use catalog::Catalog;
pub use restore::restore;
