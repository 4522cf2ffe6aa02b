//! Log lines go to standard error, beside etcd's.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::settings::Own;

const REMINDER: Duration = Duration::from_secs(30);
const LINES_REMEMBERED: usize = 16;

pub fn init(own: &Own) {
    let level = if own.debug { Level::DEBUG } else { Level::INFO };
    // Libraries stay out: their debug lines can hold request headers.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("etcd_init", level));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match own.json_logs {
        true => registry.with(lines.json().flatten_event(true)).init(),
        false => registry.with(lines).init(),
    }
}

/// Lets a loop log a state once, and again now and then while it lasts. States that take turns
/// count as lasting.
#[derive(Default)]
pub struct Repeats(VecDeque<(String, Instant)>);

impl Repeats {
    pub fn is_due(&mut self, line: &str) -> bool {
        self.0.retain(|(_, at)| at.elapsed() < REMINDER);
        let is_due = self.0.iter().all(|(recent, _)| recent != line);
        if is_due {
            self.0.truncate(LINES_REMEMBERED);
            self.0.push_front((line.to_owned(), Instant::now()));
        }
        is_due
    }

    pub fn warn(&mut self, line: impl AsRef<str>) {
        if self.is_due(line.as_ref()) {
            tracing::warn!("{}", line.as_ref());
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn states_that_take_turns_are_logged_once_each() {
        let mut log = super::Repeats::default();
        assert_eq!(["a", "b", "a", "b", "c"].map(|line| log.is_due(line)), [true, true, false, false, true]);
    }
}
