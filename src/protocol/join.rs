//! A member with no data that sees a running cluster.

use super::*;

pub fn running_cluster(seen: &Observation) -> Plan {
    if let Err(reason) = check_surroundings(seen) {
        return Plan::wait(reason);
    }
    if let Some((list, entry)) = entry_that_never_started(seen) {
        let reason = Reason::EntryNeverStarted { cluster_id: list.cluster_id, entry: entry.clone() };
        return join(seen, &list.members, entry, reason);
    }
    match &seen.quorum {
        Ok(quorum) => with_quorum(seen, quorum),
        Err(why) => Plan::wait(without_quorum(seen, why)),
    }
}

/// There must be one cluster to join, which is not about to be replaced, and no other process at this member's URL.
fn check_surroundings(seen: &Observation) -> Result<(), Reason> {
    let confirmed_id = seen.quorum.iter().map(|quorum| quorum.cluster_id);
    let mut cluster_ids = seen.member_lists().map(|list| list.cluster_id).chain(confirmed_id);
    let Some(cluster_id) = cluster_ids.next() else { return Ok(()) };
    if cluster_ids.any(|other| other != cluster_id) {
        return Err(Reason::PeersInDifferentClusters { peers: seen.running_peers().map(peer_cluster).collect() });
    }
    if let Some(replacer) = seen.replacer_of(cluster_id) {
        let running = seen.running_peers().map(|(peer, _)| peer.name.clone()).collect();
        return Err(Reason::ResetAwaitsMembers { name: replacer.name.clone(), running });
    }
    if seen.own_address == OwnAddress::Other {
        return Err(Reason::OwnAddressTaken { peer_urls: seen.me.peer_urls.clone() });
    }
    Ok(())
}

/// Hazard: under its old id, a wiped member has forgotten its votes and the entries that it acknowledged. It could vote
/// twice in one term, or elect a leader that lacks a committed write.
/// Rule: it takes only a learner's entry that never started. Any other entry at its URL is removed first.
/// Enough: the list is confirmed, and an id that never announced itself has promised nothing as a voter.
fn with_quorum(seen: &Observation, quorum: &ConfirmedMemberList) -> Plan {
    let cluster_id = quorum.cluster_id;
    // Hazard: a member that was scaled away, and still runs, joins again, and the cluster never shrinks.
    // Rule: a retired name does not ask. Enough: the mark is written before the removal, and read with the list.
    if rule!(a_retired_member_does_not_ask_to_join, quorum.retired.contains(&seen.me.name), without: false) {
        return Plan::wait(Reason::Retired { name: seen.me.name.clone() });
    }
    let Some(entry) = quorum.members.iter().find(|member| member.is_at(&seen.me.peer_urls)) else {
        return ask_to_be_added(seen, quorum);
    };
    if rule!(a_wiped_member_never_takes_its_old_id, entry.is_learner && can_take(seen, entry), without: true) {
        join(seen, &quorum.members, entry, Reason::AddedAsLearner { cluster_id, entry: entry.clone() })
    } else if seen.own_address == OwnAddress::Mine {
        let removal = Action::ChangeMembers(MemberChange::Remove { id: entry.id });
        Plan::new(Mode::Existing, removal, Reason::EntryWithoutData { cluster_id, entry: entry.clone() })
    } else {
        let removal = admission::safe_removal(seen, quorum, entry);
        let entry = Box::new(entry.clone());
        Plan::wait(Reason::OwnAddressSilent { entry, peer_urls: seen.me.peer_urls.clone(), removal })
    }
}

fn ask_to_be_added(seen: &Observation, quorum: &ConfirmedMemberList) -> Plan {
    if let Err(reason) = admission::check_own(seen, quorum) {
        return Plan::wait(reason);
    }
    if let Some(learner) = seen.policy.standby_learners.joiners(&quorum.members).next() {
        let removal = admission::safe_removal(seen, quorum, learner);
        return Plan::wait(Reason::QueuedBehindLearner { learner: learner.clone(), removal });
    }
    let addition = Action::ChangeMembers(MemberChange::AddLearner { peer_urls: seen.me.peer_urls.clone() });
    let absent_voters = absent_voters(seen, &quorum.members, quorum.cluster_id);
    Plan::new(Mode::Existing, addition, Reason::NotAMember { cluster_id: quorum.cluster_id, absent_voters })
}

