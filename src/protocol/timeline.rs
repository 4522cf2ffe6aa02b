//! A timeline is one unbroken history of one cluster. This decides which one a running cluster is on.

use super::History;
use super::retention::Provenance;
use super::url::share_address;

/// These bound lists that grow with each replacement, and each move, of a member.
const MAX_FORMER_IDS: usize = 4096;
const MAX_FORMER_URLS: usize = 64;

/// Times are Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    pub cluster_id: u64,
    /// How many timelines that cluster had before this one.
    pub branch: u32,
    /// With `index` and `term`, as far as it had got at `seen_at`.
    pub history: History,
    pub index: u64,
    pub term: u64,
    pub peer_urls: Vec<String>,
    pub former_urls: Vec<String>,
    pub parent: Option<Fork>,
    /// Every timeline that it took over from, however long ago.
    pub succeeds: Vec<Predecessor>,
    /// Snapshots that name no timeline, and are of a history that it has left.
    pub disowns: Vec<String>,
    pub began_at: i64,
    pub seen_at: i64,
    /// How often its leader renews `seen_at`. It is 0 where only saves do.
    pub heartbeat_seconds: u64,
    /// Set while it ships its log.
    pub window_seconds: Option<u64>,
    /// Its `index` when it began to ship. A base may take minutes to arrive, and only a log that starts here surely
    /// continues it.
    pub ships_after: Option<u64>,
}

/// Where a timeline left its parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fork {
    pub timeline: String,
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub timeline: String,
    /// Its own `seen_at` then, which shows whether it has grown since. `None` where it cannot: it was this very cluster.
    pub seen_at: Option<i64>,
}

/// The copy that a cluster was founded from. An empty founding has revision 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seed {
    pub generation: u32,
    pub revision: u64,
    /// The members that it has or had, as its timeline may know only those that have since been replaced. A db that a
    /// log was replayed on has none left.
    pub member_ids: Vec<u64>,
}

/// A cluster, as a voter with quorum has it.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub cluster_id: u64,
    pub history: History,
    pub index: u64,
    pub term: u64,
    pub peer_urls: Vec<String>,
    /// The first release did not record it.
    pub seed: Option<Seed>,
}

/// What a store held before the cluster was asked.
#[derive(Default)]
pub struct StoreContents<'a> {
    pub timelines: &'a [Timeline],
    pub snapshots: &'a [Provenance<'a>],
    /// The last index in the log of the cluster's `current` timeline.
    pub log_index: u64,
    /// The cluster's own log has another entry at that index.
    pub log_differs: bool,
    /// That timeline is at other addresses, where its cluster answers. So this one runs on a copy of its data.
    pub original_runs: bool,
}

pub enum Placement {
    Continues(Timeline),
    Begins(Timeline),
    /// The store is ahead of the cluster, or on another branch.
    Supersedes(Timeline),
}

impl Timeline {
    /// A founding's cluster id is random. Members that begin a timeline at the same moment agree on its name.
    pub fn id(&self) -> String {
        format!("{:016x}-{}", self.cluster_id, self.branch)
    }

    pub fn set_window(&mut self, seconds: Option<u64>) {
        self.window_seconds = seconds;
        self.ships_after = seconds.map(|_| self.ships_after.unwrap_or(self.index));
    }

    /// Whether this one took over from `other`, which has not grown since.
    pub fn has_ended(&self, other: &Self) -> bool {
        let is_still = |then: i64| rule!(a_timeline_that_grew_has_not_ended, then == other.seen_at, without: true);
        self.succeeds.iter().any(|earlier| earlier.timeline == other.id() && earlier.seen_at.is_none_or(is_still))
    }

    pub fn was_ever_at(&self, urls: &[String]) -> bool {
        share_address(&self.peer_urls, urls) || share_address(&self.former_urls, urls)
    }
}

