//! How often to look at something that sends no event.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(10);
/// A look comes at most a twentieth of the wait late.
const SHARE: u32 = 20;

/// Quick just after a change, when the next one is likely, and slower as nothing happens.
pub struct Pace {
    changed: Instant,
    longest: Duration,
}

impl Pace {
    pub fn up_to(longest: Duration) -> Self {
        Self { changed: Instant::now(), longest }
    }

    pub fn reset(&mut self) {
        self.changed = Instant::now();
    }

    pub fn unchanged_for(&self) -> Duration {
        self.changed.elapsed()
    }

    pub async fn pause(&self) {
        tokio::time::sleep((self.unchanged_for() / SHARE).clamp(SHORTEST, self.longest)).await;
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self::up_to(Duration::from_secs(1))
    }
}
