//! What this member could found a cluster from. Looking can take minutes, so it is done only when the whole roster
//! waits, and each result is kept while it holds.

mod place;
mod shipped_log;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::place::{Place, Query};
use self::shipped_log::ShippedLog;
use super::OpenSource;
use super::replay::SetAsideData;
use crate::backup::{Opened, Route, SnapshotMetadata};
use crate::config::Location;
use crate::context::Context;
use crate::etcd::Db;
use crate::protocol::reset::{ResetRequest, ResetSource};
use crate::protocol::{Contents, DataVersion, History, Observation, Source, SourceStatus, Sources, freshest};
use crate::util::blocking::off_thread;
use crate::util::reserve::RESERVE_BYTES;
use crate::volume::{SetAside, Volume};

/// The time between two listings of a bucket, and between two tries at a replay that failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thoroughness {
    /// Changes nothing on disk, and so replays no log.
    DryRun,
    Full,
}

/// The result of one look in one place.
#[derive(Default)]
struct Finding {
    status: SourceStatus,
    open: Option<OpenSource>,
    /// Covers every copy that was seen there, not only the best.
    past: History,
    /// Of a snapshot, until that has been checked against the binary.
    unchecked_version: Option<DataVersion>,
    /// It is of a failure that may pass, such as a full disk.
    is_worth_retrying: bool,
    /// Of the store's freshest snapshot.
    route: Option<Route>,
}

/// A finding, which holds while its key stays the same.
struct Cached<K> {
    key: K,
    at: Instant,
    finding: Finding,
}

/// Setting data aside does not change its db's inode.
type Inodes = Vec<Option<u64>>;

#[derive(PartialEq)]
struct ResetFileKey {
    source: ResetSource,
    inode: Option<u64>,
}

#[derive(Default)]
pub struct SourceFinder {
    set_aside: Option<Cached<Inodes>>,
    store: Place,
    shipped_log: ShippedLog,
    /// A peer's reset is a reason to look too.
    looks_at_store: bool,
    startup: Place,
    reset_file: Option<Cached<ResetFileKey>>,
}

/// The files on the volume that findings are about. It reads the disk, so it is made off the main thread.
pub struct Holdings {
    /// The data that is set aside, and a db with no WAL that still lies in its place.
    copies: Vec<Volume>,
    inodes: Inodes,
    reset_file_inode: Option<u64>,
}

impl Finding {
    fn without_source(status: SourceStatus) -> Self {
        Self { status, ..Self::default() }
    }

    fn of(open: OpenSource) -> Self {
        Self { status: SourceStatus::Ready(open.source.clone()), open: Some(open), ..Self::default() }
    }

    /// A copy that competes, and cannot be restored.
    fn blocked(source: Source, why: String) -> Self {
        Self::without_source(SourceStatus::Ready(Source { obstacle: Some(why), ..source }))
    }

    fn of_db(label: String, written_at: i64, metadata: SnapshotMetadata, file: Arc<File>) -> Self {
        let source = Source { label, written_at, history: metadata.history, term: metadata.term, ..Source::default() };
        let open = OpenSource { source, file, member_id: metadata.member_id };
        Self { unchecked_version: Some(metadata.version), ..Self::of(open) }
    }

    async fn check_version(&mut self, context: &Context) {
        let Some(version) = self.unchecked_version.take() else { return };
        if let SourceStatus::Ready(source @ Source { obstacle: None, .. }) = &mut self.status {
            source.obstacle = obstacle_to_restore(context, version).await;
        }
    }

    fn of_snapshot(store: &Location, opened: Opened) -> Self {
        let label = store.join(&opened.item.name).to_string();
        Self::of_db(label, opened.item.time(), opened.metadata, opened.file)
    }

    fn of_route(route: Route) -> Self {
        Self { route: Some(route.clone()), ..Self::of_snapshot(&route.store, route.base) }
    }

    fn held_back(mut self, why: &str) -> Self {
        if let SourceStatus::Ready(source) = &mut self.status {
            source.obstacle = Some(why.to_owned());
        }
        self
    }
}

impl<K> Cached<K> {
    fn new(key: K, finding: Finding) -> Self {
        Self { key, at: Instant::now(), finding }
    }

    fn is_recent(&self) -> bool {
        self.at.elapsed() < RETRY_INTERVAL
    }
}

fn finding<K>(cached: &Option<Cached<K>>) -> Option<&Finding> {
    cached.as_ref().map(|cached| &cached.finding)
}

fn status_for<K: PartialEq>(cached: &Option<Cached<K>>, key: &K) -> SourceStatus {
    let current = cached.as_ref().filter(|cached| cached.key == *key);
    current.map_or(SourceStatus::Pending, |cached| cached.finding.status.clone())
}

