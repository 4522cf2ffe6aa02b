//! What may be deleted.

use super::{BOTH, Verdict, demand, sequences};
use crate::adapter::peer_urls;
use crate::protocol::retention::{Provenance, Retention, expired_set_aside};
use crate::protocol::{History, Pause};
use crate::set::Set;

const MINUTE: i64 = 60;
const DAY: i64 = 24 * 60 * MINUTE;

/// The hazard is a store that had a snapshot which restores, and has none after a prune.
pub fn search_snapshots() -> Verdict {
    let mut has_pruned = false;
    for is_good in (1..=4).flat_map(|count| sequences(&BOTH, count)) {
        let good: Set = (0..is_good.len()).filter(|place| is_good[*place]).collect();
        for interval in [MINUTE, 60 * MINUTE, DAY, 7 * DAY] {
            let times: Vec<_> = (0..is_good.len() as i64).map(|place| 100 * DAY - place * interval).collect();
            for counts in sequences(&[0, 1, 2], 4) {
                let retention = Retention { older: counts[0], hourly: counts[1], daily: counts[2], weekly: counts[3] };
                // Any of the good ones may be the one that was verified, or none.
                for verified in good.iter().map(Some).chain([None]) {
                    let stays = retention.keeps(&times, verified);
                    demand!(
                        good.is_empty() || good.iter().any(|place| stays[place]),
                        "{retention:?} keeps {stays:?}, where only {good:?} restore"
                    );
                    has_pruned |= stays.contains(&false);
                }
            }
        }
    }
    demand!(has_pruned, "nothing is ever pruned");
    Ok(())
}

/// A cluster and one that was founded from copies of it share a store, and each may have been recovered since. The
/// hazard is that the copy deletes a snapshot which the original saved.
pub fn search_copies() -> Verdict {
    let [original_urls, copy_urls] = [0, 1].map(peer_urls);
    let history = |generation| History { generation, ..History::default() };
    for copied_at in 0..2 {
        for recoveries in 0..2 {
            let own_history = history(copied_at + 1 + recoveries);
            let own = Provenance { name: "", timeline: None, history: &own_history, peer_urls: &copy_urls };
            for generation in 0..=own_history.generation {
                let is_originals = generation <= copied_at;
                let peer_urls = if is_originals { &original_urls } else { &copy_urls };
                let prunes = own.may_prune(&Provenance { history: &history(generation), peer_urls, ..own });
                demand!(prunes != is_originals, "{own:?} prunes generation {generation} of {peer_urls:?}: {prunes}");
            }
        }
    }
    Ok(())
}

const THIS_CLUSTER: u64 = 1;
const EARLIER_CLUSTER: u64 = 2;

#[derive(Clone, Copy, Debug)]
struct SetAsideCopy {
    /// As its directory's name has it. That of a db with no WAL names none.
    named_cluster: Option<u64>,
    writes: Set,
}

/// The hazard is to delete the only copy of a write. Writes 0 and 1 are in the data that is in use. Write 2 was made in
/// an earlier cluster, and the recovery missed it.
pub fn search_set_aside() -> Verdict {
    let in_use: Set = (0..2).collect();
    let mut kinds = Vec::new();
    for is_named in BOTH {
        let of_cluster = |cluster: u64, writes: &[usize]| SetAsideCopy {
            named_cluster: is_named.then_some(cluster),
            writes: writes.iter().copied().collect(),
        };
        kinds.extend([of_cluster(THIS_CLUSTER, &[0]), of_cluster(THIS_CLUSTER, &[0, 1])]);
        kinds.extend([of_cluster(EARLIER_CLUSTER, &[0]), of_cluster(EARLIER_CLUSTER, &[0, 2])]);
    }
    let mut has_deleted = false;
    for copies in (0..=4).flat_map(|count| sequences(&kinds, count)) {
        let names: Vec<_> = copies.iter().map(|copy| copy.named_cluster).collect();
        let expired = expired_set_aside(&names, THIS_CLUSTER, Pause::default());
        let staying = (0..copies.len()).filter(|place| !expired.contains(place));
        let writes_left = staying.fold(in_use, |writes, place| writes.union(copies[place].writes));
        let loses_nothing = copies.iter().all(|copy| copy.writes.is_subset_of(writes_left));
        demand!(loses_nothing, "deleting {expired:?} of {copies:?} loses a write");
        has_deleted |= !expired.is_empty();
    }
    demand!(has_deleted, "nothing is ever deleted");
    Ok(())
}
