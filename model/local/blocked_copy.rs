//! A recovery in which some copy cannot be restored: it is of a later etcd, or its replay has failed.

use super::{BOTH, Verdict, demand, observation, peer, report, sequences};
use crate::protocol::reset::ResetRequest;
use crate::protocol::{
    Action, Answer, Contents, History, Leftovers, Log, Reason, Source, SourceStatus, Sources, decide,
};

/// A prefix of one history, in which each entry is one revision.
#[derive(Clone, Copy, Debug)]
struct Copy {
    end: u64,
    /// Where its db ends, if it is a log and not a snapshot.
    applied: Option<u64>,
    is_blocked: bool,
}

impl Copy {
    fn all() -> Vec<Self> {
        let shapes = (1..=3).flat_map(|end| (1..=end).map(Some).chain([None]).map(move |applied| (end, applied)));
        shapes.flat_map(|(end, applied)| BOTH.map(|is_blocked| Self { end, applied, is_blocked })).collect()
    }

    fn sources(self, at: usize) -> Sources {
        let revision = self.applied.filter(|_| self.is_blocked).unwrap_or(self.end);
        let status = SourceStatus::Ready(Source {
            label: at.to_string(),
            history: History { generation: 0, revision, ids: vec![1] },
            term: 1,
            log: self.applied.map(|applied_revision| Log { cluster_id: 1, last_index: self.end, applied_revision }),
            obstacle: self.is_blocked.then(String::new),
            ..Source::default()
        });
        match self.applied {
            Some(_) => Sources { set_aside: status, ..Sources::default() },
            None => Sources { snapshot: status, ..Sources::default() },
        }
    }
}

/// The hazards are to restore such a copy, and to go on from a staler one. Nor may one that has surely lost hold anybody up.
pub fn search() -> Verdict {
    for copies in (1..=3).flat_map(|count| sequences(&Copy::all(), count)) {
        let reset = ResetRequest::default();
        let report_of = |at: usize| {
            report(at, Some(&reset), Some(Leftovers { sources: copies[at].sources(at), ..Leftovers::default() }))
        };
        let peers = (1..copies.len()).map(|at| peer(at, Answer::Waiting(Box::new(report_of(at))))).collect();
        let plan = decide(&observation(report_of(0), Contents::Empty, peers));
        let end = copies.iter().map(|copy| copy.end).max();
        if let Reason::FounderChosen { election } = &plan.reason {
            let winner = copies[election.source.as_ref().unwrap().label.parse::<usize>().unwrap()];
            demand!(!winner.is_blocked && Some(winner.end) == end, "{winner:?} is restored, among {copies:?}");
        } else {
            let beats_every_blocked_one = |log: &Copy| copies.iter().all(|one| !one.is_blocked || one.end < log.end);
            let has_sure_winner = copies.iter().any(|copy| copy.applied.is_some() && beats_every_blocked_one(copy));
            let is_best_blocked = copies.iter().any(|copy| copy.is_blocked && Some(copy.end) == end);
            demand!(plan.action == Action::Wait && (is_best_blocked || !has_sure_winner), "{copies:?} is awaited");
        }
    }
    Ok(())
}
