//! Log lines go to standard error, beside etcd's.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::prelude::*;

use crate::config::InitSettings;
use crate::util::log_queue;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// A command waits for its reader, as any program in a pipeline does.
    Direct,
    /// The running init never waits for its log.
    Queued,
}

/// The subscriber hands over each line in one call.
impl Write for Delivery {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match self {
            Self::Direct => io::stderr().write_all(line)?,
            Self::Queued => log_queue::STDERR.push(line),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The name tells the init's lines from etcd's. In JSON, `target` does.
struct TimeAndName;

impl FormatTime for TimeAndName {
    fn format_time(&self, line: &mut Writer<'_>) -> std::fmt::Result {
        SystemTime.format_time(line)?;
        line.write_str(" [etcd-init]")
    }
}

pub fn init(settings: &InitSettings, delivery: Delivery) {
    let level = if settings.debug { Level::DEBUG } else { Level::INFO };
    // Libraries stay out: their debug lines can hold request headers.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("etcd_init", level));
    let lines = tracing_subscriber::fmt::layer().with_writer(move || delivery).log_internal_errors(false);
    if settings.json_logs {
        registry.with(lines.json().flatten_event(true)).init();
    } else if delivery == Delivery::Queued {
        registry.with(lines.with_target(false).with_timer(TimeAndName)).init();
    } else {
        registry.with(lines.with_target(false)).init();
    }
    if delivery == Delivery::Queued {
        queue_panic_messages();
    }
}

fn queue_panic_messages() {
    std::panic::set_hook(Box::new(|panic| {
        let mut text = format!("thread '{}' {panic}\n", std::thread::current().name().unwrap_or("<unnamed>"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            text += &backtrace.to_string();
        }
        log_queue::STDERR.push(text.as_bytes());
    }));
}

/// Lets the queued lines leave when it is dropped, which a panic does too.
pub struct Flush;

impl Drop for Flush {
    fn drop(&mut self) {
        log_queue::flush();
    }
}
