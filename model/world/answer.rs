//! What a machine's peer port says.

use super::{MemberList, Process, Replica, World, machines_in};
use crate::memo::Interned;
use crate::protocol::Journal;
use crate::protocol::reset::ResetRequest;
use crate::set::Set;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    Report(OwnFacts),
    MemberList { cluster: usize, list: MemberList, has_removed_asker: bool },
}

/// All that a member's report is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnFacts {
    pub nonce: u8,
    pub endorses: Option<Interned<String>>,
    pub is_restoring: bool,
    pub has_data: bool,
    pub is_paused: bool,
    pub journal: Interned<Journal>,
    pub reset: Option<Interned<ResetRequest>>,
    pub set_aside: Option<Replica>,
    pub snapshot: Option<Replica>,
    /// The machines in its data's member list, which it names beside those in its settings.
    pub known: Set,
}

impl World {
    pub fn own_facts(&self, at: usize) -> OwnFacts {
        let machine = &self.machines[at];
        let endorses = match machine.process {
            Process::Waiting { endorsement: Some(endorsement), .. } => Some(endorsement.founding),
            _ => None,
        };
        OwnFacts {
            nonce: self.nonce(at),
            endorses,
            is_restoring: machine.terms_being_restored().is_some(),
            has_data: machine.data.is_some(),
            is_paused: machine.is_paused,
            journal: machine.journal,
            reset: machine.reset.map(|reset| reset.request),
            set_aside: machine.set_aside.map(|set_aside| set_aside.replica),
            snapshot: machine.snapshot,
            known: machine.data.as_ref().map_or(Set::EMPTY, |data| machines_in(&data.list)),
        }
    }

    /// What `asker` hears from `peer`, if it hears anything.
    pub fn answer(&self, asker: usize, peer: usize) -> Option<Answer> {
        match self.machines[peer].process {
            Process::Down => None,
            Process::Waiting { .. } => Some(Answer::Report(self.own_facts(peer))),
            Process::Running { .. } => {
                let data = self.machines[peer].data.as_ref()?;
                let asker_was_member = self.machines[asker].data.is_some_and(|own| own.cluster == data.cluster);
                let is_removed = asker_was_member && self.entry_of(asker).is_none();
                let has_removed_asker = is_removed && data.list == self.clusters[data.cluster].list;
                Some(Answer::MemberList { cluster: data.cluster, list: data.list, has_removed_asker })
            }
        }
    }
}
