//! Sends this member's marks through raft. It runs beside the shipping, which waits for no mark for long.

use std::convert::Infallible;

use tokio::sync::{mpsc, oneshot};
use tracing::warn;

use super::Shipper;
use crate::etcd::{EtcdError, Mark, Receipt};
use crate::util::clock;

pub enum Errand {
    /// The sender is dropped once the checkpoint is in the log, or has failed.
    Checkpoint(oneshot::Sender<()>),
    Receipt(Receipt),
}

pub async fn send(shipper: &Shipper, mut errands: mpsc::Receiver<Errand>) -> Infallible {
    let mut is_refused = false;
    while let Some(errand) = errands.recv().await {
        let (receipt, _waiter) = match errand {
            Errand::Checkpoint(waiter) => (None, Some(waiter)),
            Errand::Receipt(receipt) => (Some(receipt), None),
        };
        let Ok(client) = shipper.etcd.client().await else { continue };
        let mark = Mark { time: clock::now_ms(), member_id: shipper.member_id, receipt };
        let revision = client.mark(&mark).await;
        let was_refused = std::mem::replace(&mut is_refused, revision.as_ref().is_err_and(EtcdError::is_bad_password));
        match revision {
            Ok(revision) if mark.receipt.is_none() => shipper.note_checkpoint(&mark, revision).await,
            Err(error) if is_refused => {
                if !was_refused {
                    warn!("The log is shipped with no checkpoints, so a restore from it is unverified: {error}");
                }
                client.mark_without_login(&mark).await;
            }
            _ => {}
        }
    }
    std::future::pending().await
}
