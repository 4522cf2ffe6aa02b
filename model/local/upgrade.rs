//! The first start of a new minor version of etcd on a member's data.

use super::{BOTH, Verdict, demand, observation, report, sequences};
use crate::adapter::member;
use crate::protocol::upgrade::{LastRun, LogLegacy, Versions};
use crate::protocol::{Action, Contents, Data, DataVersion, Version, decide};
use crate::set::Set;
use crate::world::Entry;

const ENTRIES: usize = 4;

fn version(minor: u16) -> Version {
    Version::new(minor, 20)
}

/// A member that has served on `last`, in a cluster of version `cluster`, and is now given `binary`.
fn upgrade(cluster: u16, last: u16, binary: u16) -> Versions {
    Versions {
        binary: Some(version(binary)),
        data: DataVersion { cluster: Some(version(cluster)), storage: None },
        last_run: Some(LastRun { version: version(last), has_served: true }),
        ..Versions::default()
    }
}

fn action(versions: Versions) -> Action {
    let mut seen = observation(report(0, None, None), Contents::Data(Data::default()), Vec::new());
    seen.volume.versions = versions;
    decide(&seen).action
}

/// etcd 3.7 applies the entries after the last mark. The hazards are that one of those is a v2 request, and that an entry
/// before the mark is not in the db.
pub fn search_marks() -> Verdict {
    for were_v2 in sequences(&BOTH, ENTRIES) {
        for applied in 0..=ENTRIES {
            let (mut are_v2, mut mark) = (were_v2.clone(), 0);
            let last_v2_entry = loop {
                let last_v2_entry = (mark + 1..=ENTRIES).rfind(|index| are_v2[index - 1]).map(|index| index as u64);
                let log = LogLegacy { last_v2_entry, applied_index: Some(applied as u64), ..LogLegacy::default() };
                match action(Versions { log, ..upgrade(6, 6, 7) }) {
                    Action::MarkSnapshot(index) if index as usize > mark => mark = index as usize,
                    Action::TranslateLog if are_v2[applied..].contains(&true) => are_v2[applied..].fill(false),
                    Action::Start => break last_v2_entry,
                    other => return Err(format!("{other:?} gets no further with v2 requests at {are_v2:?}")),
                }
            };
            let in_effect = (1..=applied).collect::<Set>().union((mark + 1..=ENTRIES).collect());
            let case = format!("with v2 requests at {were_v2:?}, a db at {applied} and a mark at {mark}");
            demand!(in_effect == (1..=ENTRIES).collect(), "{case}, only {in_effect:?} take effect");
            demand!(last_v2_entry.is_none(), "{case}, etcd panics");
        }
    }
    Ok(())
}

/// A second roll begins while the cluster's version still lags. The hazard is a 3.7 beside a 3.5.
pub fn search_quick_rolls() -> Verdict {
    for last in [5, 6] {
        for minors in (0..=2).flat_map(|count| sequences(&[5, 6, 7], count)) {
            for answer in sequences(&BOTH, minors.len()) {
                let peers = minors.iter().zip(&answer).map(|(minor, answers)| answers.then(|| version(*minor)));
                let starts = action(Versions { peers: peers.collect(), ..upgrade(5, last, 7) }) == Action::Start;
                let is_safe = last == 6 && !minors.contains(&5);
                let case = format!("after 3.{last}, beside {minors:?}, of which {answer:?} answer");
                demand!(is_safe || !starts, "3.7 starts {case}");
                demand!(starts || !is_safe || answer.contains(&false), "3.7 waits {case}");
            }
        }
    }
    Ok(())
}

/// The hazard is an etcd that counts the db's members for a quorum, while raft's were others.
pub fn search_stale_members() -> Verdict {
    let in_raft = [1, 2, 3];
    for binary in [5, 6] {
        for in_db in [&[1, 2, 3][..], &[1, 2, 3, 4], &[1, 2, 3, 4, 5, 6]] {
            let stale_members = in_db.iter().copied().filter(|id| !in_raft.contains(id)).collect();
            let log = LogLegacy { stale_members, ..LogLegacy::default() };
            let starts = action(Versions { log, ..upgrade(5, 5, binary) }) == Action::Start;
            let members = if binary < 6 { &in_raft } else { in_db };
            demand!(starts == (members == in_raft), "3.{binary} is misjudged on a db with the members {in_db:?}");
        }
    }
    Ok(())
}

/// The hazard is an etcd that refuses a voter as removed, which costs the cluster that vote.
pub fn search_marked_members() -> Verdict {
    for binary in [5, 6] {
        for are_marked in sequences(&BOTH, 3) {
            let marked_as_removed =
                (0..3).filter(|at| are_marked[*at]).map(|at| member(at, Entry::default())).collect();
            let log = LogLegacy { marked_as_removed, ..LogLegacy::default() };
            let starts = action(Versions { log, ..upgrade(5, 5, binary) }) == Action::Start;
            let voters_left = are_marked.iter().filter(|is_marked| binary < 6 || !**is_marked).count();
            demand!(starts == (voters_left == 3), "3.{binary} is misjudged where {are_marked:?} are marked as removed");
        }
    }
    Ok(())
}
