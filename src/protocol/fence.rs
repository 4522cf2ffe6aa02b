//! When a member gives up data that its cluster has not rejected: for a recovery, or after one.
//!
//! A fence alone loses nothing. The data stays a source, and nobody founds before the whole roster has fenced too and
//! compared what it holds. So these rules guard a cluster that could serve from being stopped without need.

use super::*;

/// The next step of a member whose etcd runs. `Wait` leaves it running.
pub fn while_running(seen: &Observation) -> Plan {
    let Contents::Data(data @ Data { identity: Some(identity), .. }) = &seen.volume.contents else {
        return Plan::wait(Reason::PeersLookHealthy);
    };
    give_up(seen, data, Some(&data.members))
        .or_else(|| stop_if_removed(seen, *identity))
        .unwrap_or_else(|| Plan::wait(obstacles(seen, data, identity.cluster_id)))
}

/// Hazard: etcd learns of its removal only from a peer that it dials. A joiner that has applied nothing knows of none,
/// and so runs for ever.
/// Rule: an etcd is stopped once its cluster is seen not to have its id.
/// Enough: a removal is never undone, and what follows is what would if etcd had noticed by itself.
fn stop_if_removed(seen: &Observation, identity: Identity) -> Option<Plan> {
    let is_removed = rule!(a_running_member_notices_its_removal, seen.shows_removal_of(identity), without: false);
    is_removed.then(|| Plan::new(Mode::Wait, Action::StopEtcd, Reason::NoLongerListed { identity }))
}

/// A plan that sets this data aside, if there is cause. `own_list` is left out where it says nothing about the cluster,
/// as a removed member's does not.
pub fn give_up(seen: &Observation, data: &Data, own_list: Option<&[Member]>) -> Option<Plan> {
    let plan = replaced_by_reset(seen, data).or_else(|| match &seen.quorum {
        Ok(quorum) => left_behind(seen, data, quorum),
        Err(_) => cause_for_recovery(seen, data, own_list).map(fence),
    })?;
    seen.policy.pause.permit(plan).ok()
}

pub fn replaced_by_reset(seen: &Observation, data: &Data) -> Option<Plan> {
    let replacer = seen.replacer_of(data.identity?.cluster_id)?;
    seen.policy.pause.permit(fence(Reason::ReplacedByReset { name: replacer.name.clone() })).ok()
}

pub fn fence(reason: Reason) -> Plan {
    Plan::new(Mode::DisasterRecovery, Action::Fence, reason)
}

/// A member that was away during a recovery joins the cluster that came of it.
fn left_behind(seen: &Observation, data: &Data, quorum: &ConfirmedMemberList) -> Option<Plan> {
    let is_own_cluster = data.identity.is_some_and(|identity| identity.cluster_id == quorum.cluster_id);
    let is_descendant = !is_own_cluster && data.ids.iter().any(|id| quorum.ancestors.contains(id));
    is_descendant.then(|| set_aside(seen, Reason::ClusterRecovered { cluster_id: quorum.cluster_id }))
}

/// Hazard: a silent peer may be a voter that is about to bring quorum back, or that has a newer member list.
/// Rule: nobody fences until the whole roster answers, and none of it runs another cluster.
/// Enough: what is then seen of the voters is all that there is.
fn cause_for_recovery(seen: &Observation, data: &Data, own_list: Option<&[Member]>) -> Option<Reason> {
    let cluster_id = data.identity.map(|identity| identity.cluster_id);
    let any_is_silent = rule!(the_whole_roster_answers_before_a_fence, !seen.silent_peers().is_empty(), without: false);
    if any_is_silent || seen.member_lists().any(|list| Some(list.cluster_id) != cluster_id) {
        return None;
    }
    // Hazard: a reset stays on its volume until that member has joined, and would fence the cluster that it founded.
    // Rule: once agreed, it fences nobody. Enough: it is agreed before any founder can start.
    let mut resets = seen.resets();
    let asking = resets.find(|(_, reset)| rule!(an_agreed_reset_fences_nobody, !reset.is_agreed, without: true));
    if let Some((report, _)) = asking {
        return Some(Reason::ResetWithoutQuorum { name: report.name.clone() });
    }
    // Damaged data may hold writes that no other copy has, and a person may be able to repair it.
    if !seen.wants_recovery() || data.damage.is_some() {
        return None;
    }
    lost_majority(seen, own_list).map(|wiped| Reason::MajorityLost { wiped })
}

