//! Keeps a loop from logging the same line in every round.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
const LINES_REMEMBERED: usize = 16;

/// Lets a state be logged once, and again now and then while it lasts. States that take turns count as lasting.
#[derive(Default)]
pub struct LogThrottle {
    recent: VecDeque<Logged>,
}

struct Logged {
    line: String,
    at: Instant,
}

impl LogThrottle {
    /// Says whether `line` is to be logged now, and if so remembers that it was.
    pub fn admit(&mut self, line: &str) -> bool {
        self.recent.retain(|logged| logged.at.elapsed() < REMINDER_INTERVAL);
        let is_due = self.recent.iter().all(|logged| logged.line != line);
        if is_due {
            self.recent.truncate(LINES_REMEMBERED);
            self.recent.push_front(Logged { line: line.to_owned(), at: Instant::now() });
        }
        is_due
    }

    pub fn warn(&mut self, line: impl AsRef<str>) {
        if self.admit(line.as_ref()) {
            tracing::warn!("{}", line.as_ref());
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn states_that_take_turns_are_logged_once_each() {
        let mut log = super::LogThrottle::default();
        assert_eq!(["a", "b", "a", "b", "c"].map(|line| log.admit(line)), [true, true, false, false, true]);
    }
}
