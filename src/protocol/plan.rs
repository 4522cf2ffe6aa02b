//! The next step, and the evidence for it.

use super::side_by_side::{Fetch, JointRestore};
use super::{History, Member, MemberChange, Move, Reason, Source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub mode: Mode,
    pub action: Action,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    New,
    Existing,
    JoinBySelf,
    DisasterRecovery,
    Wait,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Wait,
    /// End with the status that etcd ended with.
    Exit,
    /// Stop the etcd that runs, and go on as if it had ended on learning of its removal.
    StopEtcd,
    /// Run etcd on the data that is there.
    Start,
    /// Run etcd as the user set it up, and let it find its cluster.
    Bootstrap,
    /// Record this in the journal, and so in this member's report.
    NoteMove(Move),
    /// Add a snapshot mark at this index to the WAL, so that etcd replays only what comes after it.
    MarkSnapshot(u64),
    /// Rewrite the requests of the v2 API that the db has yet to apply.
    TranslateLog,
    /// Set the data aside, so that this member can join a cluster that runs.
    SetAside,
    /// Set the data aside for a recovery, which it may be the source of. It never runs again.
    Fence,
    /// Say so in this member's report, before asking any peer again.
    EndorseFounder(Endorsement),
    /// Get a copy of the db that every member is to restore.
    FetchSource(Fetch),
    CreateCluster(Box<NewCluster>),
    /// Send this to the voter that showed a quorum.
    ChangeMembers(MemberChange),
    /// Run etcd under this member's never-started entry in this list.
    Join(Vec<Member>),
}

/// A member's word that it will take part in this founding, and in no other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endorsement {
    /// The founder's nonce, or the terms of a restore side by side.
    pub founding: String,
    /// The peers that answered, all with no data in use.
    pub others: Vec<String>,
    pub is_recovery: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewCluster {
    pub source: Option<Source>,
    /// Set when this cluster takes the place of earlier ones, which it covers.
    pub succeeds: Option<History>,
    /// The other members that endorsed the founder, and will join.
    pub joiners: Vec<String>,
    /// Set when they all restore the source too, and so need not join.
    pub side_by_side: Option<JointRestore>,
}

impl Plan {
    pub(super) fn new(mode: Mode, action: Action, reason: Reason) -> Self {
        Self { mode, action, reason }
    }

    pub(super) fn wait(reason: Reason) -> Self {
        Self::new(Mode::Wait, Action::Wait, reason)
    }
}

impl Action {
    pub fn starts_etcd(&self) -> bool {
        matches!(self, Self::Start | Self::Bootstrap | Self::CreateCluster(_) | Self::Join(_))
    }
}

impl Mode {
    pub const ALL: [Self; 5] = [Self::New, Self::Existing, Self::JoinBySelf, Self::DisasterRecovery, Self::Wait];

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Existing => "existing",
            Self::JoinBySelf => "join-by-self",
            Self::DisasterRecovery => "disaster-recovery",
            Self::Wait => "wait",
        }
    }
}
