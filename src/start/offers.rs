//! What this member could found a cluster from. Looking can take minutes, so it is done only when
//! the whole roster waits, and each result is kept while it holds.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::warn;

use super::salvage::Remains;
use crate::decide::{Contents, History, Observation, Offer, Room, Source, freshest};
use crate::node::Node;
use crate::settings::Location;
use crate::snapshot::{Catalog, Facts, Opened, Problem, off_thread};
use crate::volume::{Db, ResetRequest, ResetSource, Volume};

/// Between two listings of a bucket, and two tries at a replay that failed.
const RETRY: Duration = Duration::from_secs(5);

/// A source, and its db.
#[derive(Clone)]
pub struct Held {
    pub source: Source,
    pub file: Arc<File>,
    /// The member that the data came from, where that is known.
    pub member_id: Option<u64>,
}

/// One look, and what it was a look at.
struct Found<K> {
    key: K,
    at: Instant,
    offer: Offer,
    held: Option<Held>,
    past: History,
}

impl<K: PartialEq> Found<K> {
    fn new(key: K, past: History, found: Result<Held, Offer>) -> Self {
        let offer = found.as_ref().map_or_else(Offer::clone, |held| Offer::Source(held.source.clone()));
        Self { key, at: Instant::now(), offer, held: found.ok(), past }
    }
}

fn offer_for<K: PartialEq>(found: &Option<Found<K>>, key: &K) -> Offer {
    found.as_ref().filter(|found| found.key == *key).map_or(Offer::Pending, |found| found.offer.clone())
}

#[derive(Default)]
pub struct Offers {
    /// By the inodes of the dbs, which setting aside does not change.
    own_data: Option<Found<Vec<Option<u64>>>>,
    /// By the clues that it was chosen with.
    store: Option<Found<Vec<u64>>>,
    startup: Option<Found<()>>,
    reset_file: Option<Found<(ResetSource, Option<u64>)>>,
    marker: Option<String>,
    catalogs: [Option<Catalog>; 2],
    warned: HashSet<String>,
}

