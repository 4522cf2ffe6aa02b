//! From etcd's launch until its client port opens, which takes a quorum.

use std::convert::Infallible;
use std::time::Duration;

use tracing::warn;

use super::Run;
use crate::cluster::Failure;
use crate::decide::Identity;
use crate::logging::Repeats;
use crate::pace::Pace;

/// A port that is not stalled opens well within this of a snapshot's arrival.
const STALL: Duration = Duration::from_millis(150);

pub async fn wal_in_place(run: &Run) -> Identity {
    let (volume, pace) = (&run.node.volume, Pace::default());
    loop {
        if let Some(identity) = volume.identity() {
            // A waiver that outlived its founding could allow a second one.
            if matches!(volume.reset_request(), Ok(None)) {
                volume.clear_reset_request().unwrap_or_else(|error| warn!("{error:#}"));
            }
            return identity;
        }
        pace.pause().await;
    }
}

/// From its first answer on, an etcd that does not respond is not live.
pub async fn note_loading(run: &Run) -> Infallible {
    let pace = Pace::default();
    while run.etcd.view().await.is_err() {
        pace.pause().await;
    }
    std::future::pending().await
}

/// Until it opens, etcd accepts a call and holds it, so the answer is the event.
pub async fn client_port_open(run: &Run) {
    let (pace, mut log) = (Pace::default(), Repeats::default());
    loop {
        match async { run.api().await?.read_through_quorum().await }.await {
            Ok(_) | Err(Failure::Refused(_)) => return,
            Err(Failure::Unreachable(why)) if why.starts_with("TLS") => {
                log.warn(format!("Cannot reach this member's own etcd: {why}"))
            }
            Err(_) => {}
        }
        pace.pause().await;
    }
}

/// A raft snapshot swallows the member's announcement, and etcd keeps its client port closed for
/// the 7 s until that times out. After a restart it announces itself at once.
pub async fn stalled_by_snapshot(run: &Run) -> &'static str {
    let (pace, (snapshot_before, db_before)) = (Pace::up_to(Duration::from_millis(200)), &run.before.snapshot_mark);
    loop {
        let (snapshot, db) = run.node.volume.raft_snapshot_mark();
        if snapshot.is_some() && snapshot != *snapshot_before && db != *db_before {
            tokio::time::sleep(STALL).await;
            return "it took a snapshot from the leader, and would keep its client port closed for 7 s";
        }
        pace.pause().await;
    }
}

/// etcd repairs its log before it takes part in raft, so the sooner this is seen the better.
pub async fn log_was_cut(run: &Run) -> &'static str {
    let pace = Pace::default();
    loop {
        pace.pause().await;
        if let Some(why) = judge_repairs(run) {
            return why;
        }
    }
}

pub fn judge_repairs(run: &Run) -> Option<&'static str> {
    let volume = &run.node.volume;
    let damage = volume.harmful_repair(&run.before.repairs, run.before.applied_index)?;
    volume.note_damage(&damage).inspect_err(|error| warn!("{damage}; {error:#}")).ok()?;
    Some("it has dropped a part of its log")
}

/// Records what the next start must know.
pub async fn settle(run: &Run) {
    let node = &run.node;
    let settled = async {
        node.volume.update_journal(|journal| journal.forced = node.settings.options.is_on("force-new-cluster"))?;
        let fingerprint = node.binary()?.fingerprint();
        let version = node.etcd_version().await?;
        match node.volume.known_version(&fingerprint) {
            Some(known) if known == version => Ok(()),
            _ => node.volume.remember_version(fingerprint, version),
        }
    };
    settled.await.unwrap_or_else(|error: anyhow::Error| warn!("{error:#}"));
}
