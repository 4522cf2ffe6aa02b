//! Which checkpoints a replay of the shipped log looks at, and what follows when one does not hold.
//!
//! The log has requests, not results, and another etcd may judge a request differently. A checkpoint is the revision
//! that the source had after an entry.

/// A look costs about 10 ms. After so many, a pass looks once for each batch of entries.
const LOOKS_AT_FIRST: u64 = 100;

/// One run through the log, from its base. Both fields are indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    pub looks_at_all_after: u64,
    pub ends_at: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Divergence {
    /// The index of the last checkpoint that was seen to hold, or of the base.
    pub last_held: u64,
    /// There are checkpoints between that one and the one that failed.
    pub has_skipped: bool,
}

impl Pass {
    pub const QUICK: Self = Self { looks_at_all_after: u64::MAX, ends_at: u64::MAX };
    pub const THOROUGH: Self = Self { looks_at_all_after: 0, ends_at: u64::MAX };

    pub fn looks_at(self, index: u64, looks_so_far: u64) -> bool {
        looks_so_far < LOOKS_AT_FIRST || index > self.looks_at_all_after
    }

    /// Hazard: a restore serves data that the source never had.
    /// Rule: a pass that diverges is thrown away, and the last pass ends at the last checkpoint that held.
    /// Enough: an entry that is judged differently moves the revision, unless another one moves it back before the next look.
    pub fn after(self, divergence: Divergence) -> Option<Self> {
        let Divergence { last_held, has_skipped } = divergence;
        let next = if has_skipped {
            Self { looks_at_all_after: last_held, ..self }
        } else {
            Self { looks_at_all_after: u64::MAX, ends_at: last_held }
        };
        rule!(a_replay_ends_at_the_last_checkpoint_that_held, Some(next), without: None)
    }
}
