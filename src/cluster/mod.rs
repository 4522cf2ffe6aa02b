//! Talking to members: their waiting rooms, their peer ports and etcd's API.

mod api;
mod ask;
pub mod auth;
mod dns;
mod http;
mod listener;
mod lock;
mod maintenance;
pub mod membership;
mod own;
mod reach;
pub mod room;
mod survey;
pub mod tls;
pub mod transport;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use self::http::Http;
pub use api::Api;
pub use dns::resolves;
pub use listener::Listeners;
pub use lock::Lock;
pub use maintenance::{Alarm, AlarmKind, Standing};
pub use membership::Ledger;
pub use own::{OwnPort, SOCKET};
pub use survey::{Asker, unasked};

use crate::settings::Settings;

/// How long a peer has to answer before it counts as silent. Silence only ever means waiting.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// The settings and credentials for every call that this member makes.
#[derive(Clone)]
pub struct Dialer {
    settings: Arc<Settings>,
    /// One member's token works on all, even on learners, which cannot log anyone in.
    token: Arc<Mutex<Option<::http::HeaderValue>>>,
    seal: room::Seal,
}

impl Dialer {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { token: Arc::default(), seal: room::Seal::new(&settings), settings }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// No connection, or a broken one.
    Unreachable(String),
    /// Connected, but no answer in time.
    Timeout,
    /// etcd's own error.
    Refused(String),
}

impl Failure {
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(words))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) | Self::Refused(why) => f.write_str(why),
            Self::Timeout => f.write_str("no answer in time"),
        }
    }
}

impl std::error::Error for Failure {}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Failure::Timeout))
}
