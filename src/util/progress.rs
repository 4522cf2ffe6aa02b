//! The long work that is under way in this process, for the log and for `status`.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::units::{human_size, human_time};

static BEGUN: Notify = Notify::const_new();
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
        BEGUN.notify_one();
        work
    }

    pub fn advance_to(&self, bytes_done: u64) {
        lock(&self.0).bytes_done = bytes_done;
    }

    pub fn expect(&self, bytes_total: u64) {
        lock(&self.0).bytes_total = Some(bytes_total);
    }

    pub fn progress(&self) -> Progress {
        lock(&self.0).clone()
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

    pub fn summary(&self) -> Summary {
        Summary {
            what: self.what.clone(),
            seconds: self.began.elapsed().as_secs(),
            bytes_done: self.bytes_done,
            bytes_total: self.bytes_total,
            bytes_per_second: self.bytes_per_second(),
            seconds_left: self.time_left().map(|time| time.as_secs()),
        }
    }
}

/// The progress at one moment, as a line or as JSON. Its fields are a promise to users.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub what: String,
    pub seconds: u64,
    pub bytes_done: u64,
    pub bytes_total: Option<u64>,
    pub bytes_per_second: u64,
    pub seconds_left: Option<u64>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.what)?;
        let done = human_size(self.bytes_done);
        match self.bytes_total {
            Some(total) if self.bytes_done > 0 => {
                let percent = (self.bytes_done.saturating_mul(100) / total.max(1)).min(100);
                write!(f, "{done} of {} ({percent}%), ", human_size(total))?;
            }
            Some(total) => write!(f, "{} to do, ", human_size(total))?,
            None if self.bytes_done > 0 => write!(f, "{done}, ")?,
            None => {}
        }
        if self.bytes_done > 0 {
            write!(f, "{}/s, ", human_size(self.bytes_per_second))?;
        }
        match self.seconds_left {
            Some(seconds) => write!(f, "{} left", human_time(seconds)),
            None => write!(f, "{} so far", human_time(self.seconds)),
        }
    }
}

/// Waits, at no cost, until some work is under way. It serves one waiter.
pub async fn until_any() {
    while under_way().is_empty() {
        BEGUN.notified().await;
    }
}

/// Oldest first.
pub fn under_way() -> Vec<Progress> {
    lock(&UNDER_WAY).iter().filter_map(Weak::upgrade).map(|work| lock(&work).clone()).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