/// The names of the wiped members, if the voters that still have their data can never be a quorum.
///
/// Hazard: without quorum there is no confirmed member list. By a stale one, a cluster can look lost that is not.
/// Rule: the majority is lost only if it is lost by this member's own list, and by every list that may be newer.
/// Enough: the current list was committed on a voter that still has its data, or the majority is lost indeed. That
/// voter answers, and `may_be_newer` leaves out only lists that are known to be older or not to be real.
///
/// An example: a and b were the voters, and a was cut off while c joined. Now b is wiped. By a's list, {a, b}, one of
/// two is left, which is no quorum. But c's list, {a, b, c}, has a voter that a does not know. By that list two of three
/// are left, so a does not fence. It catches up from c, and b is replaced.
fn lost_majority(seen: &Observation, own_list: Option<&[Member]>) -> Option<Vec<String>> {
    let newer_lists = seen.running_peers().filter(|(peer, list)| may_be_newer(seen, own_list, peer, list));
    let mut lists = newer_lists.map(|(_, list)| list.members.as_slice()).chain(own_list);
    let is_removed = own_list.is_none();
    let could_serve =
        rule!(only_a_lost_majority_fences, lists.any(|list| keeps_majority(seen, list, is_removed)), without: false);
    // An empty list is one that could not be read, or is not trusted.
    if could_serve || own_list.is_some_and(<[Member]>::is_empty) {
        return None;
    }
    let wiped = seen.peer_reports().filter(|report| report.is_wiped());
    let wiped: Vec<_> = wiped.map(|report| report.name.clone()).collect();
    (!wiped.is_empty()).then_some(wiped)
}

/// Whether most voters of `list` still have data that they could run on.
///
/// Hazard: a peer that missed this member's removal still counts on it, so both would wait for ever.
/// Rule: a member that knows of its own removal does not count itself.
/// Enough: a removal is never undone, so no quorum can come from that id.
fn keeps_majority(seen: &Observation, list: &[Member], is_removed: bool) -> bool {
    most_voters(list, |voter| {
        let is_wiped = seen.peer_reports().any(|report| report.is_wiped() && voter.is_at(&report.peer_urls));
        let is_my_old_entry = is_removed && voter.is_at(&seen.me.peer_urls);
        !is_wiped && rule!(a_removed_member_does_not_count_itself, !is_my_old_entry, without: true)
    })
}

/// Whether a peer's list may be newer than this member's own.
///
/// Hazard: this member missed an addition or a removal, and so miscounts the voters.
/// Rule: a list may be newer if it has a voter that this member's lacks, or if most of its own voters share it.
/// Enough: a missed addition shows as the first. After a missed removal the voters that stayed hold the shorter list,
/// and if they are a majority of it, that shows as the second.
fn may_be_newer(seen: &Observation, own_list: Option<&[Member]>, peer: &Peer, list: &LocalMemberList) -> bool {
    // A joiner that has applied nothing makes up its list, and does not show itself as started there.
    let is_real = list.members.iter().any(|member| member.is_at(&peer.urls) && member.has_started());
    let votes_here = |voter: &Member| voters(own_list.unwrap_or_default()).any(|known| known.id == voter.id);
    let has_unknown_voter = !voters(&list.members).all(votes_here);
    let is_shared_by_its_voters = most_voters(&list.members, |voter| {
        seen.list_from(voter, list.cluster_id).is_some_and(|theirs| theirs.members == list.members)
    });
    is_real
        && (rule!(a_newer_list_prevents_a_fence, has_unknown_voter, without: false)
            || rule!(a_list_that_most_of_its_voters_share_prevents_a_fence, is_shared_by_its_voters, without: false))
}

/// For data that a cluster with quorum has no use for. The join that follows needs space for a second copy.
pub fn set_aside(seen: &Observation, cause: Reason) -> Plan {
    let bytes_missing = seen.volume.bytes_missing;
    match seen.policy.pause.permit(Action::SetAside) {
        Err(Paused) => Plan::wait(Reason::SetAsidePaused { cause: Box::new(cause) }),
        Ok(_) if bytes_missing > 0 => Plan::wait(Reason::SetAsideNeedsSpace { cause: Box::new(cause), bytes_missing }),
        Ok(action) => Plan::new(Mode::Existing, action, cause),
    }
}

/// What keeps a running member from having a leader.
fn obstacles(seen: &Observation, data: &Data, cluster_id: u64) -> Reason {
    let peers: Vec<_> = seen.peers.iter().filter_map(|peer| problem_of(peer, cluster_id)).collect();
    if peers.is_empty() || seen.quorum_of(cluster_id).is_some() {
        return Reason::PeersLookHealthy;
    }
    let way_out = if seen.policy.pause.is_on() {
        Some(WayOut::Resume)
    } else if !seen.silent_peers().is_empty() {
        Some(WayOut::StartSilentPeers)
    } else {
        lost_majority(seen, Some(&data.members)).map(|_| WayOut::Recover)
    };
    Reason::NoQuorum { cluster_id, peers, way_out }
}

fn problem_of(peer: &Peer, cluster_id: u64) -> Option<PeerProblem> {
    let name = peer.name.clone();
    Some(match &peer.answer {
        Answer::Running(list) if list.cluster_id == cluster_id => return None,
        Answer::Running(list) => PeerProblem::InAnotherCluster(PeerCluster { name, cluster_id: list.cluster_id }),
        Answer::Waiting(report) if report.is_restoring() => return None,
        Answer::Waiting(report) if report.is_empty => PeerProblem::HasNoData { name },
        Answer::Waiting(_) => PeerProblem::RunsNoEtcd { name },
        Answer::Silent(why) => PeerProblem::Silent(SilentPeer { name, why: why.clone() }),
    })
}
