//! What the metrics and `status` say of the store. It is read from there, so that it counts a CronJob's work and outlives a restart.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Health;
use crate::backup::{Catalog, Chooser, Entry, Item, KeptCatalog};
use crate::context::Context;
use crate::protocol::retention::ClusterHints;
use crate::util::clock;

/// S3 charges for each listing.
const S3_LISTING_INTERVAL: Duration = Duration::from_secs(60);
/// A file from a fast clock would hide that saving has stopped.
const MAX_SECONDS_AHEAD: i64 = 60;

/// Times are Unix seconds.
#[derive(Default)]
pub struct StoreFacts {
    pub last_snapshot: Option<Item>,
    pub first_restorable: Option<i64>,
    pub last_good_drill: Option<i64>,
}

pub(super) struct StoreWatch {
    pub facts: RefCell<StoreFacts>,
    catalog: KeptCatalog,
    listed_at: Cell<Option<Instant>>,
    is_listing: Cell<bool>,
}

impl StoreWatch {
    pub fn new(context: &Context) -> Self {
        let catalog = context.kept_catalog(&context.settings.init.snapshots.store);
        Self { facts: RefCell::default(), catalog, listed_at: Cell::default(), is_listing: Cell::default() }
    }
}

pub(super) async fn refresh(health: Rc<Health>) {
    let watch = &health.store;
    let is_fresh =
        watch.catalog.location.is_s3() && watch.listed_at.get().is_some_and(|at| at.elapsed() < S3_LISTING_INTERVAL);
    if is_fresh || watch.is_listing.replace(true) {
        return;
    }
    let hints = health.context.cluster_hints().await;
    if let Ok(facts) = watch.catalog.run(move |catalog| read(catalog, hints)).await {
        watch.facts.replace(facts);
    }
    watch.listed_at.set(Some(Instant::now()));
    watch.is_listing.set(false);
}

pub fn read(catalog: &mut Catalog, hints: ClusterHints) -> Result<StoreFacts> {
    let listing = catalog.listing(hints, Chooser::Person)?;
    if !listing.ownership.has_clue && listing.entries.iter().all(|entry| entry.metadata.is_some()) {
        return Ok(StoreFacts::default());
    }
    let bases = listing.own_entries().filter(|entry| entry.is_base() && !entry.is_damaged());
    Ok(StoreFacts {
        first_restorable: bases.map(Entry::taken_by).min().map(|time| time.saturating_add(999) / 1000),
        last_good_drill: catalog.store.last_good_drill(&listing)?,
        last_snapshot: catalog.newest_good_in(listing, &(i64::MIN..clock::now() + MAX_SECONDS_AHEAD))?,
    })
}
