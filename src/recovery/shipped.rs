//! Takes a base to a moment, by replaying the log that was shipped after it.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use super::follower::{self, Follower};
use crate::backup::log::{Batch, LogReader, Record, Writer};
use crate::backup::{KeptCatalog, LogRoute, Moment, Route};
use crate::config::Version;
use crate::context::Context;
use crate::etcd::{EntryKind, Inspected};
use crate::protocol::checkpoints::{Divergence, Pass};
use crate::util::clock;
use crate::util::progress::Work;

/// What goes to the temporary etcd at once.
const BATCH_BYTES: usize = 2 << 20;

/// A db, and the moment that it is of.
pub struct Reached {
    pub db: Arc<File>,
    pub point: Point,
    /// Says why it ends before the moment that was asked for.
    pub shortfall: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub revision: u64,
    pub index: u64,
    pub term: u64,
    /// Of its last change, in Unix milliseconds.
    pub time: i64,
    /// That of the base, or of the last checkpoint.
    pub verified_revision: u64,
    pub requests: u64,
    pub checkpoints: u64,
}

/// Why a pass stopped.
enum Halt {
    AtMoment,
    AtEnd,
    Broken(String),
    Diverged(Divergence, String),
}

pub async fn follow(context: &Context, route: &Route, mut pass: Pass) -> Result<Reached> {
    let (base, metadata) = (&route.base, &route.base.metadata);
    let revision = metadata.history.revision;
    let time = metadata.tag.as_ref().map_or(base.item.time().saturating_mul(1000), |tag| tag.taken_by);
    let start = Point {
        revision,
        index: metadata.index,
        term: metadata.term,
        time,
        verified_revision: revision,
        ..Point::default()
    };
    let Some(log) = &route.log else {
        return Ok(Reached { db: base.file.clone(), point: start, shortfall: route.hole.clone() });
    };

    let (catalog, binary) = (context.kept_catalog(&route.store), context.etcd_version().await?);
    let mut divergence = None;
    loop {
        let work = Work::begin(format!("Replaying {}", route.label()), Some(log.bytes));
        let replay = async |follower: &mut Follower| {
            let mut replay = Replay::new(follower, log, pass, start, binary);
            let halt = replay.run(&catalog, &work).await?;
            Ok((halt, Point { revision: replay.follower.revision, ..replay.point }))
        };
        let ((halt, point), db) = follower::run(context, &base.file, replay).await?;
        let shortfall = match halt {
            Halt::AtMoment => None,
            Halt::AtEnd => route.hole.clone(),
            Halt::Broken(why) => Some(why),
            Halt::Diverged(found, why) => {
                let next = pass.after(found).filter(|next| *next != pass);
                (pass, divergence) =
                    (next.with_context(|| format!("{why}, and does so at another place each time"))?, Some(why));
                continue;
            }
        };
        let divergence = divergence.map(|why| format!("{why}. It stops at the last checkpoint that held"));
        return Ok(Reached { db: Arc::new(db), point, shortfall: divergence.or(shortfall) });
    }
}

impl Point {
    /// As `revision 7, from 2026-01-02T03:04:05.678Z`.
    pub fn describe(&self) -> String {
        let mut text = format!("revision {}, from {}", self.revision, clock::rfc3339_ms(self.time));
        if self.verified_revision < self.revision {
            text += &format!("; unverified after revision {}", self.verified_revision);
        }
        text
    }
}

/// One pass.
struct Replay<'a> {
    follower: &'a mut Follower,
    log: &'a LogRoute,
    pass: Pass,
    binary: Version,
    writer: Option<Writer>,
    /// Read, and not yet fed.
    waiting: Vec<Record>,
    waiting_bytes: usize,
    /// The most that the revision can be once those are applied.
    ceiling: u64,
    last_held: u64,
    point: Point,
}

impl<'a> Replay<'a> {
    fn new(follower: &'a mut Follower, log: &'a LogRoute, pass: Pass, point: Point, binary: Version) -> Self {
        let (ceiling, last_held) = (follower.revision, point.index);
        Self {
            follower,
            log,
            pass,
            binary,
            writer: None,
            waiting: Vec::new(),
            waiting_bytes: 0,
            ceiling,
            last_held,
            point,
        }
    }

