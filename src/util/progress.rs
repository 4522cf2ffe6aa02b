//! The long work that is under way in this process, for the log and for `status`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

static UNDER_WAY: Mutex<Vec<Weak<Mutex<Progress>>>> = Mutex::new(Vec::new());

/// How far one piece of work has come.
#[derive(Clone, Debug)]
pub struct Progress {
    /// Starts a sentence, as `Restoring db-1` does.
    pub what: String,
    pub began: Instant,
    pub bytes_done: u64,
    /// Some work, such as etcd's load of a db, does not show its size.
    pub bytes_total: Option<u64>,
}

/// The work counts as under way for as long as a clone of this lives.
#[derive(Clone)]
pub struct Work(Arc<Mutex<Progress>>);

impl Work {
    pub fn begin(what: impl Into<String>, bytes_total: Option<u64>) -> Self {
        let progress = Progress { what: what.into(), began: Instant::now(), bytes_done: 0, bytes_total };
        let work = Self(Arc::new(Mutex::new(progress)));
        let mut all = lock(&UNDER_WAY);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&work.0));
        work
    }

    pub fn advance_to(&self, bytes_done: u64) {
        lock(&self.0).bytes_done = bytes_done;
    }

    pub fn expect(&self, bytes_total: u64) {
        lock(&self.0).bytes_total = Some(bytes_total);
    }
}

impl Progress {
    pub fn bytes_per_second(&self) -> u64 {
        (self.bytes_done as f64 / self.began.elapsed().as_secs_f64()) as u64
    }

    /// At the mean rate so far.
    pub fn time_left(&self) -> Option<Duration> {
        let bytes_left = self.bytes_total?.checked_sub(self.bytes_done)?;
        bytes_left.checked_div(self.bytes_per_second()).map(Duration::from_secs)
    }
}

/// Oldest first.
pub fn under_way() -> Vec<Progress> {
    lock(&UNDER_WAY).iter().filter_map(Weak::upgrade).map(|work| lock(&work).clone()).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
