//! How often to look at something that sends no event.

use std::cell::Cell;
use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(10);
/// A look comes at most a twentieth of the wait late.
const SHARE: u32 = 20;
/// A look that takes TLS handshakes, on a busy machine, must leave the CPU to etcd.
const REST_PER_WORK: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// Quick just after a change, when the next one is likely, and slower as nothing happens.
pub struct Pace {
    changed: Instant,
    woke: Cell<Instant>,
    longest: Duration,
}

impl Pace {
    pub fn up_to(longest: Duration) -> Self {
        Self { changed: Instant::now(), woke: Cell::new(Instant::now()), longest }
    }

    pub fn reset(&mut self) {
        self.changed = Instant::now();
    }

    pub fn unchanged_for(&self) -> Duration {
        self.changed.elapsed()
    }

    pub async fn pause(&self) {
        // A pause that is cut short by an event must not count as work.
        let rest = (self.woke.replace(Instant::now() + LONGEST_REST).elapsed() * REST_PER_WORK).min(LONGEST_REST);
        tokio::time::sleep((self.unchanged_for() / SHARE).max(rest).clamp(SHORTEST, self.longest)).await;
        self.woke.set(Instant::now());
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self::up_to(Duration::from_secs(1))
    }
}
