//! What this member could found a cluster from. Looking can take minutes, so it is done only when the whole roster
//! waits, and each result is kept while it holds.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::warn;

use super::OpenSource;
use super::replay::SetAsideData;
use crate::backup::{Catalog, Opened, Problem, SnapshotMetadata};
use crate::config::Location;
use crate::context::Context;
use crate::etcd::Db;
use crate::protocol::reset::{ResetRequest, ResetSource};
use crate::protocol::{Contents, History, Observation, Source, SourceStatus, Sources, freshest};
use crate::util::blocking::off_thread;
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
    /// Its key is the ids that the snapshot was chosen by.
    store: Option<Cached<Vec<u64>>>,
    startup: Option<Cached<()>>,
    reset_file: Option<Cached<ResetFileKey>>,
    /// Where the store has the marker of an earlier cluster.
    marker_location: Option<String>,
    /// A catalog remembers what it has read, from one look to the next.
    store_catalog: Option<Catalog>,
    startup_catalog: Option<Catalog>,
    warnings_logged: HashSet<String>,
}

impl Finding {
    fn without_source(status: SourceStatus) -> Self {
        Self { status, ..Self::default() }
    }

    fn of(open: OpenSource) -> Self {
        Self { status: SourceStatus::Ready(open.source.clone()), open: Some(open), past: History::default() }
    }

    fn of_snapshot(store: &Location, opened: Opened) -> Self {
        let label = store.join(&opened.item.name).to_string();
        Self::of(open_snapshot(label, opened.item.time(), opened.metadata, opened.file))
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
    /// What is known so far. This reads no source.
    pub fn known(&self, context: &Context, contents: &Contents, reset: Option<&ResetRequest>) -> Result<Sources> {
        let init = &context.settings.init;
        let mut sources = Sources::default();
        let copies = copies_out_of_use(&context.volume, contents)?;
        if !copies.is_empty() {
            sources.set_aside = status_for(&self.set_aside, &inodes(&copies));
        }
        if let Some(finding) = finding(&self.store) {
            sources.snapshot = finding.status.clone();
        } else if init.recovery || reset.is_some() {
            sources.snapshot = SourceStatus::Pending;
        }
        if init.snapshots.startup.is_some() {
            sources.startup_snapshot = status_for(&self.startup, &());
        }
        if let Some(request) = reset {
            sources.reset_file = status_for(&self.reset_file, &reset_file_key(&context.volume, request));
        }
        for finding in [finding(&self.set_aside), finding(&self.store)].into_iter().flatten() {
            sources.past.cover(&finding.past);
        }
        Ok(sources)
    }

    pub fn marker_location(&self) -> Option<&str> {
        self.marker_location.as_deref()
    }

    pub fn open_source(&self, source: &Source) -> Option<&OpenSource> {
        let findings =
            [finding(&self.set_aside), finding(&self.store), finding(&self.startup), finding(&self.reset_file)];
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
        if seen.wants_recovery()
            && let Ok(copies) = copies_out_of_use(&context.volume, &seen.volume.contents)
        {
            self.examine_set_aside(context, copies, thoroughness).await;
        }
        if init.recovery || seen.resets().next().is_some() {
            self.examine_store(context, seen).await;
        } else {
            self.store = None;
            self.marker_location = None;
        }
        if let Some(location) = &init.snapshots.startup {
            self.examine_startup(context, location).await;
        }
        if let Some(request) = reset {
            self.examine_reset_file(&context.volume, request).await;
        }
    }

    async fn examine_set_aside(&mut self, context: &Context, copies: Vec<Volume>, thoroughness: Thoroughness) {
        let key = inodes(&copies);
        let still_holds = |cached: &Cached<Inodes>| {
            cached.key == key && (cached.is_recent() || !matches!(cached.finding.status, SourceStatus::Unknown(_)))
        };
        if self.set_aside.as_ref().is_some_and(still_holds) {
            return;
        }
        // The old finding's file may be what fills the disk.
        self.set_aside = None;
        let mut past = History::default();
        let finding = best_set_aside(context, copies, &mut past, thoroughness).await.unwrap_or_else(|error| {
            Finding::without_source(SourceStatus::Unknown(format!("data that is set aside cannot be read ({error:#})")))
        });
        self.set_aside = Some(Cached::new(key, Finding { past, ..finding }));
    }

    async fn examine_store(&mut self, context: &Context, seen: &Observation) {
        let location = &context.settings.init.snapshots.store;
        let mut hints = context.cluster_hints();
        let own_set_aside = finding(&self.set_aside).map(|finding| &finding.status);
        let survivors = seen.peer_reports().map(|report| &report.set_aside).chain(own_set_aside);
        hints.ids.extend(survivors.filter_map(SourceStatus::source).flat_map(|source| source.history.ids.clone()));
        let key = hints.ids.clone();
        if location.is_s3() && self.store.as_ref().is_some_and(|cached| cached.key == key && cached.is_recent()) {
            return;
        }

        let looked = with_kept_catalog(&mut self.store_catalog, context, location, move |catalog| {
            let marked = catalog.store.marker()?.map(|marker| marker.history());
            hints.ids.extend(marked.iter().flat_map(|history| history.ids.clone()));
            Ok((marked, catalog.freshest(&hints)?))
        });
        let (marked, freshest) = match looked.await {
            Ok(found) => found,
            Err(error) => {
                let unknown = SourceStatus::Unknown(format!("the snapshot store is unknown: {error:#}"));
                self.store = Some(Cached::new(key, Finding::without_source(unknown)));
                return;
            }
        };
        self.marker_location = marked.is_some().then(|| crate::backup::marker_location(location));
        let mut past = History::default();
        for history in marked.iter().chain(freshest.opened.iter().map(|opened| &opened.metadata.history)) {
            past.cover(history);
        }
        for skipped in &freshest.skipped {
            let is_new = self.warnings_logged.insert(skipped.clone());
            if is_new {
                warn!("Skipping the snapshot {skipped}");
            }
        }
        let finding = match freshest.opened {
            Some(opened) => Finding::of_snapshot(location, opened),
            None if freshest.skipped.is_empty() => Finding::default(),
            None => {
                Finding::without_source(SourceStatus::Invalid(format!("{location} holds snapshots, and none verifies")))
            }
        };
        self.store = Some(Cached::new(key, Finding { past, ..finding }));
    }

    async fn examine_startup(&mut self, context: &Context, location: &Location) {
        if location.is_s3() && self.startup.as_ref().is_some_and(Cached::is_recent) {
            return;
        }
        // A recovery never uses the start-up snapshot, so it need not be read.
        if finding(&self.store).is_some_and(|finding| finding.open.is_some()) {
            self.startup = Some(Cached::new((), Finding::default()));
            return;
        }
        let (store, name) = location.split();
        let opened =
            with_kept_catalog(&mut self.startup_catalog, context, &store, move |catalog| Ok(catalog.open_named(&name)));
        let finding = match opened.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(opened) => Finding::of_snapshot(&store, opened),
            Err(Problem::Damaged(why)) => {
                Finding::without_source(SourceStatus::Invalid(format!("{location} does not verify ({why})")))
            }
            Err(problem) => {
                Finding::without_source(SourceStatus::Unknown(format!("{location} cannot be read ({problem})")))
            }
        };
        self.startup = Some(Cached::new((), finding));
    }

