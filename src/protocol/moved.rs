//! A member whose peer URL is not the one in its data: it has moved, or its volume is a copy.
//!
//! etcd dials the peers that its data names, under the id that its data has. So this is the one case in which a member
//! with data asks before it starts.

use super::fence::{fence, give_up};
use super::url::share_address;
use super::*;

/// What a member has found out about its move. It is kept in the journal, and told to peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Move {
    /// Whose data the volume holds, or held until it was fenced.
    pub member_id: u64,
    /// Another process was seen to run as this member, or as a peer that came here with it.
    pub is_copy: bool,
}

/// Who answers where this member used to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FormerAddress {
    #[default]
    Unasked,
    /// It still leads to this very process.
    Mine,
    /// Another process answers as this member.
    Original,
    /// Nothing answers, or not as this member.
    Vacant,
}

/// This member's entry as it was, if it has left that address and has peers that could mind.
///
/// The db trails the log, and etcd 3.5.1 to 3.5.19 never stores a changed URL there. So the journal's URLs count too.
pub fn former_entry(seen: &Observation) -> Option<Member> {
    let data = seen.volume.contents.data()?;
    let mut entry = member_with_id(&data.members, data.identity?.member_id)?.clone();
    entry.peer_urls.extend_from_slice(&seen.volume.confirmed_peer_urls);
    let is_here = |member: &Member| member.is_at(&seen.me.peer_urls);
    // A volume at another member's address is a swapped one.
    let is_swapped = data.members.iter().any(is_here);
    (data.members.len() > 1 && !is_here(&entry) && !is_swapped).then_some(entry)
}

/// The entry whose address must be asked before the next decision. A copy stops asking, and so leaves its original alone.
pub fn address_to_ask(seen: &Observation) -> Option<Member> {
    former_entry(seen).filter(|_| !is_known_copy(seen))
}

/// Whether the members in this member's data are in its own roster. A copy's are its original's peers.
pub fn asks_stored_members(seen: &Observation) -> bool {
    !is_known_copy(seen)
}

/// Whether this member's report names the members in its data.
///
/// Hazard: the peers of a copy learn of the original through it, and take that for their own cluster.
/// Rule: a member that has left its address names only the members in its settings.
/// Enough: its peers have no other way to hear of them. Nobody founds while this member holds data, so the shorter
/// list lets no founding through.
pub fn announces_stored_members(seen: &Observation) -> bool {
    rule!(a_moved_member_does_not_name_its_old_peers, former_entry(seen).is_none(), without: true)
}

/// Hazard: the original is down for a moment, as in a roll, and the copy takes that for a move.
/// Rule: a member that was once seen to be a copy stays one, until a person pauses it to say otherwise.
/// Enough: the note is in the journal before the member waits, and lasts until it votes.
fn is_known_copy(seen: &Observation) -> bool {
    let is_noted = former_entry(seen).is_some_and(|entry| seen.me.moved == Some(Move::copy_of(entry.id)));
    rule!(a_copy_is_remembered, is_noted, without: false) && !seen.policy.pause.is_on()
}

impl Move {
    fn copy_of(member_id: u64) -> Self {
        Self { member_id, is_copy: true }
    }
}

/// The plan for a member that must not start yet. `None` if it has not moved, or may start where it is.
pub(super) fn hold_back(seen: &Observation, data: &Data) -> Option<Plan> {
    let entry = former_entry(seen)?;
    let is_copy = match seen.former_address {
        _ if is_known_copy(seen) => true,
        FormerAddress::Unasked => return Some(Plan::wait(Reason::CheckingFormerAddress { entry })),
        FormerAddress::Mine => return None,
        // Hazard: a copy dials the original's peers under the original's id, and then rewrites that member's URL.
        // Rule: it does not start while another process answers as this member.
        // Enough: an etcd that is not started dials nobody.
        FormerAddress::Original => rule!(a_copy_never_starts, true, without: false),
        FormerAddress::Vacant => came_with_a_copy(seen, data),
    };
    if !is_copy && (seen.policy.pause.is_on() || cluster_is_in_reach(seen, data)) {
        return None;
    }

    let note = Move { member_id: entry.id, is_copy };
    let have_all_moved = have_all_moved(seen, data, entry.id);
    let awaited = match (is_copy, have_all_moved) {
        (true, are_all_here) => Reason::CopyOfMember { entry, are_all_here },
        (false, true) => Reason::MovedClusterAwaitsReset,
        (false, false) => Reason::MovedAwaitingPeers { entry, peers: seen.silent_peers() },
    };
    if seen.me.moved != Some(note) {
        return Some(Plan::new(Mode::Wait, Action::NoteMove(note), awaited));
    }
    let is_recovered_unasked = have_all_moved && seen.wants_recovery() && data.damage.is_none();
    let recovery = || is_recovered_unasked.then(|| fence(Reason::ClusterMoved));
    Some(give_up(seen, data, Some(&data.members)).or_else(recovery).unwrap_or(Plan::wait(awaited)))
}

