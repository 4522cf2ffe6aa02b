//! Takes a snapshot from a voter and applies the retention: for `snapshot save` and the schedule.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;

use crate::cluster::{Alarm, AlarmKind, Api, Standing};
use crate::node::Node;
use crate::settings::Location;
use crate::snapshot::{self, Clues, Facts, Naming, Progress, Pruned, Saved, Store, off_thread};

pub async fn save(
    node: &Node,
    api: &Api,
    store: &Location,
    naming: Naming,
    progress: Option<Progress>,
) -> Result<Saved> {
    // A member that is cut off still serves a snapshot, however stale. This reads through quorum.
    let Standing { cluster_id, history, peer_urls } = api.standing().await.context("no quorum for a fresh snapshot")?;
    let status = api.status().await?;
    let member_id = status.header().map_or(0, |header| header.member_id());
    ensure!(
        !Alarm::in_status(&status).contains(&Alarm { kind: AlarmKind::Corrupt, member_id }),
        "member {member_id:x} has a CORRUPT alarm, so its data is not saved; run this on another member"
    );
    let facts = Facts { history, peer_urls, member_id: Some(member_id), ..Facts::default() };
    let (settings, store, api) = (Arc::clone(&node.settings), store.clone(), api.clone());
    off_thread(move || {
        let store = Store::new(&store, &settings.own)?;
        let saved = snapshot::save(&store, &naming, &settings.own, facts, |keep| {
            let broke = |failure| io::Error::other(format!("etcd's stream broke: {failure}"));
            let (mut next, mut stream) = Handle::current().block_on(api.snapshot()).map_err(broke)?;
            let mut done = 0;
            while let Some(piece) = next {
                keep(piece.blob())?;
                done += piece.blob().len() as u64;
                progress.iter().for_each(|report| report(done, done.saturating_add(piece.remaining_bytes())));
                next = Handle::current().block_on(stream.next()).map_err(broke)?;
            }
            Ok(())
        })?;
        if !matches!(naming, Naming::Given(_)) {
            store.mark(cluster_id, &saved.facts.history)?;
        }
        Ok(saved)
    })
    .await
}

pub async fn prune_after(node: &Node, store: &Location, saved: &Saved) -> Result<Pruned> {
    let (name, clues) = (saved.item.name.clone(), Clues { ids: saved.facts.history.ids.clone(), ..Clues::default() });
    let retention = node.settings.own.snapshots.retention;
    let pruned = node.with_catalog(store, move |catalog| {
        let plan = catalog.plan_pruning(retention, &clues, Some(&name))?;
        catalog.prune(&plan, &clues).map(|()| plan)
    });
    pruned.await.context("the snapshot is saved, but older ones cannot be pruned")
}
