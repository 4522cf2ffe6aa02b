//! Takes a snapshot from a voter: for `snapshot save` and the schedule.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;

use super::save::save;
use super::{Naming, Progress, Saved, SnapshotMetadata, Store};
use crate::config::{Location, Settings};
use crate::etcd::EtcdClient;
use crate::protocol::upkeep::{Alarm, AlarmKind};
use crate::util::blocking::off_thread;

pub async fn take_snapshot(
    settings: &Arc<Settings>,
    client: &EtcdClient,
    store: &Location,
    naming: Naming,
    progress: Option<Progress>,
) -> Result<Saved> {
    // A member that is cut off still serves a snapshot, however stale. This reads through quorum.
    let state = client.cluster_state().await.context("no quorum for a fresh snapshot")?;
    let status = client.status().await?;
    let member_id = status.member_id;
    ensure!(
        !status.alarms.contains(&Alarm { kind: AlarmKind::Corrupt, member_id }),
        "member {member_id:x} has a CORRUPT alarm, so its data is not saved; run this on another member"
    );
    let metadata = SnapshotMetadata {
        history: state.history(),
        peer_urls: state.list.members.iter().flat_map(|member| member.peer_urls.clone()).collect(),
        member_id: Some(member_id),
        ..SnapshotMetadata::default()
    };
    let settings = settings.clone();
    let location = store.clone();
    let client = client.clone();
    off_thread(move || {
        let store = Store::new(&location, &settings.init)?;
        let saved = save(&store, &naming, &settings.init, metadata, |keep| stream(&client, progress.as_ref(), keep))?;
        if !matches!(naming, Naming::Given(_)) {
            store.mark(state.list.cluster_id, &saved.metadata.history)?;
        }
        Ok(saved)
    })
    .await
}

/// Hands each piece of etcd's stream to `keep`. It blocks, while the main thread drives the connection.
fn stream(
    client: &EtcdClient,
    progress: Option<&Progress>,
    keep: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let runtime = Handle::current();
    let broke = |error| io::Error::other(format!("etcd's stream broke: {error}"));
    let mut pieces = runtime.block_on(client.snapshot()).map_err(broke)?;
    let mut bytes_done = 0;
    while let Some(piece) = runtime.block_on(pieces.next()).map_err(broke)? {
        keep(piece.bytes())?;
        bytes_done += piece.bytes().len() as u64;
        if let Some(report) = progress {
            report(bytes_done, bytes_done.saturating_add(piece.bytes_to_come()));
        }
    }
    Ok(())
}
