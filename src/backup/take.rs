//! Takes a snapshot from a voter: for `snapshot save`, the schedule and the shipped log.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::sync::{mpsc, oneshot};

use super::metadata::Tag;
use super::save::save;
use super::{
    KeptCatalog, Naming, OnProgress, Saved, SnapshotMetadata, Store, Whereabouts, patience, report, start_job,
};
use crate::etcd::{EtcdClient, EtcdError};
use crate::protocol::upkeep::{Alarm, AlarmKind};
use crate::protocol::{DataVersion, Version};
use crate::util::progress::Work;
use crate::util::watched::{Job, Pulse};

/// etcd holds a read transaction while it sends. A defragmentation waits for that, and all else for the
/// defragmentation, so a store that hangs gets less patience here.
const STREAM_PATIENCE: Duration = Duration::from_secs(15);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Of 32 KiB each.
const PIECES_IN_FLIGHT: usize = 32;

pub async fn take_snapshot(
    catalog: &KeptCatalog,
    client: &EtcdClient,
    naming: Naming,
    on_progress: Option<OnProgress>,
) -> Result<Saved> {
    let (settings, store) = (&catalog.settings, &catalog.location);
    // A member that is cut off still serves a snapshot, however stale. This reads through quorum.
    let (mut running, mut status) = client.running().await.context("no quorum for a fresh snapshot")?;
    let member_id = status.member_id;
    ensure!(
        !status.alarms.contains(&Alarm { kind: AlarmKind::Corrupt, member_id }),
        "member {member_id:x} has a CORRUPT alarm, so its data is not saved; run this on another member"
    );
    let mut tag = None;
    if !matches!(naming, Naming::Given(_)) {
        let whereabouts = Whereabouts::find(catalog, client).await?;
        let timeline = catalog.record(whereabouts.placement(false), |_| {}).await?;
        // An alarm refuses this write. A replay's checkpoints then catch what it would have prevented.
        if timeline.window_seconds.is_some() && status.alarms.is_empty() {
            client.prepare_for_base().await?;
        }
        (running, status) = client.running().await?;
        let (etcd_release, is_base) = (status.version.clone(), matches!(naming, Naming::Base));
        tag = Some(Tag { timeline: timeline.id(), taken_by: 0, etcd_release, is_base });
    }
    let metadata = SnapshotMetadata {
        history: running.history,
        index: running.index,
        peer_urls: running.peer_urls,
        tag,
        member_id: Some(member_id),
        version: DataVersion {
            cluster: Version::parse(&status.storage_version).or(Version::parse(&status.version)),
            storage: None,
        },
        ..SnapshotMetadata::default()
    };
    let work = Work::begin(format!("Saving a snapshot to {store}"), None);
    let (pieces, mut arrived) = mpsc::channel::<Vec<u8>>(PIECES_IN_FLIGHT);
    let (store_is_ready, once_ready) = oneshot::channel();
    let (settings, location, pulse) = (settings.clone(), store.clone(), Arc::<Pulse>::default());
    let mut job = start_job(store, pulse.clone(), move || {
        let store = Store::new(&location, &settings, pulse)?;
        let saved = save(&store, &naming, &settings.init, metadata, status.db_bytes.unsigned_abs(), |keep| {
            let _nobody_may_wait = store_is_ready.send(());
            std::iter::from_fn(|| arrived.blocking_recv()).try_for_each(|piece| keep(&piece))
        })?;
        if !matches!(naming, Naming::Given(_)) {
            store.mark(running.cluster_id, &saved.metadata.history)?;
        }
        Ok(saved)
    })?;

    // etcd is not asked until the store has answered. A job that fails before that has the cause.
    if watching(&mut job, patience(store), once_ready).await?.is_err() {
        return job.finish(patience(store)).await;
    }
    let relayed = relay(client, &mut job, pieces, &work, on_progress.as_ref()).await?;
    // A stream that broke fails the hash check, and the job then removes what it wrote.
    let saved = job.finish(patience(store)).await;
    saved.map_err(|error| relayed.map_or_else(|broke| anyhow!("etcd's stream broke: {broke}"), |()| error))
}

/// Passes etcd's stream to the job, and drops it on return. The outer error is the store's.
async fn relay(
    client: &EtcdClient,
    job: &mut Job<Saved>,
    pieces: mpsc::Sender<Vec<u8>>,
    work: &Work,
    on_progress: Option<&OnProgress>,
) -> Result<Result<(), EtcdError>> {
    let mut stream = match client.snapshot().await {
        Ok(stream) => stream,
        Err(error) => return Ok(Err(error)),
    };
    let mut bytes_done = 0_u64;
    loop {
        let next = stream.next().await;
        job.excuse();
        let Ok(Some(piece)) = next else { return Ok(next.map(drop)) };
        bytes_done += piece.bytes().len() as u64;
        work.expect(bytes_done.saturating_add(piece.bytes_to_come()));
        if watching(job, STREAM_PATIENCE, pieces.send(piece.bytes().to_vec())).await?.is_err() {
            // The job has failed, and has the cause.
            return Ok(Ok(()));
        }
        report(work, bytes_done, on_progress);
    }
}

/// Awaits something that the job is to do, unless it shows no progress for `limit`.
async fn watching<F: Future>(job: &mut Job<Saved>, limit: Duration, awaited: F) -> Result<F::Output> {
    let mut awaited = std::pin::pin!(awaited);
    loop {
        match tokio::time::timeout(CHECK_INTERVAL, &mut awaited).await {
            Ok(output) => return Ok(output),
            Err(_) => job.check(limit)?,
        }
    }
}
