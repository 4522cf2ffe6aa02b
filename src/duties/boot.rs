//! From etcd's launch until its client port opens, which takes a quorum.

use std::convert::Infallible;
use std::time::Duration;

use tracing::warn;

use super::Run;
use crate::cluster::{Asker, Failure};
use crate::decide::{Answer, Identity};
use crate::logging::Repeats;
use crate::pace::Pace;

/// A port that is not stalled opens well within this of a snapshot's arrival.
const STALL: Duration = Duration::from_millis(150);
/// Longer than an ordinary election.
const FOREIGN_CHECK: Duration = Duration::from_secs(3);

pub async fn wal_in_place(run: &Run) -> Identity {
    let (volume, pace) = (&run.node.volume, Pace::default());
    loop {
        if let Some(identity) = volume.identity() {
            // A waiver that outlived its founding could allow a second one.
            volume.clear_reset_request().unwrap_or_else(|error| warn!("{error:#}"));
            return identity;
        }
        pace.pause().await;
    }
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
    let (pace, (snapshot_before, db_before)) = (Pace::up_to(Duration::from_millis(200)), &run.snapshot_mark);
    loop {
        let (snapshot, db) = run.node.volume.raft_snapshot_mark();
        if snapshot.is_some() && snapshot != *snapshot_before && db != *db_before {
            tokio::time::sleep(STALL).await;
            return "it took a snapshot from the leader, and would keep its client port closed for 7 s";
        }
        pace.pause().await;
    }
}

/// Among members of another cluster, etcd runs for ever and never gets a leader.
pub async fn report_foreign_peers(run: &Run, identity: Identity) -> Infallible {
    let mut log = Repeats::default();
    loop {
        tokio::time::sleep(FOREIGN_CHECK).await;
        let peers = run.node.dialer.survey(run.node.known_members(), &Asker::default()).await;
        let states = peers.iter().filter_map(|peer| match &peer.answer {
            Answer::Running(view) if view.cluster_id == identity.cluster_id => None,
            Answer::Running(view) => Some(format!(
                "{} belongs to another cluster, {:x} (to join that one, move this member's data away)",
                peer.name, view.cluster_id
            )),
            Answer::Waiting(room) if room.empty => Some(format!("{} has no data", peer.name)),
            Answer::Waiting(_) => Some(format!("{} runs no etcd", peer.name)),
            Answer::Silent(why) => Some(format!("no answer from {} ({why})", peer.name)),
        });
        let states: Vec<_> = states.collect();
        if !states.is_empty() {
            log.warn(format!("etcd has no quorum in cluster {:x} yet: {}", identity.cluster_id, states.join("; ")));
        }
    }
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
