//! One line on a terminal that shows how far a transfer is.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::backup::OnProgress;
use crate::util::progress::{Progress, Summary};

/// `None` where standard error is a log. `verb` stands for the work's full name, which may not fit in a line.
pub fn on_terminal(verb: &'static str) -> Option<OnProgress> {
    let shown = AtomicU64::new(u64::MAX);
    let show = move |progress: &Progress| {
        let percent = progress.bytes_done.saturating_mul(100).checked_div(progress.bytes_total.unwrap_or(0));
        // The line changes with each percent, and each second.
        let state =
            percent.filter(|percent| *percent < 100).map(|percent| percent + progress.began.elapsed().as_secs());
        if shown.swap(state.unwrap_or(u64::MAX), Ordering::Relaxed) != state.unwrap_or(u64::MAX) {
            let line = state.map(|_| Summary { what: verb.to_owned(), ..progress.summary() }.to_string());
            eprint!("\r\x1b[K{}", line.unwrap_or_default());
        }
    };
    std::io::stderr().is_terminal().then(|| Arc::new(show) as OnProgress)
}
