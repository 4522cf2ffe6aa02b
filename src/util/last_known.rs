//! A value from a disk, for callers that must answer in time even while that disk hangs.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

pub struct LastKnown<T> {
    value: watch::Sender<Option<T>>,
    /// Callers share the one read that is under way, so a hang costs one thread.
    read: RefCell<Option<Read>>,
}

#[derive(Clone)]
struct Read {
    began: Instant,
    /// Its sender is dropped when the read ends, even by a panic.
    ended: watch::Receiver<()>,
}

impl<T> Default for LastKnown<T> {
    fn default() -> Self {
        Self { value: watch::Sender::new(None), read: RefCell::default() }
    }
}

impl<T: Clone + Send + Sync + 'static> LastKnown<T> {
    /// Reads anew, but gives the last value once the read has taken `patience`. `None` if no read has ever ended.
    pub async fn refresh(&self, patience: Duration, read: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let under_way = self.read.borrow().clone().filter(|read| read.ended.has_changed().is_ok());
        let Read { began, mut ended } = under_way.unwrap_or_else(|| self.begin(read));
        let _may_go_on = tokio::time::timeout_at(began + patience, ended.changed()).await;
        self.get()
    }

    pub fn get(&self) -> Option<T> {
        self.value.borrow().clone()
    }

    fn begin(&self, read: impl FnOnce() -> T + Send + 'static) -> Read {
        let (end, ended) = watch::channel(());
        let value = self.value.clone();
        tokio::task::spawn_blocking(move || {
            value.send_replace(Some(read()));
            drop(end);
        });
        self.read.borrow_mut().insert(Read { began: Instant::now(), ended }).clone()
    }
}
