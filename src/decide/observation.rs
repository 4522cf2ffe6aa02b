//! What a member knows when it decides.

use std::fmt;

use super::{History, Offer};

#[derive(Clone, Debug)]
pub struct Observation {
    /// What this member's own waiting room says. It is read before any peer is asked.
    pub me: Room,
    pub policy: Policy,
    pub volume: Volume,
    /// How etcd ended, if it did so by itself in this process.
    pub exit: Option<Exit>,
    pub own_address: OwnAddress,
    /// The rest of the roster.
    pub peers: Vec<Peer>,
    /// A member list that was read after a linearizable read, or why there is none.
    pub quorum: Result<Quorum, String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub paused: bool,
    /// etcd's discovery or proxy options are set.
    pub own_bootstrap: bool,
    /// The member list does not name this member.
    pub unlisted: bool,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub contents: Contents,
    /// Data was set aside, and this member has not been a voter since.
    pub rejoining: bool,
    /// Bytes that are missing for a second copy of the data.
    pub space_missing: u64,
    /// There is no room for etcd's next WAL file.
    pub is_full: bool,
}

#[derive(Clone, Debug)]
pub enum Contents {
    Empty,
    DbWithoutWal,
    Data(Data),
    InUse,
}

/// A WAL exists. The rest is what could be read of it and of the db.
#[derive(Clone, Debug, Default)]
pub struct Data {
    pub identity: Option<Identity>,
    pub members: Vec<Member>,
    /// The db records this member's removal.
    pub removed: bool,
    /// The ids of its cluster, and of the members that it has or had.
    pub ids: Vec<u64>,
    /// What is known to be wrong with it.
    pub damage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cluster_id: u64,
    pub member_id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exit {
    pub status: i32,
    /// It had served clients as a voter in this process.
    pub had_voted: bool,
    pub ran_out_of_room: bool,
}

/// Who answers on this member's advertised peer URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnAddress {
    Mine,
    Other,
    Silent,
}

#[derive(Clone, Debug)]
pub struct Peer {
    pub name: String,
    pub urls: Vec<String>,
    pub answer: Answer,
}

#[derive(Clone, Debug)]
pub enum Answer {
    /// No usable answer, and why.
    Silent(String),
    Waiting(Box<Room>),
    Running(View),
}

/// What a member whose etcd is not running says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Room {
    pub name: String,
    pub peer_urls: Vec<String>,
    /// Random, and new with every start.
    pub nonce: String,
    /// It has no data in use, and may found or join. Otherwise it is parked, damaged or paused.
    pub empty: bool,
    /// The nonce of the founder that it backs.
    pub backing: Option<String>,
    /// Why it thinks that a cluster existed before.
    pub earlier_cluster: Option<String>,
    /// It would recover a lost cluster: by its settings, a reset, or a founding that is not over.
    pub recovering: bool,
    /// The freshest data that it has set aside.
    pub own_data: Offer,
    /// The freshest snapshot in its store.
    pub recovery: Offer,
    pub startup: Offer,
    /// Covers every earlier cluster that it knows of.
    pub past: History,
    pub reset: Option<Reset>,
}

/// What an operator asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reset {
    /// Members that are gone for good.
    pub without: Vec<String>,
    /// What to found from, in place of the freshest copy. `Nothing` is an empty cluster.
    pub chosen: Option<Offer>,
    /// A cluster to stop even if it has quorum.
    pub replaces: Option<u64>,
    /// Its member has backed a founder, so all had stopped. Whatever runs now came after it.
    pub is_agreed: bool,
}

/// One etcd's own member list. It may be stale, and does not show quorum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub cluster_id: u64,
    pub members: Vec<Member>,
    /// It refuses the asker's member id as removed.
    pub removed_asker: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Quorum {
    pub cluster_id: u64,
    pub members: Vec<Member>,
    pub retired: Vec<String>,
    /// The ids of the clusters that it was recovered from, and of their members.
    pub ancestors: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Member {
    pub id: u64,
    pub name: String,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
    pub learner: bool,
}

impl Answer {
    pub fn room(&self) -> Option<&Room> {
        match self {
            Self::Waiting(room) => Some(room),
            _ => None,
        }
    }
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
        match self.name.is_empty() {
            true => write!(f, "{} (id {:x})", self.peer_urls.join(","), self.id),
            false => write!(f, "{} (id {:x})", self.name, self.id),
        }
    }
}

/// The scheme plays no part: a member that moves to TLS is the same member.
pub fn share_address(these: &[String], those: &[String]) -> bool {
    fn address(url: &str) -> &str {
        url.split_once("://").map_or(url, |(_, address)| address)
    }
    these.iter().any(|this| those.iter().any(|that| address(this).eq_ignore_ascii_case(address(that))))
}

pub fn voters(members: &[Member]) -> impl Iterator<Item = &Member> {
    members.iter().filter(|member| !member.learner)
}

pub fn majority_of(voters: usize) -> usize {
    voters / 2 + 1
}

/// Whether the voters that pass `counts` are a quorum.
pub fn most_voters(members: &[Member], counts: impl Fn(&Member) -> bool) -> bool {
    voters(members).filter(|voter| counts(voter)).count() >= majority_of(voters(members).count())
}

impl Observation {
    pub fn rooms(&self) -> impl Iterator<Item = &Room> {
        self.peers.iter().filter_map(|peer| peer.answer.room())
    }

    /// This member's own room, and every peer's.
    pub fn all_rooms(&self) -> impl Iterator<Item = &Room> {
        self.rooms().chain([&self.me])
    }

    pub fn resets(&self) -> impl Iterator<Item = (&Room, &Reset)> {
        self.all_rooms().filter_map(|room| Some((room, room.reset.as_ref()?)))
    }

    /// The member where a reset was run to replace that cluster.
    pub fn replacer_of(&self, cluster_id: u64) -> Option<&Room> {
        self.resets().find(|(_, reset)| reset.replaces == Some(cluster_id)).map(|(room, _)| room)
    }

    pub fn is_recovering(&self) -> bool {
        self.all_rooms().any(|room| room.recovering)
    }

    /// The peers that do not answer and were not given up on, each with the reason.
    pub fn silent(&self) -> impl Iterator<Item = (&str, &str)> {
        self.peers.iter().filter_map(|peer| match &peer.answer {
            Answer::Silent(why) if !self.resets().any(|(_, reset)| reset.without.contains(&peer.name)) => {
                Some((peer.name.as_str(), why.as_str()))
            }
            _ => None,
        })
    }

    /// Whether it has come to choosing what to found from.
    pub fn all_are_empty(&self) -> bool {
        self.silent().next().is_none() && self.views().next().is_none() && self.all_rooms().all(|room| room.empty)
    }

    pub fn views(&self) -> impl Iterator<Item = (&Peer, &View)> {
        self.peers.iter().filter_map(|peer| match &peer.answer {
            Answer::Running(view) => Some((peer, view)),
            _ => None,
        })
    }

    /// The view of `member`, if its etcd answered as part of that cluster.
    pub fn view_of(&self, member: &Member, cluster_id: u64) -> Option<&View> {
        self.views()
            .find(|(peer, view)| view.cluster_id == cluster_id && member.is_at(&peer.urls))
            .map(|(_, view)| view)
    }
}
