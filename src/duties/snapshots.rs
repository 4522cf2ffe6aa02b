//! The snapshot store: its marker, and the schedule.

use std::time::Duration;

use anyhow::Result;
use tracing::info;

use super::Run;
use crate::decide::Identity;
use crate::logging::Repeats;
use crate::pace::Pace;
use crate::snapshot::Naming;
use crate::{backup, clock};

/// Bounds how late a failed snapshot is tried again, and a new leader makes up for the old one.
const LOOK_SECONDS: i64 = 30;

/// Not before the founding is over: a cluster that has served nobody may be founded again.
pub async fn mark_store(run: &Run) {
    let (node, pace) = (&run.node, Pace::default());
    if !node.settings.own.recovery {
        return;
    }
    let mark = async || -> Result<()> {
        let standing = run.api().await?.standing().await?;
        let mark =
            move |catalog: &mut crate::snapshot::Catalog| catalog.store.mark(standing.cluster_id, &standing.history);
        node.with_catalog(&node.settings.own.snapshots.store, mark).await
    };
    let mut has_warned = false;
    loop {
        if node.volume.is_founding() {
            pace.pause().await;
            continue;
        }
        let Err(error) = mark().await else { return };
        if pace.unchanged_for() > Duration::from_secs(5) && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                "Cannot mark the snapshot store ({error:#}). Until it holds a snapshot, losing every volume looks like a first install"
            );
        }
        tokio::time::sleep(pace.unchanged_for().clamp(Duration::from_secs(1), Duration::from_secs(600))).await;
    }
}

/// The leader takes one snapshot in each interval, counted from the Unix epoch. The store shows
/// whether that was done, so a restart or a new leader neither repeats nor skips one.
pub async fn keep_schedule(run: &Run, identity: Identity) {
    let Some(interval) = run.node.settings.own.snapshots.interval else { return };
    let length = i64::try_from(interval.as_secs()).unwrap_or(i64::MAX);
    let (mut done, mut log) = (None, Repeats::default());
    loop {
        let slot = clock::now() / length;
        if done != Some(slot) {
            match take(run, identity, slot * length..(slot + 1).saturating_mul(length)).await {
                Ok(true) => {
                    done = Some(slot);
                    crate::process::memory::shed();
                }
                Ok(false) => {}
                Err(error) => log.warn(format!("The scheduled snapshot failed: {error:#}")),
            }
        }
        let until_next = (slot + 1).saturating_mul(length) - clock::now();
        tokio::time::sleep(Duration::from_secs(until_next.clamp(0, LOOK_SECONDS) as u64)).await;
    }
}

/// `false` on a member that does not lead.
async fn take(run: &Run, identity: Identity, slot: std::ops::Range<i64>) -> Result<bool> {
    let (node, (api, status)) = (&run.node, run.status(identity).await?);
    if status.leader() != identity.member_id {
        return Ok(false);
    }
    let store = &node.settings.own.snapshots.store;
    if node.with_catalog(store, |catalog| catalog.store.list()).await?.iter().any(|item| slot.contains(&item.time())) {
        return Ok(true);
    }
    let saved = backup::save(node, &api, store, Naming::ByTime, None).await?;
    info!("Saved the scheduled snapshot {} ({} bytes)", store.join(&saved.item.name), saved.item.bytes);
    if !node.is_paused() {
        let pruned = backup::prune_after(node, store, &saved).await?;
        pruned.expired.iter().for_each(|item| info!("Pruned {}", store.join(&item.name)));
    }
    Ok(true)
}
