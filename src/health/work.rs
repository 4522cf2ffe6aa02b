//! Logs the progress of long work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tracing::info;

use crate::util::progress;

const FIRST_LINE_AFTER: Duration = Duration::from_secs(5);
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn report() {
    // Each piece of work is known by when it began.
    let mut next_lines = HashMap::new();
    loop {
        progress::until_any().await;
        tokio::time::sleep(POLL_INTERVAL).await;
        let all = progress::under_way();
        next_lines.retain(|began, _| all.iter().any(|work| work.began == *began));
        for work in all {
            let due = next_lines.entry(work.began).or_insert(work.began + FIRST_LINE_AFTER);
            if *due <= Instant::now() {
                *due = Instant::now() + LINE_INTERVAL;
                info!("{}", work.summary());
            }
        }
    }
}
