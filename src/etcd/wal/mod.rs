//! etcd's write-ahead log: who it belongs to, how far it reaches, and where it is broken.
//!
//! A file is a run of frames. Each has a little-endian word, whose low 56 bits are the length of a
//! record and whose top byte counts the padding after it. A zero word ends the file.

pub mod follow;
mod write;

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use prost::Message;

use crate::protocol::Identity;

const METADATA: i64 = 1;
const ENTRY: i64 = 2;
const HARD_STATE: i64 = 3;
const CRC_SEED: i64 = 4;
const SNAPSHOT_MARK: i64 = 5;

/// Each file opens with a checksum record and then the metadata.
const HEAD_BYTES: u64 = 512;
/// No protobuf message is longer.
const MAX_RECORD_BYTES: u64 = 2 << 30;
const SECTOR: u64 = 512;

#[derive(Message)]
struct Record {
    #[prost(int64, required, tag = "1")]
    kind: i64,
    #[prost(uint32, required, tag = "2")]
    crc: u32,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(uint64, tag = "2")]
    cluster_id: u64,
}

#[derive(Message)]
struct Entry {
    #[prost(uint64, tag = "2")]
    term: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
}

/// A scan decodes only `Entry`, which saves it a copy of each write.
#[derive(Message)]
pub struct LogEntry {
    #[prost(bool, tag = "1")]
    pub is_conf_change: bool,
    #[prost(uint64, tag = "2")]
    pub term: u64,
    #[prost(uint64, tag = "3")]
    pub index: u64,
    #[prost(bytes, tag = "4")]
    pub data: Vec<u8>,
}

#[derive(Clone, Copy, Message)]
struct HardState {
    #[prost(uint64, tag = "1")]
    term: u64,
    #[prost(uint64, tag = "2")]
    vote: u64,
    #[prost(uint64, tag = "3")]
    commit: u64,
}

#[derive(Message)]
struct SnapshotMark {
    #[prost(uint64, tag = "1")]
    index: u64,
    #[prost(uint64, tag = "2")]
    term: u64,
    /// etcd 3.4 leaves this out.
    #[prost(message, optional, tag = "3")]
    members: Option<ConfState>,
}

#[derive(Message)]
struct ConfState {
    #[prost(uint64, repeated, packed = "false", tag = "1")]
    voters: Vec<u64>,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    learners: Vec<u64>,
}

struct Frame {
    record: Vec<u8>,
    /// The size with the length word and the padding.
    bytes: u64,
}

/// How the reading of one file ended.
enum FileEnd {
    Whole,
    /// A power cut tore the last write of the last file.
    Torn,
    Damaged(String),
}

/// `None` at the end of the file.
fn read_frame(file: &mut impl Read, left: u64) -> io::Result<Option<Frame>> {
    let mut word = [0; 8];
    if left == 0 {
        return Ok(None);
    }
    file.read_exact(&mut word)?;
    let word = u64::from_le_bytes(word);
    let length = word << 8 >> 8;
    let padding = if word >> 63 == 1 { word >> 56 & 7 } else { 0 };
    if length > MAX_RECORD_BYTES || (length + padding) % 8 != 0 {
        return Err(io::Error::new(ErrorKind::InvalidData, "a record has an impossible length"));
    }
    if 8 + length + padding > left {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let mut record = vec![0; (length + padding) as usize];
    file.read_exact(&mut record)?;
    record.truncate(length as usize);
    Ok((word != 0).then_some(Frame { record, bytes: 8 + length + padding }))
}

pub fn identity(path: &Path) -> Option<Identity> {
    let mut head = BufReader::new(File::open(path).ok()?.take(HEAD_BYTES));
    let mut scan = WalScan::default();
    while scan.identity.is_none() {
        scan.add_record(&read_frame(&mut head, HEAD_BYTES).ok()??.record)?;
    }
    scan.identity
}

/// The place of one entry in raft's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RaftPosition {
    pub term: u64,
    pub index: u64,
}

/// One file of a log.
pub struct WalFile {
    pub path: PathBuf,
    /// The length of the part that could be read.
    pub good_bytes: u64,
}

/// As much of a log as can be read.
#[derive(Default)]
pub struct WalScan {
    /// The position of the last entry.
    pub last: RaftPosition,
    /// The index of the newest raft snapshot that etcd would start from.
    pub snapshot_index: u64,
    /// A write that a power cut tore is not damage: nobody was told that it succeeded.
    pub damage: Option<String>,
    pub files: Vec<WalFile>,
    is_torn: bool,
    identity: Option<Identity>,
    marks: Vec<SnapshotMark>,
    state: HardState,
    crc: u32,
}

