//! The next step, and the evidence for it.

use super::{History, Member, Source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub mode: Mode,
    pub action: Action,
    pub reason: String,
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
    /// Run etcd on the data that is there.
    Start,
    /// Run etcd as the user set it up, and let it find its cluster.
    Bootstrap,
    SetAside,
    /// Set the data aside for a recovery, which it may be the source of. It never runs again.
    Fence,
    /// Back the founder that has this nonce, before asking any peer again. A reset here is then
    /// agreed, and no longer gives up on a member that has just answered.
    Back(String),
    Found(Box<Founding>),
    RemoveEntry(u64),
    AddLearner,
    /// Run etcd under this member's never-started entry in this list.
    Join(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Founding {
    pub source: Option<Source>,
    /// Set when this cluster takes the place of earlier ones, which it covers.
    pub succeeds: Option<History>,
    /// The other members that agreed, and will join.
    pub joiners: Vec<String>,
}

impl Plan {
    pub(super) fn new(mode: Mode, action: Action, reason: impl Into<String>) -> Self {
        Self { mode, action, reason: reason.into() }
    }

    pub(super) fn wait(reason: impl Into<String>) -> Self {
        Self::new(Mode::Wait, Action::Wait, reason)
    }
}

impl Action {
    pub fn starts_etcd(&self) -> bool {
        matches!(self, Self::Start | Self::Bootstrap | Self::Found(_) | Self::Join(_))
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
