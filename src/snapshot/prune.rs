//! Deletes this cluster's snapshots past the retention, and never the last good one.

use anyhow::{Result, bail};

use super::{Catalog, Clues, Entry, Item, Problem, name};
use crate::settings::Retention;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The epoch was a Thursday, and weeks start on Monday.
const WEEK_OFFSET: i64 = 3 * DAY;

#[derive(Default)]
pub struct Pruned {
    pub kept: Vec<Item>,
    pub expired: Vec<Item>,
}

impl Catalog {
    /// Changes nothing. Files that are damaged, foreign or unknown are neither counted nor listed.
    /// `just_saved` is known to be good, which saves reading one.
    pub fn plan_pruning(&mut self, retention: Retention, clues: &Clues, just_saved: Option<&str>) -> Result<Pruned> {
        self.learn_unknown(clues)?;
        let ours = |entry: &Entry| {
            entry.facts.is_some() && !entry.is_foreign && !matches!(entry.problem, Some(Problem::Damaged(_)))
        };
        let mut good = just_saved.map(str::to_owned);
        for entry in self.entries(clues)?.iter().filter(|entry| just_saved.is_none() && ours(entry)) {
            match self.open(entry) {
                Ok(_) | Err(Problem::Locked { is_intact: true }) => good = Some(entry.item.name.clone()),
                Err(Problem::Damaged(_)) => continue,
                Err(problem) => {
                    bail!("cannot tell that {} is good ({problem}), so nothing is deleted", entry.item.name)
                }
            }
            break;
        }
        let items: Vec<_> = self.entries(clues)?.into_iter().filter(ours).map(|entry| entry.item).collect();
        let stays = retained(retention, &items.iter().map(Item::time).collect::<Vec<_>>());
        let mut pruned = Pruned::default();
        for (item, stays) in items.into_iter().zip(stays) {
            let stays = stays || good.as_ref().is_none_or(|good| *good == item.name);
            if stays { &mut pruned.kept } else { &mut pruned.expired }.push(item);
        }
        Ok(pruned)
    }

    pub fn prune(&mut self, plan: &Pruned, clues: &Clues) -> Result<()> {
        for item in &plan.expired {
            // A snapshot with no sidecar is still a snapshot. The reverse would stay for ever.
            self.store.delete(&name::sidecar(&item.name))?;
            self.store.delete(&item.name)?;
        }
        // So that no file of another tool's has to be read again.
        for entry in self.entries(clues)?.iter().filter(|entry| !entry.has_sidecar && plan.kept.contains(&entry.item)) {
            entry.facts.iter().try_for_each(|facts| self.store.write_sidecar(&entry.item, facts))?;
        }
        Ok(())
    }
}

/// `times` are freshest first. Each tier keeps the freshest of so many hours, days or weeks that
/// have one, so a pause in saving expires nothing.
fn retained(retention: Retention, times: &[i64]) -> Vec<bool> {
    let mut stays: Vec<_> = (0..times.len() as u64).map(|place| place <= retention.older).collect();
    for (count, length, offset) in
        [(retention.hourly, HOUR, 0), (retention.daily, DAY, 0), (retention.weekly, 7 * DAY, WEEK_OFFSET)]
    {
        let mut periods = Vec::new();
        for (time, stays) in times.iter().zip(&mut stays) {
            let period = time.saturating_add(offset).div_euclid(length);
            if (periods.len() as u64) < count && !periods.contains(&period) {
                periods.push(period);
                *stays = true;
            }
        }
    }
    stays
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
        let kept = |retention| {
            retained(retention, &times).iter().map(|stays| if *stays { 'x' } else { '.' }).collect::<String>()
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
