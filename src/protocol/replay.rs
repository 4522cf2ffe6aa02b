//! Whether set-aside data is recovered from its log, or from its db alone.
//!
//! The db trails the log, so giving a log up can lose acknowledged writes.

/// How far a WAL and the db beside it reach, in raft indexes.
#[derive(Clone, Copy, Debug)]
pub struct LogExtent {
    pub last_index: u64,
    /// The raft snapshot that the log starts from, or 0 if it starts from nothing.
    pub snapshot_index: u64,
    /// 0 where the db is missing or damaged.
    pub applied_index: u64,
    /// The db records its own member's removal, and etcd does not run on that.
    pub is_removed: bool,
}

/// How a temporary etcd failed to replay a log.
#[derive(Clone, Copy, Debug)]
pub struct ReplayFailure {
    /// etcd ended by itself, and was not killed.
    pub has_exited: bool,
    /// The log is a learner's, or ends in its member's removal.
    pub is_not_a_voters: bool,
    /// etcd blamed the disk, the memory or a permission.
    pub blames_the_machine: bool,
    /// Reading the files shows damage.
    pub has_damage: bool,
    /// The db has not been through etcd 3.6, and this etcd is later. It believes a db that has a voter as a learner.
    pub may_misread_voter: bool,
}

impl LogExtent {
    /// Hazard: a log with a gap before or after the db gives a state that never existed.
    /// Rule: the log must reach as far as the db. With no db, it must start from nothing.
    /// Enough: every entry up to the log's end is then in one or the other.
    pub fn is_replayable(self) -> bool {
        let reaches_db = self.last_index >= self.applied_index.max(1);
        let has_its_start = self.applied_index > 0 || self.snapshot_index == 0;
        rule!(only_a_log_without_a_gap_is_replayed, reaches_db && has_its_start, without: true) && !self.is_removed
    }

    /// A replay costs a copy of the db and a load of it, which a member that stopped cleanly can often do without.
    ///
    /// Hazard: the db alone is used, and the last acknowledged writes are only in the log.
    /// Rule: the replay is left out only if the db has applied the log's last entry.
    /// Enough: etcd stores that index in the same transaction as the entry's effect.
    pub fn needs_replay(self) -> bool {
        rule!(a_log_that_is_ahead_of_its_db_is_replayed, self.last_index > self.applied_index, without: false)
    }
}

impl ReplayFailure {
    /// Hazard: a full disk or a kill fails the replay, and the recovery goes on from the db, without the last writes.
    /// Rule: a log is given up only if the data itself explains the failure.
    /// Enough: any other failure leaves the copy unknown, and the roster waits while the replay is tried again.
    pub fn justifies_db_alone(self) -> bool {
        let is_the_datas_fault =
            (self.is_not_a_voters && !self.may_misread_voter) || (self.has_damage && !self.blames_the_machine);
        rule!(a_log_is_given_up_only_for_its_own_fault, self.has_exited && is_the_datas_fault, without: true)
    }
}
