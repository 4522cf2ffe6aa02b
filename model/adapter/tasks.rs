//! The decisions that an init makes beside a running etcd.

use super::names::{self, local_list, members, names};
use super::report::Survey;
use crate::memo::{Answers, remembered};
use crate::protocol::founding::FoundingObservation;
use crate::protocol::leader::{self, LeaderObservation, LearnerProgress, Progress};
use crate::protocol::own_entry::{self, LearnerObservation, SelfPromotion};
use crate::protocol::{ConfirmedMemberList, Pause, StandbyLearners};
use crate::world::{Change, Cluster, MAX, World};

/// All that a leader's decision can depend on.
#[derive(Hash)]
struct LeadersRound {
    survey: Survey,
    cluster: usize,
    committed: Cluster,
    progress: [Option<Progress>; MAX],
}

/// What the init of the leader that made `survey` would change. With `is_impatient`, a learner that does not answer has
/// used up its time.
pub fn leaders_change(world: &World, cluster: usize, survey: Survey, is_impatient: bool) -> Option<Change> {
    thread_local!(static CHANGES: Answers<Option<Change>> = Answers::default());
    let committed = world.clusters[cluster];
    let progress = std::array::from_fn(|at| {
        let learner = committed.list[at].filter(|entry| entry.is_learner)?;
        let answers = world.is_in_touch(at);
        Some(if answers && learner.has_started && world.cluster_of(at) == Some(cluster) {
            Progress::CaughtUp
        } else if !answers && is_impatient {
            Progress::Gone
        } else {
            Progress::Joining
        })
    });
    remembered(&CHANGES, &LeadersRound { survey, cluster, committed, progress }, LeadersRound::change)
}

impl LeadersRound {
    fn change(&self) -> Option<Change> {
        let learner = |at: usize| {
            let id = self.committed.list[at]?.id.into();
            Some(LearnerProgress { id, progress: self.progress[at]?, is_url_proven: true })
        };
        let seen = LeaderObservation {
            list: ConfirmedMemberList {
                cluster_id: self.cluster as u64,
                members: members(&self.committed.list),
                retired: names(self.committed.retired),
                ..ConfirmedMemberList::default()
            },
            learners: (0..MAX).filter_map(learner).collect(),
            peers: self.survey.peers(),
            founding: self.survey.me.journal.founding_phase(),
            standby_learners: StandbyLearners::default(),
            pause: Pause::new(self.survey.me.is_paused),
        };
        leader::next_membership_change(&seen).map(|plan| names::change(&plan.change))
    }
}

/// What a running learner asks for, once it has waited in vain for the leader's init.
pub fn own_promotion(world: &World, at: usize) -> Option<Change> {
    let machine = &world.machines[at];
    let data = machine.data?;
    let committed = &world.clusters[data.cluster];
    // The model's log leaves out changes of members, so one more entry stands for all of those.
    let has_every_change = data.list == committed.list && data.list[at].is_some_and(|entry| entry.has_started);
    let seen = LearnerObservation {
        own_id: data.id.into(),
        leaders_index: u64::from(committed.log.index) + 1,
        own_index: u64::from(data.log.index) + u64::from(has_every_change),
        has_waited_for_leader: true,
        is_retired: committed.retired.contains(at),
        is_standby: false,
        has_moved: false,
        is_url_proven: true,
        pause: Pause::new(machine.is_paused),
    };
    match own_entry::self_promotion(seen) {
        Ok(SelfPromotion::Ask(change)) => Some(names::change(&change)),
        _ => None,
    }
}

/// Whether the founding is over for a running member.
pub fn founding_ends(world: &World, at: usize, is_stalled: bool) -> bool {
    let Some(data) = world.machines[at].data else { return false };
    let list_of_voter = |peer: usize| {
        let machine = &world.machines[peer];
        let is_voter = data.list[peer].is_some_and(|entry| !entry.is_learner);
        let theirs = machine.data.filter(|theirs| is_voter && machine.runs_etcd() && theirs.cluster == data.cluster)?;
        Some(local_list(theirs.cluster, &theirs.list))
    };
    let seen = FoundingObservation {
        members: members(&data.list),
        voters_lists: world.places().filter(|peer| *peer != at).filter_map(list_of_voter).collect(),
        is_stalled,
        has_quorum: world.votes(at),
    };
    world.machines[at].journal.founding_phase().end(&seen).is_some()
}
