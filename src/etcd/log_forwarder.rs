//! Passes etcd's log on, and reads events and the cause of its death from it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::log_events::{self, LogEventSender, LogEvents};
use super::log_lines::FatalMessage;
use super::log_outputs::{self, Stdout};
use crate::config::Options;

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
    first_fatal: Arc<OnceLock<FatalMessage>>,
    drained: oneshot::Receiver<()>,
}

impl LogForwarder {
    /// May add a log output to `options`. `command` must be dropped once it is spawned, as it holds the pipes' other
    /// ends.
    pub fn attach(command: &mut Command, options: &mut Options) -> io::Result<Self> {
        let (sender, events) = log_events::channel();
        let mut streams = Vec::new();
        let mut pipe_to = |destination| -> io::Result<PipeWriter> {
            let (reader, writer) = io::pipe()?;
            streams.push(Stream::start(reader, destination, sender.clone())?);
            Ok(writer)
        };
        match log_outputs::make_audible(options) {
            Stdout::Unused => {}
            Stdout::ForTheUser => _ = command.stdout(pipe_to(duplicate(io::stdout().as_fd()))?),
            Stdout::ForTheInit => _ = command.stdout(pipe_to(None)?),
        }
        command.stderr(pipe_to(duplicate(io::stderr().as_fd()))?);
        Ok(Self { events, streams })
    }

    /// Waits for the last lines to be passed on.
    pub async fn fatal_message(mut self) -> FatalMessage {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        for stream in &mut self.streams {
            let _may_never_drain = timeout_at(deadline, &mut stream.drained).await;
        }
        self.streams.iter().find_map(|stream| stream.first_fatal.get()).cloned().unwrap_or_default()
    }
}

impl Stream {
    fn start(reader: PipeReader, destination: Option<File>, events: LogEventSender) -> io::Result<Self> {
        let (drained_sender, drained) = oneshot::channel();
        let stream = Self { first_fatal: Arc::default(), drained };
        let first_fatal = stream.first_fatal.clone();
        // A thread does this, so that a log that blocks holds up etcd alone, as it would with no init.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            forward(reader, destination, &first_fatal, &events);
            let _nobody_may_wait = drained_sender.send(());
        })?;
        Ok(stream)
    }
}

/// A descriptor of its own bypasses the init's lock on the stream, which a blocked write would hold.
fn duplicate(stream: BorrowedFd) -> Option<File> {
    stream.try_clone_to_owned().ok().map(File::from)
}

fn forward(reader: PipeReader, mut log: Option<File>, first_fatal: &OnceLock<FatalMessage>, events: &LogEventSender) {
    let mut reader = BufReader::new(reader);
    let mut line = Vec::new();
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if let Some(log) = &mut log {
            let _etcd_outlives_its_log = log.write_all(&line);
        }
        events.on_line(&line);
        if let Some(message) = FatalMessage::in_line(&line) {
            let _the_first_stays = first_fatal.set(message);
        }
        line.clear();
    }
}
