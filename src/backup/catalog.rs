//! What is known of each snapshot in a store. No file is read twice while it is unchanged.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::metadata::Tag;
use super::open::{self, Opener};
use super::pack::SECTOR;
use super::store::Stored;
use super::timeline::SeenTimeline;
use super::{Item, OnProgress, Opened, Problem, SnapshotMetadata, Store};
use crate::config::{Location, Settings};
use crate::etcd::Db;
use crate::protocol::ownership::Standing;
use crate::protocol::retention::Provenance;
use crate::protocol::segments::Base;
use crate::util::watched::Pulse;

pub struct Catalog {
    pub store: Store,
    pub(super) settings: Arc<Settings>,
    /// Finds the place to unpack in. Most work needs none, and so never touches that disk.
    scratch: Box<dyn Fn() -> PathBuf + Send>,
    pub progress: Option<OnProgress>,
    known: HashMap<Item, Entry>,
    /// Of the keys that `known` was found with.
    keys_edition: u64,
    last_opened: Option<Opened>,
    pub(super) seen_timelines: HashMap<String, SeenTimeline>,
}

#[derive(Clone)]
pub struct Entry {
    pub item: Item,
    /// Unknown for a packed or remote file that has no sidecar, until it is opened.
    pub metadata: Option<SnapshotMetadata>,
    pub problem: Option<Problem>,
    /// By the hints that were given.
    pub standing: Standing,
    pub(super) has_sidecar: bool,
    /// It was read to its end, or is as a save that checked its hash has left it.
    pub(super) is_known_whole: bool,
}

impl Entry {
    pub(super) fn provenance(&self) -> Option<Provenance<'_>> {
        Some(self.metadata.as_ref()?.provenance(&self.item.name))
    }

    pub fn tag(&self) -> Option<&Tag> {
        self.metadata.as_ref()?.tag.as_ref()
    }

    /// In Unix milliseconds.
    pub fn taken_by(&self) -> i64 {
        self.tag().map_or(self.item.time().saturating_mul(1000), |tag| tag.taken_by)
    }

    pub fn is_base(&self) -> bool {
        self.tag().is_some_and(|tag| tag.is_base)
    }

    pub fn as_base(&self) -> Base {
        Base { index: self.metadata.as_ref().map_or(0, |metadata| metadata.index), time: self.taken_by() }
    }

    pub fn is_damaged(&self) -> bool {
        matches!(self.problem, Some(Problem::Damaged(_)))
    }
}

/// A db that can be read where it lies: local, and neither compressed nor encrypted.
pub struct PlainFile {
    item: Item,
    pub file: File,
}

impl Catalog {
    pub fn new(
        location: &Location,
        settings: Arc<Settings>,
        pulse: Arc<Pulse>,
        scratch: impl Fn() -> PathBuf + Send + 'static,
    ) -> Result<Self> {
        Ok(Self {
            store: Store::new(location, &settings, pulse)?,
            keys_edition: settings.init.snapshots.keys.edition(),
            settings,
            scratch: Box::new(scratch),
            progress: None,
            known: HashMap::new(),
            last_opened: None,
            seen_timelines: HashMap::new(),
        })
    }

    /// Reads sidecars, and a few pages of plain files.
    pub(super) fn entries(&mut self) -> Result<Vec<Entry>> {
        let edition = self.settings.init.snapshots.keys.edition();
        if std::mem::replace(&mut self.keys_edition, edition) != edition {
            self.known.retain(|_, entry| !matches!(entry.problem, Some(Problem::Locked { .. })));
        }
        let mut entries = Vec::new();
        for item in self.store.list()? {
            entries.push(match self.remembered(&item) {
                Some(known) => known.clone(),
                None => self.read_metadata(item),
            });
        }
        self.known = entries.iter().map(|entry| (entry.item.clone(), entry.clone())).collect();
        Ok(entries)
    }

    /// A file that could not be read gets another try, since the fault may have been the store's. So does one that
    /// was found between its own write and its sidecar's.
    fn remembered(&self, item: &Item) -> Option<&Entry> {
        let has_sidecar_now =
            |known: &Entry| !known.has_sidecar && self.store.sidecar(item).is_ok_and(|it| it.is_some());
        self.known
            .get(item)
            .filter(|known| !matches!(known.problem, Some(Problem::Unreadable(_))) && !has_sidecar_now(known))
    }

    fn read_metadata(&self, item: Item) -> Entry {
        let mut entry = Entry {
            item,
            metadata: None,
            problem: None,
            standing: Standing::Live,
            has_sidecar: false,
            is_known_whole: false,
        };
        entry.problem = self.fill_in_metadata(&mut entry).err();
        entry
    }

    /// What the sidecar says stays in `entry` even if the file itself then cannot be read.
    fn fill_in_metadata(&self, entry: &mut Entry) -> Result<(), Problem> {
        let (metadata, is_unchanged) = self.store.sidecar(&entry.item)?.unzip();
        entry.metadata = metadata;
        entry.is_known_whole = is_unchanged == Some(true) && entry.tag().is_some();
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
                Ok(opened) => (known.metadata, known.is_known_whole) = (Some(opened.metadata.clone()), true),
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
            (known.problem, known.is_known_whole) = (checked.clone().err(), checked.is_ok());
        }
        checked
    }

    fn stored(&self, name: &str) -> Result<Stored, Problem> {
        self.store.read(name)?.ok_or(Problem::Unreadable("there is no such file".to_owned()))
    }

    fn opener(&self) -> Opener<'_> {
        Opener {
            store: &self.store,
            keys: self.settings.init.snapshots.keys.get(),
            on_progress: self.progress.as_ref(),
        }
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

    /// Opens each file that nothing else describes.
    pub fn learn_unknown(&mut self) -> Result<()> {
        for entry in self.entries()?.iter().filter(|entry| entry.metadata.is_none()) {
            let _remembered = self.open(entry);
        }
        Ok(())
    }

    /// Lets go of the last unpacked copy, which takes room for as long as it is open.
    pub(super) fn close(&mut self) {
        self.last_opened = None;
    }
}
