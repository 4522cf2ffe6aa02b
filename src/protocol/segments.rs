//! The shipped log of one timeline: how far it reaches from a base, its holes, and what of it is merged or may go.
//!
//! Times are Unix milliseconds. They order nothing but what is kept.

use super::Source;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// A merge holds this much in memory.
const MAX_MERGED_BYTES: u64 = 4 << 20;
/// Each of these brings on a new base, which bounds the time of a replay.
const MAX_ENTRIES_PER_BASE: u64 = 1_000_000;
const MAX_BYTES_PER_BASE: u64 = 1 << 30;

/// One file of the log. Files may overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub name: String,
    pub bytes: u64,
    pub first: u64,
    pub last: u64,
    pub from_time: i64,
    pub to_time: i64,
    /// At its last checkpoint, or 0.
    pub revision: u64,
    pub link: Link,
}

/// Tells an entry from another history's at the same index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub term: u64,
    /// 0 for an entry that has none.
    pub request_id: u64,
}

/// A snapshot that the log is kept for.
#[derive(Clone, Copy, Debug)]
pub struct Base {
    pub index: u64,
    pub time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseNeed {
    First,
    Hole,
    OtherEtcd,
    LongLog,
}

impl Link {
    /// The term alone is not enough: `force-new-cluster` writes other entries in the same one.
    pub fn contradicts(self, other: Self) -> bool {
        let differ = |ours: u64, theirs: u64| ours != 0 && theirs != 0 && ours != theirs;
        differ(self.term, other.term) || differ(self.request_id, other.request_id)
    }
}

/// Those that have the entry after `index`, the one that reaches furthest first.
pub fn continuing(segments: &[Segment], index: u64) -> Vec<&Segment> {
    let mut found: Vec<_> = segments.iter().filter(|one| one.first <= index + 1 && index < one.last).collect();
    found.sort_by_key(|one| std::cmp::Reverse(one.last));
    found
}

/// The log in pieces with no hole in them, each in order.
pub fn runs(segments: &[Segment]) -> Vec<Vec<&Segment>> {
    let mut sorted: Vec<_> = segments.iter().collect();
    sorted.sort_by_key(|one| (one.first, std::cmp::Reverse(one.last)));
    let (mut runs, mut reach) = (Vec::<Vec<_>>::new(), 0);
    for segment in sorted {
        match runs.last_mut().filter(|_| rule!(a_log_ends_at_its_first_hole, segment.first <= reach + 1, without: true))
        {
            Some(run) => run.push(segment),
            None => runs.push(vec![segment]),
        }
        reach = reach.max(segment.last);
    }
    runs
}

/// What a base that holds the entries up to `index` can be taken on by. The one that reaches furthest is last.
///
/// Hazard: a replay goes on past entries that are missing, and makes data that never was.
/// Rule: it ends at the first hole. Enough: each entry is then applied to the very data that it was applied to before.
pub fn chain(segments: &[Segment], index: u64) -> Vec<&Segment> {
    let mut run = runs(segments).into_iter().find(|run| run.iter().any(|one| one.last > index)).unwrap_or_default();
    run.retain(|one| one.last > index);
    if run.iter().all(|one| one.first > index + 1) {
        return Vec::new();
    }
    run.sort_by_key(|one| one.last);
    run
}

/// Whether a recovery needs the shipped log, which ends at that term and index.
///
/// Hazard: the log is passed over for a survivor that lacks some of its writes.
/// Rule: only a sound survivor of the same cluster, whose own log reaches at least as far, stands in for it.
/// Enough: the shipped log ends in a committed entry, and such a survivor would win raft's election against it.
pub fn is_needed<'a>(cluster_id: u64, end: &Segment, mut survivors: impl Iterator<Item = &'a Source>) -> bool {
    let stands_in = |survivor: &Source| {
        let reaches = |index| (survivor.term, index) >= (end.link.term, end.last);
        let reaches = |index| rule!(only_a_survivor_that_reaches_as_far_spares_a_replay, reaches(index), without: true);
        !survivor.is_suspect && survivor.log.is_some_and(|log| log.cluster_id == cluster_id && reaches(log.last_index))
    };
    !survivors.any(stands_in)
}

