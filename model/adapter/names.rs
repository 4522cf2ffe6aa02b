//! Translates between the model's places and the product's names, URLs and member lists.

use std::sync::LazyLock;

use crate::protocol::roster::ListedMember;
use crate::protocol::{LocalMemberList, Member, MemberChange, founding};
use crate::set::Set;
use crate::world::{Change, Entry, MAX, MemberList};

pub fn name(at: usize) -> String {
    format!("m{at}")
}

pub fn names(machines: Set) -> Vec<String> {
    machines.iter().map(name).collect()
}

pub fn place_of_name(name: &str) -> usize {
    name.trim_start_matches('m').parse().unwrap()
}

pub fn peer_urls(at: usize) -> Vec<String> {
    vec![format!("http://m{at}:2380")]
}

pub fn place_of_urls(urls: &[String]) -> usize {
    place_of_name(urls[0].trim_start_matches("http://").trim_end_matches(":2380"))
}

pub fn listed(machines: Set) -> Vec<ListedMember> {
    // Parsing a URL would be most of the cost of a round.
    static ALL: LazyLock<[ListedMember; MAX]> =
        LazyLock::new(|| std::array::from_fn(|at| ListedMember::new(&name(at), &peer_urls(at))));
    machines.iter().map(|at| ALL[at].clone()).collect()
}

pub fn ids(clusters: Set) -> Vec<u64> {
    clusters.iter().map(|cluster| cluster as u64).collect()
}

/// A member has no name and no client URL until it has announced itself.
pub fn member(at: usize, entry: Entry) -> Member {
    let mut member =
        Member { id: entry.id.into(), peer_urls: peer_urls(at), is_learner: entry.is_learner, ..Member::default() };
    if entry.has_started {
        member.name = name(at);
        member.client_urls.push(format!("http://m{at}:2379"));
    }
    if entry.is_hiding {
        member.client_urls.push(founding::FOUNDER_MARK.to_owned());
    }
    member
}

pub fn members(list: &MemberList) -> Vec<Member> {
    (0..MAX).filter_map(|at| Some(member(at, list[at]?))).collect()
}

pub fn local_list(cluster: usize, list: &MemberList) -> LocalMemberList {
    LocalMemberList {
        cluster_id: cluster as u64,
        members: members(list),
        has_removed_asker: false,
        may_be_replaying: false,
    }
}

pub fn change(change: &MemberChange) -> Change {
    match change {
        MemberChange::AddLearner { peer_urls } => Change::AddLearner { at: place_of_urls(peer_urls) },
        MemberChange::Promote { id } => Change::Promote { id: *id as u8 },
        MemberChange::Remove { id } => Change::Remove { id: *id as u8 },
        MemberChange::UpdatePeerUrls { .. } => unreachable!("no machine changes its URL"),
    }
}
