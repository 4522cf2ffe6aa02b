//! Reads the WAL of an etcd that runs, as it grows.
//!
//! Each file is held open. So one that etcd purges can still be read, and nothing is left on the disk after a kill.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use prost::Message;

use super::{CRC_SEED, ENTRY, HARD_STATE, HardState, LogEntry, Record, SNAPSHOT_MARK, SnapshotMark, read_frame};
use crate::etcd::{EntryKind, Inspected, Mark, is_damage};
use crate::protocol::committed::{Cursor, Stretch};
use crate::util::files::with_extension;

/// A look ends after this much, which bounds what it returns.
const MAX_BYTES_PER_LOOK: u64 = 16 << 20;
const MAX_STRETCH_BYTES: u64 = 256 << 10;

pub enum WalEvent {
    /// Its times are for the caller to fill in.
    Entries(Stretch),
    /// The entry just before is this one.
    Mark {
        index: u64,
        mark: Mark,
    },
    Commit(u64),
    SnapshotMark {
        index: u64,
        term: u64,
    },
    /// Records are missing here.
    Break,
}

#[derive(Default)]
pub struct Followed {
    pub events: Vec<WalEvent>,
    /// All was read that etcd had written when the look began.
    pub is_at_end: bool,
    /// The look was cut short, so the next should come at once.
    pub has_more: bool,
    /// Of the last file that was read.
    pub modified: Option<SystemTime>,
}

/// By sequence number.
#[derive(Clone, Default)]
pub struct WalFiles(BTreeMap<u64, Arc<File>>);

pub struct WalFollower {
    directory: PathBuf,
    pub files: WalFiles,
    cursor: Cursor,
}

/// The records of one file, from a place on. A file is shared between threads, so its own position is not used.
struct Records<'a> {
    reader: BufReader<ReadAt<'a>>,
    size: u64,
    cursor: Cursor,
}

struct ReadAt<'a>(&'a File, u64);

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|length| self.1 += *length as u64)
    }
}

impl<'a> Records<'a> {
    fn new(file: &'a File, cursor: Cursor) -> io::Result<Self> {
        Ok(Self {
            reader: BufReader::with_capacity(16 << 10, ReadAt(file, cursor.offset)),
            size: file.metadata()?.len(),
            cursor,
        })
    }

    fn next(&mut self) -> io::Result<Option<Record>> {
        let Some(frame) = read_frame(&mut self.reader, self.size.saturating_sub(self.cursor.offset))? else {
            return Ok(None);
        };
        let record = Record::decode(frame.record.as_slice())?;
        let is_seed = record.kind == CRC_SEED && self.cursor.offset == 0;
        if !is_seed && crc32c::crc32c_append(self.cursor.crc, &record.data) != record.crc {
            return Err(io::Error::new(ErrorKind::InvalidData, "a checksum does not match"));
        }
        self.cursor = Cursor { offset: self.cursor.offset + frame.bytes, crc: record.crc, ..self.cursor };
        Ok(Some(record))
    }
}

impl WalFiles {
    /// Gives the entries of `stretch` in order, for as long as `visit` asks for more.
    pub fn read(&self, stretch: &Stretch, mut visit: impl FnMut(u64, Inspected, &[u8]) -> bool) -> io::Result<()> {
        let file = self.0.get(&stretch.start.file).ok_or(ErrorKind::NotFound)?;
        let mut records = Records::new(file, stretch.start)?;
        let mut index = stretch.first;
        while index <= stretch.last {
            let record = records.next()?.ok_or(ErrorKind::UnexpectedEof)?;
            if record.kind == ENTRY {
                let entry = LogEntry::decode(record.data.as_slice())?;
                if (entry.index, entry.term) != (index, stretch.term) {
                    return Err(io::Error::new(ErrorKind::InvalidData, "it has changed since it was first read"));
                }
                if !visit(index, Inspected::entry(&entry), &entry.data) {
                    break;
                }
                index += 1;
            }
        }
        Ok(())
    }

    pub fn first(&self) -> u64 {
        self.0.keys().next().copied().unwrap_or(0)
    }
}

