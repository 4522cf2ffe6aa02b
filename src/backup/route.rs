//! The way to a moment: which snapshot to start from, and which log takes it on from there.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::{Catalog, Entry, Freshest, Listing, Opened};
use crate::config::Location;
use crate::protocol::ownership::Standing;
use crate::protocol::segments::{self, Segment};
use crate::protocol::timeline::Timeline;
use crate::util::clock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    End,
    /// Unix milliseconds.
    Time(i64),
    Revision(u64),
}

#[derive(Clone)]
pub struct Route {
    pub store: Location,
    pub base: Opened,
    pub log: Option<LogRoute>,
    /// Says what the store has beyond a hole, which this route cannot reach.
    pub hole: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct LogRoute {
    pub timeline: String,
    pub cluster_id: u64,
    pub end: Segment,
    pub stop: Moment,
    /// Of the files between the base and the end.
    pub bytes: u64,
}

/// How far the log takes one snapshot.
#[derive(Clone, Default)]
pub struct Reach {
    pub end: Option<Segment>,
    /// At the last checkpoint on the way, or 0.
    pub revision: u64,
    bytes: u64,
    /// Where the log goes on, after a hole.
    pub resumes: Option<Segment>,
}

impl Reach {
    fn of(entry: &Entry, segments: &[Segment]) -> Self {
        let index = entry.as_base().index;
        let chain = segments::chain(segments, index);
        let end = chain.last().map(|end| (*end).clone());
        let later = segments.iter().filter(|one| one.last > end.as_ref().map_or(index, |end| end.last));
        // A snapshot from before the log's start has no hole after it. Its log was never shipped, or has expired.
        let is_in_log = entry.is_base() || segments.iter().any(|one| one.first <= index + 1);
        Self {
            revision: chain.iter().map(|one| one.revision).max().unwrap_or(0),
            bytes: chain.iter().map(|one| one.bytes).sum(),
            resumes: later.min_by_key(|one| one.first).filter(|_| is_in_log).cloned(),
            end,
        }
    }

    /// The last moment that is sure, in Unix milliseconds.
    pub fn until(&self, entry: &Entry) -> i64 {
        self.end.as_ref().map_or(0, |end| end.to_time).max(entry.taken_by())
    }

    pub fn hole(&self, entry: &Entry) -> Option<String> {
        let resumes = self.resumes.as_ref()?;
        let first = self.end.as_ref().map_or(entry.as_base().index, |end| end.last) + 1;
        let [from, to] = [self.until(entry), resumes.from_time].map(clock::rfc3339_ms);
        Some(format!("the log has a hole from {from} to {to}: entries {first} to {} are missing", resumes.first - 1))
    }
}

impl Route {
    pub fn label(&self) -> String {
        let base = self.store.join(&self.base.item.name);
        if self.log.is_some() { format!("{base} and its log") } else { base.to_string() }
    }
}

impl Catalog {
    /// For each of the listing's entries.
    pub fn reaches(&self, listing: &Listing) -> Result<Vec<Reach>> {
        let mut logs = HashMap::new();
        let mut reaches = Vec::new();
        for entry in &listing.entries {
            let Some(id) = listing.timeline_of(entry).filter(|_| !entry.is_damaged()).map(Timeline::id) else {
                reaches.push(Reach::default());
                continue;
            };
            if !logs.contains_key(&id) {
                logs.insert(id.clone(), self.store.segments(&id)?);
            }
            reaches.push(Reach::of(entry, &logs[&id]));
        }
        Ok(reaches)
    }

    /// The route to the end is one that a recovery takes. Any other moment may lie in a history that was abandoned.
    /// Also gives why each snapshot that might have been better was passed over.
    pub fn route(&mut self, listing: &Listing, moment: Moment) -> Result<(Option<Route>, Vec<String>)> {
        let is_before = |entry: &Entry| match (moment, &entry.metadata) {
            (Moment::Time(time), _) => entry.taken_by() <= time,
            (Moment::Revision(revision), Some(metadata)) => metadata.history.revision <= revision,
            _ => true,
        };
        let Freshest { opened, skipped } = match moment {
            Moment::End => self.freshest(listing)?,
            _ => self.first_that_verifies(listing, |entry| entry.standing != Standing::Foreign && is_before(entry))?,
        };
        Ok((opened.map(|base| self.route_from(listing, base, moment)).transpose()?, skipped))
    }

    pub fn route_from(&self, listing: &Listing, base: Opened, moment: Moment) -> Result<Route> {
        let listed =
            listing.entries.iter().find(|entry| entry.item.name == base.item.name).context("its snapshot is gone")?;
        let entry = Entry { metadata: Some(base.metadata.clone()), ..listed.clone() };
        let mut route = Route { store: self.store.location.clone(), base, log: None, hole: None };
        let Some(timeline) = listing.timeline_of(&entry) else { return Ok(route) };
        let reach = Reach::of(&entry, &self.store.segments(&timeline.id())?);
        route.hole = reach.hole(&entry);
        if let (Moment::Time(time), Some(hole)) = (moment, route.hole.take_if(|_| matches!(moment, Moment::Time(_))))
            && time > reach.until(&entry)
        {
            bail!(
                "{} cannot be restored, as {hole}. Name a time before that, or after the next snapshot",
                clock::rfc3339_ms(time)
            );
        }
        let line = listing.ownership.line();
        let fork = line.iter().find(|(one, limit)| *one == timeline && *limit < u64::MAX).map(|(_, limit)| *limit);
        let stop = fork.filter(|_| moment == Moment::End).map_or(moment, Moment::Revision);
        let is_there = stop == Moment::Revision(route.base.metadata.history.revision);
        let (timeline, cluster_id) = (timeline.id(), timeline.cluster_id);
        route.log =
            reach.end.filter(|_| !is_there).map(|end| LogRoute { timeline, cluster_id, end, stop, bytes: reach.bytes });
        Ok(route)
    }
}
