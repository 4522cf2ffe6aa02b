//! Sends this member's marks through raft. It runs beside the shipping, which waits for no mark for long.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tracing::warn;

use super::Shipper;
use crate::etcd::{Mark, Receipt};
use crate::util::clock;

/// Each failed login costs etcd a bcrypt run and a log line.
const BAD_PASSWORD_DELAY: Duration = Duration::from_secs(60);

pub enum Errand {
    /// The sender is dropped once the checkpoint is in the log, or has failed.
    Checkpoint(oneshot::Sender<()>),
    Receipt(Receipt),
}

pub async fn send(shipper: &Shipper, mut errands: mpsc::Receiver<Errand>) -> Infallible {
    let mut refused_at = None::<Instant>;
    while let Some(errand) = errands.recv().await {
        let (receipt, _waiter) = match errand {
            Errand::Checkpoint(waiter) => (None, Some(waiter)),
            Errand::Receipt(receipt) => (Some(receipt), None),
        };
        let Ok(client) = shipper.etcd.client().await else { continue };
        let mark = Mark { time: clock::now_ms(), member_id: shipper.member_id, receipt };
        if refused_at.is_some_and(|at| at.elapsed() < BAD_PASSWORD_DELAY) {
            client.mark_without_login(&mark).await;
            continue;
        }
        match client.mark(&mark).await {
            Ok(revision) if mark.receipt.is_none() => shipper.note_checkpoint(&mark, revision).await,
            Err(error) if error.is_bad_password() => {
                warn!("The log is shipped with no checkpoints, so a restore from it is unverified: {error}");
                refused_at = Some(Instant::now());
            }
            _ => {}
        }
    }
    std::future::pending().await
}
