//! The changes that a running member makes to its own entry in the member list.

use super::url::Url;
use super::{Member, MemberChange, Pause, Paused, member_with_id};

/// What a learner knows once it has compared itself with its leader.
#[derive(Clone, Copy, Debug)]
pub struct LearnerObservation {
    pub own_id: u64,
    /// The leader's applied index. It was read first, since under writes nobody ever has the current one.
    pub leaders_index: u64,
    pub own_index: u64,
    /// It had caught up once before, long enough ago for a leader's init to have promoted it.
    pub has_waited_for_leader: bool,
    /// A confirmed list has its name among the retired.
    pub is_retired: bool,
    pub is_standby: bool,
    /// Its entry has other peer URLs than its settings.
    pub has_moved: bool,
    /// Its own etcd has answered at its entry's peer URL.
    pub is_url_proven: bool,
    pub pause: Pause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SelfPromotion {
    Retired,
    Standby,
    CatchingUp,
    UrlUnproven,
    /// It gives up its entry, and then joins like any removed member.
    StartOver(MemberChange),
    /// It has caught up, and leaves the promotion to the leader's init for now.
    LeftToLeader,
    /// The leader runs under another entrypoint, so this goes to it.
    Ask(MemberChange),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UrlRefusal {
    BelongsTo(Member),
    /// The new URL is loopback, and some peer is on another machine.
    OutOfPeersReach,
    /// A new URL was not shown to lead to this member.
    Unproven,
    Paused,
}

/// Hazard: a voter that is far behind cannot acknowledge writes, so its promotion can stall the cluster.
/// A learner may also have been added just before its name was retired.
/// Rule: a learner asks only once it has applied all that its leader had applied a moment before, and never if retired.
/// Enough: those are the tests that the leader's init makes, and a learner that asks is one that runs.
pub fn self_promotion(seen: LearnerObservation) -> Result<SelfPromotion, Paused> {
    let is_behind =
        rule!(a_learner_asks_only_once_it_has_caught_up, seen.own_index < seen.leaders_index, without: false);
    seen.pause.permit(if rule!(a_retired_learner_does_not_ask, seen.is_retired, without: false) {
        SelfPromotion::Retired
    } else if seen.is_standby {
        SelfPromotion::Standby
    } else if can_never_vote(seen) {
        SelfPromotion::StartOver(MemberChange::Remove { id: seen.own_id })
    } else if is_behind {
        SelfPromotion::CatchingUp
    } else if !super::leader::may_vote_at_its_url(seen.is_url_proven) {
        SelfPromotion::UrlUnproven
    } else if seen.has_waited_for_leader {
        SelfPromotion::Ask(MemberChange::Promote { id: seen.own_id })
    } else {
        SelfPromotion::LeftToLeader
    })
}

/// Hazard: a learner restarts at another address. It still answers, so no leader evicts it, and it is never promoted at a
/// URL that leads nowhere. etcd admits one learner at a time, so nobody else can join.
/// Rule: it removes its own entry, since etcd cannot change a learner's URL.
/// Enough: a learner's removal costs no quorum, and its new entry has the URL of its settings.
fn can_never_vote(seen: LearnerObservation) -> bool {
    rule!(a_learner_that_moved_starts_over, seen.has_moved && !seen.is_url_proven, without: false)
}

/// etcd starts on a changed peer URL, and leaves the old one in the member list. This brings it up to date, for a voter
/// alone: etcd would make a learner a voter in silence.
///
/// Hazard: the others dial a URL that leads nowhere, to another member or to themselves, and lose this voter. Once a roll
/// has done that to most members, there is no quorum with which to undo it.
/// Rule: the URL must be among the `proven`, be no other member's, and be loopback only if all the others' are too. A lone
/// member, which nobody dials, needs no proof.
/// Enough: this member's own etcd has answered there, and only loopback means another place to each caller.
pub fn peer_url_update(
    members: &[Member],
    own_id: u64,
    peer_urls: &[String],
    proven: &[String],
    pause: Pause,
) -> Result<Option<MemberChange>, UrlRefusal> {
    if member_with_id(members, own_id).is_none_or(|entry| entry.has_exactly(peer_urls)) {
        return Ok(None);
    }
    let others: Vec<_> = members.iter().filter(|member| member.id != own_id).collect();
    let owner = others.iter().find(|member| member.is_at(peer_urls)).map(|owner| Member::clone(owner));
    if let Some(owner) = rule!(a_member_never_takes_anothers_url, owner, without: None) {
        return Err(UrlRefusal::BelongsTo(owner));
    }
    let is_out_of_reach = is_loopback(peer_urls) && others.iter().any(|member| !is_loopback(&member.peer_urls));
    if rule!(a_member_never_moves_to_loopback_alone, is_out_of_reach, without: false) {
        return Err(UrlRefusal::OutOfPeersReach);
    }
    let is_proven = urls_to_prove(members, own_id, peer_urls).iter().all(|url| proven.contains(url));
    if rule!(a_peer_url_is_proven_first, !is_proven, without: false) {
        return Err(UrlRefusal::Unproven);
    }
    let update = MemberChange::UpdatePeerUrls { id: own_id, peer_urls: peer_urls.to_vec() };
    pause.permit(Some(update)).map_err(|Paused| UrlRefusal::Paused)
}

/// The URLs that an update would add to this member's entry, for others to dial.
pub fn urls_to_prove(members: &[Member], own_id: u64, peer_urls: &[String]) -> Vec<String> {
    let Some(entry) = member_with_id(members, own_id).filter(|_| members.len() > 1) else { return Vec::new() };
    peer_urls.iter().filter(|url| !entry.peer_urls.contains(url)).cloned().collect()
}

fn is_loopback(urls: &[String]) -> bool {
    urls.iter().all(|url| Url::parse(url).is_ok_and(|url| url.is_loopback()))
}
