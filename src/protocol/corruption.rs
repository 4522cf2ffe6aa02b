//! Under a CORRUPT alarm: whether this member is the corrupt one.

use super::{Pause, majority_of};

/// Equal on members that hold the same keys, and have applied the same entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KvHash {
    pub revision: i64,
    pub compacted_at: i64,
    pub hash: u32,
}

#[derive(Clone, Debug)]
pub struct HashObservation {
    pub own: KvHash,
    /// One for each other voter, or `None` where it did not answer.
    pub others: Vec<Option<KvHash>>,
    /// This member's hash once more, taken after the others'. It reads the whole db, so it is taken only if outvoted.
    pub own_again: Option<KvHash>,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashVerdict {
    /// Note the data as damaged, so that this member is replaced.
    OwnDataDiverged,
    AllAgree,
    Undecided {
        agreeing: usize,
        others: usize,
    },
}

impl HashObservation {
    /// Hazard: the alarm's own word is not enough, as a corrupt leader blames a follower. A sound member would be
    /// replaced with a copy of the corrupt data.
    /// Rule: a member is outvoted only by one hash that a majority of all the voters share.
    /// Enough: corruption strikes members one by one, so a majority does not share it.
    pub fn is_outvoted(&self) -> bool {
        let needed = rule!(only_a_majority_outvotes_a_hash, majority_of(self.others.len() + 1), without: 1);
        self.others.iter().flatten().any(|other| *other != self.own && self.count(*other) >= needed)
    }

    /// Hazard: the alarm was cleared meanwhile, and writes made the hashes differ for no fault.
    /// Rule: this member's hash must be the same after the others' were taken.
    /// Enough: each hash follows a linearizable read, so a write in between shows in the second.
    pub fn verdict(&self) -> HashVerdict {
        let is_steady = rule!(hashes_are_compared_only_at_rest, self.own_again == Some(self.own), without: true);
        if self.is_outvoted()
            && is_steady
            && let Ok(verdict) = self.pause.permit(HashVerdict::OwnDataDiverged)
        {
            return verdict;
        }
        let agreeing = self.count(self.own);
        let others = self.others.len();
        if agreeing == others { HashVerdict::AllAgree } else { HashVerdict::Undecided { agreeing, others } }
    }

    fn count(&self, hash: KvHash) -> usize {
        self.others.iter().filter(|other| **other == Some(hash)).count()
    }
}
