//! A founding, from the founder's first WAL until the cluster opens to clients.
//!
//! The founder starts as a cluster of one, and its init adds the others. Meanwhile its etcd has no public client port,
//! and no member is ready. Members that restore side by side are all in a joiner's phase. The journal holds the phase, so it outlives a restart.

use super::{LocalMemberList, Member, Reason, voters};

/// A founder advertises this client URL while it hides from clients. Joiners of every release look for it. After a
/// restore side by side, each entry has it until its member has announced itself.
pub const FOUNDER_MARK: &str = "unix://forming:0";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum FoundingPhase {
    #[default]
    Over,
    /// This member founded the cluster, and hides from clients until these vote.
    Founder { joiners: Vec<String> },
    /// This member is not ready until these vote, and the founder has opened to clients.
    Joiner { others: Vec<String> },
}

#[derive(Clone, Debug, Default)]
pub struct FoundingObservation {
    /// As this member's etcd has them.
    pub members: Vec<Member>,
    /// The lists of the other voters that answered. Only a founder needs them, once all vote.
    pub voters_lists: Vec<LocalMemberList>,
    /// For a long time the list has not changed, and no learner has been heard on its way to a vote.
    pub is_stalled: bool,
    /// Only a founding that has stalled needs to know.
    pub has_quorum: bool,
}

pub(super) fn hidden_founder(members: &[Member]) -> Option<&Member> {
    members.iter().find(|member| member.client_urls.iter().any(|url| url == FOUNDER_MARK))
}

impl FoundingPhase {
    pub fn is_founder(&self) -> bool {
        matches!(self, Self::Founder { .. })
    }

    /// Whether this member is the founder, and the member of that name endorsed it.
    pub fn awaits(&self, name: &str) -> bool {
        matches!(self, Self::Founder { joiners } if joiners.iter().any(|joiner| joiner == name))
    }

    /// Whether the other members that agreed to this founding are all voters.
    pub fn all_vote(&self, members: &[Member]) -> bool {
        let awaited = match self {
            Self::Over => return true,
            Self::Founder { joiners } => joiners,
            Self::Joiner { others } => others,
        };
        awaited.iter().all(|name| voters(members).any(|voter| voter.name == *name))
    }

    /// Why the founding is over for this member, once it is.
    ///
    /// Hazard: clients write to a cluster that has fewer disks than they were promised, and one wipe loses the writes.
    /// Rule: the founding ends when every member that agreed votes. Past a long stall it ends without them, but never
    /// without quorum, since only an unfinished founding is recovered unasked.
    /// Enough: until then the founder has no public client port, and no member is ready.
    pub fn end(&self, seen: &FoundingObservation) -> Option<Reason> {
        let all_vote = rule!(a_founding_lasts_until_all_vote, self.all_vote(&seen.members), without: true);
        let has_quorum = rule!(a_founding_never_ends_without_quorum, seen.has_quorum, without: true);
        if all_vote && self.is_ready_to_open(seen) {
            Some(Reason::FoundingComplete)
        } else if seen.is_stalled && has_quorum {
            Some(Reason::FoundingTimedOut)
        } else {
            None
        }
    }

    fn is_ready_to_open(&self, seen: &FoundingObservation) -> bool {
        if self.is_founder() {
            // A leader that stops hands over. A successor that has yet to apply its promotion declines, which costs 7 s.
            seen.voters_lists.iter().all(|list| list.members == seen.members)
        } else {
            // The founder still has to restart, and a write that meets that can time out.
            hidden_founder(&seen.members).is_none()
        }
    }
}
