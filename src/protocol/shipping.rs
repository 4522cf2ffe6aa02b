//! When a member ships the log. Times are milliseconds of its monotonic clock.
//!
//! Whoever shipped last goes on. The others see its marks in their own WAL, and step in when those stay away. That is
//! sooner than an election, and covers a member that is cut off from the store. Two that ship at once do no harm, as
//! committed entries are the same everywhere.

use super::committed::CommittedLog;

/// How old the oldest unshipped change gets before the member that shipped last ships again.
const OWN_TURN: u64 = 800;
/// The same for the others. Either leaves time for the upload, within 1.5 s.
const TAKEOVER: u64 = 1150;
/// Another member's mark shows that it is at work, and holds this one back for so long.
const COURTESY: u64 = 500;
/// Logins and elections change nothing, and go with the next change. So many go alone, before etcd purges them.
const MAX_IDLE_ENTRIES: u64 = 10_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    /// This member shipped last.
    pub is_own: bool,
    pub other_marked_at: u64,
}

impl Turn {
    /// When to ship what follows `shipped`. `None` while nothing waits.
    pub fn due_at(self, log: &CommittedLog, shipped: u64) -> Option<u64> {
        let mut unshipped = log.after(shipped).iter();
        let oldest = unshipped.find(|one| one.last_change > shipped || one.last > shipped + MAX_IDLE_ENTRIES)?;
        Some(if self.is_own {
            oldest.written_after + OWN_TURN
        } else {
            (oldest.written_after + TAKEOVER).max(self.other_marked_at + COURTESY)
        })
    }
}
