//! etcd has no event for a change of members, leader or alarms, but it logs each one. A line only says when to look:
//! what is seen then decides.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::log_lines::{LogEvent, SnapshotStage};

/// Gathers the lines of one change, and bounds what a flood of them costs.
const DEBOUNCE: Duration = Duration::from_millis(5);
/// etcd logs some changes before they show, so a line is followed by more looks, after these delays.
const RECHECK_DELAYS: [Duration; 3] =
    [Duration::from_millis(25), Duration::from_millis(200), Duration::from_millis(1600)];

#[derive(Clone)]
pub(super) struct LogEventSender {
    /// Changes at each event, and holds whether etcd's info lines arrive at all.
    are_delivered: watch::Sender<bool>,
    data_closed: Arc<Notify>,
    snapshot_stage: watch::Sender<Option<SnapshotStage>>,
}

#[derive(Clone)]
pub struct LogEvents {
    are_delivered: watch::Receiver<bool>,
    waker: watch::Sender<bool>,
    data_closed: Arc<Notify>,
    snapshot_stage: watch::Sender<Option<SnapshotStage>>,
    rechecks_left: &'static [Duration],
}

pub(super) fn channel() -> (LogEventSender, LogEvents) {
    let (sender, receiver) = watch::channel(false);
    let data_closed = Arc::<Notify>::default();
    let snapshot_stage = watch::Sender::default();
    let events = LogEvents {
        are_delivered: receiver,
        waker: sender.clone(),
        data_closed: data_closed.clone(),
        snapshot_stage: snapshot_stage.clone(),
        rechecks_left: &[],
    };
    (LogEventSender { are_delivered: sender, data_closed, snapshot_stage }, events)
}

impl LogEventSender {
    pub(super) fn on_line(&self, line: &[u8]) {
        match LogEvent::in_line(line) {
            Some(LogEvent::LeaderElected) => self.are_delivered.send_modify(|are_delivered| *are_delivered = true),
            Some(LogEvent::Changed) => self.are_delivered.send_modify(|_| {}),
            Some(LogEvent::DataClosed) => self.data_closed.notify_waiters(),
            Some(LogEvent::Snapshot(stage)) => _ = self.snapshot_stage.send_replace(Some(stage)),
            None => {}
        }
    }
}

impl LogEvents {
    /// At a higher log level, or in systemd's journal, they are not. Only frequent polling then shows a change soon.
    pub fn are_delivered(&self) -> bool {
        *self.are_delivered.borrow()
    }

    /// Only a line that comes during the wait counts.
    pub async fn data_closed(&self) {
        self.data_closed.notified().await;
    }

    /// Returns at once if the last line about a raft snapshot told of that stage.
    pub async fn snapshot_reaches(&self, stage: SnapshotStage) {
        // This holds a sender, so the wait cannot fail.
        let _ = self.snapshot_stage.subscribe().wait_for(|now| *now == Some(stage)).await;
    }

    pub async fn snapshot_leaves(&self, stage: SnapshotStage) {
        let _ = self.snapshot_stage.subscribe().wait_for(|now| *now != Some(stage)).await;
    }

    /// For a caller that has seen that nothing is being received.
    pub fn forget_transfer(&self) {
        self.snapshot_stage.send_if_modified(|stage| stage.take_if(|now| *now == SnapshotStage::Receiving).is_some());
    }

    /// Has the effect of a line, for a change that etcd does not log.
    pub fn note_change(&self) {
        self.waker.send_modify(|_| {});
    }

    /// Waits until it is worth looking again, at most for `limit`. Says whether a new line came.
    pub async fn wait(&mut self, limit: Duration) -> bool {
        let recheck_delay = self.rechecks_left.first().copied().filter(|delay| *delay <= limit);
        let has_line = timeout(recheck_delay.unwrap_or(limit), self.are_delivered.changed()).await.is_ok();
        if has_line {
            self.rechecks_left = &RECHECK_DELAYS;
            sleep(DEBOUNCE).await;
            self.are_delivered.mark_unchanged();
        } else if recheck_delay.is_some() {
            self.rechecks_left = &self.rechecks_left[1..];
        }
        has_line
    }
}
