//! The few records that the init adds to a WAL, and the copy of one that it makes for a replay.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use prost::Message;

use super::{CRC_SEED, ConfState, ENTRY, HARD_STATE, HardState, LogEntry, RaftPosition, Record};
use super::{SNAPSHOT_MARK, SnapshotMark, WalFile, WalScan};
use crate::protocol::Member;
use crate::util::durable;

/// Frames records, each with the checksum of all that came before it.
struct Framer {
    crc: u32,
}

impl Framer {
    fn frame(&mut self, kind: i64, data: Vec<u8>) -> Vec<u8> {
        self.crc = crc32c::crc32c_append(self.crc, &data);
        let mut record = Record { kind, crc: self.crc, data }.encode_to_vec();
        let length = record.len() as u64;
        let padded = record.len().next_multiple_of(8);
        let padding = padded as u64 - length;
        let word = if padding == 0 { length } else { length | (0x80 | padding) << 56 };
        record.resize(padded, 0);
        [&word.to_le_bytes(), record.as_slice()].concat()
    }
}

impl WalScan {
    /// Copies the good part into `directory`, with every entry marked as committed. etcd saves its commit index late, and
    /// `force-new-cluster` drops what lies past it.
    ///
    /// A snapshot mark stays if `keeps_mark` says so of its index. An entry that `is_void` keeps its place, and does nothing.
    pub fn copy_as_committed(
        &self,
        directory: &Path,
        keeps_mark: impl Fn(u64) -> bool,
        is_void: impl Fn(&LogEntry) -> bool,
    ) -> io::Result<()> {
        let mut framer = Framer { crc: 0 };
        let mut files = self.files.iter().filter(|file| file.good_bytes > 0).peekable();
        files.peek().ok_or(ErrorKind::InvalidData)?;
        while let Some(file) = files.next() {
            let mut copy = BufWriter::new(File::create_new(directory.join(file.path.file_name().unwrap_or_default()))?);
            for record in Self::records(file)? {
                let Record { kind, crc, mut data } = record?;
                match kind {
                    CRC_SEED if framer.crc == 0 => framer.crc = crc,
                    SNAPSHOT_MARK if !keeps_mark(SnapshotMark::decode(data.as_slice())?.index) => continue,
                    ENTRY => {
                        let entry = LogEntry::decode(data.as_slice())?;
                        if is_void(&entry) {
                            data = LogEntry { data: Vec::new(), ..entry }.encode_to_vec();
                        }
                    }
                    _ => {}
                }
                copy.write_all(&framer.frame(kind, data))?;
            }
            if files.peek().is_none() {
                copy.write_all(&framer.frame(HARD_STATE, self.committed_to(self.last)))?;
            }
            copy.flush()?;
        }
        Ok(())
    }

    /// Adds entries with these contents to the log where it lies, in its last term, and marks them as committed.
    pub fn append_committed(&self, contents: impl Iterator<Item = Vec<u8>>) -> io::Result<()> {
        let mut last = self.last;
        let entry = |data| {
            last.index += 1;
            (ENTRY, LogEntry { is_conf_change: false, term: last.term, index: last.index, data }.encode_to_vec())
        };
        let mut records: Vec<_> = contents.map(entry).collect();
        records.push((HARD_STATE, self.committed_to(last)));
        self.append(records).map(drop)
    }

    /// Adds a snapshot mark for an entry that was applied, and so is committed. etcd heeds only a mark that it knows to be.
    pub fn append_snapshot_mark(&self, at: RaftPosition, members: &[Member]) -> io::Result<()> {
        let ids = |is_learner| members.iter().filter(|one| one.is_learner == is_learner).map(|one| one.id).collect();
        let members = Some(ConfState { voters: ids(false), learners: ids(true) });
        let mark = SnapshotMark { index: at.index, term: at.term, members }.encode_to_vec();
        self.append(vec![(HARD_STATE, self.committed_to(at)), (SNAPSHOT_MARK, mark)])?.sync_data()
    }

    fn committed_to(&self, at: RaftPosition) -> Vec<u8> {
        let commit = if at == self.last { at.index } else { self.state.commit.max(at.index) };
        HardState { term: self.state.term.max(at.term), commit, ..self.state }.encode_to_vec()
    }

    /// Adds the log's last entries again, which then count in place of the earlier ones. A part of that would cut the log
    /// short, so the file is replaced by a longer one.
    pub fn repeat_tail(&self, tail: &[LogEntry]) -> io::Result<()> {
        let (newest, bytes) = self.continuation(tail.iter().map(|entry| (ENTRY, entry.encode_to_vec())).collect())?;
        let mut old = File::open(&newest.path)?.take(newest.good_bytes);
        durable::write_with(&newest.path, |new| io::copy(&mut old, new).and_then(|_| new.write_all(&bytes)))
    }

    /// A cut leaves a torn write, as it would for etcd.
    fn append(&self, records: Vec<(i64, Vec<u8>)>) -> io::Result<File> {
        let (newest, bytes) = self.continuation(records)?;
        let file = File::options().write(true).open(&newest.path)?;
        file.write_all_at(&bytes, newest.good_bytes)?;
        Ok(file)
    }

    /// The newest file, and the bytes that add `records` to it.
    fn continuation(&self, records: Vec<(i64, Vec<u8>)>) -> io::Result<(&WalFile, Vec<u8>)> {
        let newest = self.files.last().filter(|_| self.is_whole()).ok_or(ErrorKind::InvalidData)?;
        let mut framer = Framer { crc: self.crc };
        let frames = records.into_iter().flat_map(|(kind, data)| framer.frame(kind, data));
        // A zero word ends the log, whatever lies after it.
        Ok((newest, frames.chain([0; 8]).collect()))
    }
}
