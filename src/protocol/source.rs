//! The copies that a cluster can be founded from, and which of them is the freshest.

use std::cmp::Reverse;

/// What a member has found in one of the places where a copy could be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum SourceStatus {
    #[default]
    Nothing,
    /// It has not looked yet.
    Pending,
    /// It cannot tell what it has, and why.
    Unknown(String),
    /// It has something and none of it is usable, and why.
    Invalid(String),
    Ready(Source),
}

/// A snapshot, or a member's data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Source {
    pub label: String,
    pub history: History,
    /// The raft term of its last entry, or 0 where that is not known.
    pub term: u64,
    /// Set for data whose log was replayed.
    pub log: Option<Log>,
    /// It came from a member whose data differed from most voters'.
    pub is_suspect: bool,
    /// When it was last written, in Unix seconds. Clocks rank nothing: this is for people.
    pub written_at: i64,
    /// Why its member cannot restore it now. A log was then not replayed, and the revision is that of its db.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Log {
    pub cluster_id: u64,
    pub last_index: u64,
    /// What its db held before the replay. The entries after that may never have been committed.
    pub applied_revision: u64,
}

/// Where a copy stands, among all the clusters that recoveries have made from one another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct History {
    /// How many recoveries lie behind it.
    pub generation: u32,
    pub revision: u64,
    /// The ids of its cluster, its members and its ancestors, as far as they are known. A db does not hold its
    /// cluster's id, so members' ids stand in for it.
    pub ids: Vec<u64>,
}

impl History {
    pub fn is_related_to(&self, ids: &[u64]) -> bool {
        self.ids.iter().any(|id| ids.contains(id))
    }

    /// Widens this to reach as far as `other` does.
    pub fn cover(&mut self, other: &Self) {
        self.generation = self.generation.max(other.generation);
        self.revision = self.revision.max(other.revision);
        self.ids.extend(&other.ids);
        self.ids.sort_unstable();
        self.ids.dedup();
    }
}

impl SourceStatus {
    pub fn source(&self) -> Option<&Source> {
        match self {
            Self::Ready(source) => Some(source),
            _ => None,
        }
    }

    pub fn problem(&self) -> Option<&String> {
        match self {
            Self::Invalid(why) | Self::Unknown(why) => Some(why),
            _ => None,
        }
    }
}

impl Source {
    /// Whether `other` is known to be behind this one, whatever their revisions say.
    pub fn supersedes(&self, other: &Self) -> bool {
        if self.is_suspect && !other.is_suspect {
            return false;
        }
        match (self.log, other.log) {
            (Some(ours), Some(theirs)) => self.log_supersedes(ours, other, theirs),
            (None, Some(theirs)) => self.snapshot_supersedes(other, theirs),
            // Hazard: a shared store holds a busier cluster's snapshots, with higher revisions.
            // Rule: a snapshot that shares no id with a survivor never beats it. Enough: ids are never derived twice.
            // But a log whose db is lost has no members' ids, and can take its own cluster's snapshot for a stranger's.
            (Some(_), None) => {
                let is_strangers = !self.history.is_related_to(&other.history.ids);
                rule!(a_strangers_snapshot_never_beats_a_survivor, is_strangers, without: false)
            }
            (None, None) => false,
        }
    }

    /// Hazard: a replay commits a log to its end. An old leader's tail that was never committed then has more revisions
    /// than the log of a later term, which holds writes that were acknowledged.
    /// Rule: logs of one cluster rank by the term and index of their last entry.
    /// Enough: that is raft's own order in an election, and the winner has every committed entry that the loser has,
    /// unless a still later leader committed that entry and no log of that leader's term is left.
    fn log_supersedes(&self, ours: Log, other: &Self, theirs: Log) -> bool {
        let is_later = rule!(
            logs_rank_by_term_first,
            (self.term, ours.last_index) > (other.term, theirs.last_index),
            without: ours.last_index > theirs.last_index
        );
        ours.cluster_id == theirs.cluster_id && is_later
    }

    /// Hazard: the same tail that was never committed outranks a snapshot that a later leader saved.
    /// Rule: a snapshot of the same history and a later term wins, once it reaches as far as the survivor's db.
    /// Enough: a snapshot is committed state. One from a later term holds all that was committed in earlier ones.
    fn snapshot_supersedes(&self, other: &Self, theirs: Log) -> bool {
        let is_same_history =
            self.history.is_related_to(&other.history.ids) && self.history.generation == other.history.generation;
        let is_later = rule!(a_snapshot_of_a_later_term_beats_a_log, self.term > other.term, without: false);
        is_same_history && is_later && self.history.revision >= theirs.applied_revision
    }

    /// Hazard: a copy from before a recovery can have the higher revision, where etcd could not raise it.
    /// Rule: a copy with more recoveries behind it ranks first, and only then the revision counts.
    /// Enough: each recovery takes a generation above every one that its roster knows of.
    fn rank(&self) -> impl Ord + use<> {
        let generation = rule!(a_later_generation_ranks_first, self.history.generation, without: 0);
        (!self.is_suspect, generation, self.highest_revision(), self.log.is_some(), self.term)
    }

    /// Hazard: a log that could not be replayed loses on its db's revision, and the writes in its tail are lost.
    /// Rule: it ranks as if it reached past every revision.
    /// Enough: it then loses only to a copy that is known to be ahead of all of it. Where it wins, it is awaited.
    fn highest_revision(&self) -> u64 {
        let is_unreplayed = self.log.is_some() && self.obstacle.is_some();
        if rule!(an_unreplayed_log_may_reach_any_revision, is_unreplayed, without: false) {
            u64::MAX
        } else {
            self.history.revision
        }
    }
}

/// The place of the freshest among `sources`. Of equals, it is the first.
pub fn freshest<'a>(sources: impl Iterator<Item = &'a Source> + Clone) -> Option<usize> {
    let is_superseded = |one: &Source| sources.clone().any(|other| other.supersedes(one));
    let best = sources.clone().enumerate().min_by_key(|(_, one)| (is_superseded(one), Reverse(one.rank())));
    best.map(|(place, _)| place)
}