    async fn examine_reset_file(&mut self, volume: &Volume, request: &ResetRequest) {
        let ResetSource::File { label, written_at, member_id } = request.source.clone() else { return };
        let key = reset_file_key(volume, request);
        if self.reset_file.as_ref().is_some_and(|cached| cached.key == key) {
            return;
        }
        let path = volume.reset_file();
        let opened = off_thread(move || Ok((SnapshotMetadata::of(&Db::open(&path)?, None)?, File::open(&path)?)));
        let finding = match opened.await {
            Ok((metadata, file)) => Finding::of(open_snapshot(
                label,
                written_at,
                SnapshotMetadata { member_id, ..metadata },
                Arc::new(file),
            )),
            Err(error) => {
                Finding::without_source(SourceStatus::Unknown(format!("the copy of {label} is gone ({error})")))
            }
        };
        self.reset_file = Some(Cached::new(key, finding));
    }
}

/// The data that is set aside, and a db with no WAL that still lies in its place.
fn copies_out_of_use(volume: &Volume, contents: &Contents) -> Result<Vec<Volume>> {
    let mut copies: Vec<_> = volume.set_aside_copies()?.iter().map(SetAside::as_volume).collect();
    if matches!(contents, Contents::DbWithoutWal) {
        copies.push(volume.clone());
    }
    Ok(copies)
}

fn inodes(copies: &[Volume]) -> Inodes {
    copies.iter().map(|copy| inode(&copy.data_dir.db_path())).collect()
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

fn reset_file_key(volume: &Volume, request: &ResetRequest) -> ResetFileKey {
    ResetFileKey { source: request.source.clone(), inode: inode(&volume.reset_file()) }
}

fn open_snapshot(label: String, written_at: i64, metadata: SnapshotMetadata, file: Arc<File>) -> OpenSource {
    let source = Source { label, written_at, history: metadata.history, term: metadata.term, ..Source::default() };
    OpenSource { source, file, member_id: metadata.member_id }
}

async fn with_kept_catalog<T: Send + 'static>(
    kept: &mut Option<Catalog>,
    context: &Context,
    location: &Location,
    work: impl FnOnce(&mut Catalog) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut catalog = match kept.take() {
        Some(catalog) => catalog,
        None => Catalog::new(location, &context.settings.init, context.scratch_dir())?,
    };
    let (result, catalog) = off_thread(move || Ok((work(&mut catalog), catalog))).await?;
    *kept = Some(catalog);
    result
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
        let opened = match thoroughness {
            Thoroughness::DryRun => best.open_db()?,
            Thoroughness::Full => best.open_with_replay(context).await?,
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
