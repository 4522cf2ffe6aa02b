//! etcd has no event for a change of members, leader or alarms, but it logs each one. A line only
//! says when to look: what is seen then decides.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

/// Every etcd logs this at the info level before it serves.
const FIRST_LEADER: &str = "elected leader";
const TOPICS: [&str; 10] = [
    FIRST_LEADER,
    "changed leader",
    "lost leader",
    "added member",
    "removed member",
    "promote member",
    "TCP streaming connection",
    "alarm raised",
    "raised by peer",
    "finished scheduled compaction",
];
/// etcd logs this once raft has stopped, and its log and db are closed.
const DATA_IS_CLOSED: &str = "stopping serving peer traffic";
/// The message lies within this, in every format.
const HEAD_BYTES: usize = 256;
/// Gathers the lines of one change, and bounds what a flood of them costs.
const GATHERING: Duration = Duration::from_millis(5);
/// etcd logs some changes before they show, so more looks follow a line, ever more slowly.
const FIRST_ECHO: Duration = Duration::from_millis(25);
const ECHO_GROWTH: u32 = 8;

pub(super) struct Crier {
    /// Holds whether the log is heard: a higher level, or another output, leaves the init deaf.
    lines: watch::Sender<bool>,
    data_closed: Arc<Notify>,
}

#[derive(Clone)]
pub struct News {
    lines: watch::Receiver<bool>,
    data_closed: Arc<Notify>,
    echo: Duration,
}

pub(super) fn channel() -> (Crier, News) {
    let ((sender, lines), data_closed) = (watch::channel(false), Arc::<Notify>::default());
    (Crier { lines: sender, data_closed: data_closed.clone() }, News { lines, data_closed, echo: Duration::MAX })
}

impl Crier {
    pub(super) fn hear(&self, line: &[u8]) {
        let head = String::from_utf8_lossy(&line[..line.len().min(HEAD_BYTES)]);
        if TOPICS.iter().any(|topic| head.contains(topic)) {
            self.lines.send_modify(|is_heard| *is_heard |= head.contains(FIRST_LEADER));
        } else if head.contains(DATA_IS_CLOSED) {
            self.data_closed.notify_waiters();
        }
    }
}

impl News {
    /// If not, only looking often shows a change soon.
    pub fn is_heard(&self) -> bool {
        *self.lines.borrow()
    }

    /// Only a line that comes during the wait counts.
    pub async fn data_closed(&self) {
        self.data_closed.notified().await;
    }

    /// Waits until it is worth looking again, at most for `limit`. `true` after a new line.
    pub async fn wait(&mut self, limit: Duration) -> bool {
        let line = async {
            if self.lines.changed().await.is_err() {
                std::future::pending().await
            }
        };
        let is_news = timeout(limit.min(self.echo), line).await.is_ok();
        if is_news {
            self.echo = FIRST_ECHO;
            sleep(GATHERING).await;
            self.lines.mark_unchanged();
        } else if self.echo <= limit {
            self.echo = if self.echo.as_secs() > 0 { Duration::MAX } else { self.echo * ECHO_GROWTH };
        }
        is_news
    }
}
