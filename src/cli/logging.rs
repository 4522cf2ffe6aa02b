//! Log lines go to standard error, beside etcd's.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::InitSettings;

pub fn init(settings: &InitSettings) {
    let level = if settings.debug { Level::DEBUG } else { Level::INFO };
    // Libraries stay out: their debug lines can hold request headers.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("etcd_init", level));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if settings.json_logs {
        registry.with(lines.json().flatten_event(true)).init();
    } else {
        registry.with(lines).init();
    }
}
