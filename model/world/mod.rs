//! The state of up to five machines, and of the clusters that they have made.
//!
//! A machine is known by its place, `at`, and so is a cluster. Fields that are called ground truth are what really is
//! so. The product never sees them, and the properties judge it by them.

mod answer;
mod log;
mod machine;
mod raft;
mod writes;

pub use answer::{Answer, OwnFacts};
pub use log::{Log, Replica};
pub use machine::*;
pub use raft::Change;

use crate::memo::Interned;
use crate::properties::Property;
use crate::scenario::Faults;
use crate::set::Set;

pub const MAX: usize = 5;

/// An id or a nonce is its machine's place and a count below this, far more than the faults of any scenario use up.
const IDS_PER_MACHINE: u8 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub machines: Vec<Machine>,
    pub clusters: Vec<Cluster>,
    /// What a leader's init, or a learner, has decided and not yet sent. It may arrive at any later time.
    pub change_in_flight: Option<ChangeRequest>,
    /// Ground truth: the acknowledged writes that must not be lost. See `writes`.
    pub promised: Set,
    /// Ground truth: the machine that a reset went on without.
    pub given_up: Option<usize>,
    /// Ground truth: a reset must end the wait, as it gave up on nobody and no disk has failed since.
    pub reset_must_succeed: bool,
    /// The properties that some step has broken. Each has its own place, so none hides another.
    broken: Set,
    pub left: Faults,
}

/// What a cluster has committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub list: MemberList,
    pub log: Log,
    pub retired: Set,
    pub generation: u8,
    /// The earlier clusters that its founder knew of.
    pub ancestors: Set,
    /// Its leader was cut off, so its next commit starts a term.
    pub needs_election: bool,
    /// Ground truth: the machines that agreed to its founding and have yet to vote, until it gives up on them.
    pub awaited: Set,
    /// Ground truth: its founding has ended for some member.
    pub is_open: bool,
    pub joint_restore: Option<JointRestore>,
}

/// How a cluster began whose members restore side by side. Its ids derive from the terms, so the same terms give them
/// again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JointRestore {
    pub terms: Interned<String>,
    pub first_list: MemberList,
    /// Ground truth: the machines that have restored, and the recipe of the first.
    pub restored: Set,
    pub recipe: u8,
}

