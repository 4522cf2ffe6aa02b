//! `Source::supersedes` and `freshest`, over every set of up to three copies that a short raft history can leave.

mod histories;

use histories::{Candidate, Oddity};

use crate::local::{Verdict, demand, observation, peer, report};
use crate::protocol::segments::{self, Link, Segment};
use crate::protocol::{Action, Answer, Contents, Leftovers, PeerReport, Source, SourceStatus, Sources};
use crate::protocol::{decide, freshest};

#[test]
fn supersedes_has_no_cycle() {
    assert_eq!(search_cycles(None), Ok(()));
}

#[test]
fn the_winner_holds_every_acknowledged_write_in_any_order() {
    assert_eq!(search_winners(None), Ok(()));
}

#[test]
fn every_member_endorses_the_same_founder() {
    let mut rosters = 0;
    // Each roster costs six whole decisions, so this takes the histories of up to three entries.
    for copies in histories::all(None).iter().take(7) {
        for held in triples(copies) {
            let reports: Vec<_> = held.iter().enumerate().map(|(at, copy)| report_of(at, &copy.source)).collect();
            let founders = ORDERS.map(|order| endorsed_by_first(&reports, order));
            assert!(founders.iter().all(|founder| *founder == founders[0]), "{founders:?} for {held:?}");
            rosters += 1;
        }
    }
    println!("{rosters} rosters");
}

/// KNOWN GAP. A log with no db shares no id with a snapshot that has only members' ids, so it takes its own cluster's
/// snapshot for a stranger's, and beats it however old it is.
#[test]
fn known_gap_a_log_without_its_db_beats_a_fresher_snapshot() {
    println!("{}", search_winners(Some(Oddity::LogWithoutDb)).unwrap_err());
    println!("{}", search_cycles(Some(Oddity::LogWithoutDb)).unwrap_err());
}

/// KNOWN GAP. With no term to go by, revisions decide, and a tail that was never committed has more of them.
#[test]
fn known_gap_a_tail_beats_a_snapshot_of_unknown_term() {
    println!("{}", search_winners(Some(Oddity::UnknownTerm)).unwrap_err());
    assert_eq!(search_cycles(Some(Oddity::UnknownTerm)), Ok(()));
}

/// KNOWN GAP, which no ranking can close. A later leader commits an old term's write, and every copy with that leader's
/// own entries is lost. Nothing that is left shows that the write was committed. This is figure 8 of the raft paper.
#[test]
fn known_gap_an_overtaken_leaders_log_beats_a_write_that_was_committed_later() {
    println!("{}", search_winners(Some(Oddity::OvertakenLeader)).unwrap_err());
    assert_eq!(search_cycles(Some(Oddity::OvertakenLeader)), Ok(()));
}

const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

/// With repeats, so that single copies and pairs are among them.
fn triples(copies: &[Candidate]) -> Vec<[&Candidate; 3]> {
    let mut triples = Vec::new();
    for first in 0..copies.len() {
        for second in first..copies.len() {
            triples.extend(copies[second..].iter().map(|third| [&copies[first], &copies[second], third]));
        }
    }
    triples
}

/// A cycle of any length. Copies that nothing supersedes are taken away until none is left, or only those behind a
/// cycle.
fn search_cycles(oddity: Option<Oddity>) -> Verdict {
    for copies in histories::all(oddity) {
        let mut left: Vec<_> = copies.iter().map(|copy| &copy.source).collect();
        while let Some(top) = left.iter().position(|one| !left.iter().any(|other| other.supersedes(one))) {
            left.remove(top);
        }
        demand!(left.is_empty(), "each of these is superseded by another: {left:?}");
    }
    Ok(())
}

fn search_winners(oddity: Option<Oddity>) -> Verdict {
    let mut sets = 0;
    for copies in histories::all(oddity) {
        for held in triples(&copies).into_iter().filter(can_tell_strangers) {
            for order in ORDERS {
                let ordered = order.map(|place| held[place]);
                let best = freshest(ordered.iter().map(|copy| &copy.source)).ok_or("there is no winner")?;
                let winner = ordered[best];
                for loser in held {
                    demand!(loser.writes.is_subset_of(winner.writes), "{winner:?} beats {loser:?}");
                }
                demand!(!winner.is_strangers, "a stranger's snapshot wins among {held:?}");
            }
            sets += 1;
        }
    }
    println!("{sets} sets of copies");
    Ok(())
}

/// A base and its log are a log with no tail. Whether they are replayed, or only the base competes, the winner must hold
/// all that they do, beside any two survivors.
pub fn search_shipped_logs() -> Verdict {
    let mut was_spared = false;
    for copies in histories::all(None).iter().take(15) {
        let logs: Vec<_> = copies.iter().filter(|copy| copy.source.log.is_some()).collect();
        let base = &copies[0];
        let is_committed = |copy: &&&Candidate| {
            copies.iter().any(|snapshot| {
                let place =
                    |copy: &Candidate| (copy.source.term, copy.source.history.revision, copy.source.history.generation);
                snapshot.source.log.is_none() && place(snapshot) == place(copy)
            }) && !copy.source.is_suspect
        };
        for &shipped in logs.iter().filter(is_committed) {
            let log = shipped.source.log.unwrap();
            let end = Segment {
                last: log.last_index,
                link: Link { term: shipped.source.term, request_id: 0 },
                ..Segment::default()
            };
            for survivors in logs.iter().flat_map(|first| logs.iter().map(move |second| [*first, *second])) {
                let is_needed = segments::is_needed(log.cluster_id, &end, survivors.iter().map(|copy| &copy.source));
                let held = [survivors[0], survivors[1], if is_needed { shipped } else { base }];
                let winner = held[freshest(held.iter().map(|copy| &copy.source)).ok_or("there is no winner")?];
                demand!(
                    shipped.writes.is_subset_of(winner.writes),
                    "{winner:?} takes the place of the shipped {shipped:?}"
                );
                was_spared |= !is_needed;
            }
        }
    }
    demand!(was_spared, "the log is always replayed");
    Ok(())
}

/// Only a sound survivor shows a snapshot to be a stranger's. With none, that is up to `ClusterHints`.
fn can_tell_strangers(held: &[&Candidate; 3]) -> bool {
    let has_survivor = held.iter().any(|copy| copy.source.log.is_some() && !copy.source.is_suspect);
    has_survivor || !held.iter().any(|copy| copy.is_strangers)
}

fn report_of(at: usize, source: &Source) -> PeerReport {
    let ready = SourceStatus::Ready(source.clone());
    let sources = if source.log.is_some() {
        Sources { set_aside: ready, ..Sources::default() }
    } else {
        Sources { snapshot: ready, ..Sources::default() }
    };
    PeerReport { wants_recovery: true, ..report(at, None, Some(Leftovers { sources, ..Leftovers::default() })) }
}

/// The nonce that the first member in `order` endorses, when it hears the others in that order.
fn endorsed_by_first(reports: &[PeerReport], order: [usize; 3]) -> String {
    let peers = order[1..].iter().map(|&at| peer(at, Answer::Waiting(Box::new(reports[at].clone())))).collect();
    match decide(&observation(reports[order[0]].clone(), Contents::Empty, peers)).action {
        Action::EndorseFounder(endorsement) => endorsement.founding,
        other => panic!("{other:?} is no endorsement"),
    }
}
