//! The state of up to five members, and what etcd and raft do to it.
//!
//! Raft itself is trusted: a change commits when a majority of the voters run on their own data.

pub const MAX: usize = 5;

/// A member list, by the machine whose peer URL each entry has.
pub type List = [Option<Entry>; MAX];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub id: u8,
    pub learner: bool,
    pub started: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub machines: [Machine; MAX],
    pub clusters: Vec<Cluster>,
    /// What a leader's init has decided and not yet sent. It may arrive at any later time.
    pub leader_intent: Option<(usize, Change)>,
    /// The machine that a reset went on without.
    pub given_up: Option<usize>,
    /// Wipes and damage have left some cluster without a majority of its disks.
    pub lost_majority: bool,
    /// A reset must end the wait: it gave up on nobody, and no disk has failed since.
    pub is_reset_current: bool,
    pub left: Faults,
    pub broken: Option<Invariant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Faults {
    pub crashes: u8,
    pub wipes: u8,
    pub partitions: u8,
    /// Answers that are used long after they were given.
    pub stale_answers: u8,
    pub new_snapshots: u8,
    /// `prestop`, `preupgrade`, a removal by hand, or an eviction.
    pub removals: u8,
    /// Acknowledged ones. They are no faults, but need a bound too.
    pub writes: u8,
    pub damages: u8,
    pub resets: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Invariant {
    FoundedOverData,
    FresherCopyIgnored,
    WriteLost,
    IdReused,
    NeedlessFence,
    MembersDataSetAside,
    SetAsideOnSilence,
    ChangeCostQuorum,
    RetiredMemberRejoined,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub list: List,
    pub retired: [bool; MAX],
    pub generation: u8,
    pub revision: u8,
    /// A bit for each earlier cluster that its founder knew of.
    pub ancestors: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reset {
    pub without: Option<usize>,
    pub is_agreed: bool,
}

/// Data out of use, or a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Replica {
    pub generation: u8,
    pub revision: u8,
    /// `None` for a snapshot from before the scenario.
    pub cluster: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Machine {
    pub data: Option<Data>,
    /// The freshest that it has.
    pub set_aside: Option<Replica>,
    pub process: Process,
    /// Its etcd has served as a voter since its init started.
    pub has_voted: bool,
    /// It has fenced itself, and has not been a voter since.
    pub is_fenced: bool,
    pub reset: Option<Reset>,
    pub stale: Option<(usize, Heard)>,
    /// Decided, and not yet done.
    pub intent: Option<Intent>,
    /// Its etcd misses every commit. Its ports may still answer, which is the worse case.
    pub is_cut_off: bool,
    pub snapshot: Option<Replica>,
    /// Counts the ids that its URL has had, and the nonces that it has shown.
    pub ids: u8,
    pub nonces: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Data {
    pub cluster: usize,
    pub id: u8,
    /// As far as this member has applied.
    pub view: List,
    pub revision: u8,
    pub is_damaged: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Process {
    #[default]
    Down,
    Waiting(Waiting),
    Running,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waiting {
    pub backing: Option<u8>,
    /// Set once etcd has exited, to whether it had voted.
    pub had_voted: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Heard {
    Room(Said),
    View { cluster: usize, view: List, removed_asker: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Said {
    pub nonce: u8,
    pub empty: bool,
    pub backing: Option<u8>,
    pub snapshot: Option<Replica>,
    pub set_aside: Option<Replica>,
    pub is_fenced: bool,
    pub reset: Option<Reset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    /// With the cluster that it makes, which has no members yet.
    Found {
        generation: u8,
        revision: u8,
        ancestors: u8,
        from: Option<Replica>,
    },
    SetAside,
    Fence,
    Change(usize, Change),
    /// With the machines that its member list names.
    Join([bool; MAX]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    AddLearner(usize),
    Promote(u8),
    Remove(u8),
}

impl World {
    pub fn has_quorum(&self, cluster: usize) -> bool {
        self.has_majority(cluster, |machine| machine.process == Process::Running && !machine.is_cut_off)
    }

    /// Most of its voters' etcds run, if perhaps cut off.
    pub fn answers(&self, cluster: usize) -> bool {
        self.has_majority(cluster, |machine| machine.process == Process::Running)
    }

    pub fn viable_clusters(&self) -> usize {
        (0..self.clusters.len()).filter(|cluster| self.is_viable(*cluster)).count()
    }

    pub fn note_lost_disk(&mut self) {
        self.lost_majority |= self.viable_clusters() == 0;
        self.is_reset_current = false;
    }

    pub fn votes(&self, at: usize) -> bool {
        self.is_in_touch(at) && self.membership(at).is_some_and(|(_, entry)| !entry.learner)
    }

    /// An id or a nonce has four bits, far more than the faults of any scenario can use up.
    pub fn is_running_away(&self) -> bool {
        self.machines.iter().any(|machine| machine.ids.max(machine.nonces) >= 15)
    }

    /// Whether it serves, or would once its members are started.
    pub fn is_viable(&self, cluster: usize) -> bool {
        self.has_majority(cluster, |machine| machine.data.is_some_and(|data| !data.is_damaged))
    }

    fn has_majority(&self, cluster: usize, counts: impl Fn(&Machine) -> bool) -> bool {
        let voters = (0..MAX).filter(|at| self.clusters[cluster].list[*at].is_some_and(|entry| !entry.learner));
        let present = voters
            .clone()
            .filter(|at| self.membership(*at).is_some_and(|(of, _)| of == cluster) && counts(&self.machines[*at]));
        present.count() > voters.count() / 2
    }

    /// The cluster and entry that this machine's data belongs to, unless it was removed.
    pub fn membership(&self, at: usize) -> Option<(usize, Entry)> {
        let data = self.machines[at].data?;
        self.clusters[data.cluster].list[at].filter(|entry| entry.id == data.id).map(|entry| (data.cluster, entry))
    }

    pub fn is_in_touch(&self, at: usize) -> bool {
        let machine = &self.machines[at];
        machine.process == Process::Running
            && !machine.is_cut_off
            && self.membership(at).is_some_and(|(cluster, _)| self.has_quorum(cluster))
    }

    pub fn nonce(&self, at: usize) -> u8 {
        at as u8 * 16 + self.machines[at].nonces
    }

    pub fn new_id(&mut self, at: usize) -> u8 {
        self.machines[at].ids += 1;
        at as u8 * 16 + self.machines[at].ids
    }

    /// Every copy that is on a volume. A joiner that has applied nothing has none.
    pub fn replicas_on(&self, at: usize) -> impl Iterator<Item = Replica> {
        let Machine { data, set_aside, .. } = &self.machines[at];
        let live = data.filter(|data| data.view[at].is_some_and(|entry| entry.started)).map(|data| Replica {
            generation: self.clusters[data.cluster].generation,
            revision: data.revision,
            cluster: Some(data.cluster),
        });
        live.into_iter().chain(*set_aside)
    }

    pub fn found(&mut self, at: usize, cluster: Cluster) {
        let (id, mut list) = (self.new_id(at), List::default());
        list[at] = Some(Entry { id, learner: false, started: true });
        self.machines[at].data =
            Some(Data { cluster: self.clusters.len(), id, view: list, revision: cluster.revision, is_damaged: false });
        (self.machines[at].process, self.machines[at].reset) = (Process::Running, None);
        self.clusters.push(Cluster { list, ..cluster });
    }

    /// Does nothing where etcd would refuse. etcd's own quorum guard is left out, as a founder
    /// runs without it.
    pub fn change(&mut self, cluster: usize, change: Change) {
        if !self.has_quorum(cluster) {
            return;
        }
        let mut list = self.clusters[cluster].list;
        let position = |id| list.iter().position(|entry| entry.is_some_and(|entry| entry.id == id));
        match change {
            Change::AddLearner(at) if list[at].is_none() && list.iter().flatten().all(|entry| !entry.learner) => {
                list[at] = Some(Entry { id: self.new_id(at), learner: true, started: false });
            }
            Change::AddLearner(_) => {}
            Change::Promote(id) => {
                list.iter_mut().flatten().filter(|entry| entry.id == id).for_each(|entry| entry.learner = false)
            }
            Change::Remove(id) => position(id).into_iter().for_each(|at| list[at] = None),
        }
        self.commit(cluster, list);
        if matches!(change, Change::Remove(_)) && !self.is_viable(cluster) {
            self.broken = Some(Invariant::ChangeCostQuorum);
        }
    }

    pub fn commit(&mut self, cluster: usize, list: List) {
        self.clusters[cluster].list = list;
        let revision = self.clusters[cluster].revision;
        for (machine, entry) in self.machines.iter_mut().zip(list) {
            let is_listening = machine.process == Process::Running && !machine.is_cut_off;
            let is_member = |data: &&mut Data| {
                data.cluster == cluster && entry.is_some_and(|entry| entry.id == data.id && entry.started)
            };
            if let Some(data) = machine.data.as_mut().filter(is_member).filter(|_| is_listening) {
                (data.view, data.revision) = (list, revision);
                machine.has_voted |= entry.is_some_and(|entry| !entry.learner);
                machine.is_fenced &= !machine.has_voted;
            }
        }
    }

    /// etcd takes its id from whichever peer answers, if that peer lists the same URLs.
    pub fn join(&mut self, at: usize, named: [bool; MAX], through: usize) {
        let Some(peer) = self.machines[through]
            .data
            .filter(|_| named[through] && self.machines[through].process == Process::Running)
        else {
            return;
        };
        let Some(entry) = peer.view[at].filter(|_| peer.view.map(|entry| entry.is_some()) == named) else { return };
        if self.clusters[peer.cluster].list[at].is_some_and(|current| current.id == entry.id && current.started) {
            self.broken = Some(Invariant::IdReused);
        }
        // Each such join ends in a removal and another try, so a peer that stays stale counts as a fault.
        if self.clusters[peer.cluster].list[at].is_some_and(|current| current.id != entry.id) {
            let Some(left) = self.left.stale_answers.checked_sub(1) else { return };
            self.left.stale_answers = left;
        }
        // Until it applies anything, a joiner lists everyone as a voter that never started.
        let view = peer.view.map(|entry| entry.map(|entry| Entry { learner: false, started: false, ..entry }));
        self.machines[at].data =
            Some(Data { cluster: peer.cluster, id: entry.id, view, revision: 0, is_damaged: false });
        (self.machines[at].process, self.machines[at].reset) = (Process::Running, None);
    }

    /// What `asker` hears from the peer port of `at`.
    pub fn hear(&self, asker: usize, at: usize) -> Option<Heard> {
        let machine = &self.machines[at];
        match (&machine.process, machine.data) {
            (Process::Waiting(waiting), data) => Some(Heard::Room(Said {
                nonce: self.nonce(at),
                empty: data.is_none(),
                backing: waiting.backing,
                snapshot: machine.snapshot,
                set_aside: machine.set_aside,
                is_fenced: machine.is_fenced,
                reset: machine.reset,
            })),
            (Process::Running, Some(Data { cluster, view, .. })) => {
                let is_removed = self.machines[asker].data.is_some_and(|own| own.cluster == cluster)
                    && self.membership(asker).is_none();
                Some(Heard::View { cluster, view, removed_asker: is_removed && view == self.clusters[cluster].list })
            }
            _ => None,
        }
    }
}
