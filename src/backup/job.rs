//! Runs work on a store where a hang cannot hold its caller.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::Catalog;
use crate::config::{Location, Settings};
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

/// A catalog that lasts from one job to the next, with its connections and all that it has read.
pub struct KeptCatalog {
    pub location: Location,
    pub(super) settings: Arc<Settings>,
    scratch: Arc<dyn Fn() -> PathBuf + Send + Sync>,
    /// A job that hangs or is cut keeps it, and the next one makes another.
    kept: Cell<Option<Catalog>>,
}

impl KeptCatalog {
    pub fn new(
        location: &Location,
        settings: &Arc<Settings>,
        scratch: impl Fn() -> PathBuf + Send + Sync + 'static,
    ) -> Self {
        Self {
            location: location.clone(),
            settings: settings.clone(),
            scratch: Arc::new(scratch),
            kept: Cell::default(),
        }
    }

    /// Runs `work` off the main thread. It fails if the store hangs.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (location, settings, scratch) = (self.location.clone(), self.settings.clone(), self.scratch.clone());
        let kept = self.kept.take();
        let pulse = kept.as_ref().map(|catalog| catalog.store.pulse.clone()).unwrap_or_default();
        let mut job = start_job(&self.location, pulse.clone(), move || {
            let mut catalog = kept.map_or_else(|| Catalog::new(&location, settings, pulse, move || scratch()), Ok)?;
            Ok((work(&mut catalog), catalog))
        })?;
        let (result, catalog) = job.finish(patience(&self.location)).await?;
        self.kept.set(Some(catalog));
        result
    }
}
