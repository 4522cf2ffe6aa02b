//! One line on a terminal that shows how far a transfer is.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::human_size;
use crate::backup::Progress;

/// `None` where standard error is a log.
pub fn on_terminal(verb: &'static str) -> Option<Progress> {
    let shown = AtomicU64::new(u64::MAX);
    let show = move |done: u64, total: u64| {
        let percent = done.saturating_mul(100).checked_div(total).unwrap_or(100);
        let last_shown = shown.swap(percent, Ordering::Relaxed);
        match percent {
            _ if percent == last_shown => {}
            100.. => eprint!("\r\x1b[K"),
            _ => eprint!("\r\x1b[K{verb} {} of {} ({percent}%)", human_size(done), human_size(total)),
        }
    };
    std::io::stderr().is_terminal().then(|| Arc::new(show) as Progress)
}
