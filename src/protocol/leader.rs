//! What the leader's init does about other members.

use super::founding::FoundingPhase;
use super::{ConfirmedMemberList, Member, MemberChange, Pause, Peer, PeerReport, Reason, StandbyLearners};
use super::{admission, member_with_id, voters};

/// The member list is confirmed first, and the members are asked after that.
#[derive(Clone, Debug, Default)]
pub struct LeaderObservation {
    pub list: ConfirmedMemberList,
    pub learners: Vec<LearnerProgress>,
    /// The roster, if it was asked.
    pub peers: Vec<Peer>,
    pub founding: FoundingPhase,
    pub standby_learners: StandbyLearners,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LearnerProgress {
    pub id: u64,
    pub progress: Progress,
    /// Its own etcd has answered at its peer URL.
    pub is_url_proven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    CaughtUp,
    /// Behind, or silent for a short time.
    Joining,
    /// Silent for longer than the learner timeout.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderPlan {
    pub change: MemberChange,
    pub reason: Reason,
}

impl LeaderObservation {
    /// A reset asks this cluster to stop. The members that wait for that are not asking to join.
    pub fn is_being_replaced(&self) -> bool {
        self.peers.iter().filter_map(|peer| peer.answer.report()).any(|report| report.replaces(self.list.cluster_id))
    }

    fn empty_members(&self) -> impl Iterator<Item = (&Peer, &PeerReport)> {
        self.peers.iter().filter_map(|peer| Some((peer, peer.answer.report().filter(|report| report.is_wiped())?)))
    }
}

/// Whether a change could come of observing now, which costs calls to etcd and to every learner. There is work when a
/// learner is joining, or the roster is due to be asked.
pub fn should_observe(members: &[Member], own_id: u64, has_work: bool, pause: Pause) -> bool {
    let is_voter = voters(members).any(|voter| voter.id == own_id);
    pause.permit(is_voter && has_work) == Ok(true)
}

pub fn next_membership_change(seen: &LeaderObservation) -> Option<LeaderPlan> {
    if seen.is_being_replaced() {
        return None;
    }
    let plan = remove_wiped(seen).or_else(|| settle_learner(seen)).or_else(|| add_waiting(seen))?;
    seen.pause.permit(plan).ok()
}

/// Hazard: a joiner reports no data until its etcd starts. Removing the entry that was just made for it would go on for
/// ever.
/// Rule: only an entry that has started is removed for having no data.
/// Enough: the list was read before the report, so that id had run before its member said that it is empty.
fn remove_wiped(seen: &LeaderObservation) -> Option<LeaderPlan> {
    let has_started =
        |member: &Member| rule!(the_leader_removes_only_entries_that_started, member.has_started(), without: true);
    let is_wiped = |member: &Member| seen.empty_members().any(|(_, report)| member.is_at(&report.peer_urls));
    let entry = seen.list.members.iter().find(|member| has_started(member) && is_wiped(member))?;
    Some(LeaderPlan {
        change: MemberChange::Remove { id: entry.id },
        reason: Reason::MemberDataGone { entry: entry.clone() },
    })
}

/// Hazard: etcd itself would promote a learner that has stopped, and a voter that does not run can cost quorum. A
/// learner may also have been added just before its name was retired.
/// Rule: a learner is promoted only once it answers that it has caught up, and evicted if it is retired or stays silent.
/// Enough: a learner's removal costs no quorum, and a learner that runs adds a disk for the vote that it adds.
fn settle_learner(seen: &LeaderObservation) -> Option<LeaderPlan> {
    seen.learners.iter().find_map(|&LearnerProgress { id, progress, is_url_proven }| {
        let is_joining = |member: &&Member| member.is_learner && !seen.standby_learners.has(member);
        let learner = member_with_id(&seen.list.members, id).filter(is_joining)?.clone();
        let is_ready = rule!(only_a_learner_that_caught_up_is_promoted, progress == Progress::CaughtUp, without: true)
            && may_vote_at_its_url(is_url_proven)
            && !seen.standby_learners.may_have(&learner);
        if rule!(the_leader_evicts_a_retired_learner, seen.list.retired.contains(&learner.name), without: false) {
            Some(LeaderPlan { change: MemberChange::Remove { id }, reason: Reason::LearnerRetired { learner } })
        } else if progress == Progress::Gone {
            Some(LeaderPlan { change: MemberChange::Remove { id }, reason: Reason::LearnerSilent { learner } })
        } else if is_ready {
            Some(LeaderPlan { change: MemberChange::Promote { id }, reason: Reason::LearnerCaughtUp { learner } })
        } else {
            None
        }
    })
}

/// Hazard: a learner that was added by hand has a mistyped URL. It catches up all the same, as it dials its leader.
/// Rule: it is promoted only once its own etcd has answered at that URL.
/// Enough: the leader and the learner both look before they promote.
pub(super) fn may_vote_at_its_url(is_url_proven: bool) -> bool {
    rule!(a_learner_is_promoted_only_at_a_proven_url, is_url_proven, without: true)
}

/// Hazard: a retired member that was wiped waits like any other, and would be added again.
/// Rule: a retired name is never added.
/// Enough: the marks are read with the confirmed list. One that comes later meets `settle_learner`.
fn add_waiting(seen: &LeaderObservation) -> Option<LeaderPlan> {
    // etcd admits one learner at a time.
    if seen.standby_learners.joiners(&seen.list.members).next().is_some() {
        return None;
    }
    let (_, next) = seen.empty_members().find(|(peer, report)| {
        let is_listed = seen.list.members.iter().any(|member| member.is_at(&report.peer_urls));
        !is_listed
            && admission::may_add(seen, peer, report)
            && rule!(the_leader_adds_no_retired_member, !seen.list.retired.contains(&report.name), without: true)
    })?;
    Some(LeaderPlan {
        change: MemberChange::AddLearner { peer_urls: next.peer_urls.clone() },
        reason: Reason::MemberWaitsToJoin { name: next.name.clone() },
    })
}
