//! From etcd's launch until its client port opens, which takes a quorum.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::warn;

use super::{Restart, TaskContext, reach};
use crate::context::{Context, RunningEtcd};
use crate::etcd::EtcdError;
use crate::net::NetError;
use crate::protocol::{Identity, Reason};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::volume::Volume;

const SNAPSHOT_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A port that is not stalled opens well within this of a snapshot's arrival.
const STALL_GRACE: Duration = Duration::from_millis(150);

pub async fn watch(shared: &TaskContext) -> Option<Restart> {
    reach(&shared.identity, wal_in_place(&shared.context.volume).await);
    tokio::select! {
        () = client_port_open(&shared.etcd) => {}
        () = stalled_by_snapshot(shared) => return Some(Restart(Reason::StalledBySnapshot)),
        () = log_truncated(shared) => return Some(Restart(Reason::LogTruncated)),
        never = note_loading(&shared.etcd) => match never {},
    }
    if note_harmful_repair(shared) {
        return Some(Restart(Reason::LogTruncated));
    }
    shared.last_progress.set(Instant::now());
    reach(&shared.client_port_open, ());
    None
}

async fn wal_in_place(volume: &Volume) -> Identity {
    let backoff = Backoff::default();
    loop {
        if let Some(identity) = volume.data_dir.identity() {
            // A request that this data has ended would be in force again if the data were ever set aside.
            if matches!(volume.reset_request(), Ok(None))
                && let Err(error) = volume.clear_reset_request()
            {
                warn!("{error:#}");
            }
            return identity;
        }
        backoff.wait().await;
    }
}

/// From its first answer on, an etcd that does not respond is not live. So it is asked even while no probe asks.
async fn note_loading(etcd: &RunningEtcd) -> Infallible {
    let backoff = Backoff::default();
    while etcd.member_list().await.is_err() {
        backoff.wait().await;
    }
    std::future::pending().await
}

/// Until the port opens, etcd accepts a call and holds it, so any answer is the event.
async fn client_port_open(etcd: &RunningEtcd) {
    let backoff = Backoff::default();
    let mut log = LogThrottle::default();
    loop {
        match etcd.read_through_quorum().await {
            Err(EtcdError::Net(error @ NetError::Tls(_))) => {
                log.warn(format!("Cannot reach this member's own etcd: {error}"));
            }
            Err(EtcdError::Net(_)) => {}
            _ => return,
        }
        backoff.wait().await;
    }
}

/// A raft snapshot swallows the member's announcement, and etcd keeps its client port closed for the 7 s until that
/// times out. After a restart it announces itself at once.
async fn stalled_by_snapshot(shared: &TaskContext) {
    let backoff = Backoff::up_to(SNAPSHOT_POLL_INTERVAL);
    while !shared.context.volume.data_dir.raft_snapshot_mark().shows_transfer_since(&shared.before.snapshot_mark) {
        backoff.wait().await;
    }
    tokio::time::sleep(STALL_GRACE).await;
}

/// etcd repairs its log before it takes part in raft, so the sooner that is seen the better.
async fn log_truncated(shared: &TaskContext) {
    let backoff = Backoff::default();
    loop {
        backoff.wait().await;
        if note_harmful_repair(shared) {
            return;
        }
    }
}

/// Says whether there was one, and it is noted. Without the note, a restart would only run on the same data.
fn note_harmful_repair(shared: &TaskContext) -> bool {
    let volume = &shared.context.volume;
    let Some(damage) = shared.before.harmful_repair(&volume.data_dir) else { return false };
    let noted = volume.note_damage(&damage);
    if let Err(error) = &noted {
        warn!("{damage}; {error:#}");
    }
    noted.is_ok()
}

/// Records what the next start must know of this one.
pub async fn remember_start(shared: &TaskContext) -> Option<Restart> {
    shared.once_client_port_opens().await;
    if let Err(error) = record_start(&shared.context).await {
        warn!("{error:#}");
    }
    None
}

async fn record_start(context: &Context) -> Result<()> {
    let force_is_set = context.settings.options.is_on("force-new-cluster");
    context.volume.update_journal(|journal| journal.after_serving(force_is_set))?;
    let fingerprint = context.binary()?.fingerprint();
    let version = context.etcd_version().await?;
    if context.volume.known_version(&fingerprint) != Some(version) {
        context.volume.remember_version(fingerprint, version)?;
    }
    Ok(())
}