/// etcd takes its id from the first member that answers, and would take a removed one from a stale list. It would then
/// be refused, so waiting only saves a failed attempt.
fn join(seen: &Observation, members: &[Member], entry: &Member, reason: Reason) -> Plan {
    for (peer, list) in seen.running_peers() {
        let would_be_asked = members.iter().any(|member| member.is_at(&peer.urls));
        let has_old_id = list.members.iter().any(|member| member.is_at(&entry.peer_urls) && member.id != entry.id);
        if would_be_asked && has_old_id {
            return Plan::wait(Reason::PeerListsOldId { name: peer.name.clone() });
        }
    }
    Plan::new(Mode::Existing, Action::Join(members.to_vec()), reason)
}

fn can_take(seen: &Observation, entry: &Member) -> bool {
    !entry.has_started() && entry.has_exactly(&seen.me.peer_urls)
}

/// An entry for this member that can be taken with no quorum, as after `etcdctl member add` on a lone member.
///
/// Hazard: a list may be stale, and show as never started an id that has since voted.
/// Rule: every other voter must answer, and list the entry as never started.
/// Enough: an announcement is committed on a majority, so some other voter would know of it.
fn entry_that_never_started(seen: &Observation) -> Option<(&LocalMemberList, &Member)> {
    seen.member_lists().find_map(|list| {
        let entry = list.members.iter().find(|member| can_take(seen, member))?;
        if is_contradicted(seen, list.cluster_id, entry) {
            return None;
        }
        let others: Vec<_> = voters(&list.members).filter(|voter| voter.id != entry.id).collect();
        let confirming = others.iter().filter(|voter| confirms_never_started(seen, list.cluster_id, voter, entry));
        let needed = rule!(every_voter_confirms_that_an_id_never_started, others.len(), without: 1);
        (!others.is_empty() && confirming.count() >= needed).then_some((list, entry))
    })
}

/// Hazard: every peer's list was read while it was behind, as in the replay that follows a restart.
/// Rule: their word does not count where a confirmed list has that id as started, or lacks it.
/// Enough: a confirmed list is current.
fn is_contradicted(seen: &Observation, cluster_id: u64, entry: &Member) -> bool {
    let has_moved_on =
        |list: &ConfirmedMemberList| member_with_id(&list.members, entry.id).is_none_or(Member::has_started);
    rule!(a_confirmed_list_outweighs_the_peers_word, seen.quorum_of(cluster_id).is_some_and(has_moved_on), without: false)
}

/// Hazard: a joiner that has applied nothing lists everyone as a voter that never started.
/// Rule: a voter's word counts only if it lists itself as started.
/// Enough: it has then applied the log up to its own announcement, so its list is one that was committed.
fn confirms_never_started(seen: &Observation, cluster_id: u64, voter: &Member, entry: &Member) -> bool {
    let Some(list) = seen.list_from(voter, cluster_id) else { return false };
    // Hazard: a restarted etcd shows each of its earlier lists as it replays its log, and in one of them every learner
    // is new.
    // Rule: its word on a learner counts only once its client port has opened, where its init can say.
    // Enough: it has then applied an entry of this run, and so all before it. A learner adds nothing to its quorum, so
    // waiting for that delays no cluster.
    if rule!(a_peer_that_is_replaying_confirms_no_learner, entry.is_learner && list.may_be_replaying, without: false) {
        return false;
    }
    let has_started = |id| member_with_id(&list.members, id).map(Member::has_started);
    rule!(a_fresh_joiner_confirms_nothing, has_started(voter.id) == Some(true), without: true)
        && has_started(entry.id) == Some(false)
}

fn without_quorum(seen: &Observation, why: &str) -> Reason {
    let Some((peer, list)) = seen.running_peers().next() else {
        return Reason::PeersSilent { peers: seen.silent_peers() };
    };
    Reason::NotAdmitted {
        peer: peer_cluster((peer, list)),
        why: why.to_owned(),
        absent_voters: absent_voters(seen, &list.members, list.cluster_id),
        wants_recovery: seen.wants_recovery(),
    }
}

fn peer_cluster((peer, list): (&Peer, &LocalMemberList)) -> PeerCluster {
    PeerCluster { name: peer.name.clone(), cluster_id: list.cluster_id }
}

/// The voters that do not answer, which etcd may want to see before it adds a member.
fn absent_voters(seen: &Observation, members: &[Member], cluster_id: u64) -> Vec<Member> {
    let is_absent = |voter: &&Member| !voter.is_at(&seen.me.peer_urls) && seen.list_from(voter, cluster_id).is_none();
    voters(members).filter(is_absent).cloned().collect()
}
