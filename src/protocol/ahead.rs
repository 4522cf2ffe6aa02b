//! A member that has applied what its cluster lacks.
//!
//! Raft rules that out while voters keep their disks. But a volume that is put back from an old image has forgotten what
//! it acknowledged, and can help to elect a leader that lacks it. The member that still has those writes then never
//! takes another entry, and etcd says nothing.

use super::{Pause, majority_of};

/// One revision of one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub revision: u64,
}

/// What a voter has in place of the last thing that this member applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    Same,
    /// Its history ends before that.
    EndsEarlier,
    /// What it had under that key at that revision.
    Differs(Option<Write>),
}

#[derive(Clone, Debug)]
pub struct AheadObservation {
    pub voters: usize,
    /// From each other voter that could say, after a read through quorum that followed the look at this member's db.
    pub comparisons: Vec<Comparison>,
    pub pause: Pause,
}

impl Comparison {
    /// `theirs` is what the voter had under the key of `own`, at that revision.
    pub fn of(own: &Write, theirs: Option<Write>) -> Self {
        if theirs.as_ref() == Some(own) { Self::Same } else { Self::Differs(theirs) }
    }
}

impl AheadObservation {
    /// Whether the cluster was shown to have the write, so that there is no need to ask again.
    pub fn agrees(&self) -> bool {
        let has_answer = self.voters == 1 || !self.comparisons.is_empty();
        has_answer && self.comparisons.iter().all(|comparison| *comparison == Comparison::Same)
    }

    /// Whether this member's data is to be noted as of no use to its cluster, so that it is set aside.
    ///
    /// Hazard: one voter's data is corrupt, and sound members that compare themselves with it give up theirs.
    /// Rule: a majority of all the voters must lack the write, and in the same way.
    /// Enough: what this member had applied was committed before the others read through quorum, so a sound voter of the
    /// same history has it.
    pub fn is_ahead(&self) -> bool {
        let needed = rule!(only_a_majority_shows_that_a_member_is_ahead, majority_of(self.voters), without: 1);
        let count = |one: &Comparison| self.comparisons.iter().filter(|other| *other == one).count();
        let is_outvoted = self.comparisons.iter().any(|one| *one != Comparison::Same && count(one) >= needed);
        self.pause.permit(is_outvoted) == Ok(true)
    }
}
