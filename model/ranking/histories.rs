//! Every short raft history of a cluster, and every copy that it can leave behind.

use crate::local::{BOTH, sequences};
use crate::protocol::{History, Log, Source};
use crate::set::Set;

const CLUSTER_ID: u64 = 10;
const MEMBER_ID: u64 = 11;
const RECOVERED_CLUSTER_ID: u64 = 20;
const RECOVERED_MEMBER_ID: u64 = 21;
const STRANGERS_MEMBER_ID: u64 = 31;

/// How many entries follow the first leader's own.
const MAX_COMMITTED: usize = 4;
/// Terms go up in twos, which leaves room for a leader that won an election and committed nothing.
const TERM_STEP: u64 = 2;
/// The one write of the recovered cluster.
const RECOVERED_WRITE: usize = 15;

/// A source as the product sees it, with what is true of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub source: Source,
    /// The acknowledged writes that it holds, each by its place in the committed log.
    pub writes: Set,
    pub is_strangers: bool,
}

/// Kinds of copy that can occur, and that the product is known to rank wrongly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oddity {
    /// A snapshot, or a db with no log, that does not record its term.
    UnknownTerm,
    /// A log whose db is lost, so that the only id known of it is its cluster's.
    LogWithoutDb,
    /// The log of a leader that committed nothing, and whose successor committed entries of an earlier term.
    OvertakenLeader,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    term: u64,
    /// Otherwise it is the empty entry with which a leader begins.
    is_write: bool,
}

/// For each history, all the copies that can stand side by side after it.
pub fn all(oddity: Option<Oddity>) -> Vec<Vec<Candidate>> {
    let shapes = (0..=MAX_COMMITTED).flat_map(|length| sequences(&BOTH, length));
    shapes.map(|is_write| Past { committed: committed_log(&is_write), oddity }.copies()).collect()
}

fn committed_log(is_write: &[bool]) -> Vec<Entry> {
    let mut term = 1;
    let mut log = vec![Entry { term, is_write: false }];
    for &is_write in is_write {
        if !is_write {
            term += TERM_STEP;
        }
        log.push(Entry { term, is_write });
    }
    log
}

fn revision(entries: &[Entry]) -> u64 {
    1 + entries.iter().filter(|entry| entry.is_write).count() as u64
}

struct Past {
    committed: Vec<Entry>,
    oddity: Option<Oddity>,
}

impl Past {
    fn copies(&self) -> Vec<Candidate> {
        let mut copies = Vec::new();
        for length in 1..=self.committed.len() {
            copies.push(self.snapshot(length));
            for tail in self.tails(length) {
                copies.extend(self.logs(length, &tail));
            }
        }
        copies.push(self.diverged());
        copies.extend(self.after_recovery());
        let history = History { generation: 5, revision: 100, ids: vec![STRANGERS_MEMBER_ID] };
        let source = Source { history, term: 100, ..Source::default() };
        copies.push(Candidate { source, writes: Set::EMPTY, is_strangers: true });
        copies
    }

    /// A copy of the first `length` committed entries, with no log. A db does not hold its cluster's id.
    fn db(&self, length: usize) -> Candidate {
        let entries = &self.committed[..length];
        let history = History { generation: 0, revision: revision(entries), ids: vec![MEMBER_ID] };
        Candidate {
            source: Source { history, term: entries[length - 1].term, ..Source::default() },
            writes: (0..length).filter(|place| entries[*place].is_write).collect(),
            is_strangers: false,
        }
    }

    fn snapshot(&self, length: usize) -> Candidate {
        let mut snapshot = self.db(length);
        if self.oddity == Some(Oddity::UnknownTerm) {
            snapshot.source.term = 0;
        }
        snapshot
    }

    /// What can follow the first `length` committed entries in a member's log, and never be committed.
    fn tails(&self, length: usize) -> Vec<Vec<Entry>> {
        let term = self.committed[length - 1].term;
        let is_end_of_term = self.committed.get(length).is_none_or(|next| next.term > term);
        let is_overtaken = self.committed[length..].iter().any(|later| later.term > term);
        let mut tails = vec![Vec::new()];
        if is_end_of_term {
            tails.extend([1, 3].map(|writes| vec![Entry { term, is_write: true }; writes]));
        }
        if is_end_of_term || (is_overtaken && self.oddity == Some(Oddity::OvertakenLeader)) {
            tails.push([false, true, true].map(|is_write| Entry { term: term + 1, is_write }).to_vec());
        }
        tails
    }

    /// A replayed log. Its db had applied either all that was committed of it, or next to nothing.
    fn logs(&self, length: usize, tail: &[Entry]) -> Vec<Candidate> {
        let entries = [&self.committed[..length], tail].concat();
        let with_db_at = |applied: usize| {
            let mut copy = self.db(length);
            copy.source.history.revision = revision(&entries);
            copy.source.history.ids = match self.oddity {
                Some(Oddity::LogWithoutDb) if applied == 0 => vec![CLUSTER_ID],
                _ => vec![CLUSTER_ID, MEMBER_ID],
            };
            copy.source.term = entries[entries.len() - 1].term;
            copy.source.log = Some(Log {
                cluster_id: CLUSTER_ID,
                last_index: entries.len() as u64,
                applied_revision: revision(&entries[..applied]),
            });
            copy
        };
        vec![with_db_at(0), with_db_at(length)]
    }

    /// The whole log, on a member whose db differed from the others'. No write can be counted on there.
    fn diverged(&self) -> Candidate {
        let mut copy = self.logs(self.committed.len(), &[]).remove(0);
        copy.source.is_suspect = true;
        copy.writes = Set::EMPTY;
        copy
    }

    /// A snapshot and a log of a cluster that was recovered from the whole log, before its one write and after. Its
    /// terms start again, and its etcd could not raise the revision.
    fn after_recovery(&self) -> Vec<Candidate> {
        let mut copies = Vec::new();
        for has_write in BOTH {
            let mut copy = self.db(self.committed.len());
            copy.source.term = 1;
            copy.source.history.generation = 1;
            copy.source.history.ids = vec![CLUSTER_ID, MEMBER_ID, RECOVERED_MEMBER_ID];
            if has_write {
                copy.source.history.revision += 1;
                copy.writes = copy.writes.with(RECOVERED_WRITE);
            }
            copies.push(copy.clone());

            copy.source.history.ids.push(RECOVERED_CLUSTER_ID);
            copy.source.log = Some(Log {
                cluster_id: RECOVERED_CLUSTER_ID,
                last_index: 1 + u64::from(has_write),
                applied_revision: copy.source.history.revision,
            });
            copies.push(copy);
        }
        copies
    }
}
