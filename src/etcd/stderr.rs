//! Passes etcd's standard error on, and reads events and the cause of its death from it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::oneshot;

use super::log_events::{self, LogEventSender, LogEvents};
use super::log_lines::FatalMessage;

/// A longer line is passed on in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// A wrapper's orphan can hold the pipe open after etcd has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
const STACK_BYTES: usize = 128 << 10;

pub struct StderrForwarder {
    pub events: LogEvents,
    first_fatal: Arc<OnceLock<FatalMessage>>,
    drained: oneshot::Receiver<()>,
}

impl StderrForwarder {
    /// `command` must be dropped once it is spawned, as it holds the pipe's other end.
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stderr(writer);
        let (event_sender, events) = log_events::channel();
        let (drained_sender, drained) = oneshot::channel();
        let forwarder = Self { events, first_fatal: Arc::default(), drained };
        let first_fatal = forwarder.first_fatal.clone();
        // A thread does this, so that a log that blocks holds up etcd alone, as it would with no init.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            forward(reader, &first_fatal, &event_sender);
            let _nobody_may_wait = drained_sender.send(());
        })?;
        Ok(forwarder)
    }

    /// Waits for the last lines to be passed on.
    pub async fn fatal_message(self) -> FatalMessage {
        let _may_never_drain = tokio::time::timeout(DRAIN_TIMEOUT, self.drained).await;
        self.first_fatal.get().cloned().unwrap_or_default()
    }
}

fn forward(reader: PipeReader, first_fatal: &OnceLock<FatalMessage>, events: &LogEventSender) {
    let mut reader = BufReader::new(reader);
    let mut line = Vec::new();
    // A descriptor of its own bypasses the init's lock on standard error, which a blocked write would hold.
    let mut log = io::stderr().as_fd().try_clone_to_owned().map(File::from);
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if let Ok(log) = &mut log {
            let _etcd_outlives_its_log = log.write_all(&line);
        }
        events.on_line(&line);
        if let Some(message) = FatalMessage::in_line(&line) {
            let _the_first_stays = first_fatal.set(message);
        }
        line.clear();
    }
}
