//! The snapshot store: its marker, and the schedule.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use tracing::{info, warn};

use super::{Restart, TaskContext};
use crate::backup::{self, Naming};
use crate::context::Context;
use crate::etcd::{EtcdClient, Reached};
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
    shared.once_serving_as_voter().await;
    // A cluster that has served nobody may be founded again, which a marker would forbid.
    shared.founding_is_over.wait().await;
    let backoff = Backoff::default();
    let mut has_warned = false;
    while let Err(error) = write_marker(shared).await {
        if backoff.elapsed() > MARK_WARNING_GRACE && !has_warned {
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
    let identity = shared.once_serving_as_voter().await;
    let interval_seconds = i64::try_from(interval.as_secs()).unwrap_or(i64::MAX);
    let mut covered_slot = None;
    let mut log = LogThrottle::default();
    loop {
        let start = clock::now() / interval_seconds * interval_seconds;
        let slot = start..start.saturating_add(interval_seconds);
        if covered_slot.as_ref() != Some(&slot) {
            match cover_slot(shared, stop, identity.member_id, &slot).await {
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
async fn cover_slot(shared: &TaskContext, stop: &StopSignal, own_id: u64, slot: &Range<i64>) -> Result<bool> {
    let context = &shared.context;
    let Reached { client, status } = shared.etcd.status(own_id).await?;
    if !status.is_leader() {
        return Ok(false);
    }
    let stored = context.with_catalog(&context.settings.init.snapshots.store, |catalog| catalog.store.list()).await?;
    if !stored.iter().any(|item| slot.contains(&item.time())) {
        stop.finish(save_and_prune(context, &client)).await?;
    }
    Ok(true)
}

async fn save_and_prune(context: &Context, client: &EtcdClient) -> Result<()> {
    let snapshots = &context.settings.init.snapshots;
    let store = &snapshots.store;
    let saved = backup::take_snapshot(&context.settings, client, store, Naming::ByTime, None).await?;
    info!("Saved the scheduled snapshot {} ({} bytes)", store.join(&saved.item.name), saved.item.bytes);
    if let Ok(retention) = context.pause().await.permit(snapshots.retention) {
        let pruned = context.with_catalog(store, move |catalog| catalog.prune_after(&saved, retention)).await?;
        for item in &pruned.expired {
            info!("Pruned {}", store.join(&item.name));
        }
    }
    Ok(())
}