impl SourceFinder {
    pub fn holdings(volume: &Volume, contents: &Contents) -> Result<Holdings> {
        let mut copies: Vec<_> = volume.set_aside_copies()?.iter().map(SetAside::as_volume).collect();
        if matches!(contents, Contents::DbWithoutWal) {
            copies.push(volume.clone());
        }
        let inodes = copies.iter().map(|copy| inode(&copy.data_dir.db_path())).collect();
        Ok(Holdings { copies, inodes, reset_file_inode: inode(&volume.reset_file()) })
    }

    /// What is known so far. This does no I/O.
    pub fn known(&self, context: &Context, holdings: &Holdings, reset: Option<&ResetRequest>) -> Sources {
        let init = &context.settings.init;
        let status = |place: &Place| place.finding.as_ref().map_or(SourceStatus::Pending, |found| found.status.clone());
        let mut sources = Sources::default();
        if !holdings.copies.is_empty() {
            sources.set_aside = status_for(&self.set_aside, &holdings.inodes);
        }
        if self.looks_at_store || always_looks_at_store(context) || reset.is_some() {
            sources.snapshot = self.shipped_log.status().unwrap_or_else(|| status(&self.store));
        }
        if init.snapshots.startup.is_some() {
            sources.startup_snapshot = status(&self.startup);
        }
        if let Some(request) = reset {
            let key = ResetFileKey { source: request.source.clone(), inode: holdings.reset_file_inode };
            sources.reset_file = status_for(&self.reset_file, &key);
        }
        for finding in
            [finding(&self.set_aside), self.store.finding.as_ref(), self.shipped_log.finding()].into_iter().flatten()
        {
            sources.past.cover(&finding.past);
        }
        sources
    }

    pub fn marker_location(&self) -> Option<&str> {
        self.store.marker_location.as_deref()
    }

    pub fn open_source(&self, source: &Source) -> Option<&OpenSource> {
        let findings = [
            finding(&self.set_aside),
            self.store.finding.as_ref(),
            self.shipped_log.finding(),
            self.startup.finding.as_ref(),
            finding(&self.reset_file),
        ];
        findings.into_iter().filter_map(|finding| finding?.open.as_ref()).find(|open| open.source == *source)
    }

    /// Looks in each place that the roster has a use for, unless the last finding there still holds.
    pub async fn examine(
        &mut self,
        context: &Context,
        seen: &Observation,
        reset: Option<&ResetRequest>,
        thoroughness: Thoroughness,
    ) {
        let init = &context.settings.init;
        self.looks_at_store = always_looks_at_store(context) || seen.resets().next().is_some();
        if seen.wants_recovery() {
            self.examine_set_aside(context, seen, thoroughness).await;
        }
        if self.looks_at_store {
            let query = self.store_query(context, seen).await;
            self.store.examine(context, &query, thoroughness).await;
        } else {
            self.store = Place::default();
        }
        if let Some(location) = &init.snapshots.startup {
            match &self.store.finding {
                // A recovery never uses the start-up snapshot, so it need not be read.
                Some(Finding { open: Some(_), .. }) => self.startup.pass_over(),
                None if self.looks_at_store => {}
                _ => self.startup.examine(context, &Query::Named(location.clone()), thoroughness).await,
            }
        }
        if let Some(request) = reset {
            self.examine_reset_file(context, request).await;
        }
        let reset_file = self.reset_file.as_mut().map(|cached| &mut cached.finding);
        for finding in [self.store.finding.as_mut(), self.startup.finding.as_mut(), reset_file].into_iter().flatten() {
            finding.check_version(context).await;
        }
        let own_set_aside = finding(&self.set_aside).map(|finding| &finding.status);
        let survivors: Vec<_> = seen.peer_reports().map(|report| &report.set_aside).chain(own_set_aside).collect();
        let is_wanted = seen.wants_recovery() && seen.resets().all(|(_, reset)| reset.chosen.is_none());
        let base = self.store.finding.as_ref().filter(|_| is_wanted);
        self.shipped_log.examine(context, base, &survivors, thoroughness).await;
    }

    async fn examine_set_aside(&mut self, context: &Context, seen: &Observation, thoroughness: Thoroughness) {
        let contents = seen.volume.contents.clone();
        let holdings = context.on_volume(move |volume| Self::holdings(volume, &contents)).await;
        let Ok(Holdings { copies, inodes: key, .. }) = holdings else { return };
        let still_holds =
            |cached: &Cached<Inodes>| cached.key == key && (cached.is_recent() || !cached.finding.is_worth_retrying);
        if self.set_aside.as_ref().is_some_and(still_holds) {
            return;
        }
        // The old finding's file may be what fills the disk.
        self.set_aside = None;
        // The store is read meanwhile. What this finds can change the query, and the catalog then has most answers.
        let looks_ahead = self.looks_at_store && !copies.is_empty() && has_room_for_both(context, &copies).await;
        let query = self.store_query(context, seen).await;
        let mut past = History::default();
        let best = tokio::select! {
            best = best_set_aside(context, copies, &mut past, thoroughness) => best,
            never = self.store.look_ahead(context, &query), if looks_ahead => never,
        };
        let finding = best.unwrap_or_else(|error| {
            let status = SourceStatus::Unknown(format!("data that is set aside cannot be read ({error:#})"));
            Finding { status, is_worth_retrying: true, ..Finding::default() }
        });
        self.set_aside = Some(Cached::new(key, Finding { past, ..finding }));
    }