fn inode(path: &std::path::Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

/// The copies on the volume that are out of use, and their key.
fn copies(node: &Node, contents: &Contents) -> Result<(Vec<Volume>, Vec<Option<u64>>)> {
    let mut copies: Vec<_> = node.volume.set_aside_copies()?.iter().map(|copy| copy.as_volume()).collect();
    copies.extend(matches!(contents, Contents::DbWithoutWal).then(|| node.volume.clone()));
    let key = copies.iter().map(|copy| inode(&copy.db_path())).collect();
    Ok((copies, key))
}

impl Offers {
    /// Says in `room` what is known so far.
    pub fn fill(
        &self,
        node: &Node,
        contents: &Contents,
        request: Option<&ResetRequest>,
        room: &mut Room,
    ) -> Result<()> {
        let (own, (_, key)) = (&node.settings.own, copies(node, contents)?);
        room.own_data = if key.is_empty() { Offer::Nothing } else { offer_for(&self.own_data, &key) };
        room.recovery = match &self.store {
            Some(found) => found.offer.clone(),
            None if own.recovery || request.is_some() => Offer::Pending,
            None => Offer::Nothing,
        };
        room.startup = if own.snapshots.startup.is_some() { offer_for(&self.startup, &()) } else { Offer::Nothing };
        room.earlier_cluster = room.earlier_cluster.take().or(self.marker.clone());
        let pasts = [self.own_data.as_ref().map(|found| &found.past), self.store.as_ref().map(|found| &found.past)];
        pasts.into_iter().flatten().for_each(|past| room.past.cover(past));
        if let Some((reset, request)) = room.reset.as_mut().zip(request) {
            reset.chosen = match &request.source {
                ResetSource::Freshest => None,
                ResetSource::Empty => Some(Offer::Nothing),
                ResetSource::Data if room.own_data == Offer::Nothing => {
                    Some(Offer::Invalid("there is no data".to_owned()))
                }
                ResetSource::Data => Some(room.own_data.clone()),
                file => Some(offer_for(&self.reset_file, &(file.clone(), inode(&node.volume.reset_file())))),
            };
        }
        Ok(())
    }

    pub fn held(&self, source: &Source) -> Option<&Held> {
        let own = self.own_data.iter().filter_map(|found| found.held.as_ref());
        (own.chain(self.store.iter().filter_map(|found| found.held.as_ref())))
            .chain(self.startup.iter().filter_map(|found| found.held.as_ref()))
            .chain(self.reset_file.iter().filter_map(|found| found.held.as_ref()))
            .find(|held| held.source == *source)
    }

    /// A dry run replays no log.
    pub async fn examine(&mut self, node: &Node, seen: &Observation, request: Option<&ResetRequest>, is_dry_run: bool) {
        let own = &node.settings.own;
        if let Ok((copies, key)) = copies(node, &seen.volume.contents)
            && seen.is_recovering()
            && self.own_data.as_ref().is_none_or(|found| {
                found.key != key || (matches!(found.offer, Offer::Unknown(_)) && found.at.elapsed() > RETRY)
            })
        {
            // The old result's file may be what fills the disk.
            self.own_data = None;
            let mut past = History::default();
            let found = best_of(node, copies, &mut past, is_dry_run).await;
            let unknown = |error| Err(Offer::Unknown(format!("data that is set aside cannot be read ({error:#})")));
            self.own_data = Some(Found::new(key, past, found.unwrap_or_else(unknown)));
        }
        match own.recovery || seen.resets().next().is_some() {
            true => self.examine_store(node, seen).await,
            false => (self.store, self.marker) = (None, None),
        }
        if let Some(location) = &own.snapshots.startup {
            self.examine_startup(node, location).await;
        }
        if let Some(source @ ResetSource::File { label, written_at, member_id }) =
            request.map(|request| &request.source)
        {
            let (path, key) = (node.volume.reset_file(), (source.clone(), inode(&node.volume.reset_file())));
            if self.reset_file.as_ref().is_none_or(|found| found.key != key) {
                let open = move || Ok((Facts::of(&Db::open(&path)?, None)?, Arc::new(File::open(&path)?)));
                let found = off_thread(open)
                    .await
                    .map_err(|error| Offer::Unknown(format!("the copy of {label} is gone ({error})")));
                let held =
                    |(facts, file)| hold(label.clone(), *written_at, Facts { member_id: *member_id, ..facts }, file);
                self.reset_file = Some(Found::new(key, History::default(), found.map(held)));
            }
        }
    }

    async fn examine_store(&mut self, node: &Node, seen: &Observation) {
        let (location, mut clues) = (&node.settings.own.snapshots.store, node.clues());
        let own = self.own_data.iter().map(|found| &found.offer);
        let survivors = seen.rooms().map(|room| &room.own_data).chain(own).filter_map(Offer::source);
        clues.ids.extend(survivors.flat_map(|source| source.history.ids.clone()));
        let key = clues.ids.clone();
        if location.is_s3() && self.store.as_ref().is_some_and(|found| found.key == key && found.at.elapsed() < RETRY) {
            return;
        }
        let look = move |catalog: &mut Catalog| {
            let marker = catalog.store.marker()?.map(|marker| (catalog.store.marker_location(), marker.history()));
            clues.ids.extend(marker.iter().flat_map(|(_, history)| history.ids.clone()));
            Ok((marker, catalog.freshest(&clues)?))
        };
        let mut past = History::default();
        let found = match with_kept(&mut self.catalogs[0], node, location, look).await {
            Err(error) => Err(Offer::Unknown(format!("the snapshot store is unknown: {error:#}"))),
            Ok((marker, (opened, skipped))) => {
                self.marker = marker.as_ref().map(|(place, _)| format!("{place} shows that one used this store"));
                let histories =
                    marker.iter().map(|(_, history)| history).chain(opened.iter().map(|one| &one.facts.history));
                histories.for_each(|history| past.cover(history));
                for line in skipped.iter().filter(|line| self.warned.insert(line.to_string())) {
                    warn!("Skipping the snapshot {line}");
                }
                opened.map(|opened| hold_opened(location, opened)).ok_or(match skipped.is_empty() {
                    true => Offer::Nothing,
                    false => Offer::Invalid(format!("{location} holds snapshots, and none verifies")),
                })
            }
        };
        self.store = Some(Found::new(key, past, found));
    }

    async fn examine_startup(&mut self, node: &Node, location: &Location) {
        let is_outranked = self.store.as_ref().is_some_and(|found| found.held.is_some());
        if location.is_s3() && self.startup.as_ref().is_some_and(|found| found.at.elapsed() < RETRY) {
            return;
        }
        let (store, name) = location.split();
        let open = move |catalog: &mut Catalog| Ok(catalog.open_named(&name));
        let found = match is_outranked {
            true => Err(Offer::Nothing),
            false => match with_kept(&mut self.catalogs[1], node, &store, open)
                .await
                .unwrap_or_else(|error| Err(error.into()))
            {
                Ok(opened) => Ok(hold_opened(&store, opened)),
                Err(Problem::Damaged(why)) => Err(Offer::Invalid(format!("{location} does not verify ({why})"))),
                Err(problem) => Err(Offer::Unknown(format!("{location} cannot be read ({problem})"))),
            },
        };
        self.startup = Some(Found::new((), History::default(), found));
    }
}

/// The catalog remembers what it has read, from one look to the next.
async fn with_kept<T: Send + 'static>(
    kept: &mut Option<Catalog>,
    node: &Node,
    location: &Location,
    work: impl FnOnce(&mut Catalog) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut catalog = match kept.take() {
        Some(catalog) => catalog,
        None => Catalog::new(location, &node.settings.own, node.scratch_dir())?,
    };
    let (done, catalog) = off_thread(move || Ok((work(&mut catalog), catalog))).await?;
    *kept = Some(catalog);
    done
}

fn hold_opened(store: &Location, opened: Opened) -> Held {
    hold(store.join(&opened.item.name).to_string(), opened.item.time(), opened.facts, opened.file)
}

fn hold(label: String, written_at: i64, facts: Facts, file: Arc<File>) -> Held {
    let source = Source { label, written_at, history: facts.history, term: facts.term, ..Source::default() };
    Held { source, file, member_id: facts.member_id }
}

/// The inner error is the offer of a volume that has nothing to found from.
async fn best_of(
    node: &Node,
    copies: Vec<Volume>,
    past: &mut History,
    is_dry_run: bool,
) -> Result<Result<Held, Offer>> {
    let (label, count) = (format!("the data of {}", node.settings.name), copies.len());
    let read =
        move || copies.into_iter().filter_map(|copy| Remains::of(copy, &label).transpose()).collect::<Result<Vec<_>>>();
    let mut remains = off_thread(read).await?;
    let is_any_unusable = remains.len() < count;
    remains.iter().for_each(|one| past.cover(&one.source.history));
    while let Some(best) = freshest(remains.iter().map(|one| &one.source)) {
        let best = remains.swap_remove(best);
        if let Some(held) = if is_dry_run { best.without_replay()? } else { best.salvage(node).await? } {
            past.cover(&held.source.history);
            return Ok(Ok(held));
        }
    }
    Ok(Err(if is_any_unusable {
        Offer::Invalid("data that is set aside is too damaged to use".to_owned())
    } else {
        Offer::Nothing
    }))
}
