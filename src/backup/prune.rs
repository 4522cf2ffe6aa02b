//! Deletes this cluster's snapshots past the retention, and its log past the window. The last good snapshot stays.

use anyhow::{Context, Result, bail};

use super::{Catalog, Chooser, Entry, Item, Listing, Problem, Saved, name};
use crate::protocol::ownership::Standing;
use crate::protocol::retention::{ClusterHints, Retention};
use crate::protocol::segments::{self, Window};
use crate::protocol::timeline::Timeline;
use crate::util::clock;

/// Longer than any save takes, from the time in its name.
const SIDECAR_GRACE_SECONDS: i64 = 3600;

#[derive(Default)]
pub struct Pruned {
    pub kept: Vec<Item>,
    pub expired: Vec<Item>,
    /// By their paths in the store.
    pub expired_segments: Vec<String>,
    /// Those that have nothing left.
    expired_timelines: Vec<String>,
}

impl Catalog {
    /// Changes nothing. Files that are damaged, foreign or unknown are neither counted nor listed.
    /// `just_saved` is known to be good, which saves reading one.
    pub fn plan_pruning(
        &mut self,
        retention: Retention,
        hints: &ClusterHints,
        just_saved: Option<&str>,
    ) -> Result<Pruned> {
        self.learn_unknown()?;
        let good = match just_saved {
            Some(name) => Some(name.to_owned()),
            None => self.freshest_good_name(hints)?,
        };
        let listing = self.listing(hints.clone(), Chooser::Init)?;
        let ownership = &listing.ownership;
        let own =
            listing.entries.iter().find(|entry| Some(&entry.item.name) == good.as_ref()).and_then(Entry::provenance);
        let may_prune = |entry: &&Entry| match entry.tag().and_then(|tag| ownership.timeline(&tag.timeline)) {
            Some(timeline) => ownership.may_prune(timeline),
            None => own.zip(entry.provenance()).is_none_or(|(own, other)| ownership.may_prune_untagged(&other, &own)),
        };
        let entries: Vec<_> = listing.own_entries().filter(counts_for_retention).filter(may_prune).collect();
        let times: Vec<_> = entries.iter().map(|entry| entry.item.time()).collect();
        let verified = good.as_ref().and_then(|good| entries.iter().position(|entry| entry.item.name == *good));
        let by_retention = retention.keeps(&times, verified);

        let window = ownership.tip.as_ref().and_then(|tip| tip.window_seconds).map(Window::of);
        let mut bases: Vec<_> = entries.iter().zip(&by_retention).filter(|(entry, _)| entry.is_base()).collect();
        let mut is_needed = match window {
            Some(window) => {
                window.keeps(&bases.iter().map(|(entry, _)| entry.as_base()).collect::<Vec<_>>(), clock::now_ms())
            }
            None => bases.iter().map(|(_, stays)| **stays).collect(),
        }
        .into_iter();
        bases.retain(|_| is_needed.next() == Some(true));
        let bases: Vec<_> = bases.into_iter().map(|(entry, _)| *entry).collect();

        let (pins, mut pruned) = (self.store.pins()?, Pruned::default());
        for (entry, &stays) in entries.iter().zip(&by_retention) {
            let stays = stays || pins.contains(&entry.item.name) || bases.iter().any(|base| base.item == entry.item);
            if stays { pruned.kept.push(entry.item.clone()) } else { pruned.expired.push(entry.item.clone()) }
        }
        if verified.is_some() {
            self.plan_log_pruning(&listing, &bases, &mut pruned)?;
        }
        Ok(pruned)
    }

    fn plan_log_pruning(&self, listing: &Listing, bases: &[&Entry], pruned: &mut Pruned) -> Result<()> {
        let ownership = &listing.ownership;
        let is_of = |entry: &Entry, timeline: &Timeline| entry.tag().is_some_and(|tag| tag.timeline == timeline.id());
        for timeline in ownership.family().into_iter().rev().filter(|timeline| ownership.may_prune(timeline)) {
            let (id, is_tip) = (timeline.id(), Some(timeline) == ownership.tip.as_ref());
            let its_entries = || listing.entries.iter().filter(|entry| is_of(entry, timeline));
            if timeline.window_seconds.is_some() || its_entries().any(Entry::is_base) {
                let bases: Vec<_> =
                    bases.iter().filter(|entry| is_of(entry, timeline)).map(|entry| entry.as_base()).collect();
                let segments = self.store.segments(&id)?;
                let expired = segments::expired(&segments, &bases, is_tip && timeline.window_seconds.is_some());
                pruned
                    .expired_segments
                    .extend(expired.iter().map(|one| format!("{}/{}", name::log_folder(&id), one.name)));
            }
            // A record links its child to its own parent, so the oldest goes first.
            let links = timeline.parent.as_ref().is_some_and(|fork| {
                ownership.timeline(&fork.timeline).is_some_and(|parent| ownership.may_prune(parent))
                    && !pruned.expired_timelines.contains(&fork.timeline)
            });
            if !is_tip && !links && its_entries().all(|entry| pruned.expired.contains(&entry.item)) {
                pruned.expired_timelines.push(id);
            }
        }
        Ok(())
    }

