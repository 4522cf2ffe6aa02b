//! What this member knows of its own WAL, brought up to date ten times a second.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::sync::Mutex;
use tracing::warn;

use crate::etcd::{Followed, Mark, WalEvent, WalFiles, WalFollower};
use crate::protocol::committed::{CommittedLog, Stretch};
use crate::util::blocking::on_disk;
use crate::util::clock;
use crate::util::files::free_bytes;
use crate::util::reserve::RESERVE_BYTES;

/// So much of what etcd has purged is held for a store that is down, while the disk has twice the reserve free.
const MAX_HELD_BYTES: u64 = 1 << 30;
/// An entry that is found this long after the time in the mark that follows it was found late.
const LATE_MILLISECONDS: i64 = 1000;
/// A write in progress is whole at the next look. A record that is not after so many is damaged.
const MAX_STUCK_LOOKS: u32 = 100;

pub struct Tail {
    began: Instant,
    directory: PathBuf,
    /// Locked by the thread that reads the disk.
    reader: Arc<Mutex<Reader>>,
    pub log: RefCell<CommittedLog>,
    pub files: RefCell<WalFiles>,
    /// When the last look began, by the monotonic clock and by the wall clock.
    looked_at: Cell<(u64, i64)>,
    stuck_looks: Cell<u32>,
}

struct Reader {
    follower: WalFollower,
    /// They wait here, so that a caller that is cut loses none.
    looks: Vec<Followed>,
}

impl Tail {
    pub fn new(directory: PathBuf) -> Self {
        Self {
            began: Instant::now(),
            reader: Arc::new(Mutex::new(Reader { follower: WalFollower::new(directory.clone()), looks: Vec::new() })),
            directory,
            log: RefCell::default(),
            files: RefCell::default(),
            looked_at: Cell::default(),
            stuck_looks: Cell::default(),
        }
    }

    /// Milliseconds, by the monotonic clock.
    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    /// Reads on, and gives each mark to `on_mark` with its index. Entries up to `shipped` may be forgotten.
    /// Says whether all was read that etcd had written before the call.
    pub async fn refresh(&self, shipped: u64, mut on_mark: impl FnMut(u64, Mark)) -> Result<bool> {
        loop {
            let mut reader = self.reader.clone().lock_owned().await;
            let began = (self.now(), clock::now_ms());
            let first_needed = self.log.borrow().after(shipped).first().map_or(u64::MAX, |stretch| stretch.start.file);
            let directory = self.directory.clone();
            let (mut reader, gave_up) = on_disk(move || {
                let max_bytes = || if free_bytes(&directory) < 2 * RESERVE_BYTES { 0 } else { MAX_HELD_BYTES };
                let gave_up = reader.follower.release(first_needed, max_bytes);
                let look = reader.follower.look()?;
                reader.looks.push(look);
                anyhow::Ok((reader, gave_up))
            })
            .await?;
            if gave_up {
                warn!(
                    "Giving up a WAL file that is not shipped yet, to keep within {} MiB and the disk's room",
                    MAX_HELD_BYTES >> 20
                );
            }
            self.files.replace(reader.follower.files.clone());
            let (has_more, is_at_end) =
                reader.looks.last().map_or((false, false), |look| (look.has_more, look.is_at_end));
            let is_stuck = !is_at_end && reader.looks.iter().all(|look| look.events.is_empty());
            reader.looks.drain(..).for_each(|look| self.take_in(look, &mut on_mark));
            let mut log = self.log.borrow_mut();
            log.forget_files_before(reader.follower.files.first());
            log.thin(shipped);
            if !has_more {
                self.looked_at.set(began);
                self.stuck_looks.update(|count| if is_stuck { count + 1 } else { 0 });
                ensure!(
                    self.stuck_looks.get() < MAX_STUCK_LOOKS,
                    "the newest file in {} is damaged",
                    self.directory.display()
                );
                return Ok(is_at_end);
            }
        }
    }

    fn take_in(&self, look: Followed, on_mark: &mut impl FnMut(u64, Mark)) {
        let ((written_after, earliest), now) = (self.looked_at.get(), clock::now_ms());
        // The file's own time is closer, where its clock can be believed.
        let written_by = look.modified.map_or(now, clock::milliseconds).max(earliest).min(now);
        for event in look.events {
            let mut log = self.log.borrow_mut();
            match event {
                WalEvent::Entries(stretch) => log.append(Stretch { written_by, written_after, ..stretch }),
                WalEvent::Commit(index) => log.prove(index),
                WalEvent::SnapshotMark { index, term } => log.note_snapshot(index, term),
                WalEvent::Break => log.drop_unproven(),
                WalEvent::Mark { index, mark } => {
                    if written_by.saturating_sub(mark.time) > LATE_MILLISECONDS {
                        log.backdate(mark.time);
                    }
                    drop(log);
                    on_mark(index, mark);
                }
            }
        }
    }
}
