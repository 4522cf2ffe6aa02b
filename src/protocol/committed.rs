//! Which entries of a member's WAL are committed, and where they lie. Only those may be shipped.
//!
//! This is told of the WAL's records in the order of their writing. It keeps places, and no entry.

/// Past this, neighbours are joined. That costs only the precision of their times.
const MAX_STRETCHES: usize = 8192;
/// A stretch is read from its start, so it stays short.
const MAX_JOINED_BYTES: u64 = 4 << 20;

/// A place in a WAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub file: u64,
    pub offset: u64,
    /// Of all the records before it.
    pub crc: u32,
}

/// Entries of one term that follow each other in one file. Times are milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stretch {
    pub first: u64,
    pub last: u64,
    pub term: u64,
    pub start: Cursor,
    /// The last of them that may change the data, or 0.
    pub last_change: u64,
    /// By the wall clock, a time at which all had been written.
    pub written_by: i64,
    /// By the monotonic clock, a time at which none had been.
    pub written_after: u64,
    /// The revision that etcd had after the last of them, where that is known.
    pub checkpoint: Option<u64>,
    /// The file goes on with entries that were later replaced.
    pub is_cut: bool,
}

#[derive(Clone, Debug, Default)]
pub struct CommittedLog {
    stretches: Vec<Stretch>,
    commit: u64,
}

impl CommittedLog {
    /// A later entry replaces the earlier ones from its index on.
    pub fn append(&mut self, stretch: Stretch) {
        self.cut_after(stretch.first.saturating_sub(1));
        // Only `force-new-cluster` rewrites what was committed.
        self.commit = self.commit.min(stretch.first.saturating_sub(1));
        self.stretches.push(stretch);
    }

    /// `index` was committed before the WAL was read as far as this.
    pub fn prove(&mut self, index: u64) {
        self.commit = self.commit.max(index);
    }

    /// Hazard: a deposed leader is sent a raft snapshot. Its tail, which was never committed, is not replaced, and lies
    /// below the commit index that follows.
    /// Rule: at the mark of a snapshot that matches no entry by index and term, all that is not proven is dropped.
    /// Enough: a log that has the snapshot's last entry has all before it too, by raft's log matching.
    pub fn note_snapshot(&mut self, index: u64, term: u64) {
        let matches = self.stretch_with(index).is_some_and(|stretch| stretch.term == term);
        if rule!(a_tail_below_a_raft_snapshot_is_dropped, index > self.commit && !matches, without: false) {
            self.drop_unproven();
        }
    }

    /// Also for where records could not be read, as those may have replaced entries.
    pub fn drop_unproven(&mut self) {
        self.cut_after(self.commit);
    }

    fn cut_after(&mut self, index: u64) {
        self.stretches.truncate(self.stretches.partition_point(|stretch| stretch.first <= index));
        if let Some(stretch) = self.stretches.last_mut().filter(|stretch| stretch.last > index) {
            let last_change = stretch.last_change.min(index);
            *stretch = Stretch { last: index, last_change, checkpoint: None, is_cut: true, ..*stretch };
        }
    }

    fn stretch_with(&self, index: u64) -> Option<&Stretch> {
        self.after(index.checked_sub(1)?).first().filter(|stretch| stretch.first <= index)
    }

    pub fn committed_stretch_with(&self, index: u64) -> Option<Stretch> {
        self.stretch_with(index).filter(|_| index <= self.commit).copied()
    }

    /// The stretches that have an entry past `index`, committed or not.
    pub fn after(&self, index: u64) -> &[Stretch] {
        &self.stretches[self.stretches.partition_point(|stretch| stretch.last <= index)..]
    }

    /// The stretches that hold the committed entries from `first` on, as far as those follow each other.
    ///
    /// Hazard: a backup holds a write that the cluster never took, or leaves one out in silence.
    /// Rule: nothing past the commit index is given, and nothing past a gap.
    /// Enough: below that index, what is held is what the last writer of each index wrote, which was its leader's.
    pub fn committed_from(&self, first: u64) -> Vec<Stretch> {
        let commit = rule!(only_committed_entries_are_shipped, self.commit, without: u64::MAX);
        let (mut next, mut found) = (first, Vec::new());
        for stretch in self.after(first.saturating_sub(1)) {
            if next > commit || rule!(shipping_never_skips_an_entry, stretch.first > next, without: false) {
                break;
            }
            let checkpoint = stretch.checkpoint.filter(|_| stretch.last <= commit);
            found.push(Stretch { last: stretch.last.min(commit), checkpoint, ..*stretch });
            next = stretch.last + 1;
        }
        found
    }

    pub fn commit(&self) -> u64 {
        self.commit
    }

    pub fn last_change(&self) -> u64 {
        self.stretches.iter().rev().map(|stretch| stretch.last_change).find(|index| *index > 0).unwrap_or(0)
    }

    /// It counts as a change, so that one which comes late is shipped too.
    pub fn note_checkpoint(&mut self, index: u64, revision: u64) {
        if let Some(stretch) = self.stretches.iter_mut().rfind(|stretch| stretch.last == index) {
            (stretch.checkpoint, stretch.last_change) = (Some(revision), index);
        }
    }

    /// The last entry carries its own time. Entries that were found long after that get it too.
    pub fn backdate(&mut self, time: i64) {
        let late = self.stretches.iter_mut().rev().take_while(|stretch| stretch.written_by > time);
        late.for_each(|stretch| stretch.written_by = time);
    }

    pub fn forget_files_before(&mut self, file: u64) {
        self.stretches.drain(..self.stretches.partition_point(|stretch| stretch.start.file < file));
    }

    /// Keeps the memory bounded. Entries up to `shipped` need no times.
    pub fn thin(&mut self, shipped: u64) {
        if self.stretches.len() <= MAX_STRETCHES {
            return;
        }
        for milliseconds in (0..32).map(|power| 250_u64 << power) {
            self.stretches.dedup_by(|next, kept| {
                let is_near =
                    next.written_by.div_euclid(milliseconds as i64) == kept.written_by.div_euclid(milliseconds as i64);
                let joins = (is_near || next.last <= shipped)
                    && (next.first, next.term, next.start.file) == (kept.last + 1, kept.term, kept.start.file)
                    && next.start.offset - kept.start.offset < MAX_JOINED_BYTES
                    && !kept.is_cut;
                if joins {
                    let (last_change, written_after) = (kept.last_change.max(next.last_change), kept.written_after);
                    *kept = Stretch { first: kept.first, start: kept.start, last_change, written_after, ..*next };
                }
                joins
            });
            if self.stretches.len() <= MAX_STRETCHES * 3 / 4 {
                return;
            }
        }
    }
}
