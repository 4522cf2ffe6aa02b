//! The commands that change a store: `snapshot save`, `prune`, `pin` and `unpin`.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::json;

use super::list::{Row, State};
use super::manual::become_owner;
use super::{find_voter, human_size, print, progress};
use crate::backup::{self, Catalog, Item, Naming};
use crate::cli::grammar::Format;
use crate::config::Location;
use crate::context::Context;
use crate::protocol::retention::ClusterHints;

fn parse(text: &str) -> Result<Location> {
    Location::parse(text).map_err(|problem| anyhow!("{text:?}: {problem}"))
}

pub(super) fn store_at(context: &Context, given: Option<String>) -> Result<Location> {
    given.map_or(Ok(context.settings.init.snapshots.store.clone()), |text| parse(&text))
}

/// A bare name that is no file here is one in the store.
pub(super) fn locate(context: &Context, text: &str) -> Result<(Location, String)> {
    if text.contains('/') || Path::new(text).exists() {
        Ok(parse(text)?.split())
    } else {
        Ok((context.settings.init.snapshots.store.clone(), text.to_owned()))
    }
}

pub async fn save(context: &Context, destination: Option<String>, format: Format) -> Result<()> {
    let is_store = |text: &str| text.ends_with('/') || Path::new(text).is_dir();
    match destination {
        Some(text) if !is_store(&text) && !parse(&text)?.split().1.is_empty() => {
            let (store, name) = parse(&text)?.split();
            save_as(context, store, Naming::Given(name), format).await
        }
        store => save_as(context, store_at(context, store)?, Naming::ByTime, format).await,
    }
}

/// `snapshot.sh`.
pub async fn save_by_minute(context: &Context) -> Result<()> {
    save_as(context, store_at(context, None)?, Naming::ByMinute, Format { json: false }).await
}

async fn save_as(context: &Context, store: Location, naming: Naming, format: Format) -> Result<()> {
    let is_named = matches!(naming, Naming::Given(_));
    if !is_named {
        become_owner(context)?;
    }
    let client = find_voter(context).await.context("no voter with quorum answers")?;
    let catalog = context.kept_catalog(&store);
    let saved = backup::take_snapshot(&catalog, &client, naming, progress::on_terminal("Saving")).await?;
    let row = Row::new(&store, &saved.item, Some(&saved.metadata), State::Ok);
    if !format.json {
        print(&format!(
            "Saved {} ({}, revision {})",
            row.location,
            human_size(row.bytes),
            saved.metadata.history.revision
        ))?;
    }
    let retention = context.settings.init.snapshots.retention;
    let pruned = if is_named {
        backup::Pruned::default()
    } else {
        catalog.run(move |catalog| catalog.prune_after(&saved, retention)).await?
    };
    if format.json {
        return print(&serde_json::to_string_pretty(&json!({ "saved": row, "pruned": names(&pruned.expired) }))?);
    }
    for item in &pruned.expired {
        print(&format!("Pruned {}", item.name))?;
    }
    Ok(())
}

fn names(items: &[Item]) -> Vec<&str> {
    items.iter().map(|item| item.name.as_str()).collect()
}

/// A Job has no volume, and may have no member list. The cluster in its domain can say who it is.
pub(super) async fn own_hints(context: &Context) -> ClusterHints {
    let mut hints = context.cluster_hints().await;
    if hints.ids.is_empty()
        && context.settings.init.cluster_domain.is_some()
        && !context.settings.has_member_list
        && let Ok(voter) = context.connector.voter_in_domain().await
    {
        hints.ids = voter.list.members.iter().map(|member| member.id).collect();
        hints.peer_urls = voter.list.members.into_iter().flat_map(|member| member.peer_urls).collect();
    }
    hints
}

pub async fn prune(context: &Context, store: Option<String>, is_dry_run: bool, as_json: bool) -> Result<()> {
    become_owner(context)?;
    let retention = context.settings.init.snapshots.retention;
    let hints = own_hints(context).await;
    let prune = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        let plan = catalog.plan_pruning(retention, &hints, None)?;
        if !is_dry_run {
            catalog.prune(&plan)?;
        }
        Ok(plan)
    };
    let plan = context.with_catalog(&store_at(context, store)?, prune).await?;
    if as_json {
        return print(&serde_json::to_string_pretty(
            &json!({ "kept": names(&plan.kept), "pruned": names(&plan.expired), "pruned_segments": plan.expired_segments }),
        )?);
    }
    let verb = if is_dry_run { "Would prune" } else { "Pruned" };
    for item in &plan.expired {
        print(&format!("{verb} {}", item.name))?;
    }
    if !plan.expired_segments.is_empty() {
        print(&format!("{verb} {} segments of the log", plan.expired_segments.len()))?;
    }
    print(&format!("Kept {}", plan.kept.len()))
}

pub async fn pin(context: &Context, snapshot: &str) -> Result<()> {
    become_owner(context)?;
    let (store, name) = locate(context, snapshot)?;
    let location = store.join(&name);
    context.with_catalog(&store, move |catalog| catalog.entry(&name).and_then(|_| catalog.store.pin(&name))).await?;
    print(&format!("Pinned {location}. No prune deletes it, until `etcd-init snapshot unpin`"))
}

pub async fn unpin(context: &Context, snapshot: &str) -> Result<()> {
    let (store, name) = locate(context, snapshot)?;
    let location = store.join(&name);
    let unpin = move |catalog: &mut Catalog| {
        ensure!(
            catalog.store.pins()?.contains(&name),
            "{name:?} is not pinned; `etcd-init snapshot list` shows which are"
        );
        catalog.store.unpin(&name)
    };
    context.with_catalog(&store, unpin).await?;
    print(&format!("Unpinned {location}"))
}
