//! Whether a member may leave, for `prestop` and `preupgrade`.

use std::fmt;

use super::roster::ListedMember;
use super::url::Url;
use super::{Member, MemberChange, Pause, Paused, majority_of, voters};

#[derive(Clone, Copy)]
pub struct ShrinkObservation<'a> {
    pub members: &'a [Member],
    /// The ids of the members whose etcd answered.
    pub answering: &'a [u64],
    pub pause: Pause,
}

/// A member that may be removed now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    pub leaver: Member,
    pub change: MemberChange,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShrinkRefusal {
    Paused,
    LastVoter { leaver: Box<Member> },
    WouldCostQuorum { leaver: Box<Member>, silent: Vec<Member> },
    ListNamesNoVoter { voters: Vec<String> },
    CouldNotFinish { answering: usize, staying: usize },
}

impl ShrinkObservation<'_> {
    /// Hazard: with a voter down, the removal of one that runs leaves no quorum. etcd's own check is off on a founder,
    /// and wherever the user turned it off.
    /// Rule: most of the voters that would stay must answer.
    /// Enough: removals go one at a time, each on a list that was just confirmed.
    pub fn departure_of(&self, leaver: &Member) -> Result<Departure, ShrinkRefusal> {
        let departure = Departure { leaver: leaver.clone(), change: MemberChange::Remove { id: leaver.id } };
        let departure = self.pause.permit(departure).map_err(|Paused| ShrinkRefusal::Paused)?;
        if leaver.is_learner {
            return Ok(departure);
        }
        let staying: Vec<_> = voters(self.members).filter(|voter| voter.id != leaver.id).collect();
        let silent: Vec<_> = staying.iter().copied().filter(|voter| !self.answers(voter)).cloned().collect();
        let answering = staying.len() - silent.len();
        let leaver = Box::new(leaver.clone());
        if staying.is_empty() {
            Err(ShrinkRefusal::LastVoter { leaver })
        } else if rule!(a_removal_leaves_a_quorum, answering < majority_of(staying.len()), without: false) {
            Err(ShrinkRefusal::WouldCostQuorum { leaver, silent })
        } else {
            Ok(departure)
        }
    }

    /// The next step towards a cluster of only the members in `list`. Silent members go first, which only helps quorum.
    /// A shrink that could not finish does not begin.
    pub fn next_departure(&self, list: &[ListedMember]) -> Result<Option<Departure>, ShrinkRefusal> {
        let leavers = self.members.iter().filter(|member| !is_listed(member, list));
        let Some(next) = leavers.min_by_key(|leaver| (!leaver.is_learner, self.answers(leaver))) else {
            return Ok(None);
        };
        let staying: Vec<_> = voters(self.members).filter(|voter| is_listed(voter, list)).collect();
        if staying.is_empty() {
            let voters = voters(self.members).map(|voter| voter.name.clone()).collect();
            return Err(ShrinkRefusal::ListNamesNoVoter { voters });
        }
        let answering = staying.iter().filter(|voter| self.answers(voter)).count();
        if answering < majority_of(staying.len()) {
            return Err(ShrinkRefusal::CouldNotFinish { answering, staying: staying.len() });
        }
        self.departure_of(next).map(Some)
    }

    fn answers(&self, member: &Member) -> bool {
        self.answering.contains(&member.id)
    }
}

/// By name, since a Job's list holds client URLs. A member has no name until it has started, and goes by its host.
pub fn is_listed(member: &Member, list: &[ListedMember]) -> bool {
    if !member.name.is_empty() {
        return list.iter().any(|listed| listed.name == member.name);
    }
    let mut peer_urls = member.peer_urls.iter().filter_map(|url| Url::parse(url).ok());
    peer_urls.any(|url| list.iter().flat_map(|listed| &listed.urls).any(|listed| listed.host == url.host))
}

/// The retired names that `list` has again.
pub fn names_to_readmit<'a>(retired: &'a [String], list: &[ListedMember]) -> Vec<&'a String> {
    retired.iter().filter(|name| list.iter().any(|listed| listed.name == **name)).collect()
}

impl fmt::Display for ShrinkRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => Paused.fmt(f),
            Self::LastVoter { leaver } => write!(f, "{leaver} is the last voter"),
            Self::WouldCostQuorum { leaver, silent } => {
                let silent: Vec<_> = silent.iter().map(Member::to_string).collect();
                write!(f, "without {leaver} there would be no quorum, as {} does not answer", silent.join(" and "))
            }
            Self::ListNamesNoVoter { voters } => write!(f, "the list names none of the voters ({})", voters.join(", ")),
            Self::CouldNotFinish { answering, staying } => {
                write!(f, "only {answering} of the {staying} voters that would stay answer, which is no quorum")
            }
        }
    }
}

impl std::error::Error for ShrinkRefusal {}
