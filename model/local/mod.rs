//! Small exhaustive searches for the decisions that one member makes at one moment.
//!
//! Each goes through every case of a ground truth, derives what the member would observe there, and asks the product.
//! It then judges the answer by the ground truth, which the product never saw. Each also demands the action where it is
//! safe, so that a product which never acts would not pass.

pub mod ahead;
pub mod blocked_copy;
pub mod committed;
pub mod corruption;
pub mod credentials;
pub mod late_domain;
pub mod moved_learner;
pub mod namesakes;
pub mod old_reset;
pub mod replay;
pub mod replaying_peer;
pub mod retention;
pub mod shared_store;
pub mod shipped_log;
pub mod standby;
pub mod stray_db;
pub mod timelines;
pub mod undo;
pub mod upgrade;
pub mod url_update;

use crate::adapter::{name, peer_urls};
use crate::protocol::reset::ResetRequest;
use crate::protocol::{Answer, Contents, Journal, Leftovers, Observation, OwnAddress, OwnState, Pause, Peer};
use crate::protocol::{FormerAddress, PeerReport, Policy, VolumeState};

/// The error is the first case that goes wrong.
pub type Verdict = Result<(), String>;

/// Ends a search at a case that goes wrong.
macro_rules! demand {
    ($condition:expr, $($case:tt)+) => {
        if !$condition {
            return Err(format!($($case)+));
        }
    };
}
pub(crate) use demand;

pub const BOTH: [bool; 2] = [false, true];

/// Every sequence of `length` items, each of which is one of `choices`.
pub fn sequences<T: Clone>(choices: &[T], length: usize) -> Vec<Vec<T>> {
    let mut all = vec![Vec::new()];
    for _ in 0..length {
        let longer = |start: &Vec<T>, last: &T| [start.as_slice(), std::slice::from_ref(last)].concat();
        all = all.iter().flat_map(|start| choices.iter().map(move |last| longer(start, last))).collect();
    }
    all
}

/// The report of a member that has recovery off, and nothing in its journal.
pub fn report(at: usize, reset: Option<&ResetRequest>, leftovers: Option<Leftovers>) -> PeerReport {
    let own = OwnState {
        name: name(at),
        peer_urls: peer_urls(at),
        nonce: at.to_string(),
        endorses: None,
        recovery_is_on: false,
        pause: Pause::default(),
        journal: &Journal::default(),
        reset,
        leftovers,
    };
    own.report()
}

pub fn peer(at: usize, answer: Answer) -> Peer {
    Peer { name: name(at), urls: peer_urls(at), is_listed: true, answer, names: Vec::new() }
}

/// An observation with default settings, in which no cluster showed a quorum.
pub fn observation(me: PeerReport, contents: Contents, peers: Vec<Peer>) -> Observation {
    Observation {
        me,
        policy: Policy::default(),
        volume: VolumeState { contents, ..VolumeState::default() },
        exit: None,
        own_address: OwnAddress::Mine,
        former_address: FormerAddress::Unasked,
        peers,
        quorum: Err(String::new()),
    }
}
