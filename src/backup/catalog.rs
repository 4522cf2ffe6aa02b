//! What a store holds, freshest first. No file is read twice while it is unchanged.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::open::{self, Opener};
use super::pack::SECTOR;
use super::store::Stored;
use super::{Item, OnProgress, Opened, Problem, SnapshotMetadata, Store};
use crate::config::{Keys, Location, Settings};
use crate::etcd::Db;
use crate::protocol::retention::ClusterHints;
use crate::util::watched::Pulse;

pub struct Catalog {
    pub store: Store,
    keys: Keys,
    /// Finds the place to unpack in. Most work needs none, and so never touches that disk.
    scratch: Box<dyn Fn() -> PathBuf + Send>,
    pub progress: Option<OnProgress>,
    known: HashMap<Item, Entry>,
    last_opened: Option<Opened>,
}

#[derive(Clone)]
pub struct Entry {
    pub item: Item,
    /// Unknown for a packed or remote file that has no sidecar, until it is opened.
    pub metadata: Option<SnapshotMetadata>,
    pub problem: Option<Problem>,
    /// Another cluster's, by the hints that were given.
    pub is_foreign: bool,
    pub(super) has_sidecar: bool,
}

/// A db that can be read where it lies: local, and neither compressed nor encrypted.
pub struct PlainFile {
    item: Item,
    pub file: File,
}

/// The best snapshot of a store, and why each one that might have been better was passed over.
pub struct Freshest {
    pub opened: Option<Opened>,
    pub skipped: Vec<String>,
}

impl Catalog {
    pub fn new(
        location: &Location,
        settings: &Settings,
        pulse: Arc<Pulse>,
        scratch: impl Fn() -> PathBuf + Send + 'static,
    ) -> Result<Self> {
        let store = Store::new(location, settings, pulse)?;
        let keys = settings.init.snapshots.keys.clone();
        Ok(Self { store, keys, scratch: Box::new(scratch), progress: None, known: HashMap::new(), last_opened: None })
    }

    /// Adds what the store's marker knows.
    pub fn with_marker(&self, mut hints: ClusterHints) -> Result<ClusterHints> {
        hints.ids.extend(self.store.marker()?.into_iter().flat_map(|marker| marker.history().ids));
        Ok(hints)
    }

