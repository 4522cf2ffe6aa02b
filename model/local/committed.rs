//! Every short WAL that one member can write while its cluster commits a log. The hazard is to ship an entry that the
//! cluster did not commit, or to leave one out.

use super::{Verdict, demand};
use crate::protocol::committed::{CommittedLog, Stretch};

/// The term of each committed entry. The member led in term 1, and its entries after the first two were replaced.
const COMMITTED: [u64; 6] = [1, 1, 2, 2, 2, 2];
const DEPTH: usize = 9;

#[derive(Clone, Default)]
struct Member {
    /// What raft has: the term of each entry. Those that came in a snapshot are not in the WAL.
    terms: Vec<u64>,
    is_deposed: bool,
    seen: CommittedLog,
    /// The entries that it got as such, and that are committed.
    in_wal: Vec<u64>,
    steps: Vec<String>,
}

impl Member {
    fn matched(&self) -> usize {
        self.terms.iter().zip(COMMITTED).take_while(|(ours, theirs)| **ours == *theirs).count()
    }

    fn after(&self, step: String, take: impl FnOnce(&mut Self)) -> Self {
        let mut next = self.clone();
        next.steps.push(step);
        take(&mut next);
        next
    }

    fn write(&mut self, index: usize, term: u64) {
        self.terms.truncate(index - 1);
        self.terms.push(term);
        let index = index as u64;
        self.in_wal.extend(Some(index).filter(|_| COMMITTED[index as usize - 1] == term));
        self.seen.append(Stretch { first: index, last: index, term, ..Stretch::default() });
    }

    fn successors(&self) -> Vec<Self> {
        let (mut next, matched) = (Vec::new(), self.matched());
        if !self.is_deposed && self.terms.len() < 4 {
            next.push(self.after("it proposes".to_owned(), |it| it.write(it.terms.len() + 1, 1)));
        }
        if matched < COMMITTED.len() {
            next.push(self.after("it is sent an entry".to_owned(), |it| {
                it.is_deposed = true;
                it.write(matched + 1, COMMITTED[matched]);
            }));
        }
        if matched as u64 > self.seen.commit() {
            next.push(self.after(format!("it learns of commit {matched}"), |it| it.seen.prove(matched as u64)));
        }
        for index in (matched + 1..=COMMITTED.len()).step_by(2) {
            next.push(self.after(format!("it is sent a snapshot at {index}"), |it| {
                (it.is_deposed, it.terms) = (true, COMMITTED[..index].to_vec());
                it.seen.note_snapshot(index as u64, COMMITTED[index - 1]);
            }));
        }
        next
    }

    fn check(&self) -> Verdict {
        for first in 1..=COMMITTED.len() as u64 {
            let given: Vec<_> = self.seen.committed_from(first).iter().map(|one| (one.last, one.term)).collect();
            let is_right = given
                .iter()
                .copied()
                .eq((first..).zip(COMMITTED.into_iter().skip(first as usize - 1)).take(given.len()));
            demand!(is_right, "after {:?}, it ships {given:?} from {first} on", self.steps);
            // A snapshot may cost it entries that were committed, and that it had not known to be.
            let is_sure = first <= self.seen.commit() && self.steps.iter().all(|step| !step.contains("snapshot"));
            demand!(
                !(is_sure && self.in_wal.contains(&first) && given.is_empty()),
                "after {:?}, it withholds {first}",
                self.steps
            );
        }
        Ok(())
    }
}

pub fn search() -> Verdict {
    let mut pending = vec![Member::default()];
    while let Some(member) = pending.pop() {
        member.check()?;
        if member.steps.len() < DEPTH {
            pending.extend(member.successors());
        }
    }
    Ok(())
}

#[test]
fn a_long_backlog_takes_bounded_memory_and_keeps_each_entry() {
    let mut log = CommittedLog::default();
    for index in 1..=200_000 {
        let start = crate::protocol::committed::Cursor { offset: 100 * index, ..Default::default() };
        log.append(Stretch {
            first: index,
            last: index,
            term: 1,
            start,
            written_by: 100 * index as i64,
            ..Stretch::default()
        });
        log.thin(0);
    }
    log.prove(200_000);
    let given = log.committed_from(1);
    assert!(given.len() <= 8192 && given.last().unwrap().last == 200_000, "{}", given.len());
    assert!(given.iter().all(|one| one.written_by == 100 * one.last as i64));
}