impl WalScan {
    /// `files` are in order. An error means that they cannot be read, not that they are damaged.
    pub fn of(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut scan = Self::default();
        for (number, path) in files.iter().enumerate() {
            let is_last = number + 1 == files.len();
            let mut good = 0;
            let end = match scan.read_file(path, &mut good) {
                Ok(()) => FileEnd::Whole,
                Err(error) if error.kind() == ErrorKind::InvalidData => FileEnd::Damaged(error.to_string()),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof && is_last => FileEnd::Torn,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    FileEnd::Damaged("it is cut short".to_owned())
                }
                Err(error) => return Err(crate::util::file_error::explain(path, &error)),
            };
            scan.files.push(WalFile { path: path.clone(), good_bytes: good });
            let why = match end {
                FileEnd::Damaged(why) => why,
                FileEnd::Whole | FileEnd::Torn if good == 0 => "it has no records".to_owned(),
                FileEnd::Whole => continue,
                FileEnd::Torn => {
                    scan.is_torn = true;
                    break;
                }
            };
            scan.damage = Some(format!("{} is broken at byte {good} ({why})", path.display()));
            break;
        }
        scan.apply_newest_snapshot_mark();
        Ok(scan)
    }

    fn apply_newest_snapshot_mark(&mut self) {
        // etcd ignores the mark of a snapshot that it was still receiving.
        if let Some(mark) = self.marks.iter().rfind(|mark| mark.index <= self.state.commit) {
            self.snapshot_index = mark.index;
            if mark.index > self.last.index {
                self.last = RaftPosition { term: mark.term, index: mark.index };
            }
        }
    }

    /// Counts in `good` the bytes that were read, even if it then fails.
    fn read_file(&mut self, path: &Path, good: &mut u64) -> io::Result<()> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut file = BufReader::with_capacity(64 << 10, file);
        while let Some(frame) = read_frame(&mut file, size - *good)? {
            if self.add_record(&frame.record).is_none() {
                if is_torn(*good + 8, &frame.record) {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                return Err(io::Error::new(ErrorKind::InvalidData, "a checksum does not match"));
            }
            *good += frame.bytes;
        }
        Ok(())
    }

    /// `None` if the record cannot be decoded, or its checksum does not match.
    fn add_record(&mut self, bytes: &[u8]) -> Option<()> {
        let Record { kind, crc, data } = Record::decode(bytes).ok()?;
        let is_first_seed = kind == CRC_SEED && self.crc == 0;
        if !is_first_seed && crc32c::crc32c_append(self.crc, &data) != crc {
            return None;
        }
        match kind {
            // A later entry replaces the earlier ones from its index on.
            ENTRY => {
                let Entry { term, index } = Entry::decode(data.as_slice()).ok()?;
                self.last = RaftPosition { term, index };
            }
            HARD_STATE => self.state = HardState::decode(data.as_slice()).ok()?,
            SNAPSHOT_MARK => self.marks.push(SnapshotMark::decode(data.as_slice()).ok()?),
            METADATA => {
                let Metadata { member_id, cluster_id } = Metadata::decode(data.as_slice()).ok()?;
                self.identity = Some(Identity { cluster_id, member_id });
            }
            CRC_SEED => {}
            _ => return None,
        }
        self.crc = crc;
        Some(())
    }

    /// Reads the good part of one of `files` again.
    fn records(file: &WalFile) -> io::Result<impl Iterator<Item = io::Result<Record>>> {
        let (mut reader, mut left) = (BufReader::with_capacity(64 << 10, File::open(&file.path)?), file.good_bytes);
        Ok(std::iter::from_fn(move || {
            let frame = read_frame(&mut reader, left).transpose()?;
            Some(frame.and_then(|frame| {
                left -= frame.bytes;
                Ok(Record::decode(frame.record.as_slice())?)
            }))
        }))
    }

    /// Each entry in the order of writing, in which a later one replaces the earlier ones from its index on.
    pub fn for_each_entry(&self, mut visit: impl FnMut(LogEntry)) -> io::Result<()> {
        for file in &self.files {
            for record in Self::records(file)? {
                let record = record?;
                if record.kind == ENTRY {
                    visit(LogEntry::decode(record.data.as_slice())?);
                }
            }
        }
        Ok(())
    }

    /// It is neither damaged, nor ends in a write that was torn.
    pub fn is_whole(&self) -> bool {
        self.damage.is_none() && !self.is_torn
    }
}

/// etcd's own test: a part of the record that lies in one sector was never written.
fn is_torn(offset: u64, record: &[u8]) -> bool {
    let (first, rest) = record.split_at(record.len().min((SECTOR - offset % SECTOR) as usize));
    [first].into_iter().chain(rest.chunks(SECTOR as usize)).any(|part| part.iter().all(|byte| *byte == 0))
}

/// The index that a file named `SEQUENCE-INDEX.wal`, or a snapshot named `TERM-INDEX.snap`, has.
pub fn index_in_name(path: &Path) -> Option<u64> {
    u64::from_str_radix(path.file_stem()?.to_str()?.split_once('-')?.1, 16).ok()
}
