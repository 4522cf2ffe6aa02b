//! Two sites share a store. Their clusters save, go back in time, are reset from any snapshot, and are lost for good.
//!
//! After each step, each cluster is asked what it would recover after a wipe and what it may prune, and a third site
//! what it would take over. The hazards are another cluster's data, and a history that was abandoned.

use super::{Verdict, demand};
use crate::adapter::peer_urls;
use crate::protocol::History;
use crate::protocol::ownership::{Liveness, Ownership, Standing};
use crate::protocol::retention::{ClusterHints, Provenance};
use crate::protocol::timeline::{Placement, Running, Seed, StoreContents, Timeline};

const DEPTH: usize = 6;
const NEW_SITE: usize = 2;
/// What a recovery adds to the revision.
const BUMP: u64 = 100;

#[derive(Clone)]
struct Cluster {
    running: Running,
    /// Each write has a number of its own.
    writes: Vec<usize>,
    /// How many of them it was founded with.
    inherited: usize,
    timeline: String,
    is_alive: bool,
    /// The step at which it last wrote to the store.
    seen_at: usize,
    founded_at: usize,
}

#[derive(Clone)]
struct Snapshot {
    timeline: String,
    running: Running,
    writes: Vec<usize>,
    /// Its volumes have since gone back to before it.
    is_rolled_back: bool,
}

#[derive(Clone, Default)]
struct World {
    sites: [Option<Cluster>; 2],
    timelines: Vec<Timeline>,
    snapshots: Vec<Snapshot>,
    steps: Vec<String>,
}

impl Snapshot {
    fn provenance(&self) -> Provenance<'_> {
        Provenance {
            name: "",
            timeline: Some(&self.timeline),
            history: &self.running.history,
            peer_urls: &self.running.peer_urls,
        }
    }
}

impl World {
    /// `change` makes that site's cluster, which then finds its timeline.
    fn after(&self, site: usize, step: &str, change: impl FnOnce(&mut Self) -> Cluster) -> Self {
        let mut next = self.clone();
        next.steps.push(format!("{site} {step}"));
        let mut cluster = change(&mut next);
        if cluster.is_alive {
            let snapshots: Vec<_> = next.snapshots.iter().map(Snapshot::provenance).collect();
            let store = StoreContents { timelines: &next.timelines, snapshots: &snapshots, ..StoreContents::default() };
            let (Placement::Continues(timeline) | Placement::Begins(timeline) | Placement::Supersedes(timeline)) =
                cluster.running.place(&store, next.steps.len() as i64);
            (cluster.timeline, cluster.seen_at) = (timeline.id(), next.steps.len());
            next.timelines.retain(|earlier| earlier.id() != timeline.id());
            next.timelines.push(timeline);
        }
        next.sites[site] = Some(cluster);
        next
    }

    fn found(&self, site: usize, seed: Option<&Snapshot>) -> Cluster {
        let (cluster_id, step) = (10 * self.steps.len() as u64, self.steps.len());
        let mut history = History { generation: 0, revision: 1, ids: vec![cluster_id, cluster_id + 1] };
        let mut running = Running { cluster_id, peer_urls: peer_urls(site), ..Running::default() };
        if let Some(Snapshot { running: source, .. }) = seed {
            history.cover(&source.history);
            self.sites[site].iter().for_each(|earlier| history.cover(&earlier.running.history));
            (history.generation, history.revision) = (history.generation + 1, history.revision + BUMP);
            let History { generation, revision, .. } = source.history;
            // The first joined after its timeline was last written.
            let member_ids = vec![source.cluster_id + 2, source.cluster_id + 1];
            running.seed = Some(Seed { generation, revision, member_ids });
        }
        let writes = seed.map(|seed| seed.writes.clone()).unwrap_or_default();
        let running = Running { history, ..running };
        Cluster {
            running,
            inherited: writes.len(),
            writes,
            timeline: String::new(),
            is_alive: true,
            seen_at: step,
            founded_at: step,
        }
    }

