//! Which timeline of a store is this cluster's, and how each other file stands to that one.

use super::retention::{ClusterHints, Provenance};
use super::timeline::Timeline;
use super::url::share_address;

/// Whether the cluster that wrote a timeline still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// It answers at its addresses, or its heartbeat has been seen to move.
    Alive,
    /// Its last heartbeat is recent.
    Unsure,
    Gone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It is in the past of this cluster's timeline.
    #[default]
    Live,
    /// This cluster has gone back to before it. Only a person may restore it.
    Abandoned,
    Foreign,
}

#[derive(Clone, Debug, Default)]
pub struct Ownership {
    pub hints: ClusterHints,
    pub timelines: Vec<Timeline>,
    /// This cluster's latest timeline.
    pub tip: Option<Timeline>,
    /// The timelines that the clues fit equally, where there are several. There is then no tip.
    pub rivals: Vec<Timeline>,
    /// Something in the store has this cluster's ids or addresses.
    pub has_clue: bool,
    /// The tip is at other addresses, and its cluster may still run.
    pub is_unsure: bool,
    /// Of clusters that run elsewhere.
    pub strangers_ids: Vec<u64>,
}

impl Ownership {
    /// `untagged` are the snapshots that name no timeline.
    ///
    /// Hazard: clusters share a store, and one restores the other's data, or a history that it has itself left.
    /// Rule: of the timelines that fit its ids and addresses best, it takes the one that none of the others has ended. If
    /// that leaves several, it takes none.
    /// Enough: each timeline names all that it took over from, and two clusters that both run have no address in common.
    pub fn of(
        mut hints: ClusterHints,
        timelines: Vec<Timeline>,
        untagged: &[Provenance],
        mut liveness: impl FnMut(&Timeline) -> Liveness,
    ) -> Self {
        let fitting: Vec<_> = untagged.iter().filter(|snapshot| hints.fit(snapshot) > 0).collect();
        let mut ids = hints.ids.clone();
        if timelines.iter().all(|timeline| fit(timeline, &ids, &hints.peer_urls) == 0) {
            ids.extend(fitting.iter().flat_map(|snapshot| snapshot.history.ids.clone()));
        }
        let fit = |timeline: &Timeline| rule!(a_cluster_follows_its_own_timeline, fit(timeline, &ids, &hints.peer_urls), without: 0);
        let best_fit = timelines.iter().map(fit).max().unwrap_or(0);
        let has_clue = best_fit > 0 || !fitting.is_empty();
        let is_candidate = |timeline: &&Timeline| match &hints.timeline {
            Some(named) => *named == timeline.id(),
            None => fit(timeline) == best_fit && (best_fit > 0 || !has_clue),
        };
        let candidates: Vec<_> = timelines.iter().filter(is_candidate).collect();

        let (mut tips, mut is_unsure) = (Vec::new(), false);
        for &timeline in candidates.iter().filter(|one| !candidates.iter().any(|other| other.has_ended(one))) {
            // Hazard: a new cluster is pointed at the store of one that runs, and serves a copy of its data.
            // Rule: a timeline at other addresses is taken only once its owner is gone.
            // Enough: an owner that runs answers, or renews its heartbeat.
            let is_elsewhere = hints.timeline.is_none() && !share_address(&timeline.peer_urls, &hints.peer_urls);
            let must_ask = rule!(a_running_clusters_timeline_is_not_taken, is_elsewhere, without: false);
            match if must_ask { liveness(timeline) } else { Liveness::Gone } {
                Liveness::Alive => continue,
                Liveness::Unsure => is_unsure = true,
                Liveness::Gone => {}
            }
            tips.push(timeline.clone());
        }
        let is_clear = rule!(two_timelines_that_fit_are_not_chosen_from, tips.len() == 1, without: !tips.is_empty());
        let tip = is_clear.then(|| tips.remove(0));
        hints.ids.extend(tip.iter().flat_map(|tip| tip.history.ids.clone()));
        let rivals = if is_clear { Vec::new() } else { tips };
        Self { hints, timelines, tip, rivals, has_clue, is_unsure, strangers_ids: Vec::new() }
    }

    pub fn timeline(&self, id: &str) -> Option<&Timeline> {
        self.timelines.iter().find(|timeline| timeline.id() == id)
    }

    /// The tip and its ancestors, each with the last revision of it that is in the tip's past.
    pub fn line(&self) -> Vec<(&Timeline, u64)> {
        // A second rollback can go back to before the first one's fork.
        let parent_of = |&(timeline, limit): &(&Timeline, u64)| {
            let fork = timeline.parent.as_ref()?;
            Some((self.timeline(&fork.timeline)?, fork.revision.min(limit)))
        };
        std::iter::successors(self.tip.as_ref().map(|tip| (tip, u64::MAX)), parent_of)
            .take(self.timelines.len())
            .collect()
    }

