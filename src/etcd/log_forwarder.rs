//! Passes etcd's log on, and reads events and the cause of its death from it.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::log_events::{self, LogEventSender, LogEvents};
use super::log_lines::FatalMessage;
use super::log_outputs::{self, Stdout};
use crate::config::Options;
use crate::util::log_queue::{LogQueue, STDERR, STDOUT};

/// A longer line is passed on in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// A wrapper's orphan can hold the pipe open after etcd has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
const STACK_BYTES: usize = 128 << 10;

pub struct LogForwarder {
    pub events: LogEvents,
    /// Standard error comes last: a panic there repeats the log's message, without the error that caused it.
    streams: Vec<Stream>,
}

struct Stream {
    shared: Arc<Shared>,
    drained: oneshot::Receiver<()>,
}

#[derive(Default)]
struct Shared {
    first_fatal: OnceLock<FatalMessage>,
    /// The last lines say why etcd ended, so they are read without waiting for a slow log.
    etcd_has_ended: AtomicBool,
}

impl LogForwarder {
    /// May add a log output to `options`. `command` must be dropped once it is spawned, as it holds the pipes' other
    /// ends.
    pub fn attach(command: &mut Command, options: &mut Options) -> io::Result<Self> {
        let (sender, events) = log_events::channel();
        let mut streams = Vec::new();
        let mut pipe_to = |destination, events| -> io::Result<PipeWriter> {
            let (reader, writer) = io::pipe()?;
            streams.push(Stream::start(reader, destination, events)?);
            Ok(writer)
        };
        match log_outputs::make_audible(options) {
            // This is a second copy of what standard error has. A stuck pipe must not stop etcd here either.
            Stdout::Unused if options.list("log-outputs").iter().any(|output| output.ends_with("stdout")) => {
                command.stdout(pipe_to(Some(&STDOUT), None)?);
            }
            Stdout::Unused => {}
            Stdout::ForTheUser => _ = command.stdout(pipe_to(Some(&STDOUT), Some(sender.clone()))?),
            Stdout::ForTheInit => _ = command.stdout(pipe_to(None, Some(sender.clone()))?),
        }
        command.stderr(pipe_to(Some(&STDERR), Some(sender))?);
        Ok(Self { events, streams })
    }

    /// Waits for the last lines to be passed on.
    pub async fn fatal_message(mut self) -> FatalMessage {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        self.streams.iter().for_each(|stream| stream.shared.etcd_has_ended.store(true, Ordering::Relaxed));
        for stream in &mut self.streams {
            let _may_never_drain = timeout_at(deadline, &mut stream.drained).await;
        }
        self.streams.iter().find_map(|stream| stream.shared.first_fatal.get()).cloned().unwrap_or_default()
    }
}

impl Stream {
    fn start(reader: PipeReader, log: Option<&'static LogQueue>, events: Option<LogEventSender>) -> io::Result<Self> {
        let (drained_sender, drained) = oneshot::channel();
        let stream = Self { shared: Arc::default(), drained };
        let shared = stream.shared.clone();
        // A thread does this, so that a slow log slows etcd alone, as it would with no init.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            forward(reader, log, &shared, events.as_ref());
            let _nobody_may_wait = drained_sender.send(());
        })?;
        Ok(stream)
    }
}

fn forward(reader: PipeReader, log: Option<&'static LogQueue>, shared: &Shared, events: Option<&LogEventSender>) {
    let mut reader = BufReader::new(reader);
    let mut line = Vec::new();
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if let Some(log) = log {
            log.push_patiently(&line, || !shared.etcd_has_ended.load(Ordering::Relaxed));
        }
        if let Some(events) = events {
            events.on_line(&line);
        }
        if let Some(message) = FatalMessage::in_line(&line) {
            let _the_first_stays = shared.first_fatal.set(message);
        }
        line.clear();
    }
}
