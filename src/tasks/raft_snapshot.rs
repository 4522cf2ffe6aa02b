//! A raft snapshot that etcd takes from its leader: how far it has come, and whether a restart would then save time.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use super::{Restart, TaskContext};
use crate::config::Options;
use crate::etcd::SnapshotStage;
use crate::util::backoff::Backoff;
use crate::util::progress::Work;

const ARRIVAL_POLL_INTERVAL: Duration = Duration::from_millis(200);
const TRANSFER_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A port that is not stalled opens well within this of a snapshot's load.
const STALL_GRACE: Duration = Duration::from_millis(150);
/// A restart costs a stop and a load, and each of those takes less than the run has so far.
const RESTART_COST_FACTOR: u32 = 3;
/// The files show only that a load has begun. A db of this size is loaded within the grace.
const SMALL_DB_BYTES: u64 = 8 << 20;

/// Returns if etcd is stalled, and a restart is surely quicker than the wait.
///
/// A raft snapshot swallows the member's announcement, and etcd keeps its client port closed until that times out. After
/// a restart it announces itself at once. The restart brings no second snapshot, as a leader keeps its log for 30 s after
/// it has sent one.
pub async fn stall_worth_a_restart(shared: &TaskContext) {
    let time_left = (announcement_timeout(&shared.context.settings.options) / RESTART_COST_FACTOR)
        .saturating_sub(shared.launched_at.elapsed());
    let stall = async {
        tokio::select! {
            () = shared.etcd.events.snapshot_reaches(SnapshotStage::Applied) => {}
            () = small_snapshot_arrived_unheard(shared) => {}
        }
        sleep(STALL_GRACE).await;
    };
    tokio::select! {
        biased;
        () = sleep(time_left) => std::future::pending().await,
        () = stall => {}
    }
}

/// etcd's own timeout for a request.
fn announcement_timeout(options: &Options) -> Duration {
    Duration::from_secs(5) + 2 * Duration::from_millis(options.number("election-timeout").unwrap_or(1000))
}

async fn small_snapshot_arrived_unheard(shared: &TaskContext) {
    let backoff = Backoff::up_to(ARRIVAL_POLL_INTERVAL);
    while !shared.etcd.events.are_delivered() {
        let mark = shared.context.on_volume(|volume| volume.data_dir.raft_snapshot_mark()).await;
        if mark.shows_transfer_since(&shared.before.snapshot_mark) && mark.db_bytes <= SMALL_DB_BYTES {
            return;
        }
        backoff.wait().await;
    }
    std::future::pending().await
}

pub async fn show_progress(shared: &TaskContext) -> Option<Restart> {
    tokio::select! {
        never = show_transfers(shared) => match never {},
        never = show_loads(shared) => match never {},
    }
}

async fn show_transfers(shared: &TaskContext) -> Infallible {
    let events = &shared.etcd.events;
    loop {
        // A member that serves is not polled, so that idling costs nothing.
        if shared.client_port_open.initialized() || events.are_delivered() {
            events.snapshot_reaches(SnapshotStage::Receiving).await;
        }
        sleep(TRANSFER_POLL_INTERVAL).await;
        let Some(bytes) = received_bytes(shared).await else {
            // etcd's log does not always tell that a transfer has failed.
            events.forget_transfer();
            continue;
        };
        let work = Work::begin("Receiving the leader's raft snapshot", None);
        work.advance_to(bytes);
        let learn_size = async {
            if let Some(bytes) = voters_db_bytes(shared).await {
                work.expect(bytes);
            }
            std::future::pending().await
        };
        let follow = async {
            while let Some(bytes) = received_bytes(shared).await {
                work.advance_to(bytes);
                sleep(TRANSFER_POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            () = learn_size => {}
            () = follow => {}
        }
    }
}

async fn received_bytes(shared: &TaskContext) -> Option<u64> {
    let before = shared.before.snapshot_mark.clone();
    shared.context.on_volume(move |volume| volume.data_dir.bytes_received_since(&before)).await
}

/// The voters' dbs are of much the same size. A founder that hides from clients does not tell.
async fn voters_db_bytes(shared: &TaskContext) -> Option<u64> {
    let voter = shared.context.connector.voter_among(&shared.etcd.member_list().await.ok()?).await.ok()?;
    Some(voter.client.status().await.ok()?.db_bytes.unsigned_abs())
}

async fn show_loads(shared: &TaskContext) -> Infallible {
    loop {
        shared.etcd.events.snapshot_reaches(SnapshotStage::Applying).await;
        let _work = Work::begin("Loading the leader's raft snapshot", None);
        shared.etcd.events.snapshot_leaves(SnapshotStage::Applying).await;
    }
}