/// Hazard: a whole set of copies waits while its original is down, and the original starts one member at a time. A copy
/// whose own original is still down hears its cluster, and takes that for a move.
/// Rule: a member is a copy if a peer is: one that knows it, or that also answers at its former address.
/// Enough: volumes are copied together, and the first original to start is the original of one of them.
fn came_with_a_copy(seen: &Observation, data: &Data) -> bool {
    let has_also_stayed = |member: &Member| {
        let runs = data.identity.is_some_and(|own| seen.list_from(member, own.cluster_id).is_some());
        runs || seen.peer_reports().any(|report| !report.is_empty && member.is_at(&report.peer_urls))
    };
    let is_copied = |member: &Member| {
        let is_known = seen.peer_reports().any(|report| report.moved == Some(Move::copy_of(member.id)));
        is_known || (has_moved(seen, member) && has_also_stayed(member))
    };
    let has_copied_peer = rule!(a_copy_speaks_for_its_peers, data.members.iter().any(is_copied), without: false);
    has_copied_peer && !seen.policy.pause.is_on()
}

/// Hazard: this volume is a copy of a cluster that is down. Its etcd would wait, and meet the original when that starts.
/// Rule: a member that has left its address starts only once it has heard from its cluster.
/// Enough: until then etcd could have no quorum either. A copy that is started while only its own original is down
/// cannot be told from a move.
fn cluster_is_in_reach(seen: &Observation, data: &Data) -> bool {
    let cluster_id = data.identity.map(|identity| identity.cluster_id);
    let has_stayed = |report: &PeerReport| data.members.iter().any(|member| member.is_at(&report.peer_urls));
    let is_heard =
        seen.member_lists().any(|list| Some(list.cluster_id) == cluster_id) || seen.peer_reports().any(has_stayed);
    rule!(a_moved_member_waits_for_its_cluster, is_heard, without: true)
}

/// Hazard: one member moves, or is copied, out of reach of a cluster that runs on. With empty newcomers it would found a
/// second one.
/// Rule: every other member's data must answer from a new address.
/// Enough: none of those runs etcd. So either the old cluster has no voter left, or these are a whole copy of it, which
/// becomes a cluster of its own under new ids.
fn have_all_moved(seen: &Observation, data: &Data, own_id: u64) -> bool {
    let mut others = data.members.iter().filter(|member| member.id != own_id);
    let all_answer = seen.silent_peers().is_empty() && seen.running_peers().next().is_none();
    rule!(every_member_of_a_moved_cluster_answers, all_answer && others.all(|other| has_moved(seen, other)), without: true)
}

fn has_moved(seen: &Observation, member: &Member) -> bool {
    let holds_its_data = |report: &&PeerReport| report.moved.is_some_and(|moved| moved.member_id == member.id);
    seen.peer_reports().filter(holds_its_data).any(|report| !member.is_at(&report.peer_urls))
}

/// Whether `peer` is only an address that a member has left, so that its silence hides nothing.
pub(super) fn is_left_address(seen: &Observation, peer: &Peer) -> bool {
    let Some(data) = seen.volume.contents.data().filter(|_| seen.me.moved.is_some()) else { return false };
    data.members.iter().any(|member| member.is_at(&peer.urls) && has_moved(seen, member))
}

/// Whether a waiting room at this member's former address belongs to the member that `entry` describes.
pub fn is_original(report: &PeerReport, entry: &Member, own_name: &str) -> bool {
    // Some versions of etcd store no name in the db.
    let has_its_name = report.name == entry.name || report.name == own_name;
    has_its_name && share_address(&report.peer_urls, &entry.peer_urls)
}
