//! The leader keeps its cluster's timeline in the store, and renews it. That heartbeat tells other clusters that the
//! timeline has an owner, and shows a cluster that went back in time that it did.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::warn;

use super::{Restart, TaskContext};
use crate::backup::{KeptCatalog, Whereabouts, heartbeat_interval};
use crate::etcd::Reached;
use crate::protocol::timeline::{Placement, Timeline};
use crate::util::clock;

const MIN_RETRY_INTERVAL: Duration = Duration::from_millis(250);
const WARNING_GRACE: Duration = Duration::from_secs(5);

pub async fn keep_alive(shared: &TaskContext) -> Option<Restart> {
    let init = &shared.context.settings.init;
    if !init.recovery && !init.snapshots.are_automatic() {
        return None;
    }
    let identity = shared.once_it_may_use_the_store().await;
    let catalog = shared.context.kept_catalog(&init.snapshots.store);
    let interval = heartbeat_interval(&catalog.location);
    let (mut events, mut known) = (shared.etcd.events.clone(), None);
    let (mut failing_since, mut has_warned) = (None::<Instant>, false);
    loop {
        let pause = match beat(shared, &catalog, identity.member_id, known.take()).await {
            Ok(timeline) => {
                (known, failing_since, has_warned) = (timeline, None, false);
                interval
            }
            Err(error) => {
                let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
                if failing_for > WARNING_GRACE && !std::mem::replace(&mut has_warned, true) {
                    warn!("Cannot renew this cluster's timeline in the snapshot store ({error:#})");
                }
                failing_for.clamp(MIN_RETRY_INTERVAL, interval)
            }
        };
        if known.is_some() || failing_since.is_some() {
            tokio::time::sleep(pause).await;
        } else {
            events.wait(pause).await;
        }
    }
}

/// `None` where this member does not lead. The store is read only when it begins to.
async fn beat(
    shared: &TaskContext,
    catalog: &KeptCatalog,
    own_id: u64,
    known: Option<Timeline>,
) -> Result<Option<Timeline>> {
    let Ok(Reached { client, status }) = shared.etcd.status(own_id).await else { return Ok(None) };
    if !status.is_leader() {
        return Ok(None);
    }
    let placement = match known.filter(|known| shared.timeline.borrow().as_ref().is_none_or(|id| *id == known.id())) {
        Some(known) => Placement::Continues(client.running().await?.0.renew(known, clock::now_ms())),
        None => Whereabouts::find(catalog, &client).await?.placement(false),
    };
    let as_configured = |timeline: &mut Timeline| {
        timeline.heartbeat_seconds = heartbeat_interval(&catalog.location).as_secs();
        timeline.set_window(shared.context.settings.init.snapshots.window.map(|window| window.as_secs()));
    };
    catalog.record(placement, as_configured).await.map(Some)
}
