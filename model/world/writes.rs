//! Which acknowledged writes are promised, and whether they are still there.
//!
//! A write is promised from the moment that it is acknowledged. Only the loss of a disk can end the promise, and only
//! if no cluster that committed the write has most of its disks left. Nothing that an init does ends it.

use super::World;
use crate::set::Set;

impl World {
    /// Every promised write is on some volume, and in every cluster that could serve.
    pub fn keeps_promised_writes(&self) -> bool {
        if self.promised.is_empty() {
            return true;
        }
        let replicas = self.places().flat_map(|at| self.replicas_on(at));
        let on_volumes = replicas.fold(Set::EMPTY, |writes, replica| writes.union(replica.log.writes));
        let mut viable = (0..self.clusters.len()).filter(|cluster| self.is_viable(*cluster));
        self.promised.is_subset_of(on_volumes)
            && viable.all(|cluster| self.promised.is_subset_of(self.clusters[cluster].log.writes))
    }

    /// To be called once a disk has been wiped, damaged or given up on.
    pub fn note_lost_disk(&mut self) {
        let surviving = (0..self.clusters.len()).filter(|cluster| self.keeps_most_disks(*cluster));
        let still_promised = surviving.fold(Set::EMPTY, |writes, at| writes.union(self.clusters[at].log.writes));
        self.promised = self.promised.intersection(still_promised);
        self.reset_must_succeed = false;
    }

    /// A fenced voter's disk has survived. So has that of a member that an open cluster still awaits, since clients
    /// were promised a cluster with that member in it.
    fn keeps_most_disks(&self, cluster: usize) -> bool {
        let committed = &self.clusters[cluster];
        let awaited = if committed.is_open { committed.awaited } else { Set::EMPTY };
        let voters = committed.voters();
        let surviving = voters.iter().filter(|at| self.has_voters_disk(cluster, *at));
        surviving.count() + awaited.len() > voters.union(awaited).len() / 2
    }

    fn has_voters_disk(&self, cluster: usize, at: usize) -> bool {
        let machine = &self.machines[at];
        let id = self.clusters[cluster].list[at].map(|entry| entry.id);
        let is_in_use = self.cluster_of(at) == Some(cluster) && !machine.is_damaged();
        let is_set_aside = machine.set_aside.is_some_and(|set_aside| set_aside.disk_of == id);
        self.given_up != Some(at) && (is_in_use || is_set_aside)
    }
}
