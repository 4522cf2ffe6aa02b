//! Makes a member unready once `preupgrade` has retired it, so that no Service sends it clients by the time it is removed.

use std::time::Duration;

use super::{Restart, TaskContext};

const INTERVAL: Duration = Duration::from_secs(2);

pub async fn watch(shared: &TaskContext) -> Option<Restart> {
    let settings = &shared.context.settings;
    if settings.init.drain_time.is_zero() {
        return None;
    }
    shared.once_serving_as_voter().await;
    loop {
        let is_retired = async { shared.etcd.client().await?.is_retired(&settings.name).await };
        if let Ok(is_retired) = is_retired.await {
            shared.etcd.is_retired.set(is_retired);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
