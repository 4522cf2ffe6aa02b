//! Logs a wait in the tone that its length calls for.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::protocol::{Brief, Mode, Reason};
use crate::util::log_throttle::LogThrottle;

/// An ordinary start or replacement is over within this.
const ROUTINE_LIMIT: Duration = Duration::from_secs(10);
const LAST_RESORT_DELAY: Duration = Duration::from_secs(120);

/// Lives for as long as one wait, whose reason may change.
pub struct WaitLog {
    began: Instant,
    code: &'static str,
    code_since: Instant,
    lines: LogThrottle,
}

impl Default for WaitLog {
    fn default() -> Self {
        Self { began: Instant::now(), code: "", code_since: Instant::now(), lines: LogThrottle::default() }
    }
}

impl WaitLog {
    /// `error` is why the step that `reason` calls for has failed.
    pub fn log(&mut self, mode: Mode, reason: &Reason, error: Option<&anyhow::Error>) {
        if self.code != reason.code() {
            self.code = reason.code();
            self.code_since = Instant::now();
        }
        let is_routine = reason.is_routine() && self.began.elapsed() < ROUTINE_LIMIT;
        let mut line = if is_routine { Brief(reason).to_string() } else { reason.to_string() };
        if let Some(error) = error {
            line += &format!("; {error:#}");
        }
        if let Some(last_resort) = reason.last_resort().filter(|_| self.code_since.elapsed() > LAST_RESORT_DELAY) {
            line += &format!(". {last_resort}");
        }
        if !self.lines.admit(&line) {
            return;
        }
        if is_routine || mode != Mode::Wait {
            info!(mode = mode.name(), code = reason.code(), "Waiting: {line}");
        } else {
            warn!(mode = mode.name(), code = reason.code(), "Waiting: {line}");
        }
    }
}
