//! What the leader's init does about other members.

use super::join::namesake_among;
use super::{Member, MemberChange, Pause, PeerReport, Reason, member_with_id, voters};

/// The member list is confirmed first, and the members are asked after that.
#[derive(Clone, Debug, Default)]
pub struct LeaderObservation {
    pub cluster_id: u64,
    pub members: Vec<Member>,
    pub retired: Vec<String>,
    pub learners: Vec<LearnerProgress>,
    /// From the members of the roster that run no etcd.
    pub reports: Vec<PeerReport>,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LearnerProgress {
    pub id: u64,
    pub progress: Progress,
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
        self.reports.iter().any(|report| report.replaces(self.cluster_id))
    }

    fn empty_members(&self) -> impl Iterator<Item = &PeerReport> {
        self.reports.iter().filter(|report| report.is_empty)
    }
}

/// Whether a change could come of observing now, which costs calls to etcd and to every learner.
pub fn should_observe(members: &[Member], own_id: u64, is_roster_due: bool, pause: Pause) -> bool {
    let is_voter = voters(members).any(|voter| voter.id == own_id);
    let has_learner = members.iter().any(|member| member.is_learner);
    pause.permit(is_voter && (is_roster_due || has_learner)) == Ok(true)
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
    let entry = seen
        .empty_members()
        .find_map(|report| seen.members.iter().find(|member| has_started(member) && member.is_at(&report.peer_urls)))?;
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
    seen.learners.iter().find_map(|&LearnerProgress { id, progress }| {
        let learner = member_with_id(&seen.members, id).filter(|member| member.is_learner)?.clone();
        if rule!(the_leader_evicts_a_retired_learner, seen.retired.contains(&learner.name), without: false) {
            Some(LeaderPlan { change: MemberChange::Remove { id }, reason: Reason::LearnerRetired { learner } })
        } else if progress == Progress::Gone {
            Some(LeaderPlan { change: MemberChange::Remove { id }, reason: Reason::LearnerSilent { learner } })
        } else if rule!(only_a_learner_that_caught_up_is_promoted, progress == Progress::CaughtUp, without: true) {
            Some(LeaderPlan { change: MemberChange::Promote { id }, reason: Reason::LearnerCaughtUp { learner } })
        } else {
            None
        }
    })
}

/// Hazard: a retired member that was wiped waits like any other, and would be added again.
/// Rule: a retired name is never added.
/// Enough: the marks are read with the confirmed list. One that comes later meets `settle_learner`.
fn add_waiting(seen: &LeaderObservation) -> Option<LeaderPlan> {
    // etcd admits one learner at a time.
    if seen.members.iter().any(|member| member.is_learner) {
        return None;
    }
    let next = seen.empty_members().find(|report| {
        let is_listed = seen.members.iter().any(|member| member.is_at(&report.peer_urls));
        !is_listed
            && namesake_among(&seen.members, report).is_none()
            && rule!(the_leader_adds_no_retired_member, !seen.retired.contains(&report.name), without: true)
    })?;
    Some(LeaderPlan {
        change: MemberChange::AddLearner { peer_urls: next.peer_urls.clone() },
        reason: Reason::MemberWaitsToJoin { name: next.name.clone() },
    })
}
