//! Which snapshots are this cluster's, and which snapshots and set-aside copies may be deleted.

use super::url::share_address;
use super::{History, Pause};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The epoch was a Thursday, and weeks start on Monday.
const WEEK_OFFSET: i64 = 3 * DAY;

/// What marks a snapshot as this cluster's.
#[derive(Clone, Debug, Default)]
pub struct ClusterHints {
    pub ids: Vec<u64>,
    pub peer_urls: Vec<String>,
    /// Set where it is known, or a person has named it.
    pub timeline: Option<String>,
}

/// Which cluster a snapshot says that it is from.
#[derive(Clone, Copy, Debug)]
pub struct Provenance<'a> {
    pub name: &'a str,
    pub timeline: Option<&'a str>,
    pub history: &'a History,
    pub peer_urls: &'a [String],
}

/// How many snapshots stay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Kept besides the freshest.
    pub older: u64,
    pub hourly: u64,
    pub daily: u64,
    pub weekly: u64,
}

impl ClusterHints {
    /// For each snapshot of a store, whether it is another cluster's. One of unknown provenance is not.
    ///
    /// Hazard: clusters share a store, and one restores or prunes the other's snapshots.
    /// Rule: ours are those that fit the most hints, and all that share an id with one of them, since renamed members
    /// keep their ids. Where none fits, as on fresh machines, all are.
    /// Enough: once this cluster has a snapshot there. Until then it cannot tell a stranger's from its own past.
    pub fn foreign_among(&self, snapshots: &[Option<Provenance<'_>>]) -> Vec<bool> {
        let best_fit = snapshots.iter().flatten().map(|snapshot| self.fit(snapshot)).max().unwrap_or(0);
        let best = snapshots.iter().flatten().filter(|snapshot| self.fit(snapshot) == best_fit);
        let our_ids: Vec<_> = best.flat_map(|snapshot| snapshot.history.ids.clone()).collect();
        let can_tell = rule!(another_clusters_snapshots_are_left_alone, best_fit > 0, without: false);
        let is_foreign = |snapshot: Provenance<'_>| can_tell && !snapshot.history.is_related_to(&our_ids);
        snapshots.iter().map(|snapshot| snapshot.is_some_and(is_foreign)).collect()
    }

    pub fn fit(&self, snapshot: &Provenance<'_>) -> u8 {
        let shares_id = snapshot.history.is_related_to(&self.ids);
        let shares_address = share_address(snapshot.peer_urls, &self.peer_urls);
        u8::from(shares_id) + u8::from(shares_address)
    }
}

impl Provenance<'_> {
    /// Whether the cluster that saved this snapshot may delete `other`, which is of the same history.
    ///
    /// Hazard: a cluster that was founded from copies shares its original's store, and prunes the original's snapshots.
    /// Rule: a snapshot of another generation is deleted only if it was saved at one of the same addresses.
    /// Enough: two clusters that both run have no address in common, and a founding from copies starts a generation.
    pub fn may_prune(&self, other: &Self) -> bool {
        let is_own = self.history.generation == other.history.generation
            || other.peer_urls.is_empty()
            || share_address(self.peer_urls, other.peer_urls);
        rule!(a_copy_never_prunes_its_originals_snapshots, is_own, without: true)
    }
}

impl Retention {
    /// For each of this cluster's snapshots, freshest first, whether it stays. `verified` is the place of the freshest
    /// that is known to be good.
    ///
    /// Hazard: the snapshots that stay turn out to be damaged, and the last good one is gone.
    /// Rule: that one always stays, and while none is known, all do.
    /// Enough: it was read to its end, or was just written with its hash checked.
    pub fn keeps(self, times: &[i64], verified: Option<usize>) -> Vec<bool> {
        let is_last_good =
            |place| rule!(the_last_good_snapshot_stays, verified.is_none_or(|good| good == place), without: false);
        self.by_age(times).into_iter().enumerate().map(|(place, stays)| stays || is_last_good(place)).collect()
    }

    /// Each tier keeps the freshest of so many hours, days or weeks that have one, so a pause in saving expires nothing.
    fn by_age(self, times: &[i64]) -> Vec<bool> {
        let mut stays: Vec<_> = (0..times.len() as u64).map(|place| place <= self.older).collect();
        let tiers = [(self.hourly, HOUR, 0), (self.daily, DAY, 0), (self.weekly, 7 * DAY, WEEK_OFFSET)];
        for (count, length, offset) in tiers {
            let mut periods = Vec::new();
            for (time, stays) in times.iter().zip(&mut stays) {
                let period = time.saturating_add(offset).div_euclid(length);
                if (periods.len() as u64) < count && !periods.contains(&period) {
                    periods.push(period);
                    *stays = true;
                }
            }
        }
        stays
    }
}

/// The places of the set-aside copies that a caught-up voter of `cluster_id` may delete. `copies` has the cluster of
/// each, oldest first, where that is known.
///
/// Hazard: a deleted copy was the only one with some write, as that of a cluster from before a recovery can be.
/// Rule: only copies of this very cluster go, and the newest of them stays.
/// Enough: this voter's own data now has every write that the cluster ever committed. Or the copies are a learner's,
/// which no quorum has counted on, and the cluster has just been seen to run without them.
pub fn expired_set_aside(copies: &[Option<u64>], cluster_id: u64, pause: Pause) -> Vec<usize> {
    let is_ours = |place: &usize| rule!(only_this_clusters_set_aside_data_is_deleted, copies[*place] == Some(cluster_id), without: true);
    let mut expired: Vec<_> = (0..copies.len()).filter(is_ours).collect();
    expired.pop();
    pause.permit(expired).unwrap_or_default()
}
