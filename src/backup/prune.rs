//! Deletes this cluster's snapshots past the retention, and never the last good one.

use anyhow::{Context, Result, bail};

use super::{Catalog, Entry, Item, Problem, Saved, name};
use crate::protocol::retention::{ClusterHints, Provenance, Retention};

#[derive(Default)]
pub struct Pruned {
    pub kept: Vec<Item>,
    pub expired: Vec<Item>,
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
        self.learn_unknown(hints)?;
        let good = match just_saved {
            Some(name) => Some(name.to_owned()),
            None => self.freshest_good_name(hints)?,
        };
        let entries: Vec<_> = self.entries(hints)?.into_iter().filter(counts_for_retention).collect();
        let own = entries.iter().find(|entry| Some(&entry.item.name) == good.as_ref()).and_then(provenance);
        let may_prune = |entry: &&Entry| own.zip(provenance(entry)).is_none_or(|(own, other)| own.may_prune(&other));
        let items: Vec<_> = entries.iter().filter(may_prune).map(|entry| entry.item.clone()).collect();
        let times: Vec<_> = items.iter().map(Item::time).collect();
        let verified = good.and_then(|good| items.iter().position(|item| item.name == good));
        let mut pruned = Pruned::default();
        for (item, stays) in items.into_iter().zip(retention.keeps(&times, verified)) {
            if stays { pruned.kept.push(item) } else { pruned.expired.push(item) }
        }
        Ok(pruned)
    }

    /// Reads snapshots, freshest first, until one is known to be whole.
    fn freshest_good_name(&mut self, hints: &ClusterHints) -> Result<Option<String>> {
        for entry in self.entries(hints)?.into_iter().filter(counts_for_retention) {
            match self.check_whole(&entry) {
                Ok(()) | Err(Problem::Locked { is_intact: true }) => return Ok(Some(entry.item.name)),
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
        let hints = ClusterHints { ids: saved.metadata.history.ids.clone(), ..ClusterHints::default() };
        let plan = self.plan_pruning(retention, &hints, Some(&saved.item.name));
        let pruned = plan.and_then(|plan| self.prune(&plan, &hints).map(|()| plan));
        pruned.context("the snapshot is saved, but older ones cannot be pruned")
    }

    pub fn prune(&mut self, plan: &Pruned, hints: &ClusterHints) -> Result<()> {
        for item in &plan.expired {
            // A snapshot with no sidecar is still a snapshot. The reverse would stay for ever.
            self.store.delete(&name::sidecar(&item.name))?;
            self.store.delete(&item.name)?;
        }
        // Another tool's files get sidecars, so that none has to be read again.
        for entry in self.entries(hints)?.iter().filter(|entry| !entry.has_sidecar && plan.kept.contains(&entry.item)) {
            if let Some(metadata) = &entry.metadata {
                self.store.write_sidecar(&entry.item, metadata)?;
            }
        }
        Ok(())
    }
}

fn provenance(entry: &Entry) -> Option<Provenance<'_>> {
    Some(entry.metadata.as_ref()?.provenance())
}

fn counts_for_retention(entry: &Entry) -> bool {
    entry.metadata.is_some() && !entry.is_foreign && !matches!(entry.problem, Some(Problem::Damaged(_)))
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
