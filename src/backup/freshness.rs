//! Which snapshot shows that a cluster's backups are fresh: only one of its own, that is whole.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;

use super::{Catalog, Chooser, Entry, Item, Listing, Problem};
use crate::protocol::ownership::Standing;
use crate::protocol::retention::ClusterHints;

impl Catalog {
    /// The newest that was saved within `times`, in Unix seconds.
    pub fn newest_good(&mut self, hints: &ClusterHints, times: &Range<i64>) -> Result<Option<Item>> {
        let listing = self.listing(hints.clone(), Chooser::Person)?;
        self.newest_good_in(listing, times)
    }

    /// A file that another tool wrote, or that has changed since its save, is read through once.
    pub fn newest_good_in(&mut self, mut listing: Listing, times: &Range<i64>) -> Result<Option<Item>> {
        let hints = &listing.asked_with.clone();
        let mut items: Vec<_> = listing.own_entries().map(|entry| entry.item.clone()).collect();
        items.retain(|item| times.contains(&item.time()));
        items.sort_by_key(|item| Reverse((item.time(), item.modified)));
        for item in items {
            let find = |listing: &Listing| listing.entries.iter().find(|entry| entry.item == item).cloned();
            if let Some(unknown) = find(&listing).filter(|entry| entry.metadata.is_none() && entry.problem.is_none()) {
                let _remembered = self.open(&unknown);
                self.close();
                listing = self.listing(hints.clone(), Chooser::Person)?;
            }
            let Some(entry) = find(&listing).filter(|entry| is_own(entry, hints, &listing) && !entry.is_damaged())
            else {
                continue;
            };
            if entry.is_known_whole
                || matches!(self.check_whole(&entry), Ok(()) | Err(Problem::Locked { is_intact: true }))
            {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }
}

/// Unlike a recovery, this takes no file for its own for want of a better one.
fn is_own(entry: &Entry, hints: &ClusterHints, listing: &Listing) -> bool {
    let Some(snapshot) = entry.provenance().filter(|_| entry.standing == Standing::Live) else { return false };
    match (&hints.timeline, snapshot.timeline) {
        (Some(named), Some(its)) => named == its,
        _ if hints.ids.is_empty() => hints.fit(&snapshot) > 0,
        _ => {
            snapshot.history.is_related_to(&hints.ids)
                || (listing.ownership.has_clue && listing.timeline_of(entry).is_some())
        }
    }
}
