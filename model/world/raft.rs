//! What etcd and raft do.
//!
//! Raft itself is trusted: an entry commits when a majority of the voters run on their own data, and it then reaches
//! every member that is listening.

use super::{ChangeRequest, Entry, MAX, MemberList, Process, World};
use crate::protocol::Journal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    AddLearner { at: usize },
    Promote { id: u8 },
    Remove { id: u8 },
}

fn place_of(list: &MemberList, id: u8) -> Option<usize> {
    (0..MAX).find(|at| list[*at].is_some_and(|entry| entry.id == id))
}

impl World {
    /// Does nothing where etcd would refuse. etcd's own quorum guard is left out, as a founder runs without it.
    pub fn change_members(&mut self, ChangeRequest { cluster, change }: ChangeRequest) {
        if !self.has_quorum(cluster) {
            return;
        }
        let mut list = self.clusters[cluster].list;
        match change {
            Change::AddLearner { at } => {
                let has_learner = list.iter().flatten().any(|entry| entry.is_learner);
                if list[at].is_none() && !has_learner {
                    list[at] = Some(Entry { id: self.new_id(at), is_learner: true, ..Entry::default() });
                }
            }
            Change::Promote { id } => {
                if let Some(at) = place_of(&list, id) {
                    list[at] = list[at].map(|entry| Entry { is_learner: false, ..entry });
                    self.clusters[cluster].awaited = self.clusters[cluster].awaited.without(at);
                }
            }
            Change::Remove { id } => {
                if let Some(at) = place_of(&list, id) {
                    list[at] = None;
                }
            }
        }
        self.clusters[cluster].list = list;
        self.replicate(cluster);
    }

    /// Commits a member's announcement of itself, which also brings it up to date.
    pub fn announce(&mut self, cluster: usize, at: usize) {
        let is_hiding = self.machines[at].is_hiding();
        if let Some(entry) = &mut self.clusters[cluster].list[at] {
            entry.has_started = true;
            entry.is_hiding = is_hiding;
        }
        self.replicate(cluster);
    }

    /// Commits a write that is known from now on as `number`.
    pub fn commit_write(&mut self, cluster: usize, number: usize) {
        let log = &mut self.clusters[cluster].log;
        log.writes = log.writes.with(number);
        log.revision += 1;
        log.index += 1;
        self.replicate(cluster);
    }

    /// Gives all that is committed to the members that listen. That overwrites an old leader's tail.
    fn replicate(&mut self, cluster: usize) {
        let committed = &mut self.clusters[cluster];
        if committed.needs_election {
            committed.needs_election = false;
            committed.log.term += 1;
            // A new leader appends one empty entry.
            committed.log.index += 1;
        }
        let committed = *committed;
        for at in self.places() {
            let is_member = self.cluster_of(at) == Some(cluster);
            let machine = &mut self.machines[at];
            let Some(entry) = committed.list[at] else { continue };
            if !is_member || !entry.has_started || !machine.is_listening() {
                continue;
            }
            if let Some(data) = &mut machine.data {
                data.list = committed.list;
                data.log = committed.log;
                data.tail = 0;
            }
            if !entry.is_learner && machine.process == (Process::Running { has_voted: false }) {
                machine.process = Process::Running { has_voted: true };
                machine.journal = machine.journal.map(Journal::after_becoming_voter);
                machine.is_starting_over = false;
            }
        }
    }
}
