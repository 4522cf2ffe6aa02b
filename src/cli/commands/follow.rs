//! Shows what the running init does about a reset, until this member serves again.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;

use super::{local_etcd, print};
use crate::context::Context;
use crate::health::control;
use crate::util::progress::Summary;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// A founding that lacks a member goes on without it after 20 s. What stands still for longer needs a person.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct InitStatus {
    mode: String,
    code: String,
    reason: String,
    ready: bool,
    work: Vec<Summary>,
}

/// The request is recorded whatever this sees, so it never fails for what the init does.
pub async fn follow_reset(context: &Context, old_cluster: Option<u64>) -> Result<()> {
    let (mut shown, mut moved_at) = (None::<InitStatus>, Instant::now());
    while moved_at.elapsed() < PATIENCE && context.volume.is_claimed() {
        tokio::time::sleep(POLL_INTERVAL).await;
        let answer = control::get(context, "/status", ANSWER_TIMEOUT).await;
        let Some(status) = answer.ok().and_then(|it| serde_json::from_str::<InitStatus>(&it.text).ok()) else {
            continue;
        };
        if status.ready && !context.volume.has_reset_request() {
            return print(&describe_end(context, old_cluster).await);
        }
        if shown.as_ref().is_none_or(|shown| shown.code != status.code) && !status.ready {
            print(&format!("  {}: {}", status.mode, status.reason))?;
            (shown, moved_at) = (Some(status), Instant::now());
        } else if let Some(work) = status.work.last().filter(|_| moved_at.elapsed() > PROGRESS_INTERVAL) {
            print(&format!("  {work}"))?;
            moved_at = Instant::now();
        }
    }
    print("It has not finished, and goes on by itself once it can; `etcd-init status` says what it waits for.")
}

async fn describe_end(context: &Context, old_cluster: Option<u64>) -> String {
    let cluster = context.volume.data_dir.identity().map(|own| own.cluster_id);
    if cluster == old_cluster {
        return "The cluster has regained its quorum, so the reset was dropped.".to_owned();
    }
    let revision = async { local_etcd(context).await?.status().await };
    let revision = revision.await.map(|status| format!(" at revision {}", status.revision)).unwrap_or_default();
    format!("Done. The new cluster, {:x}, serves{revision}.", cluster.unwrap_or_default())
}
