//! The snapshot store: its marker, and the schedule.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{info, warn};

use super::{Restart, TaskContext};
use crate::backup::{self, KeptCatalog, Naming, Pruned, Whereabouts};
use crate::context::Context;
use crate::etcd::{EtcdClient, Reached};
use crate::protocol::retention::ClusterHints;
use crate::protocol::timeline::Placement;
use crate::util::backoff::Backoff;
use crate::util::clock;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;

/// Bounds how late a failed snapshot is tried again, and a new leader makes up for the old one.
const POLL_SECONDS: i64 = 30;
const MARK_WARNING_GRACE: Duration = Duration::from_secs(5);
const MIN_MARK_RETRY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_MARK_RETRY_INTERVAL: Duration = Duration::from_secs(600);

pub async fn mark_store(shared: &TaskContext) -> Option<Restart> {
    if !shared.context.settings.init.recovery {
        return None;
    }
    shared.once_it_may_use_the_store().await;
    let backoff = Backoff::default();
    let (mut failing_since, mut has_warned) = (None, false);
    while let Err(error) = write_marker(shared).await {
        if failing_since.get_or_insert_with(Instant::now).elapsed() > MARK_WARNING_GRACE && !has_warned {
            has_warned = true;
            warn!(
                "Cannot mark the snapshot store ({error:#}). Until it holds a snapshot, losing every volume looks like a \
                 first install"
            );
        }
        tokio::time::sleep(backoff.elapsed().clamp(MIN_MARK_RETRY_INTERVAL, MAX_MARK_RETRY_INTERVAL)).await;
    }
    None
}

async fn write_marker(shared: &TaskContext) -> Result<()> {
    let state = shared.etcd.client().await?.cluster_state().await?;
    let store = &shared.context.settings.init.snapshots.store;
    shared.context.with_catalog(store, move |catalog| catalog.store.mark(state.list.cluster_id, &state.history())).await
}

/// The leader takes one snapshot in each interval, counted from the Unix epoch. The store shows whether that was done,
/// so a restart or a new leader neither repeats nor skips one.
pub async fn keep_schedule(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let interval = shared.context.settings.init.snapshots.interval?;
    let identity = shared.once_it_may_use_the_store().await;
    let catalog = shared.context.kept_catalog(&shared.context.settings.init.snapshots.store);
    let interval_seconds = i64::try_from(interval.as_secs()).unwrap_or(i64::MAX);
    let mut covered_slot = None;
    let mut log = LogThrottle::default();
    loop {
        let start = clock::now() / interval_seconds * interval_seconds;
        let slot = start..start.saturating_add(interval_seconds);
        if covered_slot.as_ref() != Some(&slot) {
            match cover_slot(shared, stop, &catalog, identity.member_id, &slot).await {
                Ok(true) => covered_slot = Some(slot.clone()),
                Ok(false) => {}
                Err(error) => log.warn(format!("The scheduled snapshot failed: {error:#}")),
            }
        }
        let seconds_to_next = slot.end - clock::now();
        tokio::time::sleep(Duration::from_secs(seconds_to_next.clamp(0, POLL_SECONDS).unsigned_abs())).await;
    }
}

/// Says whether the slot now has its snapshot. A member that does not lead does not look.
async fn cover_slot(
    shared: &TaskContext,
    stop: &StopSignal,
    catalog: &KeptCatalog,
    own_id: u64,
    slot: &Range<i64>,
) -> Result<bool> {
    let context = &shared.context;
    let Reached { client, status } = shared.etcd.status(own_id).await?;
    if !status.is_leader() {
        return Ok(false);
    }
    let is_covered = async {
        let whereabouts = Whereabouts::find(catalog, &client).await?;
        let Placement::Continues(timeline) = whereabouts.placement(false) else { return Ok(false) };
        let hints = ClusterHints {
            ids: timeline.history.ids.clone(),
            timeline: Some(timeline.id()),
            peer_urls: timeline.peer_urls,
        };
        let slot = slot.clone();
        catalog.run(move |catalog| Ok(catalog.newest_good(&hints, &slot)?.is_some())).await
    };
    if !is_covered.await.inspect_err(|_| count_failure(context))? {
        stop.finish(save_and_prune(context, catalog, &client, Naming::ByTime, "the scheduled snapshot")).await?;
    }
    Ok(true)
}

fn count_failure(context: &Context) {
    context.status.backups.failed_snapshots.update(|count| count + 1);
}

pub(super) async fn save_and_prune(
    context: &Context,
    catalog: &KeptCatalog,
    client: &EtcdClient,
    naming: Naming,
    what: &str,
) -> Result<()> {
    let saved = backup::take_snapshot(catalog, client, naming, None).await.inspect_err(|_| count_failure(context))?;
    info!("Saved {what} {} ({} bytes)", catalog.location.join(&saved.item.name), saved.item.bytes);
    if let Ok(retention) = context.pause().await.permit(context.settings.init.snapshots.retention) {
        log_pruned(catalog, &catalog.run(move |catalog| catalog.prune_after(&saved, retention)).await?);
    }
    Ok(())
}

pub(super) fn log_pruned(catalog: &KeptCatalog, pruned: &Pruned) {
    for item in &pruned.expired {
        info!("Pruned {}", catalog.location.join(&item.name));
    }
}