    async fn run(&mut self, catalog: &KeptCatalog, work: &Work) -> Result<Halt> {
        let read = |mut reader: LogReader| catalog.run(move |catalog| Ok((reader.next_batch(catalog)?, reader)));
        let mut next =
            read(LogReader::new(&self.log.timeline, self.point.index, self.point.term, self.log.end.last)).await?;
        let halt = loop {
            let (batch, reader) = next;
            work.advance_to(reader.bytes_read.min(self.log.bytes));
            let (writer, records) = match batch {
                Batch::Records(writer, records) => (writer, records),
                Batch::End => break Halt::AtEnd,
                Batch::Broken(why) => break Halt::Broken(why),
            };
            self.writer = Some(writer);
            let (halt, read_ahead) = tokio::join!(self.take_all(records, writer), read(reader));
            match halt? {
                Some(halt @ Halt::Diverged(..)) => return Ok(halt),
                Some(halt) => break halt,
                None => next = read_ahead?,
            }
        };
        let is_at_revision = |replay: &Self| replay.log.stop == Moment::Revision(replay.follower.revision);
        Ok(self.feed_all().await?.unwrap_or_else(|| if is_at_revision(self) { Halt::AtMoment } else { halt }))
    }

    async fn take_all(&mut self, records: Vec<Record>, writer: Writer) -> Result<Option<Halt>> {
        for record in records {
            if let Some(halt) = self.halt_before(&record).await? {
                return Ok(Some(halt));
            }
            let (data, binary) = (writer.cluster, self.binary);
            ensure!(
                data.minor <= binary.minor,
                "its log is of etcd {}, and the binary is {binary}",
                data.minor_version()
            );
            let looks = record.checkpoint.is_some() && self.pass.looks_at(record.index, self.point.checkpoints);
            self.ceiling += u64::from(Inspected::request(&record.request).kind == EntryKind::Write);
            self.waiting_bytes += size_of::<Record>() + record.request.len();
            self.waiting.push(record);
            if (looks || self.waiting_bytes >= BATCH_BYTES)
                && let Some(halt) = self.feed_to_last_checkpoint().await?
            {
                return Ok(Some(halt));
            }
        }
        Ok(None)
    }

    /// A record with no request is taken even past the moment, as it may have the checkpoint for that moment.
    async fn halt_before(&mut self, record: &Record) -> Result<Option<Halt>> {
        let is_past = match self.log.stop {
            _ if record.index > self.pass.ends_at => true,
            _ if record.request.is_empty() => false,
            Moment::Time(time) => record.time > time,
            // A request adds at most one revision, so feeding no more than remain cannot overshoot.
            Moment::Revision(revision) if self.ceiling >= revision => {
                if let Some(halt) = self.feed_all().await? {
                    return Ok(Some(halt));
                }
                self.ceiling = self.follower.revision;
                self.ceiling >= revision
            }
            Moment::Revision(_) | Moment::End => false,
        };
        Ok(is_past.then_some(Halt::AtMoment))
    }

    async fn feed_all(&mut self) -> Result<Option<Halt>> {
        match self.feed_to_last_checkpoint().await? {
            None => self.feed_to_last_checkpoint().await,
            halt => Ok(halt),
        }
    }

    /// With no checkpoint among the records that wait, all of them are fed.
    async fn feed_to_last_checkpoint(&mut self) -> Result<Option<Halt>> {
        let count =
            self.waiting.iter().rposition(|record| record.checkpoint.is_some()).map_or(self.waiting.len(), |at| at + 1);
        let records: Vec<_> = self.waiting.drain(..count).collect();
        self.waiting_bytes = self.waiting.iter().map(|record| size_of::<Record>() + record.request.len()).sum();
        let Some(last) = records.last() else { return Ok(None) };
        let changes = || records.iter().filter(|record| !record.request.is_empty());
        self.follower.apply(changes().map(|record| record.request.to_vec()).collect()).await?;
        self.point.requests += changes().count() as u64;
        self.point.time = changes().next_back().map_or(self.point.time, |record| record.time);
        (self.point.index, self.point.term) = (last.index, last.link.term);

        let (Some(expected), found) = (last.checkpoint, self.follower.revision) else { return Ok(None) };
        if found == expected {
            (self.last_held, self.point.verified_revision) = (last.index, found);
            self.point.checkpoints += 1;
            return Ok(None);
        }
        let has_skipped = records.iter().filter(|record| record.checkpoint.is_some()).count() > 1;
        let writer = self.writer.map_or(self.binary, |writer| writer.etcd);
        let why = format!(
            "the replay diverges: at {}, etcd {writer} had revision {expected}, and etcd {} comes to {found}",
            clock::rfc3339_ms(last.time),
            self.binary
        );
        Ok(Some(Halt::Diverged(Divergence { last_held: self.last_held, has_skipped }, why)))
    }
}
