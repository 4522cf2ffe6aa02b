//! One machine: its volume, its snapshot store, and the init that runs on it.

use super::{Answer, ChangeRequest, Log, MemberList, Replica};
use crate::memo::Interned;
use crate::protocol::reset::ResetRequest;
use crate::protocol::{Endorsement, Journal};
use crate::set::Set;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Machine {
    pub data: Option<Data>,
    /// The freshest that it has set aside.
    pub set_aside: Option<SetAside>,
    pub journal: Interned<Journal>,
    pub reset: Option<Reset>,
    pub is_paused: bool,
    /// The freshest in its store, which outlives a wipe.
    pub snapshot: Option<Replica>,

    pub process: Process,
    /// An answer that its next round will use in place of a current one.
    pub stale: Option<StaleAnswer>,
    /// What it has decided, and not yet done.
    pub intent: Option<Intent>,
    /// Its etcd misses every commit. Its ports may still answer, which is the worse case.
    pub is_cut_off: bool,

    /// Ground truth: it is halfway through a founding or a recovery, which must finish with no help from a person.
    pub is_owed_recovery: bool,
    /// Ground truth: it has set data aside, and has not voted since.
    pub is_starting_over: bool,
    /// How many ids its URL has had.
    pub ids: u8,
    /// How many nonces it has shown.
    pub nonces: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Data {
    pub cluster: usize,
    pub id: u8,
    /// As far as this member has applied it.
    pub list: MemberList,
    pub log: Log,
    /// How many writes it appended as a leader and never committed.
    pub tail: u8,
    pub is_damaged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SetAside {
    pub replica: Replica,
    /// Ground truth: the member whose disk this still counts as. Damaged data counts as nobody's.
    pub disk_of: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reset {
    pub request: Interned<ResetRequest>,
    /// Ground truth: it was run during an outage, and its member has seen no end to that outage.
    pub has_cause: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Process {
    #[default]
    Down,
    /// The init holds the peer port.
    Waiting { endorsement: Option<Endorsed>, exit: Option<EtcdExit> },
    /// etcd holds the peer port.
    Running { has_voted: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endorsed {
    pub whole: Interned<Endorsement>,
    /// The part that its report shows.
    pub founding: Interned<String>,
}

/// etcd has ended on learning of its removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EtcdExit {
    pub had_voted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StaleAnswer {
    pub peer: usize,
    pub answer: Answer,
}

/// Where an intent has a `journal`, that is what the member writes before it takes the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    Create {
        founding: Founding,
        journal: Interned<Journal>,
    },
    /// `listed` are the machines in the member list that etcd is given.
    Join {
        listed: Set,
        journal: Interned<Journal>,
    },
    SetAside,
    Fence,
    ChangeMembers(ChangeRequest),
}

/// The cluster that a founder is about to create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Founding {
    pub source: Option<Replica>,
    pub generation: u8,
    pub ancestors: Set,
    pub joiners: Set,
    /// Set when the joiners restore too.
    pub terms: Option<Interned<String>>,
}

impl Machine {
    pub fn is_down(&self) -> bool {
        matches!(self.process, Process::Down)
    }

    pub fn runs_etcd(&self) -> bool {
        matches!(self.process, Process::Running { .. })
    }

    /// Whether its etcd gets what is committed.
    pub fn is_listening(&self) -> bool {
        self.runs_etcd() && !self.is_cut_off
    }

    pub fn is_damaged(&self) -> bool {
        self.data.as_ref().is_some_and(|data| data.is_damaged)
    }

    pub fn terms_being_restored(&self) -> Option<Interned<String>> {
        match self.intent {
            Some(Intent::Create { founding, .. }) => founding.terms,
            _ => None,
        }
    }

    pub fn is_founding(&self) -> bool {
        self.journal.founding_phase() != Default::default()
    }

    /// Whether its etcd runs with no public client port.
    pub fn is_hiding(&self) -> bool {
        self.journal.founding_phase().is_founder()
    }

    /// Ends the init, and with it all that the init held in memory.
    pub fn stop(&mut self) {
        self.process = Process::Down;
        self.stale = None;
        self.intent = None;
    }

    /// Starts a wait, as the init does whenever it has no etcd to run.
    pub fn begin_waiting(&mut self, exit: Option<EtcdExit>) {
        self.stop();
        self.process = Process::Waiting { endorsement: None, exit };
        // Nobody endorses a member that has data, so a new nonce for it would only add states.
        if self.data.is_none() {
            self.nonces += 1;
        }
    }
}
