//! Log lines go to standard error, beside etcd's.

use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::settings::Own;

const REMINDER: Duration = Duration::from_secs(30);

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

/// Lets a loop log a state once, and again now and then while it lasts.
#[derive(Default)]
pub struct Repeats(Option<(String, Instant)>);

impl Repeats {
    pub fn is_due(&mut self, line: &str) -> bool {
        let is_due = self.0.as_ref().is_none_or(|(last, at)| last != line || at.elapsed() >= REMINDER);
        if is_due {
            self.0 = Some((line.to_owned(), Instant::now()));
        }
        is_due
    }

    pub fn warn(&mut self, line: impl AsRef<str>) {
        if self.is_due(line.as_ref()) {
            tracing::warn!("{}", line.as_ref());
        }
    }
}
