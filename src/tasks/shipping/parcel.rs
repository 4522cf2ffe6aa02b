//! Makes a part of the log from the WAL.

use std::io;

use crate::backup::log::{PartWriter, Writer};
use crate::etcd::WalFiles;
use crate::protocol::committed::Stretch;
use crate::protocol::segments::Link;

/// All that another thread needs for it.
pub struct Parcel {
    pub timeline: String,
    pub first: u64,
    /// The committed entries from `first` on.
    pub stretches: Vec<Stretch>,
    /// The stretch with the entry before `first`, where the WAL still has that.
    pub before: Option<Stretch>,
    /// No entry gets an earlier time.
    pub not_before: i64,
    pub files: WalFiles,
}

impl Parcel {
    /// It takes as many entries as fit. Logins stay out, as they hold tokens, and so does all else that changes nothing.
    pub fn fill(&self, writer: Writer) -> io::Result<PartWriter> {
        let previous = self.before.map(|stretch| link_at(&self.files, &stretch, self.first - 1)).transpose()?;
        let mut part = PartWriter::new(&self.timeline, self.first, previous.unwrap_or_default(), writer)?;
        for stretch in &self.stretches {
            self.files.read(stretch, |index, entry, request| {
                if index >= self.first {
                    let link = Link { term: stretch.term, request_id: entry.request_id };
                    let checkpoint = stretch.checkpoint.filter(|_| index == stretch.last);
                    let request = if entry.is_change() { request } else { &[] };
                    part.add(link, stretch.written_by.max(self.not_before), checkpoint, request);
                }
                !part.is_full()
            })?;
            if part.is_full() {
                break;
            }
        }
        Ok(part)
    }
}

pub fn link_at(files: &WalFiles, stretch: &Stretch, wanted: u64) -> io::Result<Link> {
    let mut link = Link { term: stretch.term, request_id: 0 };
    files.read(stretch, |index, entry, _| {
        link.request_id = entry.request_id;
        index < wanted
    })?;
    Ok(link)
}
