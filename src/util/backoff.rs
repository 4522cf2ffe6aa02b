//! How often to poll something that sends no event.

use std::cell::Cell;
use std::time::{Duration, Instant};

const MIN_DELAY: Duration = Duration::from_millis(10);
/// A poll comes late by at most the time since the last change, divided by this.
const LATENESS_DIVISOR: u32 = 20;
/// A poll that takes TLS handshakes, on a busy machine, must leave the CPU to etcd. So the delay is at least this many
/// times what the poll took, up to `MAX_REST`.
const REST_PER_WORK: u32 = 4;
const MAX_REST: Duration = Duration::from_millis(250);

/// Polls quickly just after a change, when the next one is likely, and more slowly as nothing happens.
pub struct Backoff {
    changed_at: Instant,
    woke_at: Cell<Instant>,
    max_delay: Duration,
}

impl Backoff {
    pub fn up_to(max_delay: Duration) -> Self {
        Self { changed_at: Instant::now(), woke_at: Cell::new(Instant::now()), max_delay }
    }

    pub fn reset(&mut self) {
        self.changed_at = Instant::now();
    }

    /// The time since the last reset.
    pub fn elapsed(&self) -> Duration {
        self.changed_at.elapsed()
    }

    pub async fn wait(&self) {
        let rest = (self.woke_at.get().elapsed() * REST_PER_WORK).min(MAX_REST);
        // A wait that an event cuts short must not count as work.
        self.woke_at.set(Instant::now() + MAX_REST);
        tokio::time::sleep((self.elapsed() / LATENESS_DIVISOR).max(rest).clamp(MIN_DELAY, self.max_delay)).await;
        self.woke_at.set(Instant::now());
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(Duration::from_secs(1))
    }
}
