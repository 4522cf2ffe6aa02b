//! `snapshot save`, `list`, `verify` and `prune`.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::manual::become_owner;
use super::{find_voter, human_size, print, progress, table};
use crate::backup::{self, Catalog, Entry, Item, Naming, Opened, Problem, SnapshotMetadata};
use crate::cli::grammar::Format;
use crate::config::{Location, Version};
use crate::context::Context;
use crate::protocol::DataVersion;
use crate::util::clock;

/// The JSON form. Its fields are a promise to users.
#[derive(Serialize)]
struct Row {
    name: String,
    location: String,
    time: String,
    bytes: u64,
    revision: Option<u64>,
    generation: Option<u32>,
    /// The minor version of etcd that it is of.
    version: Option<String>,
    state: State,
    problem: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
enum State {
    Ok,
    Unchecked,
    Foreign,
    Damaged,
    Locked,
    Unreadable,
}

impl From<State> for &'static str {
    fn from(state: State) -> Self {
        match state {
            State::Ok => "ok",
            State::Unchecked => "unchecked",
            State::Foreign => "foreign",
            State::Damaged => "damaged",
            State::Locked => "locked",
            State::Unreadable => "unreadable",
        }
    }
}

impl Row {
    fn new(store: &Location, item: &Item, metadata: Option<&SnapshotMetadata>, state: State) -> Self {
        Self {
            name: item.name.clone(),
            location: store.join(&item.name).to_string(),
            time: clock::rfc3339(item.time()),
            bytes: item.bytes,
            revision: metadata.map(|metadata| metadata.history.revision),
            generation: metadata.map(|metadata| metadata.history.generation),
            version: metadata.and_then(|metadata| metadata.version.newest()).map(Version::minor_version),
            state,
            problem: None,
        }
    }

    fn of(store: &Location, entry: &Entry) -> Self {
        let row = Self::new(
            store,
            &entry.item,
            entry.metadata.as_ref(),
            if entry.is_foreign { State::Foreign } else { State::Unchecked },
        );
        match &entry.problem {
            Some(problem) => row.with(problem),
            None => row,
        }
    }

    fn with(self, problem: &Problem) -> Self {
        let state = match problem {
            Problem::Damaged(_) => State::Damaged,
            Problem::Locked { .. } => State::Locked,
            Problem::Unreadable(_) => State::Unreadable,
        };
        Self { state, problem: Some(problem.to_string()), ..self }
    }
}

fn show(rows: &[Row], as_json: bool) -> Result<()> {
    if as_json {
        return print(&serde_json::to_string_pretty(rows)?);
    }
    let cells = |row: &Row| {
        let revision = row.revision.map(|revision| revision.to_string()).unwrap_or_default();
        let state: &str = row.state.into();
        let state = row.problem.as_ref().map_or(state.to_owned(), |problem| format!("{state}: {problem}"));
        [
            row.name.clone(),
            row.time.clone(),
            human_size(row.bytes),
            revision,
            row.version.clone().unwrap_or_default(),
            state,
        ]
    };
    print(&table(["NAME", "TIME", "SIZE", "REVISION", "VERSION", "STATE"], rows.iter().map(cells)))
}

fn parse(text: &str) -> Result<Location> {
    Location::parse(text).map_err(|problem| anyhow!("{text:?}: {problem}"))
}

