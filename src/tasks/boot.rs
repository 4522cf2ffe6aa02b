//! From etcd's launch until its client port opens, which takes a quorum.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Instant;

use anyhow::{Context as _, Result};
use tracing::warn;

use super::{Restart, TaskContext, raft_snapshot, reach, write_to_volume};
use crate::context::{Context, RunningEtcd};
use crate::etcd::EtcdError;
use crate::net::NetError;
use crate::protocol::upgrade::LastRun;
use crate::protocol::{Identity, Reason};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::progress::Work;
use crate::util::task::StopSignal;
use crate::volume::Volume;

enum BootEnd {
    ClientPortOpen,
    LogTruncated,
}

pub async fn watch(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    reach(&shared.identity, wal_in_place(&shared.context, stop).await);
    tokio::select! {
        end = until_open_or_truncated(shared, stop) => {
            if let BootEnd::LogTruncated = end {
                return Some(Restart(Reason::LogTruncated));
            }
        }
        () = raft_snapshot::stall_worth_a_restart(shared) => return Some(Restart(Reason::StalledBySnapshot)),
        never = note_loading(&shared.etcd) => match never {},
    }
    shared.last_progress.set(Instant::now());
    reach(&shared.client_port_open, ());
    None
}

async fn wal_in_place(context: &Context, stop: &StopSignal) -> Identity {
    let backoff = Backoff::default();
    loop {
        if let Some(identity) = context.on_volume(|volume| volume.data_dir.identity()).await {
            if let Err(error) = write_to_volume(context, stop, clear_ended_reset).await {
                warn!("{error:#}");
            }
            return identity;
        }
        backoff.wait().await;
    }
}

/// A request that this data has ended would be in force again if the data were ever set aside.
fn clear_ended_reset(volume: &Volume) -> Result<()> {
    if matches!(volume.reset_request(), Ok(None)) { volume.clear_reset_request() } else { Ok(()) }
}

/// From its first answer on, an etcd that does not respond is not live. So it is asked even while no probe asks.
async fn note_loading(etcd: &RunningEtcd) -> Infallible {
    let loading = Work::begin("Loading the db", None);
    let backoff = Backoff::default();
    while etcd.member_list().await.is_err() {
        backoff.wait().await;
    }
    drop(loading);
    std::future::pending().await
}

/// etcd repairs its log before it takes part in raft, so the sooner that is seen the better.
async fn until_open_or_truncated(shared: &TaskContext, stop: &StopSignal) -> BootEnd {
    let mut port_open = pin!(client_port_open(&shared.etcd));
    let backoff = Backoff::default();
    loop {
        let is_open = tokio::select! {
            () = &mut port_open => true,
            () = backoff.wait() => false,
        };
        if note_harmful_repair(shared, stop).await {
            return BootEnd::LogTruncated;
        }
        if is_open {
            return BootEnd::ClientPortOpen;
        }
    }
}

/// Until the port opens, etcd accepts a call and holds it, so any answer is the event.
async fn client_port_open(etcd: &RunningEtcd) {
    let backoff = Backoff::default();
    let mut log = LogThrottle::default();
    loop {
        match etcd.read_through_quorum().await {
            Err(EtcdError::Net(error @ (NetError::Tls(_) | NetError::CertificateRefused(_)))) => {
                log.warn(format!("Cannot reach this member's own etcd: {error}"));
            }
            Err(EtcdError::Net(_)) => {}
            _ => return,
        }
        backoff.wait().await;
    }
}

/// Says whether there was one, and it is noted. Without the note, a restart would only run on the same data.
async fn note_harmful_repair(shared: &TaskContext, stop: &StopSignal) -> bool {
    let before = shared.before.clone();
    let found = shared.context.on_volume(move |volume| before.harmful_repair(&volume.data_dir)).await;
    let Some(damage) = found else { return false };
    let note = move |volume: &Volume| volume.note_damage(&damage).context(damage);
    let noted = write_to_volume(&shared.context, stop, note).await;
    noted.inspect_err(|error| warn!("{error:#}")).is_ok()
}

/// Records what the next start must know of this one.
pub async fn remember_start(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    shared.once_client_port_opens().await;
    if let Err(error) = record_start(&shared.context, stop).await {
        warn!("{error:#}");
    }
    None
}

async fn record_start(context: &Context, stop: &StopSignal) -> Result<()> {
    let force_is_set = context.settings.options.is_on("force-new-cluster");
    let note_serving = move |volume: &Volume| volume.update_journal(|journal| journal.after_serving(force_is_set));
    write_to_volume(context, stop, note_serving).await?;
    let fingerprint = context.binary()?.fingerprint();
    let run = LastRun { version: context.etcd_version().await?, has_served: true };
    write_to_volume(context, stop, move |volume| volume.remember_run(fingerprint, run)).await
}