/// How far back any moment can be restored.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub milliseconds: i64,
}

impl Window {
    pub fn of(seconds: u64) -> Self {
        Self { milliseconds: i64::try_from(seconds.saturating_mul(1000)).unwrap_or(i64::MAX) }
    }

    /// How often the log is looked after.
    pub fn period(self) -> i64 {
        (self.milliseconds / 10).min(MINUTE)
    }

    /// `newest` is the timeline's newest base.
    pub fn need_for_base(
        self,
        newest: Option<Base>,
        is_same_etcd: bool,
        segments: &[Segment],
        now: i64,
    ) -> Option<BaseNeed> {
        let Some(base) = newest else { return Some(BaseNeed::First) };
        let chain = chain(segments, base.index);
        let reach = chain.last().map_or(base.index, |end| end.last);
        let is_long = reach - base.index >= MAX_ENTRIES_PER_BASE
            || chain.iter().map(|one| one.bytes).sum::<u64>() >= MAX_BYTES_PER_BASE
            || (chain.iter().any(|one| one.to_time > base.time) && now - base.time >= (self.milliseconds / 2).min(DAY));
        if segments.iter().any(|one| one.last > reach) {
            Some(BaseNeed::Hole)
        } else if !is_same_etcd {
            Some(BaseNeed::OtherEtcd)
        } else {
            is_long.then_some(BaseNeed::LongLog)
        }
    }

    /// For each base of a cluster's timelines, the newest first, whether the window needs it.
    ///
    /// Hazard: the base that the window's first moments are replayed from is older than the window, and is deleted.
    /// Rule: the newest base before the window stays too.
    /// Enough: any later moment has that one, or one inside the window, as the newest before it.
    pub fn keeps(self, bases: &[Base], now: i64) -> Vec<bool> {
        let is_inside = |base: &Base| base.time > now.saturating_sub(self.milliseconds);
        let before =
            rule!(the_base_before_the_window_stays, bases.iter().position(|base| !is_inside(base)), without: None);
        bases.iter().enumerate().map(|(place, base)| is_inside(base) || Some(place) == before).collect()
    }

    /// Neighbours that are to become one file: those of one period that is over, and of one span of sixty that is.
    pub fn merges(self, segments: &[Segment], now: i64) -> Vec<Vec<&Segment>> {
        let slot = |segment: &Segment| {
            let is_over = |length: &i64| segment.to_time.div_euclid(*length) < now.div_euclid(*length);
            let length = [60 * self.period(), self.period()].into_iter().find(is_over)?;
            Some((length, segment.to_time.div_euclid(length)))
        };
        let mut groups = Vec::new();
        for run in runs(segments) {
            let (mut group, mut bytes, mut reach) = (Vec::<&Segment>::new(), 0, 0);
            for segment in run {
                let fits = bytes + segment.bytes <= MAX_MERGED_BYTES && segment.first <= reach + 1;
                if !(fits && slot(segment).is_some() && group.first().is_some_and(|first| slot(first) == slot(segment)))
                {
                    groups.push(std::mem::take(&mut group));
                    (bytes, reach) = (0, 0);
                }
                (bytes, reach) = (bytes + segment.bytes, reach.max(segment.last));
                group.push(segment);
            }
            groups.push(group);
        }
        groups.retain(|group| group.len() > 1);
        groups
    }
}

/// The segments that none of the bases which stay can use. `is_running` is for a timeline that is still shipped to.
///
/// Hazard: entries go that a base needs, or the last ones, from which shipping resumes.
/// Rule: only what the oldest base holds already is deleted, and a running timeline keeps its end.
/// Enough: a base is replayed from the entry after its own index.
pub fn expired<'a>(segments: &'a [Segment], bases: &[Base], is_running: bool) -> Vec<&'a Segment> {
    let oldest = bases.iter().map(|base| base.index).min().unwrap_or(if is_running { 0 } else { u64::MAX });
    let end = segments.iter().map(|one| one.last).max().filter(|_| is_running);
    let is_held =
        |one: &Segment| rule!(a_segment_that_a_base_needs_stays, one.last <= oldest, without: one.first <= oldest);
    segments.iter().filter(|one| is_held(one) && Some(one.last) != end).collect()
}
