//! Who may be added to a cluster: a member whose address, name and settings all belong there.

use super::leader::LeaderObservation;
use super::roster::ListedMember;
use super::*;

/// Learners that an operator keeps as they are, each by its name or by a peer URL.
#[derive(Clone, Debug, Default)]
pub struct StandbyLearners(pub Vec<String>);

impl StandbyLearners {
    /// Hazard: a learner that is kept as a spare copy is promoted, and quorum then depends on it.
    /// Rule: one that the setting names is never promoted or evicted.
    /// Enough: the leader and the learner both look, and a learner waits for its name to show.
    pub fn has(&self, member: &Member) -> bool {
        let is_named = self.0.contains(&member.name) || member.is_at(&self.0);
        member.is_learner && rule!(a_standby_learner_is_left_alone, is_named, without: false)
    }

    /// An entry has no name until its member has announced itself.
    pub fn may_have(&self, member: &Member) -> bool {
        self.has(member) || (!self.0.is_empty() && member.name.is_empty())
    }

    /// The learners that are on their way to a vote.
    pub fn joiners<'a>(&'a self, members: &'a [Member]) -> impl Iterator<Item = &'a Member> {
        members.iter().filter(|member| member.is_learner && !self.has(member))
    }
}

/// What keeps this member from asking that cluster to add it.
pub(super) fn check_own(seen: &Observation, quorum: &ConfirmedMemberList) -> Result<(), Reason> {
    let cluster_id = quorum.cluster_id;
    if !fits_own_list(seen, cluster_id, &quorum.members) {
        return Err(Reason::ClusterDoesNotFitList { cluster_id, voters: voters(&quorum.members).cloned().collect() });
    }
    // Hazard: the list cannot tell a stranger that has one voter from a cluster that this member is to grow.
    // Rule: a member does not ask a cluster that recorded another token.
    // Enough: where the tokens differ. A cluster that wants this member all the same lists it, and its leader adds it.
    let has_other_token = quorum.token_hash.is_some_and(|hash| hash != seen.policy.token_hash);
    if rule!(a_member_joins_only_a_cluster_with_its_token, has_other_token, without: false) {
        return Err(Reason::TokenDiffers { cluster_id });
    }
    // Hazard: a mistyped peer URL enters the member list, and nobody can dial that voter.
    // Rule: a member asks only once it has reached its own waiting room at that URL.
    // Enough: the waiting room answers with a nonce that no other process has.
    if rule!(a_member_asks_only_at_a_proven_url, seen.own_address != OwnAddress::Mine, without: false) {
        return Err(Reason::OwnAddressUnproven { peer_urls: seen.me.peer_urls.clone() });
    }
    if let Some(namesake) = namesake_among(&quorum.members, &seen.me) {
        return Err(Reason::NameTaken { entry: namesake.clone(), removal: safe_removal(seen, quorum, namesake) });
    }
    Ok(())
}

/// Whether a leader may add the member that waits at `peer`.
pub(super) fn may_add(seen: &LeaderObservation, peer: &Peer, report: &PeerReport) -> bool {
    // Hazard: the member was reached at one address, and advertises a mistyped one.
    // Rule: it must have answered at a URL that it advertises. Enough: it names those, so the roster has dialled them.
    let is_proven = url::share_address(&peer.urls, &report.peer_urls);
    rule!(the_leader_adds_only_a_proven_url, is_proven, without: true)
        && namesake_among(&seen.list.members, report).is_none()
        && leads_back(seen, peer, report)
}

/// Hazard: one wrong host in a leader's list leads to the waiting members of another cluster, and it adds them.
/// Rule: the newcomer's own list must name a member, if it names anyone else at all. A founder also adds those that
/// endorsed it.
/// Enough: one slip cannot make two lists name each other.
fn leads_back(seen: &LeaderObservation, peer: &Peer, report: &PeerReport) -> bool {
    let others: Vec<_> = peer.names.iter().filter(|listed| listed.name != report.name).collect();
    let is_member = |listed: &&ListedMember| {
        is_member_at(&listed.url_strings(), seen.list.cluster_id, &seen.list.members, &seen.peers)
    };
    let leads_back = others.is_empty() || others.iter().any(is_member) || seen.founding.awaits(&report.name);
    rule!(the_leader_adds_only_a_member_whose_list_leads_back, leads_back, without: true)
}

/// A list may spell an address in another way than its member advertises it, so an answer from there counts too.
fn is_member_at(urls: &[String], cluster_id: u64, members: &[Member], peers: &[Peer]) -> bool {
    let runs_this_cluster = |peer: &Peer| peer.answer.member_list().is_some_and(|own| own.cluster_id == cluster_id);
    members.iter().any(|member| member.is_at(urls))
        || peers.iter().any(|peer| url::share_address(&peer.urls, urls) && runs_this_cluster(peer))
}

/// Hazard: one wrong host in one list leads to a stranger. The whole roster hears of that host, and would join it.
/// Rule: a member asks to be added only to a cluster that has most of the peers in its own list, or whose voters are
/// mostly in that list.
/// Enough: one host is most of neither, unless the stranger has one voter or the list has one peer. A cluster that has
/// outgrown the list still has its members, and one that is growing into it is all in it.
pub(super) fn fits_own_list(seen: &Observation, cluster_id: u64, members: &[Member]) -> bool {
    let listed: Vec<_> = seen.peers.iter().filter(|peer| peer.is_listed).collect();
    let shared = listed.iter().filter(|peer| is_member_at(&peer.urls, cluster_id, members, &seen.peers)).count();
    let fits = shared >= majority_of(listed.len()) || shared >= majority_of(voters(members).count());
    rule!(a_member_joins_only_a_cluster_that_fits_its_list, fits, without: true)
}

/// The member that has this report's name, at another address. No roster has it, so an observer asks it separately.
///
/// Hazard: the newcomer is a duplicate, or the successor of a member that is silent. Either way the cluster gains a voter
/// that nobody meant it to have, and whatever goes by name, such as a retirement, hits both.
/// Rule: nobody is added under a name that a member has.
/// Enough: both the newcomer and the leader look, each in a confirmed list.
pub fn namesake_among<'a>(members: &'a [Member], report: &PeerReport) -> Option<&'a Member> {
    let namesake = members.iter().find(|member| member.name == report.name && !member.is_at(&report.peer_urls));
    rule!(nobody_is_added_under_a_members_name, namesake, without: None)
}

/// The removal of `entry`, if a log line may advise it.
///
/// Hazard: a person pastes the command, and removes a member that runs or that quorum depends on.
/// Rule: the member must not answer, and most of the voters that stay must.
/// Enough: those are then a quorum of the shorter list, and the member's data stays on its volume.
pub(super) fn safe_removal(seen: &Observation, quorum: &ConfirmedMemberList, entry: &Member) -> Option<Removal> {
    let answers = |member: &Member| seen.list_from(member, quorum.cluster_id).is_some();
    let staying: Vec<_> = quorum.members.iter().filter(|member| member.id != entry.id).cloned().collect();
    let is_safe = !answers(entry) && most_voters(&staying, answers);
    let on = voters(&staying).find(|voter| answers(voter))?;
    rule!(only_a_safe_removal_is_advised, is_safe, without: true).then(|| Removal { id: entry.id, on: on.name.clone() })
}
