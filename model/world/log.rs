//! What a copy of the data holds.

use crate::set::Set;

/// The place in a lineage that stands for a cluster which has nothing to do with the scenario's.
const STRANGER: usize = 15;

/// A prefix of a cluster's committed log. Changes of members are not counted in it, as they rank no copy above another
/// that has more writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Log {
    /// Ground truth: the acknowledged writes in it, each under a number of its own.
    pub writes: Set,
    pub revision: u8,
    /// How many elections its cluster had held after the first, as of its last entry.
    pub term: u8,
    pub index: u8,
}

/// A member's data, or a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Replica {
    /// `None` for a snapshot that none of the scenario's clusters saved.
    pub cluster: Option<usize>,
    /// Its cluster and that one's ancestors. A cluster's place stands for its members' ids too.
    pub lineage: Set,
    pub generation: u8,
    pub log: Log,
    /// How many writes follow `log`, in its last term, that were never committed.
    pub tail: u8,
}

/// Ground truth for which of two copies is fresher. It knows what was committed, which the product cannot.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Freshness {
    generation: u8,
    committed_revision: u8,
}

impl Replica {
    /// A snapshot from before the scenario, of which nothing is known but its revision.
    pub fn from_before(revision: u8) -> Self {
        Self { log: Log { revision, ..Log::default() }, ..Self::default() }
    }

    /// A snapshot of another cluster, with a higher revision than any scenario reaches.
    pub fn strangers() -> Self {
        Self { lineage: Set::EMPTY.with(STRANGER), ..Self::from_before(100) }
    }

    /// `None`, which is below all others, for a stranger's snapshot.
    pub fn freshness(&self) -> Option<Freshness> {
        let freshness = Freshness { generation: self.generation, committed_revision: self.log.revision };
        (*self != Self::strangers()).then_some(freshness)
    }

    /// A replay commits the tail too.
    pub fn replayed_revision(&self) -> u8 {
        self.log.revision + self.tail
    }

    /// The log that a cluster starts with when it is founded from this copy.
    pub fn restored(&self) -> Log {
        Log { writes: self.log.writes, revision: self.replayed_revision(), ..Log::default() }
    }
}