    /// Reads sidecars, and a few pages of plain files. Neither a name nor a clock can skew the order.
    pub fn entries(&mut self, hints: &ClusterHints) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for item in self.store.list()? {
            entries.push(match self.remembered(&item) {
                Some(known) => known.clone(),
                None => self.read_metadata(item),
            });
        }
        self.known = entries.iter().map(|entry| (entry.item.clone(), entry.clone())).collect();
        mark_foreign(&mut entries, hints);
        entries.sort_by_key(|entry| {
            let place =
                entry.metadata.as_ref().map(|metadata| (metadata.history.generation, metadata.history.revision));
            (entry.is_foreign, Reverse((place, entry.item.time(), entry.item.modified)))
        });
        Ok(entries)
    }

    /// A file that could not be read gets another try, since the fault may have been the store's.
    fn remembered(&self, item: &Item) -> Option<&Entry> {
        self.known.get(item).filter(|known| !matches!(known.problem, Some(Problem::Unreadable(_))))
    }

    fn read_metadata(&self, item: Item) -> Entry {
        let mut entry = Entry { item, metadata: None, problem: None, is_foreign: false, has_sidecar: false };
        entry.problem = self.fill_in_metadata(&mut entry).err();
        entry
    }

    /// What the sidecar says stays in `entry` even if the file itself then cannot be read.
    fn fill_in_metadata(&self, entry: &mut Entry) -> Result<(), Problem> {
        entry.metadata = self.store.sidecar(&entry.item)?;
        entry.has_sidecar = entry.metadata.is_some();
        if !self.store.location.is_s3()
            && let Some(plain) = self.plain_file(&entry.item.name)?
        {
            entry.metadata = Some(open::read_metadata(plain.file, entry.metadata.as_ref())?);
        }
        Ok(())
    }

    /// Reads the whole file, and remembers the verdict.
    pub fn open(&mut self, entry: &Entry) -> Result<Opened, Problem> {
        if let Some(opened) = self.last_opened.as_ref().filter(|opened| opened.item == entry.item) {
            return Ok(opened.clone());
        }
        if let Some(problem) = &entry.problem {
            return Err(problem.clone());
        }
        self.last_opened = None;
        let opened = self.verify(&entry.item.name, entry.metadata.as_ref());
        if let Some(known) = self.known.get_mut(&entry.item) {
            match &opened {
                Ok(opened) => known.metadata = Some(opened.metadata.clone()),
                Err(problem) => known.problem = Some(problem.clone()),
            }
        }
        self.last_opened = opened.clone().ok();
        opened
    }

    /// As `open`, but it keeps no copy, and so needs no room.
    pub(super) fn check_whole(&mut self, entry: &Entry) -> Result<(), Problem> {
        if self.last_opened.take().is_some_and(|opened| opened.item == entry.item) {
            return Ok(());
        }
        entry.problem.clone().map_or(Ok(()), Err)?;
        let Stored { item, body } = self.stored(&entry.item.name)?;
        let checked = self.opener().check_only(&item, body, entry.metadata.as_ref());
        if let Some(known) = self.known.get_mut(&entry.item) {
            known.problem = checked.clone().err();
        }
        checked
    }

    fn stored(&self, name: &str) -> Result<Stored, Problem> {
        self.store.read(name)?.ok_or(Problem::Unreadable("there is no such file".to_owned()))
    }

    fn opener(&self) -> Opener<'_> {
        Opener { store: &self.store, keys: &self.keys, on_progress: self.progress.as_ref() }
    }

    fn verify(&self, name: &str, claimed: Option<&SnapshotMetadata>) -> Result<Opened, Problem> {
        let Stored { item, body } = self.stored(name)?;
        let file = self.opener().verify(&item, body, claimed, &self.scratch)?;
        Ok(Opened {
            metadata: SnapshotMetadata::of(&Db::new(file.try_clone()?)?, claimed)?,
            file: Arc::new(file),
            item,
        })
    }

    /// Looks up one file, whether or not it is named as a snapshot.
    pub fn entry(&mut self, name: &str) -> Result<Entry> {
        let Stored { item, .. } =
            self.store.read(name)?.with_context(|| format!("{} does not exist", self.store.location.join(name)))?;
        let entry = self.remembered(&item).cloned().unwrap_or_else(|| self.read_metadata(item.clone()));
        self.known.insert(item, entry.clone());
        Ok(entry)
    }

    pub fn open_named(&mut self, name: &str) -> Result<Opened, Problem> {
        let entry = self.entry(name)?;
        self.open(&entry)
    }

    /// Checks nothing but the first bytes. `None` if the file is missing, packed or remote.
    pub fn plain_file(&self, name: &str) -> Result<Option<PlainFile>> {
        let Some(Stored { item, body }) = self.store.read(name)? else { return Ok(None) };
        Ok(open::in_place(&body)?.map(|file| PlainFile { item, file }))
    }

    /// Also takes a db that was copied from a member. That has no hash, so its pages are checked.
    pub fn open_snapshot_or_db(&mut self, name: &str) -> Result<Opened, Problem> {
        match self.plain_file(name)?.filter(|plain| plain.item.bytes % SECTOR == 0) {
            Some(PlainFile { item, file }) => {
                let db = Db::new(file.try_clone()?)?;
                db.check()?;
                Ok(Opened { item, file: Arc::new(file), metadata: SnapshotMetadata::of(&db, None)? })
            }
            None => self.open_named(name),
        }
    }

    /// Opens the freshest of this cluster's snapshots that verify. An error means that one which cannot be read
    /// might be fresher.
    pub fn freshest(&mut self, hints: &ClusterHints) -> Result<Freshest> {
        self.learn_unknown(hints)?;
        let entries = self.entries(hints)?;
        let mut skipped = Vec::new();
        let (unranked, ranked): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.metadata.is_none());
        let (foreign, ours): (Vec<_>, Vec<_>) = ranked.into_iter().partition(|entry| entry.is_foreign);
        let location = self.store.location.clone();
        let name = |entry: &Entry| location.join(&entry.item.name);
        skipped.extend(foreign.iter().map(|entry| format!("{}: it is another cluster's", name(entry))));
        for entry in unranked.into_iter().chain(ours) {
            match self.open(entry) {
                Ok(opened) => return Ok(Freshest { opened: Some(opened), skipped }),
                Err(Problem::Damaged(why)) => skipped.push(format!("{}: {why}", name(entry))),
                Err(problem) => bail!("{} cannot be read ({problem})", name(entry)),
            }
        }
        Ok(Freshest { opened: None, skipped })
    }

    /// Opens each file that nothing else describes.
    pub(super) fn learn_unknown(&mut self, hints: &ClusterHints) -> Result<()> {
        for entry in self.entries(hints)?.iter().filter(|entry| entry.metadata.is_none()) {
            let _remembered = self.open(entry);
        }
        Ok(())
    }
}

fn mark_foreign(entries: &mut [Entry], hints: &ClusterHints) {
    let provenances: Vec<_> =
        entries.iter().map(|entry| entry.metadata.as_ref().map(SnapshotMetadata::provenance)).collect();
    let are_foreign = hints.foreign_among(&provenances);
    for (entry, is_foreign) in entries.iter_mut().zip(are_foreign) {
        entry.is_foreign = is_foreign;
    }
}
