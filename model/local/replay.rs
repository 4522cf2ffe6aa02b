//! Whether a log is replayed, and whether one that failed to replay is given up.

use super::{BOTH, Verdict, demand};
use crate::protocol::replay::{LogExtent, ReplayFailure};
use crate::set::Set;

const ENTRIES: usize = 5;

/// The hazard is a replay that gives a state which never existed, or a WAL that ends before its db.
///
/// A db that is older than its log's raft snapshot is left out. etcd then needs the snapshot's own db file, which the
/// product's decision does not know of.
pub fn search_extents() -> Verdict {
    for last in 0..=ENTRIES {
        for snapshot in 0..=last {
            for applied in (0..=ENTRIES).filter(|applied| *applied == 0 || *applied >= snapshot) {
                let in_db: Set = (1..=applied).collect();
                let in_log: Set = (snapshot + 1..=last).collect();
                let history_to_logs_end: Set = (1..=last).collect();
                let gives_that_history = last > 0 && in_db.union(in_log) == history_to_logs_end;

                let extent = LogExtent {
                    last_index: last as u64,
                    snapshot_index: snapshot as u64,
                    applied_index: applied as u64,
                    is_removed: false,
                };
                demand!(
                    extent.is_replayable() == gives_that_history,
                    "a db with {in_db:?} and a log with {in_log:?} are misjudged"
                );
                demand!(
                    !gives_that_history || extent.needs_replay() == (in_db != history_to_logs_end),
                    "a db with {in_db:?} is misjudged beside a log with {in_log:?}"
                );
            }
        }
    }
    Ok(())
}

/// Why a temporary etcd really failed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Killed,
    FullDisk,
    /// A bug or a race, of which etcd says nothing that the init knows.
    Unexplained,
    LearnersLog,
    /// etcd 3.7 takes a voter for a learner, on a db of 3.5. etcd 3.6 would replay the log.
    UnstoredPromotion,
    BrokenRecord,
}

/// The hazard is to give up a log that a later try would have replayed, with the writes that only it holds.
pub fn search_failures() -> Verdict {
    use Cause::*;
    for cause in [Killed, FullDisk, Unexplained, LearnersLog, UnstoredPromotion, BrokenRecord] {
        // The files may also have damage that etcd gets past. With that, an unexplained failure looks like a broken
        // record.
        for has_harmless_damage in
            BOTH.into_iter().filter(|has_damage| !has_damage || !matches!(cause, Unexplained | UnstoredPromotion))
        {
            let failure = ReplayFailure {
                has_exited: cause != Killed,
                is_not_a_voters: matches!(cause, LearnersLog | UnstoredPromotion),
                may_misread_voter: cause == UnstoredPromotion,
                blames_the_machine: cause == FullDisk,
                has_damage: cause == BrokenRecord || has_harmless_damage,
            };
            let would_always_fail = matches!(cause, LearnersLog | BrokenRecord);
            demand!(failure.justifies_db_alone() == would_always_fail, "{cause:?} is misjudged, seen as {failure:?}");
        }
    }
    Ok(())
}
