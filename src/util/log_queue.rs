//! Bounded queues before standard output and standard error, so that a log pipe that is full holds up one thread alone.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;

const MAX_BYTES: usize = 512 << 10;
/// Lines that can wait fill no more than this, which leaves room for those that cannot.
const MAX_WAITING_BYTES: usize = 64 << 10;
/// A pipe whose write has not returned for this long is stuck, and not just slow.
const STUCK_AFTER: Duration = Duration::from_secs(2);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);
const STACK_BYTES: usize = 256 << 10;

pub static STDOUT: LogQueue = LogQueue::to(Stream::Output);
pub static STDERR: LogQueue = LogQueue::to(Stream::Error);

#[derive(Clone, Copy)]
enum Stream {
    Output,
    Error,
}

pub struct LogQueue {
    stream: Stream,
    state: Mutex<State>,
    line_added: Condvar,
    line_written: Condvar,
    /// Set by the first line. It is false if no thread could be started.
    has_writer: OnceLock<bool>,
}

struct State {
    lines: VecDeque<Vec<u8>>,
    /// Counts the line that is being written too.
    bytes: usize,
    writing_since: Option<Instant>,
    dropped: u64,
}

impl State {
    fn is_stuck(&self) -> bool {
        self.writing_since.is_some_and(|since| since.elapsed() >= STUCK_AFTER)
    }
}

impl LogQueue {
    const fn to(stream: Stream) -> Self {
        Self {
            stream,
            state: Mutex::new(State { lines: VecDeque::new(), bytes: 0, writing_since: None, dropped: 0 }),
            line_added: Condvar::new(),
            line_written: Condvar::new(),
            has_writer: OnceLock::new(),
        }
    }

    /// Never waits. The line is dropped if the queue is full.
    pub fn push(&'static self, line: &[u8]) {
        self.push_patiently(line, || false);
    }

    /// Waits for a pipe that is slow, for as long as `may_wait` holds. The line is dropped if the pipe is stuck.
    pub fn push_patiently(&'static self, line: &[u8], may_wait: impl Fn() -> bool) {
        let start_writer = || std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| self.write_lines()).is_ok();
        if !self.has_writer.get_or_init(start_writer) {
            return self.write(line);
        }
        let mut state = self.lock();
        while state.bytes > MAX_WAITING_BYTES && may_wait() {
            if state.is_stuck() {
                state.dropped += 1;
                return;
            }
            state = self.await_write(state);
        }
        if state.bytes > MAX_BYTES {
            state.dropped += 1;
            return;
        }
        state.bytes += line.len();
        state.lines.push_back(line.to_owned());
        drop(state);
        self.line_added.notify_one();
    }

    fn write_lines(&self) {
        loop {
            let waited = self.line_added.wait_while(self.lock(), |state| state.lines.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            let line = state.lines.pop_front().unwrap_or_default();
            state.writing_since = Some(Instant::now());
            drop(state);
            self.write(&line);

            let mut state = self.lock();
            state.writing_since = None;
            state.bytes -= line.len();
            // The report is a line too, so it waits until there is room for one.
            let dropped = if state.bytes < MAX_BYTES / 2 { std::mem::take(&mut state.dropped) } else { 0 };
            drop(state);
            if dropped > 0 {
                tracing::warn!("{dropped} log lines were dropped, because {} was not being read", self.stream.name());
            }
            self.line_written.notify_all();
        }
    }

    /// This bypasses the standard library's lock on the stream, which a blocked write would hold.
    fn write(&self, line: &[u8]) {
        match self.stream {
            Stream::Output => write_whole(io::stdout().as_fd(), line),
            Stream::Error => write_whole(io::stderr().as_fd(), line),
        }
    }

    fn await_write<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.line_written.wait_timeout(state, RECHECK_INTERVAL).unwrap_or_else(PoisonError::into_inner).0
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream {
    fn name(self) -> &'static str {
        match self {
            Self::Output => "standard output",
            Self::Error => "standard error",
        }
    }
}

fn write_whole(stream: BorrowedFd, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match nix::unistd::write(stream, bytes) {
            Ok(length @ 1..) => bytes = &bytes[length..],
            Err(Errno::EINTR) => {}
            // Whoever shares the pipe may have made it non-blocking.
            Err(Errno::EAGAIN) => std::thread::sleep(RECHECK_INTERVAL),
            // The process outlives its log.
            Ok(0) | Err(_) => return,
        }
    }
}

/// Gives the last lines a moment to leave, before the process exits.
pub fn flush() {
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    for queue in [&STDOUT, &STDERR] {
        let mut state = queue.lock();
        while state.bytes > 0 && !state.is_stuck() && Instant::now() < deadline {
            state = queue.await_write(state);
        }
    }
}
