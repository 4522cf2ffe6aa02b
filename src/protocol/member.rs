//! Members, member lists, and the changes that can be made to a list.

use std::fmt;

use super::url::share_address;

/// Whose data a volume holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cluster_id: u64,
    pub member_id: u64,
}

/// One entry of etcd's member list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Member {
    pub id: u64,
    pub name: String,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
    pub is_learner: bool,
}

/// The member list as far as one etcd has applied it. It may be stale, and does not show quorum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LocalMemberList {
    pub cluster_id: u64,
    pub members: Vec<Member>,
    /// That etcd refuses the asker's member id as removed.
    pub has_removed_asker: bool,
    /// Just before this was read, that member's init said that its etcd had yet to open to clients.
    pub may_be_replaying: bool,
}

/// A member list that was read after a linearizable read. So it is current, and its cluster has quorum.
#[derive(Clone, Debug, Default)]
pub struct ConfirmedMemberList {
    pub cluster_id: u64,
    pub members: Vec<Member>,
    /// The names that `preupgrade` took out.
    pub retired: Vec<String>,
    /// The ids of the clusters that this one was recovered from, and of their members.
    pub ancestors: Vec<u64>,
    /// Of the token that its founder recorded, if it did.
    pub token_hash: Option<u64>,
}

/// The only form in which etcd's client takes a change of members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberChange {
    AddLearner { peer_urls: Vec<String> },
    Promote { id: u64 },
    Remove { id: u64 },
    UpdatePeerUrls { id: u64, peer_urls: Vec<String> },
}

impl Member {
    /// A member gets client URLs when it first announces itself through raft.
    pub fn has_started(&self) -> bool {
        !self.client_urls.is_empty()
    }

    pub fn is_at(&self, urls: &[String]) -> bool {
        share_address(&self.peer_urls, urls)
    }

    pub fn has_exactly(&self, urls: &[String]) -> bool {
        self.peer_urls.len() == urls.len() && urls.iter().all(|url| self.peer_urls.contains(url))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() {
            write!(f, "{} (id {:x})", self.peer_urls.join(","), self.id)
        } else {
            write!(f, "{} (id {:x})", self.name, self.id)
        }
    }
}

pub fn member_with_id(members: &[Member], id: u64) -> Option<&Member> {
    members.iter().find(|member| member.id == id)
}

pub fn voters(members: &[Member]) -> impl Iterator<Item = &Member> {
    members.iter().filter(|member| !member.is_learner)
}

pub fn is_only_voter(members: &[Member], id: u64) -> bool {
    voters(members).map(|voter| voter.id).eq([id])
}

pub fn majority_of(voters: usize) -> usize {
    voters / 2 + 1
}

/// Whether the voters that pass `counts` are a quorum.
pub fn most_voters(members: &[Member], counts: impl Fn(&Member) -> bool) -> bool {
    voters(members).filter(|voter| counts(voter)).count() >= majority_of(voters(members).count())
}
