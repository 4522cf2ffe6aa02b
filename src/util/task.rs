//! A named piece of background work, and the signal that tells it to stop. `supervisor::runner` runs them.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;

/// It is started again after a panic, so each start must look at the world anew.
pub struct Task<T> {
    /// Shows in the log and in a metric.
    pub name: &'static str,
    start: Box<dyn Fn(StopSignal) -> LocalBoxFuture<'static, Option<T>>>,
}

impl<T> Task<T> {
    /// `work` gives `None` when it is simply done, or a result for whoever runs it.
    pub fn new(name: &'static str, work: impl AsyncFn(&StopSignal) -> Option<T> + 'static) -> Self {
        let work = Rc::new(work);
        let start = move |stop: StopSignal| -> LocalBoxFuture<'static, Option<T>> {
            let work = work.clone();
            Box::pin(async move { work(&stop).await })
        };
        Self { name, start: Box::new(start) }
    }

    /// Runs it once: to its end, or until it is told to stop and has no step to finish.
    pub async fn run(&self, is_stopping: watch::Receiver<bool>) -> Option<T> {
        let stop = StopSignal { is_stopping, is_finishing: Rc::default() };
        let mut work = (self.start)(stop.clone());
        tokio::select! {
            biased;
            () = stop.requested() => {}
            result = &mut work => return result,
        }
        std::future::poll_fn(|waker| {
            if stop.is_finishing.get() && work.as_mut().poll(waker).is_pending() && stop.is_finishing.get() {
                return std::task::Poll::Pending;
            }
            std::task::Poll::Ready(None)
        })
        .await
    }
}

/// A task that is told to stop ends where it waits, unless it is inside `finish`.
#[derive(Clone)]
pub struct StopSignal {
    is_stopping: watch::Receiver<bool>,
    is_finishing: Rc<Cell<bool>>,
}

impl StopSignal {
    pub async fn requested(&self) {
        // A sender that is gone has stopped too.
        let _ = self.is_stopping.clone().wait_for(|is_stopping| *is_stopping).await;
    }

    /// Runs a step that is better finished than cut. It gets the runner's time limit to do so, and after a stop it does
    /// not begin.
    pub async fn finish<R>(&self, step: impl Future<Output = R>) -> R {
        if *self.is_stopping.borrow() {
            return pending().await;
        }
        self.is_finishing.set(true);
        let result = step.await;
        self.is_finishing.set(false);
        result
    }
}
