//! The shipped log in a store: what is replayed of it, merged and deleted.

use super::{BOTH, Verdict, demand, sequences};
use crate::protocol::checkpoints::{Divergence, Pass};
use crate::protocol::segments::{self, Base, Segment, Window};

const ENTRIES: u64 = 5;

/// How far the entries after `index` follow each other.
fn true_reach<'a>(segments: impl Iterator<Item = &'a Segment> + Clone, index: u64) -> u64 {
    (index..).find(|at| !segments.clone().any(|one| (one.first..=one.last).contains(&(at + 1)))).unwrap()
}

/// Every store of up to three segments, which may overlap or leave holes, with a base at each index.
pub fn search_chains() -> Verdict {
    let spans = (1..=ENTRIES)
        .flat_map(|first| (first..=ENTRIES).map(move |last| Segment { first, last, ..Segment::default() }));
    let (spans, mut has_deleted, mut has_merged): (Vec<_>, _, _) = (spans.collect(), false, false);
    for store in (0..=3).flat_map(|count| sequences(&spans, count)) {
        for index in 0..=ENTRIES {
            let reach = segments::chain(&store, index).last().map_or(index, |end| end.last);
            demand!(reach == true_reach(store.iter(), index), "from {index}, {store:?} are taken to reach {reach}");

            let expired = segments::expired(&store, &[Base { index, time: 0 }], true);
            let left = store.iter().filter(|one| !expired.contains(one));
            demand!(
                true_reach(left, index) == reach,
                "deleting {expired:?} of {store:?} costs a base at {index} its log"
            );
            has_deleted |= !expired.is_empty();
        }
        for group in Window::of(600).merges(&store, i64::MAX) {
            let last = group.iter().map(|one| one.last).max();
            demand!(
                Some(true_reach(group.iter().copied(), group[0].first - 1)) == last,
                "{group:?} are merged over a hole"
            );
            has_merged = true;
        }
    }
    demand!(has_deleted && has_merged, "nothing is ever deleted, or merged");
    Ok(())
}

/// The hazard is a moment in the window that had a base before it, and has none after a prune.
pub fn search_windows() -> Verdict {
    const NOW: i64 = 6;
    let mut has_deleted = false;
    for has_base in sequences(&BOTH, NOW as usize) {
        let bases: Vec<_> =
            (0..NOW).rev().filter(|time| has_base[*time as usize]).map(|time| Base { index: 0, time }).collect();
        for milliseconds in 1..NOW {
            let stays = Window { milliseconds }.keeps(&bases, NOW);
            for moment in NOW - milliseconds..NOW {
                let newest_before = bases.iter().position(|base| base.time <= moment);
                demand!(
                    newest_before.is_none_or(|place| stays[place]),
                    "{stays:?} of {bases:?} lose the moment {moment}"
                );
            }
            has_deleted |= stays.contains(&false);
        }
    }
    demand!(has_deleted, "no base ever goes");
    Ok(())
}

/// Each entry has a checkpoint, and all from some entry on fail. The result must end just before that one.
pub fn search_divergences() -> Verdict {
    const LENGTH: u64 = 140;
    for (first_wrong, batch) in (1..=LENGTH).flat_map(|index| [1, 7, 1000].map(|batch| (index, batch))) {
        let (mut pass, mut passes) = (Pass::QUICK, 0);
        let reached = loop {
            passes += 1;
            let (end, mut last_held, mut looks) = (LENGTH.min(pass.ends_at), 0, 0);
            let failed = (1..=end).find(|&index| {
                let is_looked_at = pass.looks_at(index, looks) || index % batch == 0 || index == end;
                if is_looked_at && index < first_wrong {
                    (last_held, looks) = (index, looks + 1);
                }
                is_looked_at && index >= first_wrong
            });
            let Some(failed) = failed else { break end };
            let Some(next) = pass.after(Divergence { last_held, has_skipped: failed > last_held + 1 }) else {
                break failed;
            };
            demand!(passes < 3, "it takes over three passes to find entry {first_wrong}");
            pass = next;
        };
        demand!(
            reached == first_wrong - 1,
            "it ends at {reached}, where entry {first_wrong} is the first that is wrong"
        );
    }
    Ok(())
}