    async fn store_query(&self, context: &Context, seen: &Observation) -> Query {
        let mut hints = context.cluster_hints().await;
        let own_set_aside = finding(&self.set_aside).map(|finding| &finding.status);
        let survivors = seen.peer_reports().map(|report| &report.set_aside).chain(own_set_aside);
        hints.ids.extend(survivors.filter_map(SourceStatus::source).flat_map(|source| source.history.ids.clone()));
        hints.ids.sort_unstable();
        hints.ids.dedup();
        let init = &context.settings.init;
        Query::Freshest {
            store: init.snapshots.store.clone(),
            hints,
            may_adopt: init.recovery || seen.resets().next().is_some(),
        }
    }

    async fn examine_reset_file(&mut self, context: &Context, request: &ResetRequest) {
        let ResetSource::File { label, written_at, member_id } = request.source.clone() else { return };
        let inode = context.on_volume(|volume| inode(&volume.reset_file())).await;
        let key = ResetFileKey { source: request.source.clone(), inode };
        if self.reset_file.as_ref().is_some_and(|cached| cached.key == key) {
            return;
        }
        let path = context.volume.reset_file();
        let opened = off_thread(move || Ok((SnapshotMetadata::of(&Db::open(&path)?, None)?, File::open(&path)?)));
        let finding = match opened.await {
            Ok((metadata, file)) => {
                Finding::of_db(label, written_at, SnapshotMetadata { member_id, ..metadata }, Arc::new(file))
            }
            Err(error) => {
                Finding::without_source(SourceStatus::Unknown(format!("the copy of {label} is gone ({error})")))
            }
        };
        self.reset_file = Some(Cached::new(key, finding));
    }
}

/// With recovery off, a store that the members save to still shows that a cluster existed. A start-up snapshot says
/// that the user knows.
fn always_looks_at_store(context: &Context) -> bool {
    let init = &context.settings.init;
    init.recovery || (init.snapshots.are_automatic() && init.snapshots.startup.is_none())
}

/// A snapshot that is unpacked first must not take the room that a replay needs. It is about as large as the data.
async fn has_room_for_both(context: &Context, copies: &[Volume]) -> bool {
    const COPIES_AT_ONCE: u64 = 4;
    let dbs: Vec<_> = copies.iter().map(|copy| copy.data_dir.db_path()).collect();
    let has_room = move |volume: &Volume| {
        let db_bytes = dbs.iter().flat_map(|db| db.metadata()).map(|db| db.len()).max().unwrap_or(0);
        volume.bytes_missing_for(db_bytes.saturating_add(RESERVE_BYTES).saturating_mul(COPIES_AT_ONCE)) == 0
    };
    context.on_volume(has_room).await
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

/// With no etcd to ask, the restore itself fails and says so.
async fn obstacle_to_restore(context: &Context, version: DataVersion) -> Option<String> {
    if version.is_restored_by_any_etcd() {
        return None;
    }
    version.obstacle_to_restore(context.etcd_version().await.ok()?)
}

/// The freshest of `copies` that holds anything. `past` comes to cover them all, even if this fails halfway.
async fn best_set_aside(
    context: &Context,
    copies: Vec<Volume>,
    past: &mut History,
    thoroughness: Thoroughness,
) -> Result<Finding> {
    let label = format!("the data of {}", context.settings.name);
    let read_all = move || copies.into_iter().map(|copy| SetAsideData::read(copy, &label)).collect::<Result<Vec<_>>>();
    let copies = off_thread(read_all).await?;
    let any_is_unusable = copies.iter().any(Option::is_none);
    let mut candidates: Vec<_> = copies.into_iter().flatten().collect();
    for candidate in &candidates {
        past.cover(&candidate.source.history);
    }
    while let Some(best) = freshest(candidates.iter().map(|candidate| &candidate.source)) {
        let best = candidates.swap_remove(best);
        let source = best.source.clone();
        if let Some(why) = obstacle_to_restore(context, best.version()).await {
            return Ok(Finding::blocked(source, why));
        }
        let opened = match thoroughness {
            Thoroughness::DryRun => best.open_db()?,
            Thoroughness::Full => match best.open_with_replay(context).await {
                Ok(opened) => opened,
                Err(error) => {
                    let why = format!("it cannot be read ({error:#})");
                    return Ok(Finding { is_worth_retrying: true, ..Finding::blocked(source, why) });
                }
            },
        };
        if let Some(open) = opened {
            past.cover(&open.source.history);
            return Ok(Finding::of(open));
        }
    }
    Ok(if any_is_unusable {
        Finding::without_source(SourceStatus::Invalid("data that is set aside is too damaged to use".to_owned()))
    } else {
        Finding::default()
    })
}
