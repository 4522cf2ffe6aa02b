//! A learner that an operator keeps as a spare copy. The hazard is a leader that promotes or evicts it.

use super::{BOTH, Verdict, demand};
use crate::adapter::{member, name, peer_urls};
use crate::protocol::leader::{LeaderObservation, LearnerProgress, Progress, next_membership_change};
use crate::protocol::{ConfirmedMemberList, StandbyLearners};
use crate::world::Entry;

const LEARNER: usize = 1;

pub fn search() -> Verdict {
    let own_spellings = [name(LEARNER), peer_urls(LEARNER).remove(0)];
    for progress in [Progress::CaughtUp, Progress::Gone] {
        for setting in &own_spellings {
            for has_started in BOTH {
                // An entry that never started has no name yet, and nothing to lose.
                let is_known = has_started || *setting != name(LEARNER) || progress == Progress::CaughtUp;
                let is_left_alone = !is_changed(setting, progress, has_started);
                demand!(is_left_alone || !is_known, "the standby {setting} is changed when it is {progress:?}");
            }
        }
        demand!(is_changed("another", progress, true), "a learner that is {progress:?} is taken for the standby");
    }
    Ok(())
}

fn is_changed(setting: &str, progress: Progress, has_started: bool) -> bool {
    let voter = member(0, Entry { has_started: true, ..Entry::default() });
    let learner = member(LEARNER, Entry { id: 1, is_learner: true, has_started, ..Entry::default() });
    let seen = LeaderObservation {
        learners: vec![LearnerProgress { id: learner.id, progress, is_url_proven: true }],
        list: ConfirmedMemberList { members: vec![voter, learner], ..ConfirmedMemberList::default() },
        standby_learners: StandbyLearners(vec![setting.to_owned()]),
        ..LeaderObservation::default()
    };
    next_membership_change(&seen).is_some()
}
