//! The copies that a cluster can be founded from, and which of them is the freshest.

use std::cmp::Reverse;

/// What a member could found a cluster from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Offer {
    #[default]
    Nothing,
    /// It has not looked yet.
    Pending,
    /// It cannot tell what it has, and why.
    Unknown(String),
    /// It has something and none of it is usable, and why.
    Invalid(String),
    Source(Source),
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
    /// It came from a member that was known to be damaged.
    pub is_suspect: bool,
    /// When it was last written, in Unix seconds. Clocks rank nothing: this is for people.
    pub written_at: i64,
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
    /// The ids of its cluster, its members and its ancestors, as far as they are known. A db does
    /// not hold its cluster's id, so members' ids stand in for it.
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

impl Offer {
    pub fn source(&self) -> Option<&Source> {
        match self {
            Self::Source(source) => Some(source),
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
    /// Revisions mislead between logs, since one that was never committed has them too. Raft's
    /// own order holds there.
    fn supersedes(&self, other: &Self) -> bool {
        match (self.log, other.log) {
            _ if self.is_suspect && !other.is_suspect => false,
            (Some(ours), Some(theirs)) => {
                ours.cluster_id == theirs.cluster_id && (self.term, ours.last_index) > (other.term, theirs.last_index)
            }
            (None, Some(theirs)) => {
                self.history.is_related_to(&other.history.ids)
                    && self.history.generation == other.history.generation
                    && self.history.revision >= theirs.applied_revision
                    && self.term > other.term
            }
            // A stranger's snapshot is not newer than a survivor, whatever its revision.
            (Some(_), None) => !self.history.is_related_to(&other.history.ids),
            (None, None) => false,
        }
    }

    fn rank(&self) -> impl Ord + use<> {
        (!self.is_suspect, self.history.generation, self.history.revision, self.log.is_some(), self.term)
    }
}

/// Its place among `sources`. Of equals, the first.
pub fn freshest<'a>(sources: impl Iterator<Item = &'a Source> + Clone) -> Option<usize> {
    let is_superseded = |one: &Source| sources.clone().any(|other| other.supersedes(one));
    sources.clone().enumerate().min_by_key(|(_, one)| (is_superseded(one), Reverse(one.rank()))).map(|(place, _)| place)
}