/// By the machine whose peer URL each entry has.
pub type MemberList = [Option<Entry>; MAX];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entry {
    pub id: u8,
    pub is_learner: bool,
    pub has_started: bool,
    /// It last announced itself as a founder that hides from clients.
    pub is_hiding: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChangeRequest {
    pub cluster: usize,
    pub change: Change,
}

pub fn machines_in(list: &MemberList) -> Set {
    (0..MAX).filter(|at| list[*at].is_some()).collect()
}

impl Cluster {
    pub fn voters(&self) -> Set {
        (0..MAX).filter(|at| self.list[*at].is_some_and(|entry| !entry.is_learner)).collect()
    }
}

impl World {
    pub fn new(size: usize, faults: Faults) -> Self {
        Self { machines: vec![Machine::default(); size], left: faults, ..Self::default() }
    }

    /// This state with no fault left to come, and with nothing that only a safety property reads.
    pub fn in_calm(&self) -> Self {
        Self { left: Faults::default(), promised: Set::EMPTY, broken: Set::EMPTY, ..self.clone() }
    }

    pub fn note_broken(&mut self, property: Property) {
        self.broken = self.broken.with(property as usize);
    }

    pub fn has_broken(&self, property: Property) -> bool {
        self.broken.contains(property as usize)
    }

    pub fn places(&self) -> std::ops::Range<usize> {
        0..self.machines.len()
    }

    pub fn has_quorum(&self, cluster: usize) -> bool {
        self.most_voters(cluster, |at| self.machines[at].is_listening())
    }

    pub fn cluster_with_quorum(&self) -> Option<usize> {
        (0..self.clusters.len()).find(|cluster| self.has_quorum(*cluster))
    }

    /// Whether it serves, or would once its members are started.
    pub fn is_viable(&self, cluster: usize) -> bool {
        self.most_voters(cluster, |at| !self.machines[at].is_damaged())
    }

    /// Whether it is viable, or will be once the members that are restoring it have done so.
    pub fn will_be_viable(&self, cluster: usize) -> bool {
        let committed = &self.clusters[cluster];
        let terms = committed.joint_restore.map(|restore| restore.terms);
        let will_have_data = |at: &usize| {
            let machine = &self.machines[*at];
            (self.cluster_of(*at) == Some(cluster) && !machine.is_damaged())
                || (terms.is_some() && machine.terms_being_restored() == terms)
        };
        committed.voters().iter().filter(will_have_data).count() > committed.voters().len() / 2
    }

    pub fn viable_clusters(&self) -> usize {
        (0..self.clusters.len()).filter(|cluster| self.is_viable(*cluster)).count()
    }

    /// Whether most voters have the data of their entry in use, and pass `counts`.
    pub fn most_voters(&self, cluster: usize, counts: impl Fn(usize) -> bool) -> bool {
        let voters = self.clusters[cluster].voters();
        let present = voters.iter().filter(|at| self.cluster_of(*at) == Some(cluster) && counts(*at));
        present.count() > voters.len() / 2
    }

    /// The committed entry that this machine's data belongs to, unless it was removed.
    pub fn entry_of(&self, at: usize) -> Option<Entry> {
        let data = self.machines[at].data.as_ref()?;
        self.clusters[data.cluster].list[at].filter(|entry| entry.id == data.id)
    }

    /// The cluster that this machine is a member of.
    pub fn cluster_of(&self, at: usize) -> Option<usize> {
        self.entry_of(at)?;
        Some(self.machines[at].data.as_ref()?.cluster)
    }

    /// Whether its etcd has a leader.
    pub fn is_in_touch(&self, at: usize) -> bool {
        self.machines[at].is_listening() && self.cluster_of(at).is_some_and(|cluster| self.has_quorum(cluster))
    }

    pub fn votes(&self, at: usize) -> bool {
        self.entry_of(at).is_some_and(|entry| !entry.is_learner) && self.is_in_touch(at)
    }

    /// Whether it has quorum, and a voter with a public client port.
    pub fn is_reachable(&self, cluster: usize) -> bool {
        let is_public = |at: usize| self.machines[at].is_listening() && !self.machines[at].is_hiding();
        let mut voters = self.clusters[cluster].voters().iter();
        self.has_quorum(cluster) && voters.any(|at| self.cluster_of(at) == Some(cluster) && is_public(at))
    }

    pub fn nonce(&self, at: usize) -> u8 {
        at as u8 * IDS_PER_MACHINE + self.machines[at].nonces
    }

    pub fn new_id(&mut self, at: usize) -> u8 {
        self.machines[at].ids += 1;
        at as u8 * IDS_PER_MACHINE + self.machines[at].ids
    }

    /// Whether some member has used up its ids or nonces, which only an endless loop does.
    pub fn is_running_away(&self) -> bool {
        self.machines.iter().any(|machine| machine.ids.max(machine.nonces) >= IDS_PER_MACHINE - 1)
    }

    /// The copy that is in use on a machine. A joiner that has applied nothing has none.
    pub fn live_replica(&self, at: usize) -> Option<Replica> {
        let data = self.machines[at].data.filter(|data| data.list[at].is_some_and(|entry| entry.has_started))?;
        let cluster = &self.clusters[data.cluster];
        Some(Replica {
            cluster: Some(data.cluster),
            lineage: cluster.ancestors.with(data.cluster),
            generation: cluster.generation,
            log: data.log,
            tail: data.tail,
        })
    }

    /// Every copy on a machine's volume.
    pub fn replicas_on(&self, at: usize) -> impl Iterator<Item = Replica> {
        let set_aside = self.machines[at].set_aside.map(|set_aside| set_aside.replica);
        self.live_replica(at).into_iter().chain(set_aside)
    }
}