fn store_at(context: &Context, given: Option<String>) -> Result<Location> {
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
    let saved =
        backup::take_snapshot(&context.settings, &client, &store, naming, progress::on_terminal("Saving")).await?;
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
        context.with_catalog(&store, move |catalog| catalog.prune_after(&saved, retention)).await?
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

pub async fn list_all(context: &Context, store: Option<String>, as_json: bool) -> Result<()> {
    let store = store_at(context, store)?;
    let hints = context.cluster_hints().await;
    let entries = context.with_catalog(&store, |catalog| catalog.entries(&catalog.with_marker(hints)?)).await?;
    show(&entries.iter().map(|entry| Row::of(&store, entry)).collect::<Vec<_>>(), as_json)
}

pub async fn verify(context: &Context, snapshots: Vec<String>, as_json: bool) -> Result<()> {
    let mut wanted = snapshots.iter().map(|text| locate(context, text)).collect::<Result<Vec<_>>>()?;
    if wanted.is_empty() {
        let store = store_at(context, None)?;
        let items = context.with_catalog(&store, |catalog| catalog.store.list()).await?;
        ensure!(!items.is_empty(), "{store} holds no snapshot");
        wanted.extend(items.into_iter().map(|item| (store.clone(), item.name)));
    }
    let mut rows = Vec::new();
    for (store, name) in wanted {
        let check = move |catalog: &mut Catalog| {
            catalog.progress = progress::on_terminal("Verifying");
            let store = catalog.store.location.clone();
            let entry = catalog.entry(&name)?;
            Ok(match catalog.open(&entry) {
                Ok(opened) => Row::new(&store, &opened.item, Some(&opened.metadata), State::Ok),
                Err(problem) => Row::of(&store, &entry).with(&problem),
            })
        };
        rows.push(context.with_catalog(&store, check).await?);
    }
    show(&rows, as_json)?;
    let failed = rows.iter().filter(|row| row.state != State::Ok).count();
    ensure!(failed == 0, "{failed} of {} did not verify", rows.len());
    Ok(())
}

pub async fn prune(context: &Context, store: Option<String>, is_dry_run: bool, as_json: bool) -> Result<()> {
    become_owner(context)?;
    let retention = context.settings.init.snapshots.retention;
    let hints = context.cluster_hints().await;
    let prune = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        let hints = catalog.with_marker(hints)?;
        let plan = catalog.plan_pruning(retention, &hints, None)?;
        if !is_dry_run {
            catalog.prune(&plan, &hints)?;
        }
        Ok(plan)
    };
    let plan = context.with_catalog(&store_at(context, store)?, prune).await?;
    if as_json {
        return print(&serde_json::to_string_pretty(
            &json!({ "kept": names(&plan.kept), "pruned": names(&plan.expired) }),
        )?);
    }
    let verb = if is_dry_run { "Would prune" } else { "Pruned" };
    for item in &plan.expired {
        print(&format!("{verb} {}", item.name))?;
    }
    print(&format!("Kept {}", plan.kept.len()))
}

/// A snapshot that verified, and where it is.
pub(super) struct Located {
    pub location: String,
    pub opened: Opened,
}

/// Opens the snapshot that is named, or else the freshest in the store, for this member's etcd to restore.
pub(super) async fn open_one(context: &Context, which: Option<String>) -> Result<Located> {
    let located = match which {
        Some(text) => open_named(context, &text).await?,
        None => open_freshest(context).await?,
    };
    check_version(context, &located.location, located.opened.metadata.version).await?;
    Ok(located)
}

/// A command may run where there is no etcd. The member then checks, before it restores.
pub(super) async fn check_version(context: &Context, label: &str, version: DataVersion) -> Result<()> {
    if version.is_restored_by_any_etcd() {
        return Ok(());
    }
    let binary = context.ask_etcd_version().await.ok();
    let Some(why) = binary.and_then(|binary| version.obstacle_to_restore(binary)) else { return Ok(()) };
    bail!("cannot use {label}: {why}; nothing was changed. Run an etcd that is as new, or name an earlier copy")
}

async fn open_named(context: &Context, text: &str) -> Result<Located> {
    let (store, name) = locate(context, text)?;
    let open = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        let location = catalog.store.location.join(&name);
        catalog.open_snapshot_or_db(&name).map_err(|problem| anyhow!("cannot use {location}: {problem}"))
    };
    let opened = context.with_catalog(&store, open).await?;
    Ok(Located { location: store.join(&opened.item.name).to_string(), opened })
}

async fn open_freshest(context: &Context) -> Result<Located> {
    let store = &context.settings.init.snapshots.store;
    let hints = context.cluster_hints().await;
    let open = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        catalog.freshest(&catalog.with_marker(hints)?)
    };
    let backup::Freshest { opened, skipped } = context.with_catalog(store, open).await?;
    for line in skipped {
        tracing::warn!("Skipping the snapshot {line}");
    }
    let opened = opened.with_context(|| format!("{store} holds no snapshot that verifies"))?;
    Ok(Located { location: store.join(&opened.item.name).to_string(), opened })
}
