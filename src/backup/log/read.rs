//! Reads a timeline's log in order, from an index on, and ends where it cannot be sure of the next entry.

use std::collections::VecDeque;

use anyhow::{Result, anyhow};

use super::part::Part;
use super::{Packed, Record, Writer};
use crate::backup::{Catalog, Problem};
use crate::protocol::segments::{self, Link, Segment};

const BATCH_BYTES: usize = 2 << 20;

pub struct LogReader {
    timeline: String,
    /// Of the last entry that was given.
    index: u64,
    link: Link,
    /// The log is read no further than it reached when the restore was planned.
    end: u64,
    /// `None` until it is listed, and again when a file has gone.
    segments: Option<Vec<Segment>>,
    /// The files that were opened, or found to be gone.
    tried: Vec<String>,
    /// The parts of the file that was opened last, and where that is.
    parts: VecDeque<Packed>,
    location: String,
    /// Why the last part was of no use.
    fault: Option<String>,
    pub bytes_read: u64,
}

pub enum Batch {
    Records(Writer, Vec<Record>),
    End,
    /// Says why the log ends early.
    Broken(String),
}

impl LogReader {
    /// `term` is that of the entry at `index`, or 0.
    pub fn new(timeline: &str, index: u64, term: u64, end: u64) -> Self {
        Self {
            timeline: timeline.to_owned(),
            index,
            link: Link { term, request_id: 0 },
            end,
            segments: None,
            tried: Vec::new(),
            parts: VecDeque::new(),
            location: String::new(),
            fault: None,
            bytes_read: 0,
        }
    }

    /// An error is not the log's fault, and may pass.
    pub fn next_batch(&mut self, catalog: &Catalog) -> Result<Batch> {
        let (mut batch, mut bytes) = (None::<(Writer, Vec<Record>)>, 0);
        while bytes < BATCH_BYTES && self.index < self.end {
            let Some(packed) = self.parts.pop_front() else {
                if batch.is_some() || !self.open_next_file(catalog)? {
                    break;
                }
                continue;
            };
            if !(packed.segment.first <= self.index + 1 && self.index < packed.segment.last) {
                continue;
            }
            let part = match packed
                .open(&self.timeline, &catalog.settings.init.snapshots.keys.get())
                .and_then(|it| self.rest_of(it))
            {
                Ok(part) => part,
                Err(Problem::Damaged(why)) => {
                    self.fault = Some(format!("{} is damaged: {why}", self.location));
                    continue;
                }
                Err(problem) => return Err(anyhow!("{} cannot be read ({problem})", self.location)),
            };
            let (writer, records) = batch.get_or_insert((part.writer, Vec::new()));
            if *writer != part.writer {
                self.parts.push_front(packed);
                break;
            }
            (self.index, self.link, self.fault) = (packed.segment.last, packed.segment.link, None);
            bytes += part.records.iter().map(|record| size_of::<Record>() + record.request.len()).sum::<usize>();
            records.extend(part.records);
        }
        Ok(match batch {
            Some((writer, records)) => Batch::Records(writer, records),
            None if self.index >= self.end => Batch::End,
            None => Batch::Broken(self.fault.take().unwrap_or_else(|| {
                format!("entry {} is missing from the log, after {}", self.index + 1, self.location)
            })),
        })
    }

    /// The records that are new, if the part agrees on the last one that is not.
    fn rest_of(&self, mut part: Part) -> Result<Part, Problem> {
        let known = part.records.partition_point(|record| record.index <= self.index);
        if part.records.drain(..known).next_back().map_or(part.previous, |record| record.link).contradicts(self.link) {
            return Err(Problem::Damaged(format!("it is of another history, which differs at entry {}", self.index)));
        }
        Ok(part)
    }

    /// Says whether there was one left to try.
    fn open_next_file(&mut self, catalog: &Catalog) -> Result<bool> {
        let segments = match &self.segments {
            Some(segments) => segments,
            None => self.segments.insert(catalog.store.segments(&self.timeline)?),
        };
        let continuing = segments::continuing(segments, self.index);
        let Some(segment) = continuing.into_iter().find(|one| !self.tried.contains(&one.name)).cloned() else {
            return Ok(false);
        };
        match catalog.store.read_parts(&self.timeline, &segment)? {
            Some(parts) => self.parts = parts.into(),
            None => self.segments = None,
        }
        self.location = catalog.store.segment_location(&self.timeline, &segment);
        self.bytes_read += segment.bytes;
        self.tried.push(segment.name);
        Ok(true)
    }
}
