//! What a member knows when it decides.

use super::roster::ListedMember;
use super::upgrade::Versions;
use super::{ConfirmedMemberList, FormerAddress, Identity, LocalMemberList, Member, Pause, PeerReport, ResetNotice};
use super::{StandbyLearners, member_with_id, moved};

#[derive(Clone, Debug)]
pub struct Observation {
    /// What this member's own waiting room says. It is read before any peer is asked.
    pub me: PeerReport,
    pub policy: Policy,
    pub volume: VolumeState,
    /// How etcd ended, if it did so by itself in this process.
    pub exit: Option<Exit>,
    pub own_address: OwnAddress,
    pub former_address: FormerAddress,
    /// The rest of the roster.
    pub peers: Vec<Peer>,
    /// The member list of a cluster that showed a quorum, or why none did.
    pub quorum: Result<ConfirmedMemberList, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub pause: Pause,
    /// etcd's discovery or proxy options are set.
    pub uses_etcd_discovery: bool,
    /// `ETCD_INITIAL_CLUSTER` does not name this member.
    pub is_unlisted: bool,
    /// Of `ETCD_INITIAL_CLUSTER_TOKEN`.
    pub token_hash: u64,
    pub standby_learners: StandbyLearners,
}

#[derive(Clone, Debug, Default)]
pub struct VolumeState {
    pub contents: Contents,
    /// The data took the place of some that was set aside, and this member has not been a voter since.
    pub is_rejoining: bool,
    /// From the journal.
    pub confirmed_peer_urls: Vec<String>,
    /// The free bytes that are missing for a second copy of the data.
    pub bytes_missing: u64,
    /// There is no space for etcd's next WAL file.
    pub is_full: bool,
    pub versions: Versions,
}

#[derive(Clone, Debug, Default)]
pub enum Contents {
    #[default]
    Empty,
    DbWithoutWal,
    Data(Data),
    /// Another process holds the lock.
    InUse,
}

/// A WAL exists. The fields are what could be read of it and of the db.
#[derive(Clone, Debug, Default)]
pub struct Data {
    pub identity: Option<Identity>,
    pub members: Vec<Member>,
    /// The db records this member's removal.
    pub is_removed: bool,
    /// The ids of its cluster, and of the members that it has or had.
    pub ids: Vec<u64>,
    /// What is known to be wrong with it.
    pub damage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exit {
    pub status: i32,
    /// etcd had served clients as a voter in this process.
    pub had_voted: bool,
    pub disk_was_full: bool,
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
    /// This member's own settings, data or DNS name it, and not only another member's list.
    pub is_listed: bool,
    pub answer: Answer,
    /// The members that its answer names.
    pub names: Vec<ListedMember>,
}

/// What a peer port says.
#[derive(Clone, Debug)]
pub enum Answer {
    /// No usable answer, and why.
    Silent(String),
    /// An init holds the port.
    Waiting(Box<PeerReport>),
    /// etcd holds the port.
    Running(LocalMemberList),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SilentPeer {
    pub name: String,
    pub why: String,
}

impl Contents {
    pub fn data(&self) -> Option<&Data> {
        match self {
            Self::Data(data) => Some(data),
            _ => None,
        }
    }

    /// There is nothing that etcd could restart on.
    pub fn lacks_wal(&self) -> bool {
        matches!(self, Self::Empty | Self::DbWithoutWal)
    }
}

impl Answer {
    pub fn report(&self) -> Option<&PeerReport> {
        match self {
            Self::Waiting(report) => Some(report),
            _ => None,
        }
    }

    pub fn member_list(&self) -> Option<&LocalMemberList> {
        match self {
            Self::Running(list) => Some(list),
            _ => None,
        }
    }
}

impl Observation {
    pub fn peer_reports(&self) -> impl Iterator<Item = &PeerReport> {
        self.peers.iter().filter_map(|peer| peer.answer.report())
    }

    /// Every waiting peer's report, and this member's own.
    pub fn all_reports(&self) -> impl Iterator<Item = &PeerReport> {
        self.peer_reports().chain([&self.me])
    }

    /// Each reset, with the report of the member where it was run.
    pub fn resets(&self) -> impl Iterator<Item = (&PeerReport, &ResetNotice)> {
        self.all_reports().filter_map(|report| Some((report, report.reset.as_ref()?)))
    }

    /// The member where a reset was run to replace that cluster.
    pub fn replacer_of(&self, cluster_id: u64) -> Option<&PeerReport> {
        self.all_reports().find(|report| report.replaces(cluster_id))
    }

    /// One member that wants a recovery speaks for all.
    pub fn wants_recovery(&self) -> bool {
        self.all_reports().any(|report| report.wants_recovery)
    }

    /// The peers that do not answer, here or from a new address, and that no reset has given up on.
    pub fn silent_peers(&self) -> Vec<SilentPeer> {
        let is_given_up = |peer: &Peer| self.resets().any(|(_, reset)| reset.without.contains(&peer.name));
        let is_awaited = |peer: &Peer| !is_given_up(peer) && !moved::is_left_address(self, peer);
        let silent = self.peers.iter().filter_map(|peer| match &peer.answer {
            Answer::Silent(why) if is_awaited(peer) => Some(SilentPeer { name: peer.name.clone(), why: why.clone() }),
            _ => None,
        });
        let mut silent: Vec<_> = silent.collect();
        // A member that has a new address is in the roster under both.
        silent.sort_by(|this, that| this.name.cmp(&that.name));
        silent.dedup_by(|this, that| this.name == that.name);
        silent
    }

    /// Whether the roster has come to choosing what to found from.
    pub fn all_are_empty(&self) -> bool {
        self.silent_peers().is_empty()
            && self.running_peers().next().is_none()
            && self.all_reports().all(|report| report.is_empty)
    }

    /// Each peer whose etcd answered, with its member list.
    pub fn running_peers(&self) -> impl Iterator<Item = (&Peer, &LocalMemberList)> {
        self.peers.iter().filter_map(|peer| Some((peer, peer.answer.member_list()?)))
    }

    pub fn member_lists(&self) -> impl Iterator<Item = &LocalMemberList> {
        self.running_peers().map(|(_, list)| list)
    }

    /// The list that `member` gave, if its etcd answered as part of that cluster.
    pub fn list_from(&self, member: &Member, cluster_id: u64) -> Option<&LocalMemberList> {
        let mut running = self.running_peers();
        running.find(|(peer, list)| list.cluster_id == cluster_id && member.is_at(&peer.urls)).map(|(_, list)| list)
    }

    /// Whether a peer refuses that member as removed, or a confirmed list lacks it.
    pub fn shows_removal_of(&self, Identity { cluster_id, member_id }: Identity) -> bool {
        let is_refused = self.member_lists().any(|list| list.cluster_id == cluster_id && list.has_removed_asker);
        is_refused || self.quorum_of(cluster_id).is_some_and(|list| member_with_id(&list.members, member_id).is_none())
    }

    /// The confirmed list, if it is that cluster's.
    pub fn quorum_of(&self, cluster_id: u64) -> Option<&ConfirmedMemberList> {
        self.quorum.as_ref().ok().filter(|quorum| quorum.cluster_id == cluster_id)
    }
}

impl Exit {
    /// A member that was removed while it voted is parked. A retirement explains that removal, and its end must not
    /// need a restart, so a member that sees its own is no longer held to have voted.
    pub fn after_observing(self, seen: &Observation) -> Self {
        let is_retired = seen.quorum.as_ref().is_ok_and(|quorum| quorum.retired.contains(&seen.me.name));
        Self { had_voted: self.had_voted && !is_retired, ..self }
    }
}
