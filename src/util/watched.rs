//! Blocking work on something that may hang. It has a deadline on progress, and none on its total time.
//!
//! No call can interrupt a thread that a stale mount holds. So the work gets a thread of its own, which is abandoned.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, anyhow, ensure};
use nix::libc;
use nix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::warn;

use super::blocking::release_free_memory;

/// Work that shows no progress for this long has stalled, which is logged.
const STALL: Duration = Duration::from_secs(5);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// A longer gap between two samples may be one in which the whole process was frozen.
const MAX_SAMPLE_GAP: Duration = Duration::from_secs(3);
/// For one subject. Past this, new work is refused until one of them ends.
const MAX_ABANDONED: usize = 8;

/// The threads that nobody waits for, by subject. Each holds its token until it ends.
static ABANDONED: Mutex<Vec<(String, Weak<()>)>> = Mutex::new(Vec::new());

/// What the work and its watcher tell each other.
#[derive(Debug, Default)]
pub struct Pulse {
    beats: AtomicU64,
    ignores_cpu: AtomicBool,
    extra_seconds: AtomicU64,
    is_abandoned: AtomicBool,
}

impl Pulse {
    /// Bytes have moved, or a call has returned.
    pub fn beat(&self) {
        self.beats.fetch_add(1, Relaxed);
    }

    /// Abandoned work may wake hours later, and must then change nothing more.
    pub fn check_wanted(&self) -> io::Result<()> {
        if self.is_abandoned.load(Relaxed) { Err(io::Error::other("the work was given up")) } else { Ok(()) }
    }

    /// Only beats count during `step`. Retries use the CPU too, and are no progress.
    pub fn by_beats_alone<T>(&self, step: impl FnOnce() -> T) -> T {
        self.ignores_cpu.store(true, Relaxed);
        let result = step();
        self.ignores_cpu.store(false, Relaxed);
        result
    }

    /// Gives more time to a step that cannot show its progress, until the result is dropped.
    pub fn allow_extra(&self, time: Duration) -> ExtraTime<'_> {
        let extra = ExtraTime(self);
        extra.set(time);
        extra
    }
}

pub struct ExtraTime<'a>(&'a Pulse);

impl ExtraTime<'_> {
    pub fn set(&self, time: Duration) {
        self.0.extra_seconds.store(time.as_secs(), Relaxed);
    }
}

impl Drop for ExtraTime<'_> {
    fn drop(&mut self) {
        self.set(Duration::ZERO);
    }
}

/// Progress is a beat, or CPU time that the thread has used. Dropping an unfinished job abandons it.
pub struct Job<T> {
    /// What the work waits for, such as a store's location.
    subject: String,
    pulse: Arc<Pulse>,
    thread: JoinHandle<()>,
    token: Weak<()>,
    /// `None` once the result was given.
    result: Option<oneshot::Receiver<Result<T>>>,
    beats: u64,
    cpu_time: Option<Duration>,
    sampled_at: Instant,
    idle: Duration,
    has_warned: bool,
}

