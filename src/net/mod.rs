//! Connections of every kind that the init makes or takes, with no knowledge of what they carry.

pub mod dns;
mod error;
mod http;
pub mod kubernetes;
mod server;
pub mod tls;
pub mod transport;

use std::time::Duration;

pub use self::error::NetError;
pub use self::http::{HttpConnection, Reply};
pub use self::server::{Listeners, bind_udp};

/// How long a peer has to answer before it counts as silent. Silence only ever means waiting.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Turns a call that takes longer than `limit` into `NetError::Timeout`.
pub async fn within<T, E: From<NetError>>(limit: Duration, call: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::time::timeout(limit, call).await.unwrap_or(Err(NetError::Timeout.into()))
}
