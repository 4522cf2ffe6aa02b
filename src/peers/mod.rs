//! The peer ports of the roster: asking who is there, and answering while this member's etcd does not.

mod address;
mod ask;
mod domain;
mod hmac;
#[cfg(test)]
mod properties;
mod survey;
mod transfer;
pub mod vitals;
mod waiting_room;
mod wire;

use std::sync::Arc;

pub use self::survey::unasked;
pub use self::transfer::{DbOffers, Ticket};
pub use self::waiting_room::{WaitingRoom, answer_liveness_probes};

use self::hmac::ReportHmac;
use crate::config::Settings;
use crate::protocol::roster::ListedMember;
use crate::protocol::{Identity, PeerReport};

/// This member's settings and key, for all that it says or asks on peer ports.
#[derive(Clone)]
pub struct Peers {
    settings: Arc<Settings>,
    hmac: ReportHmac,
}

/// What a waiting room tells a caller.
#[derive(Clone, Debug)]
pub struct Announcement {
    pub report: PeerReport,
    /// Every member that it can name.
    pub members: Vec<ListedMember>,
}

/// What a caller says about itself.
#[derive(Clone, Debug, Default)]
pub struct Asker {
    /// Changes whenever a waiting peer should look at this member again.
    pub state: String,
    /// Set to learn whether this identity was removed.
    pub identity: Option<Identity>,
}

impl Peers {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { hmac: ReportHmac::new(&settings), settings }
    }
}
