//! Processes with addresses and settings of their own, and the clusters that they run.

use std::collections::BTreeSet;

use super::Property;
use crate::protocol::reset::ResetRequest;
use crate::protocol::{Endorsement, Journal};

pub type Address = u8;
pub type Name = u8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub processes: Vec<Process>,
    pub clusters: Vec<Cluster>,
    pub recovery_is_on: bool,
    pub stops_left: u8,
    pub advice_left: u8,
    pub broken: BTreeSet<Property>,
}

/// Ground truth: the processes that a person meant to form one cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Deployment {
    #[default]
    Ours,
    Copies,
    Strangers,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub name: Name,
    pub listens_at: Address,
    pub advertises: Address,
    pub list: Vec<(Name, Address)>,
    pub token: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Process {
    pub deployment: Deployment,
    pub settings: Settings,
    /// What a person will put in place of `settings`.
    pub correction: Option<Settings>,
    /// It was never meant to run, so a good end leaves it out.
    pub is_unwanted: bool,
    pub state: State,
    pub data: Option<Data>,
    pub set_aside: Option<Data>,
    pub journal: Journal,
    pub reset: Option<ResetRequest>,
    /// How many waits it has begun with no data, each with a nonce of its own.
    pub waits: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    #[default]
    Down,
    Waiting(Option<Endorsement>),
    Running,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Data {
    pub cluster: usize,
    pub id: u64,
    pub entries: Vec<Entry>,
    pub has_last_write: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entry {
    pub id: u64,
    pub address: Address,
    /// Set once the member has announced itself.
    pub name: Option<Name>,
    pub is_learner: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub deployment: Deployment,
    pub entries: Vec<Entry>,
    pub ids_given: u64,
    pub token: Option<u64>,
    pub generation: u32,
    pub ancestors: Vec<u64>,
    pub has_last_write: bool,
}

impl World {
    pub fn new_id(&mut self, cluster: usize) -> u64 {
        self.clusters[cluster].ids_given += 1;
        100 * (cluster as u64 + 1) + self.clusters[cluster].ids_given
    }

    /// The process that a call to that address reaches.
    pub fn listener_at(&self, address: Address) -> Option<usize> {
        self.processes.iter().position(|process| process.state != State::Down && process.settings.listens_at == address)
    }

    /// The data of a process whose etcd runs.
    pub fn running_data(&self, at: usize) -> Option<&Data> {
        self.processes[at].data.as_ref().filter(|_| self.processes[at].state == State::Running)
    }

    /// The process whose etcd runs as that member.
    pub fn runner_of(&self, entry: &Entry) -> Option<usize> {
        (0..self.processes.len()).find(|at| self.running_data(*at).is_some_and(|data| data.id == entry.id))
    }

    /// Whether the entry's address leads to the etcd that runs as that member.
    pub fn is_proven(&self, entry: &Entry) -> bool {
        self.listener_at(entry.address).is_some_and(|at| Some(at) == self.runner_of(entry))
    }

    /// Two members can talk if either can dial the other, so one voter that can be dialled links all that run.
    pub fn has_quorum(&self, cluster: usize) -> bool {
        let voters = || self.clusters[cluster].entries.iter().filter(|entry| !entry.is_learner);
        let are_linked = voters().count() == 1 || voters().any(|voter| self.is_proven(voter));
        are_linked && self.most_voters(cluster, |voter| self.runner_of(voter).is_some())
    }

    fn most_voters(&self, cluster: usize, counts: impl Fn(&Entry) -> bool) -> bool {
        let voters = || self.clusters[cluster].entries.iter().filter(|entry| !entry.is_learner);
        voters().filter(|voter| counts(voter)).count() * 2 > voters().count()
    }

    /// Its committed entry, while its etcd has a leader.
    pub fn entry_in_touch(&self, at: usize) -> Option<Entry> {
        let data = self.running_data(at).filter(|data| self.has_quorum(data.cluster))?;
        self.clusters[data.cluster].entries.iter().find(|entry| entry.id == data.id).copied()
    }

    pub fn votes(&self, at: usize) -> bool {
        self.entry_in_touch(at).is_some_and(|entry| !entry.is_learner)
    }

    /// Every member that has a leader announces itself and catches up.
    pub fn replicate(&mut self) {
        let in_touch: Vec<_> = (0..self.processes.len()).filter(|at| self.entry_in_touch(*at).is_some()).collect();
        for process in in_touch.iter().map(|at| &self.processes[*at]) {
            let data = process.data.as_ref().unwrap();
            let entries = self.clusters[data.cluster].entries.iter_mut();
            entries.filter(|entry| entry.id == data.id).for_each(|entry| entry.name = Some(process.settings.name));
        }
        for at in in_touch {
            let votes = self.votes(at);
            let process = &mut self.processes[at];
            let data = process.data.as_mut().unwrap();
            data.entries = self.clusters[data.cluster].entries.clone();
            data.has_last_write = self.clusters[data.cluster].has_last_write;
            if votes {
                process.journal = process.journal.clone().after_becoming_voter();
                process.reset = None;
            }
        }
    }

    pub fn demand(&mut self, property: Property, holds: bool) {
        if !holds {
            self.broken.insert(property);
        }
    }

    /// Checks the properties that are about a state. `steps` checks those that are about a step.
    pub fn judge(&mut self) {
        let is_at_home = |at: usize| {
            let runs_in = |data: &Data| self.clusters[data.cluster].deployment;
            self.running_data(at).is_none_or(|data| runs_in(data) == self.processes[at].deployment)
        };
        self.demand(Property::OneProcessPerId, (0..self.processes.len()).all(is_at_home));

        let has_unique_names = |cluster: &Cluster| {
            let names: Vec<_> = cluster.entries.iter().filter_map(|entry| entry.name).collect();
            names.len() == BTreeSet::from_iter(&names).len()
        };
        self.demand(Property::NamesAreUnique, self.clusters.iter().all(has_unique_names));

        let could_serve = |cluster: &usize| {
            let deployment = self.clusters[*cluster].deployment;
            let own = || self.processes.iter().filter(|process| process.deployment == deployment);
            self.most_voters(*cluster, |voter| {
                own().any(|process| process.data.as_ref().is_some_and(|data| data.id == voter.id))
            })
        };
        let viable: Vec<_> =
            (0..self.clusters.len()).filter(could_serve).map(|at| self.clusters[at].deployment).collect();
        self.demand(Property::OneCluster, (0..viable.len()).all(|at| !viable[..at].contains(&viable[at])));
    }

    pub fn has_ended_well(&self) -> bool {
        let is_well = |at: usize| {
            let process = &self.processes[at];
            let is_in_place = self.votes(at) && self.entry_in_touch(at).is_some_and(|entry| self.is_proven(&entry));
            process.correction.is_none() && (process.is_unwanted || is_in_place)
        };
        self.broken.is_empty() && (0..self.processes.len()).all(is_well)
    }
}
