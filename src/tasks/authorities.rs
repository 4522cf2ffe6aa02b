//! Restarts etcd once a trusted CA file has changed. etcd reads a certificate at each connection, but a CA only at a start.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Restart, TaskContext, turn};
use crate::config::{Report, Settings};
use crate::net::tls::{self, TrustedFiles};
use crate::protocol::Reason;
use crate::util::blocking::on_disk;
use crate::util::log_throttle::LogThrottle;

const INTERVAL: Duration = Duration::from_secs(1);
/// The members' files change within about this long of each other.
const WARNING_GRACE: Duration = Duration::from_secs(120);

pub async fn watch(shared: &TaskContext) -> Option<Restart> {
    let end_turn = async {
        shared.once_serving_as_voter().await;
        turn::end(shared).await;
        std::future::pending().await
    };
    tokio::select! {
        never = end_turn => never,
        () = until_restart_is_due(shared), if shared.etcd.trusted_files != TrustedFiles::default() => {
            Some(Restart(Reason::AuthorityChanged))
        }
    }
}

async fn until_restart_is_due(shared: &TaskContext) {
    let pending = &shared.context.status.credentials.pending_restart;
    let (mut changed_at, mut log) = (None, LogThrottle::default());
    loop {
        tokio::time::sleep(INTERVAL).await;
        let (settings, loaded) = (shared.context.settings.clone(), shared.etcd.trusted_files.clone());
        let Some(files) = on_disk(move || check_if_changed(&settings, &loaded)).await else {
            (changed_at, _) = (None, pending.take());
            continue;
        };
        let since = changed_at.unwrap_or_else(Instant::now);
        let turn = match files {
            Err(problem) => Err(format!("etcd could not start on the files as they are: {problem}")),
            // The certificates may be about to change too.
            Ok(()) if changed_at.is_none() => Err("it has only just changed".to_owned()),
            Ok(()) if !shared.etcd.has_loaded() => Err("etcd is loading its data".to_owned()),
            Ok(()) => turn::take(shared, since).await,
        };
        let Err(awaited) = turn else { return };
        if changed_at.replace(since).is_none() {
            info!("A trusted CA file has changed. etcd restarts in its turn, to read it");
        } else if since.elapsed() > WARNING_GRACE && log.admit(&awaited) {
            warn!("etcd has yet to restart for the changed CA file: {awaited}");
        }
        pending.replace(Some(awaited));
    }
}

/// `None` while the CAs are those that etcd has. An error says why etcd would not start.
fn check_if_changed(settings: &Settings, loaded: &TrustedFiles) -> Option<Result<(), String>> {
    if TrustedFiles::read(settings).is_ok_and(|files| files == *loaded) {
        return None;
    }
    let mut report = Report::default();
    tls::check(settings, &mut report);
    Some(report.errors.into_iter().next().map_or(Ok(()), Err))
}
