//! What the init does unasked about a datastore's alarms, free space and authentication.

use super::{Pause, Paused};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub kind: AlarmKind,
    /// 0 where an old etcd could not tell which.
    pub member_id: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct DatastoreObservation<'a> {
    pub alarms: &'a [Alarm],
    pub is_leader: bool,
    /// The db has more free space than `ETCD_INIT_DEFRAG_THRESHOLD` allows.
    pub is_fragmented: bool,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatastoreStep {
    /// Find out whether this member is the corrupt one. The alarm is never disarmed.
    CompareHashes,
    /// Defragment the voters that are full, and disarm NOSPACE once all have space.
    FreeSpace,
    Defragment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthenticationStep {
    Enable,
    /// The cluster's clients may have no password, and would be locked out.
    LeaveOff,
}

impl AlarmKind {
    pub const ALL: [Self; 2] = [Self::NoSpace, Self::Corrupt];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoSpace => "NOSPACE",
            Self::Corrupt => "CORRUPT",
        }
    }

    pub fn is_among(self, alarms: &[Alarm]) -> bool {
        alarms.iter().any(|alarm| alarm.kind == self)
    }
}

/// Each voter judges its own data. Work on the whole cluster is the leader's, so that it is done once.
pub fn datastore_step(seen: DatastoreObservation<'_>) -> Option<DatastoreStep> {
    if AlarmKind::Corrupt.is_among(seen.alarms) {
        return Some(DatastoreStep::CompareHashes);
    }
    let step = if AlarmKind::NoSpace.is_among(seen.alarms) {
        DatastoreStep::FreeSpace
    } else if seen.is_fragmented {
        DatastoreStep::Defragment
    } else {
        return None;
    };
    seen.pause.permit(step).ok().filter(|_| seen.is_leader)
}

/// For a cluster that has authentication off, although a root password is set.
pub fn authentication_step(allows_no_authentication: bool, pause: Pause) -> Result<AuthenticationStep, Paused> {
    if allows_no_authentication { Ok(AuthenticationStep::LeaveOff) } else { pause.permit(AuthenticationStep::Enable) }
}

/// Whether a cluster that is founded from a copy keeps the CORRUPT alarm that came with it. `origin` is the member that
/// the copy is from, where that is known.
///
/// Hazard: corrupt data takes writes again, and is copied to every member.
/// Rule: the alarm goes only if both the copy's member and the accused one are known, and differ.
/// Enough: an alarm that stays stops writes until a person has looked.
pub fn keeps_corrupt_alarm(alarms: &[Alarm], origin: Option<u64>) -> bool {
    alarms.iter().filter(|alarm| alarm.kind == AlarmKind::Corrupt).any(|alarm| {
        let is_unknown = origin.is_none() || alarm.member_id == 0;
        origin == Some(alarm.member_id) || rule!(a_corrupt_alarm_stays_when_in_doubt, is_unknown, without: false)
    })
}
