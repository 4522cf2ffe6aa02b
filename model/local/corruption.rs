//! What follows from a CORRUPT alarm.

use super::{Verdict, demand, sequences};
use crate::protocol::Pause;
use crate::protocol::corruption::{HashObservation, HashVerdict, KvHash};
use crate::protocol::upkeep::{Alarm, AlarmKind, keeps_corrupt_alarm};
use crate::set::Set;

/// What a voter's db really holds. Two voters can be corrupt in the same way, as when one was copied from the other.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Db {
    Sound,
    CorruptOneWay,
    CorruptAnotherWay,
}

/// The first voter reads its own hash, then each other voter's in turn, then its own again.
#[derive(Debug)]
struct Comparison<'a> {
    voters: &'a [Db],
    silent: Set,
    /// The first of those readings to come after a write, if one is made.
    write_before: Option<usize>,
}

/// The hazard is a sound member that declares its data corrupt, and is replaced. No majority is corrupt in the same
/// way.
pub fn search_hashes() -> Verdict {
    let kinds = [Db::Sound, Db::CorruptOneWay, Db::CorruptAnotherWay];
    for voters in (1..=5).flat_map(|count| sequences(&kinds, count)) {
        let is_majority = |kind: Db| voters.iter().filter(|db| **db == kind).count() > voters.len() / 2;
        if is_majority(Db::CorruptOneWay) || is_majority(Db::CorruptAnotherWay) {
            continue;
        }
        let others: Set = (1..voters.len()).collect();
        for silent in others.subsets() {
            for write_before in (1..=voters.len()).map(Some).chain([None]) {
                let case = Comparison { voters: &voters, silent, write_before };
                let gives_up = case.verdict() == HashVerdict::OwnDataDiverged;
                if voters[0] == Db::Sound {
                    demand!(!gives_up, "a sound member gives up its data: {case:?}");
                } else if is_majority(Db::Sound) && silent.is_empty() && write_before.is_none() {
                    demand!(gives_up, "a corrupt member keeps its data: {case:?}");
                }
            }
        }
    }
    Ok(())
}

impl Comparison<'_> {
    fn verdict(&self) -> HashVerdict {
        let count = self.voters.len();
        let seen = HashObservation {
            own: self.hash(0, 0),
            others: (1..count).map(|at| (!self.silent.contains(at)).then(|| self.hash(at, at))).collect(),
            own_again: Some(self.hash(0, count)),
            pause: Pause::default(),
        };
        seen.verdict()
    }

    fn hash(&self, voter: usize, reading: usize) -> KvHash {
        let writes = u32::from(self.write_before.is_some_and(|first| reading >= first));
        KvHash { revision: writes.into(), compacted_at: 0, hash: self.voters[voter] as u32 * 10 + writes }
    }
}

/// The hazard is a cluster that is founded from a corrupt member's copy, and takes writes.
pub fn search_alarms() -> Verdict {
    let members: Set = (1..=3).collect();
    for corrupt in members.subsets() {
        // An old etcd raises the alarm with no member's id.
        for unnamed in corrupt.subsets() {
            let id_in_alarm = |member: usize| if unnamed.contains(member) { 0 } else { member as u64 };
            let mut alarms = vec![Alarm { kind: AlarmKind::NoSpace, member_id: 0 }];
            alarms.extend(corrupt.iter().map(|one| Alarm { kind: AlarmKind::Corrupt, member_id: id_in_alarm(one) }));
            for origin in members.iter() {
                for known_origin in [None, Some(origin as u64)] {
                    let keeps = keeps_corrupt_alarm(&alarms, known_origin);
                    let case = format!("the copy of {origin}, known as {known_origin:?}, with {alarms:?}");
                    if corrupt.contains(origin) {
                        demand!(keeps, "corrupt data takes writes: {case}");
                    } else if corrupt.is_empty() || (known_origin.is_some() && unnamed.is_empty()) {
                        demand!(!keeps, "data that is known to be sound takes no writes: {case}");
                    }
                }
            }
        }
    }
    Ok(())
}
