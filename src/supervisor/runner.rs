//! Runs tasks, each alone. One that panics is counted, and started again after a delay.

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::error;

use crate::context::Context;
use crate::util::task::Task;

/// The delay doubles with each panic, until a task has run for the longest one.
const MIN_RESTART_DELAY: Duration = Duration::from_millis(100);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(30);
/// How long a task has to finish its step, once it is told to stop.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it ends every task at once.
pub struct TaskRunner<T> {
    running: JoinSet<Option<T>>,
    is_stopping: watch::Sender<bool>,
}

impl<T: 'static> TaskRunner<T> {
    pub fn start(context: &Rc<Context>, tasks: Vec<Task<T>>) -> Self {
        let mut runner = Self { running: JoinSet::new(), is_stopping: watch::Sender::new(false) };
        for task in tasks {
            // The counter exists from the start, so that its first step shows as an increase.
            context.status.task_panics.borrow_mut().entry(task.name).or_default();
            runner.running.spawn_local(keep_running(context.clone(), task, runner.is_stopping.subscribe()));
        }
        runner
    }

    /// The result of the first task that gives one. If none does, this never returns.
    pub async fn next_result(&mut self) -> T {
        while let Some(ended) = self.running.join_next().await {
            if let Ok(Some(result)) = ended {
                return result;
            }
        }
        std::future::pending().await
    }

    /// Returns once no task runs any more.
    pub async fn stop(mut self) {
        self.is_stopping.send_replace(true);
        let all_ended = async { while self.running.join_next().await.is_some() {} };
        let _the_rest_are_cut = tokio::time::timeout(FINISH_TIMEOUT, all_ended).await;
        self.running.shutdown().await;
    }
}

async fn keep_running<T>(context: Rc<Context>, task: Task<T>, mut is_stopping: watch::Receiver<bool>) -> Option<T> {
    let mut delay = MIN_RESTART_DELAY;
    loop {
        let started = Instant::now();
        let run = async {
            panic_if_a_test_asks(task.name);
            task.run(is_stopping.clone()).await
        };
        // What tasks share is in cells, which a panic leaves unborrowed, and each start observes everything anew.
        if let Ok(result) = AssertUnwindSafe(run).catch_unwind().await {
            return result;
        }
        if started.elapsed() > MAX_RESTART_DELAY {
            delay = MIN_RESTART_DELAY;
        }
        *context.status.task_panics.borrow_mut().entry(task.name).or_default() += 1;
        error!(task = task.name, "A task of the init panicked, which is a bug. It starts again in {delay:?}");
        tokio::select! {
            () = tokio::time::sleep(delay) => delay = (delay * 2).min(MAX_RESTART_DELAY),
            _ = is_stopping.wait_for(|is_stopping| *is_stopping) => return None,
        }
    }
}

/// A debug build panics in each task whose name is a file in the directory `TEST_PANIC_DIR`.
fn panic_if_a_test_asks(name: &str) {
    if cfg!(debug_assertions)
        && let Some(directory) = std::env::var_os("TEST_PANIC_DIR")
    {
        assert!(!std::path::Path::new(&directory).join(name).exists(), "TEST_PANIC_DIR names this task");
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::future::pending;

    use tokio::sync::Notify;
    use tokio::task::{LocalSet, yield_now};

    use super::*;
    use crate::config::Settings;
    use crate::process::Children;

    fn run(test: impl AsyncFnOnce(Rc<Context>)) {
        let context = Rc::new(Context::new(Settings::load(&[], &[]).0, Children::default()));
        // The clock is paused, and jumps to the next timer whenever every task waits.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        LocalSet::new().block_on(&runtime, test(context));
    }

    #[test]
    fn a_task_that_panics_is_counted_and_started_again_ever_later() {
        run(async |context| {
            let starts = RefCell::new(Vec::new());
            let failing = Task::new("failing", async move |_| {
                starts.borrow_mut().push(tokio::time::Instant::now());
                yield_now().await;
                assert!(starts.borrow().len() > 3, "on purpose");
                Some(starts.take())
            });
            let quiet = Task::new("quiet", async |_| None);
            let starts = TaskRunner::start(&context, vec![failing, quiet]).next_result().await;
            let delays: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
            assert_eq!(delays, [1, 2, 4].map(|factor| MIN_RESTART_DELAY * factor));
            assert_eq!(context.status.task_panics.take(), [("failing", 3), ("quiet", 0)].into());
        });
    }

    #[test]
    fn a_stop_lets_the_step_under_way_finish_and_no_other_begin() {
        run(async |context| {
            let steps_done = Rc::new(Cell::new(0));
            let step_began = Rc::new(Notify::new());
            let counter = steps_done.clone();
            let began = step_began.clone();
            let busy: Task<()> = Task::new("busy", async move |stop| {
                loop {
                    began.notify_one();
                    stop.finish(tokio::time::sleep(FINISH_TIMEOUT / 4)).await;
                    counter.set(counter.get() + 1);
                }
            });
            let runner = TaskRunner::start(&context, vec![busy, Task::new("idle", async |_| pending().await)]);
            step_began.notified().await;
            let stopped_at = tokio::time::Instant::now();
            runner.stop().await;
            assert_eq!((steps_done.get(), stopped_at.elapsed()), (1, FINISH_TIMEOUT / 4));
        });
    }

    #[test]
    fn a_step_that_hangs_is_cut_at_the_timeout() {
        run(async |context| {
            let step_began = Rc::new(Notify::new());
            let began = step_began.clone();
            let hung: Task<()> = Task::new("hung", async move |stop| {
                began.notify_one();
                stop.finish(pending()).await
            });
            let runner = TaskRunner::start(&context, vec![hung]);
            step_began.notified().await;
            let stopped_at = tokio::time::Instant::now();
            runner.stop().await;
            assert_eq!((Rc::strong_count(&step_began), stopped_at.elapsed()), (1, FINISH_TIMEOUT));
        });
    }
}