impl<T: Send + 'static> Job<T> {
    pub fn start(
        subject: String,
        pulse: Arc<Pulse>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        ensure!(
            count_abandoned(&subject) < MAX_ABANDONED,
            "{subject} makes no progress: {MAX_ABANDONED} earlier calls have not returned"
        );
        let (sender, result) = oneshot::channel();
        let held = Arc::new(());
        let token = Arc::downgrade(&held);
        let runtime = Handle::current();
        let thread = thread::Builder::new().spawn(move || {
            let (_held, _runtime) = (held, runtime.enter());
            let result = work();
            release_free_memory();
            let _nobody_may_wait = sender.send(result);
        })?;
        Ok(Self {
            subject,
            pulse,
            thread,
            token,
            result: Some(result),
            beats: 0,
            cpu_time: None,
            sampled_at: Instant::now(),
            idle: Duration::ZERO,
            has_warned: false,
        })
    }

    /// Gives the result, or an error once there has been no progress for `limit`. A wait that is cut loses nothing.
    pub async fn finish(&mut self, limit: Duration) -> Result<T> {
        loop {
            if let Some(result) = self.step(limit).await {
                return result;
            }
        }
    }

    /// As `finish`, but gives `None` after a moment if the work goes on.
    pub async fn step(&mut self, limit: Duration) -> Option<Result<T>> {
        let Some(result) = &mut self.result else { return Some(Err(anyhow!("the work has already ended"))) };
        if let Ok(result) = tokio::time::timeout(SAMPLE_INTERVAL, result).await {
            self.result = None;
            return Some(result.unwrap_or_else(|_| Err(anyhow!("the work on {} panicked", self.subject))));
        }
        self.check(limit).err().map(Err)
    }

    /// Samples the progress, and fails once there has been none for `limit`.
    pub fn check(&mut self, limit: Duration) -> Result<()> {
        let (beats, cpu_time) = (self.pulse.beats.load(Relaxed), self.read_cpu_clock());
        // A thread that has ended has no clock, and its result is about to be taken.
        let has_moved = beats != self.beats
            || self.thread.is_finished()
            || (self.cpu_time.is_some_and(|last| Some(last) != cpu_time) && !self.pulse.ignores_cpu.load(Relaxed));
        self.idle = if has_moved { Duration::ZERO } else { self.idle + self.sampled_at.elapsed().min(MAX_SAMPLE_GAP) };
        (self.beats, self.cpu_time, self.sampled_at) = (beats, cpu_time, Instant::now());
        if let Some(stall) = self.stall()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn!("Still waiting: {stall}");
        }
        let limit = limit + Duration::from_secs(self.pulse.extra_seconds.load(Relaxed));
        ensure!(self.idle < limit, self.no_progress_for(limit));
        Ok(())
    }

    /// Says so, if the work had stalled at the last sample.
    pub fn stall(&self) -> Option<String> {
        (self.idle >= STALL).then(|| self.no_progress_for(STALL))
    }

    /// The work has been waiting for its caller, which is not its subject's fault.
    pub fn excuse(&mut self) {
        (self.idle, self.sampled_at) = (Duration::ZERO, Instant::now());
    }

    fn no_progress_for(&self, time: Duration) -> String {
        format!("{} has made no progress for {} s", self.subject, time.as_secs())
    }

    fn read_cpu_clock(&self) -> Option<Duration> {
        let mut clock = 0;
        // SAFETY: the handle is held, so the thread is neither joined nor detached, and its id is valid.
        let status = unsafe { libc::pthread_getcpuclockid(self.thread.as_pthread_t() as _, &mut clock) };
        (status == 0).then(|| clock_gettime(ClockId::from_raw(clock)).ok().map(Duration::from))?
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if self.result.is_some() {
            self.pulse.is_abandoned.store(true, Relaxed);
            let entry = (std::mem::take(&mut self.subject), self.token.clone());
            ABANDONED.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
        }
    }
}

fn count_abandoned(subject: &str) -> usize {
    let mut abandoned = ABANDONED.lock().unwrap_or_else(PoisonError::into_inner);
    abandoned.retain(|(_, token)| token.strong_count() > 0);
    abandoned.iter().filter(|(other, _)| other == subject).count()
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use super::*;

    #[tokio::test]
    async fn abandoned_threads_are_bounded_until_they_end() {
        let mount = Arc::new(RwLock::new(()));
        let start = || {
            let mount = mount.clone();
            Job::start("a mount".to_owned(), Arc::default(), move || Ok(mount.read().is_ok()))
        };
        let hang = mount.write().unwrap();
        (0..MAX_ABANDONED).for_each(|_| drop(start().unwrap()));
        assert!(start().err().unwrap().to_string().starts_with("a mount makes no progress"));
        drop(hang);
        let deadline = Instant::now() + Duration::from_secs(60);
        while count_abandoned("a mount") > 0 {
            assert!(Instant::now() < deadline);
            thread::yield_now();
        }
        assert!(start().unwrap().finish(STALL).await.unwrap());
    }
}
