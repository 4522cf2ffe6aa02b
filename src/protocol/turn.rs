//! When a member may restart its own etcd for the sake of a setting, such as a new CA.

use super::{Pause, majority_of};

/// A voter, as a caller with this member's present certificates finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VoterState {
    Serves,
    /// It answers, and has not had quorum yet.
    Starting,
    /// It shows a certificate that this member trusts, and refuses this member's: its etcd has an earlier CA.
    RefusesCertificate,
    /// It shows a certificate that this member does not trust.
    Untrusted,
    Down,
}

#[derive(Clone, Copy, Debug)]
pub struct RestartObservation<'a> {
    /// It has had quorum, as a voter, since its etcd started.
    pub serves: bool,
    /// Its own etcd refuses its new certificate: the CA was replaced in one step, with no time in which both were trusted.
    pub is_cut_off: bool,
    pub other_voters: &'a [VoterState],
    /// It holds the cluster's lock, or where none can be had, this is its own second.
    pub has_turn: bool,
    /// Any voter that is still away is not merely restarting.
    pub has_waited_long: bool,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holdup {
    Paused,
    /// Quorum needs this member.
    VoterAway,
    /// Most voters have yet to get the new certificates.
    OthersLackFiles,
    NotItsTurn,
}

impl RestartObservation<'_> {
    /// Hazard: a file changes on every member at once, all restart, and the cluster stops.
    /// Rule: a voter restarts in its turn, and while the others serve, or at least a quorum of them.
    /// Enough: whoever has the next turn then finds this one away. One or two voters cannot keep quorum through any
    /// restart, and nor can members whose old and new certificates refuse each other.
    pub fn may_restart(self) -> Result<(), Holdup> {
        self.pause.permit(()).map_err(|_| Holdup::Paused)?;
        if !self.serves {
            return Ok(());
        }
        let count = |states: &[VoterState]| self.other_voters.iter().filter(|one| states.contains(one)).count();
        let quorum = majority_of(self.other_voters.len() + 1);
        let can_be_spared = if self.is_cut_off {
            if 1 + count(&[VoterState::Serves, VoterState::Starting, VoterState::RefusesCertificate]) < quorum {
                return Err(Holdup::OthersLackFiles);
            }
            count(&[VoterState::Down]) == 0 || self.has_waited_long
        } else {
            let serving = count(&[VoterState::Serves]);
            serving == self.other_voters.len() || (self.has_waited_long && serving >= quorum)
        };
        if !rule!(a_restart_spares_quorum, can_be_spared, without: true) {
            return Err(Holdup::VoterAway);
        }
        rule!(members_restart_one_at_a_time, self.has_turn, without: true).then_some(()).ok_or(Holdup::NotItsTurn)
    }
}
