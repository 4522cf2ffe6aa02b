//! What one shipment holds, inside the layers that snapshots have: a line of JSON, and then a record for each entry.
//!
//! A record is five big-endian numbers of eight bytes, and the request. They are its term, its request's id, its time,
//! the revision after it or 0, and the request's length.

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::{MAX_BYTES, Packed, name};
use crate::backup::{Problem, pack};
use crate::config::{Keys, Version};
use crate::protocol::segments::{Link, Segment};

const FORMAT: u32 = 1;
/// A part ends with the entry that takes it past this. That bounds what shipping holds in memory.
const FULL_BYTES: usize = 2 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    etcd_init_log: u32,
    timeline: String,
    first: u64,
    /// Of the entry before the first, or 0 where that is not known.
    previous_term: u64,
    previous_request_id: u64,
    etcd: String,
    cluster_version: String,
}

/// The etcd that a part's entries come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    pub etcd: Version,
    /// An etcd of an earlier minor version would misread them.
    pub cluster: Version,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub index: u64,
    pub link: Link,
    /// Unix milliseconds.
    pub time: i64,
    pub checkpoint: Option<u64>,
    /// Empty for an entry that changes nothing.
    pub request: Bytes,
}

#[derive(Debug, PartialEq)]
pub struct Part {
    pub writer: Writer,
    pub previous: Link,
    pub records: Vec<Record>,
}

pub struct PartWriter {
    segment: Segment,
    plain: Vec<u8>,
}

impl PartWriter {
    pub fn new(timeline: &str, first: u64, previous: Link, writer: Writer) -> io::Result<Self> {
        let mut plain = serde_json::to_vec(&Header {
            etcd_init_log: FORMAT,
            timeline: timeline.to_owned(),
            first,
            previous_term: previous.term,
            previous_request_id: previous.request_id,
            etcd: writer.etcd.to_string(),
            cluster_version: writer.cluster.minor_version(),
        })?;
        plain.push(b'\n');
        Ok(Self { segment: Segment { first, last: first - 1, ..Segment::default() }, plain })
    }

    /// Adds the next entry. Times never go back.
    pub fn add(&mut self, link: Link, time: i64, checkpoint: Option<u64>, request: &[u8]) {
        let segment = &mut self.segment;
        (segment.last, segment.link, segment.to_time) = (segment.last + 1, link, time.max(segment.to_time));
        segment.revision = checkpoint.unwrap_or(segment.revision);
        if segment.last == segment.first {
            segment.from_time = segment.to_time;
        }
        let time = segment.to_time.cast_unsigned();
        for number in [link.term, link.request_id, time, checkpoint.unwrap_or(0), request.len() as u64] {
            self.plain.put_u64(number);
        }
        self.plain.extend(request);
    }

    pub fn is_full(&self) -> bool {
        self.plain.len() >= FULL_BYTES
    }

    pub fn pack(self, compress: bool, keys: &Keys) -> io::Result<Packed> {
        let mut bytes = self.plain;
        if compress || !keys.recipients.is_empty() {
            let plain = std::mem::take(&mut bytes);
            pack::pack(&mut bytes, false, keys, |sink| {
                // In one piece, zstd takes only as much memory as the part needs.
                if compress {
                    sink.write_all(&zstd::bulk::compress(&plain, pack::ZSTD_LEVEL)?)
                } else {
                    sink.write_all(&plain)
                }
            })?;
        }
        Ok(Packed { segment: name::give(self.segment, &bytes, false), bytes })
    }
}

impl Packed {
    pub(super) fn check_sum(&self) -> Result<(), Problem> {
        let is_whole = name::has_sum_of(&self.segment.name, &self.bytes);
        is_whole.then_some(()).ok_or_else(|| Problem::Damaged("it is truncated or altered".to_owned()))
    }

    pub(super) fn open(&self, timeline: &str, keys: &Keys) -> Result<Part, Problem> {
        self.check_sum()?;
        let mut plain = Vec::new();
        let unpacked =
            pack::unpack(self.bytes.as_slice(), keys).and_then(|layer| layer.take(MAX_BYTES).read_to_end(&mut plain));
        match unpacked {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(Problem::Locked { is_intact: true }),
            Err(error) => Err(Problem::Damaged(format!("it cannot be unpacked ({error})"))),
            Ok(_) => Part::parse(plain.into(), timeline, &self.segment),
        }
    }
}

impl Part {
    pub(super) fn parse(mut plain: Bytes, timeline: &str, segment: &Segment) -> Result<Self, Problem> {
        let misnamed = || Problem::Damaged("it does not hold what its name says".to_owned());
        let line = plain.split_to(plain.iter().position(|byte| *byte == b'\n').ok_or_else(misnamed)? + 1);
        let header: Header = serde_json::from_slice(&line).map_err(|_| misnamed())?;
        if header.etcd_init_log != FORMAT {
            return Err(Problem::Unreadable("a later release of etcd-init wrote it".to_owned()));
        }
        let versions = Version::parse(&header.etcd).zip(Version::parse(&header.cluster_version));
        let writer = versions.map(|(etcd, cluster)| Writer { etcd, cluster }).ok_or_else(misnamed)?;
        let records: Vec<_> =
            (segment.first..=segment.last).map_while(|index| take_record(&mut plain, index)).collect();
        let ends_as_named = records.last().is_some_and(|last| (last.index, last.link) == (segment.last, segment.link));
        if !(ends_as_named && plain.is_empty() && (header.timeline.as_str(), header.first) == (timeline, segment.first))
        {
            return Err(misnamed());
        }
        Ok(Self {
            writer,
            previous: Link { term: header.previous_term, request_id: header.previous_request_id },
            records,
        })
    }
}

fn take_record(plain: &mut Bytes, index: u64) -> Option<Record> {
    let mut number = || plain.try_get_u64().ok();
    let link = Link { term: number()?, request_id: number()? };
    let (time, checkpoint, length) =
        (number()?.cast_signed(), Some(number()?).filter(|revision| *revision > 0), number()?);
    let request = plain.split_to(usize::try_from(length).ok().filter(|length| *length <= plain.len())?);
    Some(Record { index, link, time, checkpoint, request })
}
