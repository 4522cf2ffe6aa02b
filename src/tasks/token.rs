//! A founder records its token, by which an empty member can tell this cluster from its own.

use tracing::warn;

use super::{Restart, TaskContext};
use crate::etcd::token;
use crate::util::backoff::Backoff;
use crate::util::task::StopSignal;

pub async fn record(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let settings = &shared.context.settings;
    // The default tells no cluster from another, and is not worth a key among the user's.
    if settings.has_default_token() {
        return None;
    }
    let identity = shared.once_client_port_opens().await;
    let backoff = Backoff::default();
    loop {
        let record =
            async { shared.etcd.client().await?.record_token(identity.cluster_id, token::hash(settings)).await };
        match stop.finish(record).await {
            Err(error) if error.is_unanswered() => backoff.wait().await,
            // Restored data can refuse the write for good, with an alarm or another password.
            Err(error) => {
                warn!("Cannot record the cluster's token: {error}");
                return None;
            }
            Ok(()) => return None,
        }
    }
}
