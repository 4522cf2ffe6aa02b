//! What clients were told, and whether every member still says the same.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use etcd_client::GetOptions;

use super::disks::{Disaster, TotalLoss};
use crate::support::*;

/// Well inside gRPC's 4 MiB.
const KEYS_PER_READ: i64 = 10_000;

pub struct History {
    /// One for each member, so that each side of a partition has a client.
    writers: Vec<Writer>,
    /// How many of each writer's writes are in `checked`, or were lost in a disaster.
    seen: Vec<usize>,
    checked: Vec<Write>,
    cluster_id: u64,
    lost_in_disasters: usize,
}

impl History {
    pub fn record(cluster: &Cluster) -> Self {
        let writer = |member: &Member| Writer::named(&member.name, cluster.access.clone(), member.client_url());
        let writers: Vec<_> = cluster.members.iter().map(writer).collect();
        writers[..3].iter().for_each(Writer::makes_progress);
        let cluster_id = cluster.entries(0)[0].cluster_id;
        Self { seen: vec![0; writers.len()], writers, checked: Vec::new(), cluster_id, lost_in_disasters: 0 }
    }

    /// Each write since the last round is on each member, at the revision that its client was told.
    /// A disaster may take only those that no surviving disk held.
    pub fn check_round(&mut self, cluster: &Cluster, size: usize, disaster: Option<&Disaster>) {
        let lost_majority = disaster.is_some();
        let mut writes = self.new_writes(size);
        let before = std::mem::replace(&mut self.cluster_id, cluster.entries(0)[0].cluster_id);
        assert_eq!(self.cluster_id != before, lost_majority, "whether a new cluster was founded");
        let since = writes.iter().map(|write| write.revision).min().unwrap();
        if let Some(disaster) = disaster {
            let stored = stored_on(cluster, 0, 0);
            freshest_copy_won(disaster, self.checked.iter().chain(&writes), &stored);
            let count = writes.len();
            writes.retain(|write| write.cluster_id != before || stored.contains_key(&write.key));
            self.lost_in_disasters += count - writes.len();
        } else {
            assert!(writes.iter().all(|write| write.cluster_id == before), "another cluster took writes");
        }
        all_hold(cluster, size, &writes, since);
        hashes_agree(cluster, size);
        self.checked.extend(writes);
    }

    /// The recovered cluster has the old one's writes up to some revision, and none that was not committed. Gives how
    /// long before the loss the oldest write that it lacks was acknowledged.
    pub fn check_total_loss(&mut self, cluster: &Cluster, size: usize, loss: &TotalLoss) -> Duration {
        let mut writes = std::mem::take(&mut self.checked);
        writes.extend(self.new_writes(size));
        let before = std::mem::replace(&mut self.cluster_id, cluster.entries(0)[0].cluster_id);
        assert_ne!(self.cluster_id, before, "no new cluster was founded");

        let is_new = |write: &&Write| write.cluster_id == self.cluster_id;
        // That key is a recovered cluster's first write.
        let lineage = async |mut etcd: etcd_client::Client| {
            Ok(etcd.get("/etcd-init/lineage", None).await?.kvs()[0].mod_revision())
        };
        let founded_at = eventually("a read", || cluster.access.call(cluster[0].client_url(), lineage));
        let mut recovered = stored_on(cluster, 0, 0);
        recovered.retain(|_, revision| *revision < founded_at);
        let never_committed: Vec<_> = recovered.keys().filter(|key| !loss.on_a_majority.contains(*key)).collect();
        assert!(never_committed.is_empty(), "most disks never held {never_committed:?}");

        let reached = recovered.values().copied().max().unwrap_or(0);
        let lost: Vec<_> = writes.extract_if(.., |write| !is_new(&&*write) && write.revision > reached).collect();
        self.lost_in_disasters += lost.len();
        all_hold(cluster, size, &writes, 0);
        hashes_agree(cluster, size);
        self.checked = writes;
        lost.iter().map(|write| loss.at.saturating_duration_since(write.at)).max().unwrap_or_default()
    }

    fn new_writes(&mut self, size: usize) -> Vec<Write> {
        // Every member takes writes, and the next round finds some in each WAL.
        self.writers[..size].iter().for_each(Writer::makes_progress);
        let mut writes = Vec::new();
        for (writer, seen) in self.writers.iter().zip(&mut self.seen) {
            let new = writer.since(*seen);
            *seen += new.len();
            writes.extend(new);
        }
        writes
    }

    /// Checks the whole run again. Gives the writes that were acknowledged, and those lost in disasters.
    pub fn finish(self, cluster: &Cluster, size: usize) -> (usize, usize) {
        all_hold(cluster, size, &self.checked, 0);
        let revisions: BTreeSet<_> = self.checked.iter().map(|write| write.revision).collect();
        assert_eq!(revisions.len(), self.checked.len(), "two writes got one revision");
        (self.seen.iter().sum(), self.lost_in_disasters)
    }
}

/// Each acknowledged write that a surviving disk held is in the recovered cluster.
fn freshest_copy_won<'a>(
    disaster: &Disaster,
    acknowledged: impl Iterator<Item = &'a Write>,
    recovered: &BTreeMap<String, i64>,
) {
    let held: Vec<_> = acknowledged.filter(|write| disaster.surviving_keys.contains(&write.key)).collect();
    assert!(!held.is_empty(), "the search of the surviving disks found no write, so it would accept any loss");
    let lost: Vec<_> = held.iter().filter(|write| !recovered.contains_key(&write.key)).collect();
    assert!(
        lost.is_empty(),
        "the recovery lost {} of the {} acknowledged writes on the surviving disks: {:?}",
        lost.len(),
        held.len(),
        lost.first()
    );
    println!("measured: a recovery kept all {} acknowledged writes on the surviving disks", held.len());
}

fn all_hold(cluster: &Cluster, size: usize, writes: &[Write], since: i64) {
    for index in 0..size {
        let stored = stored_on(cluster, index, since);
        let lost: Vec<_> = writes.iter().filter(|write| stored.get(&write.key) != Some(&write.revision)).collect();
        assert!(lost.is_empty(), "m-{index} lacks {} of {} writes: {:?}", lost.len(), writes.len(), lost.first());
    }
}

/// The revision of each key that was written at `since` or later.
fn stored_on(cluster: &Cluster, index: usize, since: i64) -> BTreeMap<String, i64> {
    let mut stored = BTreeMap::<String, i64>::new();
    loop {
        let from = stored.last_key_value().map_or("written/".to_owned(), |(key, _)| format!("{key}\0"));
        let options = GetOptions::new().with_range("written0").with_min_mod_revision(since).with_limit(KEYS_PER_READ);
        let read = async |mut etcd: etcd_client::Client| etcd.get(from.clone(), Some(options.clone())).await;
        let page = eventually("a read", || cluster.access.call(cluster[index].client_url(), read));
        stored.extend(page.kvs().iter().map(|pair| (pair.key_str().unwrap().to_owned(), pair.mod_revision())));
        if !page.more() {
            return stored;
        }
    }
}

/// At one revision, so that the writers need not stop.
fn hashes_agree(cluster: &Cluster, size: usize) {
    let revision = cluster.put(0, "marker", "");
    let hash = async |mut etcd: etcd_client::Client| Ok(etcd.hash_kv(revision).await?.hash());
    let hashes: Vec<_> = (0..size)
        .map(|index| eventually("a hash", || cluster.access.call(cluster[index].client_url(), hash)))
        .collect();
    assert!(hashes.iter().all(|hash| *hash == hashes[0]), "the hashes at revision {revision} differ: {hashes:?}");
}
