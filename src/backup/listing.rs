//! A store as one cluster sees it: whose each snapshot is, and which is the freshest.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::{Catalog, Entry, Opened, Problem, name};
use crate::protocol::History;
use crate::protocol::ownership::{Liveness, Ownership, Standing};
use crate::protocol::retention::ClusterHints;
use crate::protocol::timeline::Timeline;
use crate::util::clock;

/// Bounds the wait for addresses that do not answer.
const MAX_CLUSTERS_ASKED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chooser {
    /// It takes nothing from a cluster that still runs elsewhere.
    Init,
    Person,
}

pub struct Listing {
    pub(super) asked_with: ClusterHints,
    pub ownership: Ownership,
    /// The freshest first, and other clusters' last. Neither a name nor a clock can skew the order.
    pub entries: Vec<Entry>,
    /// The file that shows that this cluster has used the store, and how far it had got.
    pub trace: Option<(String, History)>,
}

/// The best snapshot of a store, and why each one that might have been better was passed over.
pub struct Freshest {
    pub opened: Option<Opened>,
    pub skipped: Vec<String>,
}

impl Catalog {
    pub fn listing(&mut self, hints: ClusterHints, chooser: Chooser) -> Result<Listing> {
        let timelines = self.timelines()?;
        if let Some(named) = &hints.timeline {
            let is_there = timelines.iter().any(|timeline| timeline.id() == *named);
            ensure!(
                is_there,
                "{} has no timeline {named:?}; `etcd-init snapshot list` shows them",
                self.store.location
            );
        }
        let mut entries = self.entries()?;
        let snapshots: Vec<_> = entries.iter().map(Entry::provenance).collect();
        let has_record = |id: &str| timelines.iter().any(|timeline| timeline.id() == id);
        let untagged: Vec<_> =
            snapshots.iter().flatten().filter(|one| !one.timeline.is_some_and(has_record)).copied().collect();
        let liveness =
            |timeline: &Timeline| if chooser == Chooser::Init { self.liveness(timeline) } else { Liveness::Gone };
        let mut ownership = Ownership::of(hints.clone(), timelines, &untagged, liveness);

        if chooser == Chooser::Init && !ownership.has_clue {
            let mut asked = Vec::new();
            for snapshot in untagged.iter().rev() {
                if asked.len() < MAX_CLUSTERS_ASKED && !asked.contains(&snapshot.peer_urls) {
                    asked.push(snapshot.peer_urls);
                    ownership.strangers_ids.extend(self.running_at(snapshot.peer_urls, &snapshot.history.ids));
                }
            }
        }
        // The marker is that of whoever saved last. So it counts only where no clue speaks against it.
        let fits = |marked: &History| {
            let mut fitting = untagged.iter().filter(|snapshot| ownership.hints.fit(snapshot) > 0);
            !ownership.has_clue
                || marked.is_related_to(&ownership.hints.ids)
                || fitting.any(|snapshot| marked.is_related_to(&snapshot.history.ids))
        };
        let marked = self.store.marker()?.map(|marker| marker.history());
        let marked = marked.filter(|marked| fits(marked) && !ownership.is_strangers(&marked.ids));
        ownership.hints.ids.extend(marked.iter().flat_map(|marked| marked.ids.clone()));
        let mut trace = marked.map(|marked| (self.store.location.join(name::MARKER).to_string(), marked));
        if let Some(tip) = &ownership.tip {
            let record = self.store.location.join(&name::timeline(&tip.id())).to_string();
            trace.get_or_insert((record, History::default())).1.cover(&tip.history);
        }

        let standings = ownership.standings(&snapshots);
        entries.iter_mut().zip(standings).for_each(|(entry, standing)| entry.standing = standing);
        entries.sort_by_cached_key(|entry| {
            let place = entry.provenance().map(|snapshot| {
                let branch = ownership.timeline_of(&snapshot).map_or(0, |timeline| timeline.branch);
                (snapshot.history.generation, branch, snapshot.history.revision)
            });
            let index = entry.metadata.as_ref().map(|metadata| metadata.index);
            (entry.standing == Standing::Foreign, Reverse((place, index, entry.item.time(), entry.item.modified)))
        });
        Ok(Listing { asked_with: hints, ownership, entries, trace })
    }

    /// Opens the freshest of the live snapshots that verify. An error means that one which cannot be read might be
    /// fresher.
    pub fn freshest(&mut self, listing: &Listing) -> Result<Freshest> {
        self.first_that_verifies(listing, |entry| entry.standing == Standing::Live)
    }

    /// `is_wanted` is asked again once a snapshot is open, as a sidecar understates its revision.
    pub(super) fn first_that_verifies(
        &mut self,
        listing: &Listing,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Freshest> {
        listing.check_is_clear()?;
        let location = self.store.location.clone();
        let name = |entry: &Entry| location.join(&entry.item.name);
        let mut skipped = Vec::new();
        for entry in listing.entries.iter().filter(|entry| !is_wanted(entry)) {
            match entry.standing {
                Standing::Foreign => skipped.push(format!("{}: it is another cluster's", name(entry))),
                Standing::Abandoned => {
                    skipped.push(format!("{}: the cluster has since gone back to before it", name(entry)))
                }
                Standing::Live => {}
            }
        }
        let wanted = listing.entries.iter().filter(|entry| is_wanted(entry));
        let (unranked, ranked): (Vec<_>, Vec<_>) = wanted.partition(|entry| entry.metadata.is_none());
        for entry in unranked.into_iter().chain(ranked) {
            match self.open(entry) {
                Ok(opened) if is_wanted(&Entry { metadata: Some(opened.metadata.clone()), ..entry.clone() }) => {
                    return Ok(Freshest { opened: Some(opened), skipped });
                }
                Ok(_) => {}
                Err(Problem::Damaged(why)) => skipped.push(format!("{}: {why}", name(entry))),
                Err(problem) => bail!("{} cannot be read ({problem})", name(entry)),
            }
        }
        Ok(Freshest { opened: None, skipped })
    }
}

impl Listing {
    pub fn own_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.standing != Standing::Foreign)
    }

    pub fn timeline_of(&self, entry: &Entry) -> Option<&Timeline> {
        self.ownership.timeline_of(&entry.provenance()?)
    }

    fn check_is_clear(&self) -> Result<()> {
        let describe = |timeline: &Timeline| {
            let (urls, revision) = (timeline.peer_urls.join(" "), timeline.history.revision);
            format!(
                "{} (at {urls}, revision {revision}, last seen {})",
                timeline.id(),
                clock::rfc3339(timeline.seen_at / 1000)
            )
        };
        let rivals: Vec<_> = self.ownership.rivals.iter().map(describe).collect();
        ensure!(
            rivals.is_empty(),
            "several timelines could be this cluster's: {}; name one, as in `etcd-init snapshot restore --timeline ID`",
            rivals.join(", and ")
        );
        Ok(())
    }
}