    /// The tip, and the related timelines that it has ended: all that this cluster has ever been. The latest is first.
    pub fn family(&self) -> Vec<&Timeline> {
        let mut family: Vec<_> = self.timelines.iter().filter(|timeline| self.is_family(timeline)).collect();
        family.sort_by_key(|timeline| std::cmp::Reverse((timeline.history.generation, timeline.branch)));
        family
    }

    fn is_family(&self, timeline: &Timeline) -> bool {
        self.tip.as_ref().is_some_and(|tip| {
            tip.id() == timeline.id() || (tip.has_ended(timeline) && tip.history.is_related_to(&timeline.history.ids))
        })
    }

    /// Hazard: a cluster that was founded from another's snapshot shares its store, and prunes what the other still needs.
    /// Rule: it prunes its own timeline, and those that it has ended at the same addresses.
    /// Enough: two clusters that both run have no address in common.
    pub fn may_prune(&self, timeline: &Timeline) -> bool {
        let is_own = |tip: &Timeline| {
            tip.id() == timeline.id()
                || rule!(only_timelines_at_these_addresses_are_pruned, tip.was_ever_at(&timeline.peer_urls), without: true)
        };
        !self.is_unsure && self.is_family(timeline) && self.tip.as_ref().is_some_and(is_own)
    }

    /// For a snapshot that names no timeline. `good` is the freshest that is known to be good.
    ///
    /// Hazard: a cluster that has saved nothing yet takes a stranger's snapshots for its own past, and prunes them.
    /// Rule: where anything in the store has its ids or addresses, that snapshot must have too.
    /// Enough: all that is then pruned is of the same history as `good`.
    pub fn may_prune_untagged(&self, snapshot: &Provenance, good: &Provenance) -> bool {
        let is_own = !self.has_clue || self.hints.fit(good) > 0;
        !self.is_unsure
            && rule!(a_cluster_that_saved_nothing_prunes_nothing, is_own, without: true)
            && good.may_prune(snapshot)
    }

    /// Hazard: a recovery brings back what a rollback had taken away.
    /// Rule: of an ancestor, only what came before the fork is live.
    /// Enough: the tip's history is its own entries, after its parent's up to that revision, and so on.
    fn standing_in(&self, timeline: &Timeline, revision: u64) -> Standing {
        let is_before_fork = |limit| rule!(what_a_rollback_left_is_not_recovered, revision <= limit, without: true);
        if self.line().iter().any(|(one, limit)| one.id() == timeline.id() && is_before_fork(*limit)) {
            Standing::Live
        } else if self.is_family(timeline) {
            Standing::Abandoned
        } else {
            Standing::Foreign
        }
    }

    /// The timeline that a snapshot names. One that names none counts to the live timeline of its generation.
    pub fn timeline_of(&self, snapshot: &Provenance) -> Option<&Timeline> {
        if let Some(id) = snapshot.timeline {
            return self.timeline(id);
        }
        let is_its = |timeline: &&Timeline| {
            timeline.history.generation == snapshot.history.generation
                && timeline.history.is_related_to(&snapshot.history.ids)
                && !self.disowns(snapshot)
        };
        self.line().into_iter().map(|(timeline, _)| timeline).find(is_its)
    }

    fn disowns(&self, snapshot: &Provenance) -> bool {
        self.tip.iter().flat_map(|tip| &tip.disowns).any(|name| name == snapshot.name)
    }

    /// Whether these ids are of another cluster, by the timelines and by who answers.
    pub fn is_strangers(&self, ids: &[u64]) -> bool {
        let is_tips = self.tip.as_ref().is_some_and(|tip| tip.history.is_related_to(ids));
        let has_timeline = self.timelines.iter().any(|timeline| timeline.history.is_related_to(ids));
        !is_tips && (has_timeline || self.strangers_ids.iter().any(|id| ids.contains(id)))
    }

    /// For each snapshot of the store. One of unknown provenance is live.
    pub fn standings(&self, snapshots: &[Option<Provenance>]) -> Vec<Standing> {
        let judge = |(snapshot, is_foreign): (&Option<Provenance>, bool)| {
            let Some(snapshot) = snapshot else { return Standing::Live };
            match snapshot.timeline.and_then(|id| self.timeline(id)) {
                Some(timeline) => self.standing_in(timeline, snapshot.history.revision),
                None if is_foreign => Standing::Foreign,
                None if self.hints.fit(snapshot) == 0 && self.is_strangers(&snapshot.history.ids) => Standing::Foreign,
                None if self.disowns(snapshot) => Standing::Abandoned,
                None => Standing::Live,
            }
        };
        snapshots.iter().zip(self.hints.foreign_among(snapshots)).map(judge).collect()
    }
}

/// An address that its members have left counts for less than one that they have.
fn fit(timeline: &Timeline, ids: &[u64], peer_urls: &[String]) -> u8 {
    2 * u8::from(timeline.history.is_related_to(ids))
        + u8::from(share_address(&timeline.peer_urls, peer_urls))
        + u8::from(timeline.was_ever_at(peer_urls))
}