    fn successors(&self) -> Vec<Self> {
        let mut next = Vec::new();
        for site in 0..2 {
            for (place, seed) in self.snapshots.iter().enumerate().filter(|(_, seed)| !seed.is_rolled_back) {
                next.push(self.after(site, &format!("is reset from {place}"), |world| world.found(site, Some(seed))));
            }
            let Some(mut cluster) = self.sites[site].clone() else {
                next.push(self.after(site, "is founded", |world| world.found(site, None)));
                continue;
            };
            if !cluster.is_alive {
                continue;
            }
            next.push(self.after(site, "is lost for good", |_| Cluster { is_alive: false, ..cluster.clone() }));
            if cluster.writes.len() > cluster.inherited {
                next.push(self.after(site, "goes back one write", |world| {
                    let mut cluster = cluster.clone();
                    let undone = cluster.writes.pop().unwrap();
                    cluster.running.history.revision -= 1;
                    let own =
                        world.snapshots.iter_mut().filter(|one| one.running.cluster_id == cluster.running.cluster_id);
                    own.for_each(|one| one.is_rolled_back |= one.writes.contains(&undone));
                    cluster
                }));
            }
            cluster.writes.push(self.steps.len());
            cluster.running.history.revision += 1;
            let mut saved = self.after(site, "writes and saves", |_| cluster);
            let Cluster { timeline, running, writes, .. } = saved.sites[site].clone().unwrap();
            saved.snapshots.push(Snapshot { timeline, running, writes, is_rolled_back: false });
            next.push(saved);
        }
        next
    }

    fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.sites.iter().flatten()
    }

    /// As members with no data see it.
    fn ownership(&self, site: usize) -> Ownership {
        let liveness = |timeline: &Timeline| {
            let answers = self.clusters().any(|one| one.is_alive && one.running.cluster_id == timeline.cluster_id);
            if answers { Liveness::Alive } else { Liveness::Gone }
        };
        Ownership::of(
            ClusterHints { peer_urls: peer_urls(site), ..ClusterHints::default() },
            self.timelines.clone(),
            &[],
            liveness,
        )
    }

    fn check_cluster(&self, site: usize, cluster: &Cluster) -> Verdict {
        let (ownership, steps) = (self.ownership(site), &self.steps);
        demand!(
            ownership.tip.as_ref().map(Timeline::id).as_ref() == Some(&cluster.timeline),
            "after {steps:?}, {site} has another tip"
        );
        let standings =
            ownership.standings(&self.snapshots.iter().map(|one| Some(one.provenance())).collect::<Vec<_>>());
        for (snapshot, standing) in self.snapshots.iter().zip(standings) {
            let is_past = cluster.writes.starts_with(&snapshot.writes);
            demand!(is_past || standing != Standing::Live, "after {steps:?}, {site} may recover {:?}", snapshot.writes);
            let is_own = snapshot.running.cluster_id == cluster.running.cluster_id;
            demand!(
                !(is_past && is_own) || standing == Standing::Live,
                "after {steps:?}, {site} disowns {:?}",
                snapshot.writes
            );
        }
        let history = History { ids: vec![u64::MAX], ..History::default() };
        let strangers = Provenance { name: "", timeline: None, history: &history, peer_urls: &peer_urls(NEW_SITE) };
        demand!(!ownership.may_prune_untagged(&strangers, &strangers), "after {steps:?}, {site} prunes a stranger's");
        for timeline in &self.timelines {
            let is_elsewhere = timeline.peer_urls != peer_urls(site);
            demand!(
                !(is_elsewhere && ownership.may_prune(timeline)),
                "after {steps:?}, {site} prunes {}",
                timeline.id()
            );
        }
        Ok(())
    }

    fn check_newcomer(&self) -> Verdict {
        let (taken, steps) = (self.ownership(NEW_SITE).tip.map(|tip| tip.id()), &self.steps);
        let Some(taken) = taken else {
            demand!(
                self.clusters().count() != 1 || self.clusters().all(|only| only.is_alive),
                "after {steps:?}, nothing is taken over"
            );
            return Ok(());
        };
        let owner = self.clusters().find(|cluster| cluster.timeline == taken);
        demand!(owner.is_some_and(|owner| !owner.is_alive), "after {steps:?}, a newcomer takes {taken}");
        let went_on =
            |other: &&Cluster| owner.is_some_and(|owner| other.timeline != taken && other.seen_at > owner.founded_at);
        demand!(
            self.clusters().filter(went_on).all(|other| other.is_alive),
            "after {steps:?}, it chooses between two that grew"
        );
        Ok(())
    }
}

pub fn search() -> Verdict {
    let mut pending = vec![World::default()];
    while let Some(world) = pending.pop() {
        for (site, cluster) in world.sites.iter().enumerate() {
            cluster.iter().try_for_each(|cluster| world.check_cluster(site, cluster))?;
        }
        world.check_newcomer()?;
        if world.steps.len() < DEPTH {
            pending.extend(world.successors());
        }
    }
    Ok(())
}
