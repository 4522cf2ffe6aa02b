//! From 3.6 on etcd does not log an alarm, so the tasks that its lines would wake are woken from here.

use std::time::Duration;

use super::{Restart, TaskContext};
use crate::etcd::capabilities;

/// etcd commits its db every 100 ms. A look reads three pages of it, and costs etcd nothing.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub async fn watch(shared: &TaskContext) -> Option<Restart> {
    shared.once_serving_as_voter().await;
    if shared.context.etcd_version().await.is_ok_and(capabilities::logs_alarms) {
        return None;
    }
    let mut known = Vec::new();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let Some(Ok(alarms)) = shared.etcd.glance_at_disk(|data_dir| data_dir.db()?.alarms()).await
            && alarms != known
        {
            known = alarms;
            shared.etcd.events.note_change();
        }
    }
}