impl Running {
    /// The timeline that this cluster was last on.
    pub fn current<'a>(&self, timelines: &'a [Timeline]) -> Option<&'a Timeline> {
        let own = timelines.iter().filter(|timeline| timeline.cluster_id == self.cluster_id);
        let is_superseded = |one: &Timeline| {
            let mut predecessors = timelines.iter().flat_map(|later| &later.succeeds);
            predecessors.any(|earlier| earlier.timeline == one.id() && earlier.seen_at.is_none())
        };
        own.filter(|one| !is_superseded(one))
            .max_by_key(|one| (share_address(&one.peer_urls, &self.peer_urls), one.branch))
    }

    /// Hazard: every volume goes back in time. What the store has from before outranks all that the cluster saves, and a
    /// recovery brings back the history that was abandoned.
    /// Rule: a cluster that finds its store ahead of it, or on another branch, begins a timeline that supersedes that one.
    /// Enough: the store was read first, and holds only what was committed, so an unbroken cluster is never behind it.
    /// One that has overtaken it unseen saves what outranks the old anyway.
    pub fn place(&self, store: &StoreContents, now: i64) -> Placement {
        let Some(current) = self.current(store.timelines) else {
            return Placement::Begins(self.begin(store, self.founding_fork(store.timelines), None, now));
        };
        let fork = Some(Fork { timeline: current.id(), revision: self.history.revision });
        if store.original_runs {
            return Placement::Begins(self.begin(store, fork, None, now));
        }
        let is_broken = self.is_behind(current, store) || store.log_differs;
        if rule!(a_cluster_behind_its_store_begins_a_timeline, is_broken, without: false) {
            return Placement::Supersedes(self.begin(store, fork, Some(current), now));
        }
        Placement::Continues(self.renew(current.clone(), now))
    }

    /// `timeline`, as far as this cluster has taken it.
    pub fn renew(&self, mut timeline: Timeline, now: i64) -> Timeline {
        timeline.former_urls.append(&mut timeline.peer_urls);
        timeline.former_urls.retain(|url| !self.peer_urls.contains(url));
        timeline.former_urls.drain(..timeline.former_urls.len().saturating_sub(MAX_FORMER_URLS));
        let mut history = self.history.clone();
        timeline.history.ids.truncate(MAX_FORMER_IDS);
        history.cover(&History { ids: std::mem::take(&mut timeline.history.ids), ..History::default() });
        let (index, term, peer_urls) = (self.index, self.term, self.peer_urls.clone());
        Timeline { history, index, term, peer_urls, seen_at: now.max(timeline.seen_at + 1), ..timeline }
    }

    fn is_behind(&self, current: &Timeline, store: &StoreContents) -> bool {
        let id = current.id();
        let is_own = |snapshot: &&Provenance| match snapshot.timeline {
            Some(timeline) => timeline == id,
            None => {
                self.is_generation_of(snapshot, self.history.generation)
                    && share_address(snapshot.peer_urls, &self.peer_urls)
                    && !current.disowns.iter().any(|name| name == snapshot.name)
            }
        };
        let revisions = store.snapshots.iter().filter(is_own).map(|snapshot| snapshot.history.revision);
        revisions.chain([current.history.revision]).any(|revision| revision > self.history.revision)
            || current.index.max(store.log_index) > self.index
            || current.term > self.term
    }

    fn is_generation_of(&self, snapshot: &Provenance, generation: u32) -> bool {
        snapshot.history.generation == generation && snapshot.history.is_related_to(&self.history.ids)
    }

    fn founding_fork(&self, timelines: &[Timeline]) -> Option<Fork> {
        let unknown =
            Seed { generation: self.history.generation.checked_sub(1)?, revision: u64::MAX, member_ids: Vec::new() };
        let seed = Some(self.seed.as_ref().unwrap_or(&unknown)).filter(|seed| seed.revision > 0)?;
        let is_candidate = |one: &&Timeline| {
            let is_its = match seed.member_ids.as_slice() {
                [] => self.history.ids.contains(&one.cluster_id),
                ids => one.history.is_related_to(ids),
            };
            is_its && one.history.generation == seed.generation
        };
        let parent =
            timelines.iter().filter(is_candidate).max_by_key(|one| (one.was_ever_at(&self.peer_urls), one.branch))?;
        Some(Fork { timeline: parent.id(), revision: seed.revision })
    }

    fn begin(&self, store: &StoreContents, parent: Option<Fork>, superseded: Option<&Timeline>, now: i64) -> Timeline {
        let same_cluster = store.timelines.iter().filter(|one| one.cluster_id == self.cluster_id);
        let predecessor = |one: &Timeline| match superseded {
            Some(last) if last == one => Some(Predecessor { timeline: one.id(), seen_at: None }),
            // To go back in time ends no other cluster, such as a clone of this one.
            Some(last) => last.succeeds.iter().find(|earlier| earlier.timeline == one.id()).cloned(),
            None => {
                let is_earlier =
                    one.history.is_related_to(&self.history.ids) || share_address(&one.peer_urls, &self.peer_urls);
                is_earlier.then(|| Predecessor { timeline: one.id(), seen_at: Some(one.seen_at) })
            }
        };
        let parent_record =
            store.timelines.iter().find(|one| parent.as_ref().is_some_and(|fork| fork.timeline == one.id()));
        let is_left = |snapshot: &&Provenance| {
            let is_past = |generation, revision| {
                self.is_generation_of(snapshot, generation) && snapshot.history.revision > revision
            };
            snapshot.timeline.is_none()
                && (is_past(self.history.generation, self.history.revision)
                    || self.seed.as_ref().is_some_and(|seed| is_past(seed.generation, seed.revision))
                    || parent_record.is_some_and(|parent| parent.disowns.iter().any(|name| name == snapshot.name)))
        };
        let timeline = Timeline {
            cluster_id: self.cluster_id,
            branch: same_cluster.map(|one| one.branch + 1).max().unwrap_or(0),
            parent,
            succeeds: store.timelines.iter().filter_map(predecessor).collect(),
            disowns: store.snapshots.iter().filter(is_left).map(|snapshot| snapshot.name.to_owned()).collect(),
            began_at: now,
            ships_after: None,
            ..superseded.cloned().unwrap_or_default()
        };
        self.renew(timeline, now)
    }
}
