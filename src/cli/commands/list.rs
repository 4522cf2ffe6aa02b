//! `snapshot list` and `verify`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::snapshot::{locate, own_hints, store_at};
use super::{human_size, print, progress, table};
use crate::backup::{Catalog, Chooser, Entry, Item, Listing, Problem, Reach, SnapshotMetadata};
use crate::config::{Location, Version};
use crate::context::Context;
use crate::protocol::ownership::Standing;
use crate::protocol::segments;
use crate::util::clock;

/// The JSON form. Its fields are a promise to users.
#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    pub location: String,
    time: String,
    pub bytes: u64,
    revision: Option<u64>,
    generation: Option<u32>,
    /// The minor version of etcd that it is of.
    version: Option<String>,
    state: State,
    problem: Option<String>,
    timeline: Option<String>,
    pinned: bool,
    /// Set where the shipped log goes on from it.
    restorable_until: Option<String>,
    restorable_revision: Option<u64>,
    /// Set where that log is interrupted.
    hole: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
pub(super) enum State {
    Ok,
    Unchecked,
    Abandoned,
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
            State::Abandoned => "abandoned",
            State::Foreign => "foreign",
            State::Damaged => "damaged",
            State::Locked => "locked",
            State::Unreadable => "unreadable",
        }
    }
}

impl Row {
    pub fn new(store: &Location, item: &Item, metadata: Option<&SnapshotMetadata>, state: State) -> Self {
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
            timeline: metadata.and_then(|metadata| metadata.tag.as_ref()).map(|tag| tag.timeline.clone()),
            pinned: false,
            restorable_until: None,
            restorable_revision: None,
            hole: None,
        }
    }

    fn of(store: &Location, entry: &Entry) -> Self {
        let row = Self::new(
            store,
            &entry.item,
            entry.metadata.as_ref(),
            match entry.standing {
                Standing::Live => State::Unchecked,
                Standing::Abandoned => State::Abandoned,
                Standing::Foreign => State::Foreign,
            },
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
        let state = if row.pinned { state + ", pinned" } else { state };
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

pub async fn list(context: &Context, store: Option<String>, as_json: bool) -> Result<()> {
    let store = store_at(context, store)?;
    let hints = own_hints(context).await;
    let read = |catalog: &mut Catalog| {
        let listing = catalog.listing(hints, Chooser::Person)?;
        Ok((catalog.reaches(&listing)?, catalog.store.pins()?, listing))
    };
    let (reaches, pins, listing) = context.with_catalog(&store, read).await?;
    let row = |(entry, reach): (&Entry, &Reach)| Row {
        pinned: pins.contains(&entry.item.name),
        restorable_until: reach.end.as_ref().map(|_| clock::rfc3339_ms(reach.until(entry))),
        restorable_revision: Some(reach.revision).filter(|revision| *revision > 0),
        hole: reach.hole(entry),
        ..Row::of(&store, entry)
    };
    show(&listing.entries.iter().zip(&reaches).map(row).collect::<Vec<_>>(), as_json)?;
    let lines = describe_timelines(&listing, &reaches);
    if as_json || lines.is_empty() { Ok(()) } else { print(&format!("\n{}", lines.join("\n"))) }
}

/// Each timeline, with the spans in which any moment can be restored, and the holes. One with no log and no other
/// beside it needs no word.
fn describe_timelines(listing: &Listing, reaches: &[Reach]) -> Vec<String> {
    let (ownership, mut lines) = (&listing.ownership, Vec::new());
    let family = ownership.family();
    for timeline in family.iter().copied().chain(ownership.timelines.iter().filter(|one| !family.contains(one))) {
        // Each is said once, from the oldest snapshot that it concerns.
        let (mut spans, mut ends, mut holes) = (Vec::new(), HashSet::new(), HashSet::new());
        let oldest_first = listing.entries.iter().zip(reaches).rev();
        for (entry, reach) in oldest_first.filter(|(entry, _)| listing.timeline_of(entry) == Some(timeline)) {
            let revision = entry.metadata.as_ref().map_or(0, |metadata| metadata.history.revision);
            if reach.end.as_ref().is_some_and(|end| ends.insert(end.last)) {
                let [from, to] = [entry.taken_by(), reach.until(entry)].map(clock::rfc3339_ms);
                spans.push(format!(
                    "  restorable from {from} to {to}, revisions {revision} to {}",
                    reach.revision.max(revision)
                ));
            }
            if reach.resumes.as_ref().is_some_and(|next| holes.insert(next.first)) {
                spans.extend(reach.hole(entry).map(|hole| format!("  {hole}")));
            }
        }
        let whose = match ownership.tip.as_ref() {
            Some(tip) if tip == timeline => "current".to_owned(),
            _ if family.contains(&timeline) => "earlier".to_owned(),
            _ => format!("of the cluster at {}", timeline.peer_urls.join(" ")),
        };
        if !spans.is_empty() || ownership.timelines.len() > 1 {
            lines.push(format!(
                "Timeline {} ({whose}), since {}",
                timeline.id(),
                clock::rfc3339(timeline.began_at / 1000)
            ));
            lines.extend(spans);
        }
    }
    lines
}

pub async fn verify(context: &Context, snapshots: Vec<String>, as_json: bool) -> Result<()> {
    let mut wanted = snapshots.iter().map(|text| locate(context, text)).collect::<Result<Vec<_>>>()?;
    let own_store = store_at(context, None)?;
    if wanted.is_empty() {
        let items = context.with_catalog(&own_store, |catalog| catalog.store.list()).await?;
        ensure!(!items.is_empty(), "{own_store} holds no snapshot");
        wanted.extend(items.into_iter().map(|item| (own_store.clone(), item.name)));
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
    if snapshots.is_empty() {
        rows.extend(context.with_catalog(&own_store, verify_logs).await?);
    }
    show(&rows, as_json)?;
    let failed = rows.iter().filter(|row| row.state != State::Ok).count();
    ensure!(failed == 0, "{failed} of {} did not verify", rows.len());
    Ok(())
}

/// One row for each timeline's log, with its first fault.
fn verify_logs(catalog: &mut Catalog) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for timeline in catalog.timelines()? {
        let id = timeline.id();
        let segments = catalog.store.segments(&id)?;
        let Some(end) = segments.iter().max_by_key(|segment| segment.last) else { continue };
        let (bytes, modified) =
            (segments.iter().map(|one| one.bytes).sum(), Duration::from_millis(end.to_time.unsigned_abs()));
        let item = Item { name: format!("log/{id}"), bytes, modified };
        let row = Row { timeline: Some(id.clone()), ..Row::new(&catalog.store.location, &item, None, State::Ok) };
        let fault = segments.iter().find_map(|segment| match catalog.verify_segment(&id, segment).err()? {
            Problem::Damaged(why) => Some(Problem::Damaged(format!("{}: {why}", segment.name))),
            problem => Some(problem),
        });
        let after_hole = segments::runs(&segments).get(1).and_then(|run| run.first().map(|segment| segment.first));
        let hole = after_hole.map(|index| Problem::Damaged(format!("it has a hole before entry {index}")));
        rows.push(match fault.or(hole) {
            Some(problem) => row.with(&problem),
            None => row,
        });
    }
    Ok(rows)
}
