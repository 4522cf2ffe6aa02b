//! Says why a member is not ready, whatever the cause, so that none is ever stuck in silence.

use std::time::Duration;

use tracing::warn;

use super::{Health, Probe};
use crate::net::ANSWER_TIMEOUT;
use crate::protocol::Reason;

const INTERVAL: Duration = Duration::from_secs(15);
/// With the probes' own time, the line comes within a minute.
const FAILURES_PER_LINE: u32 = 3;

/// While no etcd runs, the start loop logs what it awaits.
pub(super) async fn report(health: &Health) {
    let mut failures = 0;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let verdict = Probe::Ready.assess(health, ANSWER_TIMEOUT).await;
        let Err(cause) = verdict else {
            failures = 0;
            continue;
        };
        failures += 1;
        if failures >= FAILURES_PER_LINE && health.context.status.etcd().is_some() {
            let reason = Reason::NotReady { cause };
            warn!(code = reason.code(), "Waiting: {reason}");
            failures = 0;
        }
    }
}