    /// Reads snapshots, freshest first, until one is known to be whole.
    fn freshest_good_name(&mut self, hints: &ClusterHints) -> Result<Option<String>> {
        let listing = self.listing(hints.clone(), Chooser::Init)?;
        for entry in listing.entries.iter().filter(counts_for_retention).filter(|it| it.standing == Standing::Live) {
            match self.check_whole(entry) {
                Ok(()) | Err(Problem::Locked { is_intact: true }) => return Ok(Some(entry.item.name.clone())),
                Err(Problem::Damaged(_)) => {}
                Err(problem) => {
                    bail!("cannot tell that {} is good ({problem}), so nothing is deleted", entry.item.name)
                }
            }
        }
        Ok(None)
    }

    /// Applies the retention to the cluster that `saved` is from.
    pub fn prune_after(&mut self, saved: &Saved, retention: Retention) -> Result<Pruned> {
        let timeline = saved.metadata.tag.as_ref().map(|tag| tag.timeline.clone());
        let hints = ClusterHints { ids: saved.metadata.history.ids.clone(), timeline, ..ClusterHints::default() };
        let plan = self.plan_pruning(retention, &hints, Some(&saved.item.name));
        let pruned = plan.and_then(|plan| self.prune(&plan).map(|()| plan));
        pruned.context("the snapshot is saved, but older ones cannot be pruned")
    }

    /// A kill at any step leaves what the next prune finds again, and a log with no hole after a base that stays.
    pub fn prune(&mut self, plan: &Pruned) -> Result<()> {
        self.close();
        for path in &plan.expired_segments {
            self.store.delete(path)?;
        }
        for item in &plan.expired {
            // A snapshot with no sidecar is still a snapshot. The reverse would stay for ever.
            self.store.delete(&name::sidecar(&item.name))?;
            self.store.delete(&item.name)?;
        }
        for id in &plan.expired_timelines {
            self.store.delete(&name::drill(id))?;
            self.store.delete(&name::timeline(id))?;
        }
        // Another tool's files get sidecars, so that none has to be read again. One that is new may be about to get its own.
        let is_settled =
            |item: &Item| !name::is_by_init(&item.name) || clock::now() - item.time() > SIDECAR_GRACE_SECONDS;
        for entry in self.entries()?.iter().filter(|entry| !entry.has_sidecar && plan.kept.contains(&entry.item)) {
            if let Some(metadata) = entry.metadata.as_ref().filter(|_| is_settled(&entry.item)) {
                self.store.write_sidecar(&entry.item, metadata)?;
            }
        }
        Ok(())
    }
}

fn counts_for_retention(entry: &&Entry) -> bool {
    entry.metadata.is_some() && !entry.is_damaged()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tier_keeps_the_freshest_of_its_periods() {
        let names = [
            "db-2026-03-10_12-30",
            "db-2026-03-10_12-00",
            "db-2026-03-10_11-59",
            "db-2026-03-10_01-00",
            "db-2026-03-09_00-00", // a Monday
            "db-2026-03-08_23-59",
            "db-2026-03-02_00-00",
            "db-2025-01-01_00-00",
        ];
        let times = names.map(|name| name::time_in(name).unwrap());
        let kept = |retention: Retention| {
            retention.keeps(&times, Some(0)).iter().map(|stays| if *stays { 'x' } else { '.' }).collect::<String>()
        };
        let none = Retention::default();
        assert_eq!(kept(none), "x.......");
        assert_eq!(kept(Retention { older: 1, ..none }), "xx......");
        assert_eq!(kept(Retention { hourly: 3, ..none }), "x.xx....");
        assert_eq!(kept(Retention { daily: 3, ..none }), "x...xx..");
        assert_eq!(kept(Retention { weekly: 3, ..none }), "x....x.x");
        assert_eq!(kept(Retention { older: 1, hourly: 2, daily: 2, weekly: 2 }), "xxx.xx..");
    }
}