impl WalFollower {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, files: WalFiles::default(), cursor: Cursor::default() }
    }

    /// What was written since the last look.
    pub fn look(&mut self) -> Result<Followed> {
        // The listing comes first: a later file proves that etcd has finished with the one before.
        self.open_new_files()?;
        let mut gathered = Gathered::default();
        let mut cursor = self.cursor;
        let mut files = self.files.0.range(cursor.file..).peekable();
        while let Some((&number, file)) = files.next() {
            if number != cursor.file {
                gathered.end_stretch((number != cursor.file + 1).then_some(WalEvent::Break));
                cursor = Cursor { file: number, ..Cursor::default() };
            }
            let mut records = Records::new(file, cursor)?;
            let is_whole = match gathered.read(&mut records) {
                // In the last file, this is a write in progress.
                Err(error) if is_damage(&error) => false,
                read => read.map(|()| true)?,
            };
            cursor = records.cursor;
            gathered.followed.modified = file.metadata()?.modified().ok();
            gathered.followed.is_at_end = is_whole && !gathered.followed.has_more;
            if gathered.followed.has_more {
                break;
            }
            if !is_whole && files.peek().is_some() {
                gathered.end_stretch(Some(WalEvent::Break));
            }
        }
        self.cursor = cursor;
        gathered.end_stretch(None);
        Ok(gathered.followed)
    }

    fn open_new_files(&mut self) -> Result<()> {
        let newest = self.files.0.keys().next_back().copied();
        for path in with_extension(&self.directory, "wal")? {
            let number =
                path.file_name().and_then(|name| u64::from_str_radix(name.to_str()?.split_once('-')?.0, 16).ok());
            let Some(number) = number.filter(|number| Some(*number) > newest) else { continue };
            match File::open(&path) {
                Err(purged) if purged.kind() == ErrorKind::NotFound => {}
                file => _ = self.files.0.insert(number, Arc::new(file?)),
            }
        }
        Ok(())
    }

    /// Closes files that etcd has purged, oldest first: those before `first_needed`, and as many more as leave at most
    /// `max_bytes` of them. Says whether one was still needed.
    pub fn release(&mut self, first_needed: u64, max_bytes: impl Fn() -> u64) -> bool {
        let bytes_if_purged = |file: &Arc<File>| file.metadata().ok().filter(|it| it.nlink() == 0).map(|it| it.len());
        let mut was_needed = false;
        while let Some((&number, file)) = self.files.0.first_key_value()
            && bytes_if_purged(file).is_some()
            && number < self.cursor.file
            && (number < first_needed || self.files.0.values().filter_map(bytes_if_purged).sum::<u64>() > max_bytes())
        {
            was_needed |= number >= first_needed;
            self.files.0.remove(&number);
        }
        was_needed
    }
}

#[derive(Default)]
struct Gathered {
    followed: Followed,
    stretch: Option<Stretch>,
    /// etcd writes one after each batch of entries, and only the last of a stretch matters.
    commit: Option<u64>,
    bytes: u64,
}

impl Gathered {
    fn read(&mut self, records: &mut Records) -> io::Result<()> {
        while self.bytes < MAX_BYTES_PER_LOOK {
            let start = records.cursor;
            let Some(Record { kind, data, .. }) = records.next()? else { return Ok(()) };
            self.bytes += records.cursor.offset - start.offset;
            match kind {
                ENTRY => self.add(&LogEntry::decode(data.as_slice())?, start),
                HARD_STATE => self.commit = Some(HardState::decode(data.as_slice())?.commit),
                SNAPSHOT_MARK => {
                    let SnapshotMark { index, term, .. } = SnapshotMark::decode(data.as_slice())?;
                    self.end_stretch(Some(WalEvent::SnapshotMark { index, term }));
                }
                _ => {}
            }
        }
        self.followed.has_more = true;
        Ok(())
    }

    fn add(&mut self, entry: &LogEntry, start: Cursor) {
        let LogEntry { index, term, .. } = *entry;
        let goes_on = |one: &Stretch| {
            (one.last + 1, one.term) == (index, term) && start.offset - one.start.offset < MAX_STRETCH_BYTES
        };
        if !self.stretch.as_ref().is_some_and(goes_on) {
            self.end_stretch(None);
        }
        let stretch = self.stretch.get_or_insert(Stretch { first: index, term, start, ..Stretch::default() });
        stretch.last = index;
        let inspected = Inspected::entry(entry);
        if inspected.is_change() {
            stretch.last_change = index;
        }
        if let EntryKind::Mark(mark) = inspected.kind {
            self.end_stretch(Some(WalEvent::Mark { index, mark }));
        }
    }

    fn end_stretch(&mut self, cause: Option<WalEvent>) {
        let ended = [self.stretch.take().map(WalEvent::Entries), self.commit.take().map(WalEvent::Commit), cause];
        self.followed.events.extend(ended.into_iter().flatten());
    }
}
