//! Runs work on a store where a hang cannot hold its caller.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::config::Location;
use crate::util::watched::{Job, Pulse};

/// `pulse` is the one that the work's store has.
pub fn start_job<T: Send + 'static>(
    store: &Location,
    pulse: Arc<Pulse>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Job<T>> {
    Job::start(store.to_string(), pulse, work)
}

/// How long work may show no progress before it is given up. S3's requests have shorter limits of their own.
pub fn patience(store: &Location) -> Duration {
    Duration::from_secs(if store.is_s3() { 90 } else { 30 })
}
