//! Runs etcd until the init is asked to stop, or etcd ends for a cause that the init cannot mend.

mod act;
mod diagnose;
mod fence;
mod launch;
mod observe;
mod plan_logger;
pub mod preflight;
mod runner;
mod standby;
mod start;
mod upgrade;
mod volume_reading;

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use tracing::{error, info, warn};

pub use self::observe::Observer;
pub use self::start::found_if_alone;

use self::diagnose::{ExitDiagnosis, diagnose};
use self::launch::{Launch, Launched};
use self::runner::TaskRunner;
use crate::context::{Context, RunningEtcd};
use crate::etcd::log_lines::FatalMessage;
use crate::health::{self, Notifier};
use crate::process::{Child, Status, Stop};
use crate::protocol::{Action, Exit, Member, Plan, Reason};
use crate::tasks::{self, PreLaunchState, Restart, TaskContext};
use crate::util::blocking::off_thread;
use crate::volume::{Claim, Volume};

/// A join fails when the member list changes under it. One that keeps failing on the same list has another cause, such
/// as a port that is taken.
const MAX_JOIN_ATTEMPTS: u32 = 5;
const JOIN_RETRY_DELAY: Duration = Duration::from_millis(200);
/// Each try at a fence costs a stop and a load of etcd, so the delay between tries doubles.
const MIN_FENCE_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_FENCE_RETRY_DELAY: Duration = Duration::from_secs(60);
/// This is what is left of Docker's 10 s after the default stop timeout.
const REMOVAL_CHECK_TIMEOUT: Duration = Duration::from_secs(1);

/// What a task can ask of the supervisor. etcd is stopped for either.
enum TaskRequest {
    Restart(Reason),
    Follow(Box<Plan>),
}

impl From<Restart> for TaskRequest {
    fn from(Restart(reason): Restart) -> Self {
        Self::Restart(reason)
    }
}

/// What ends one run of etcd.
enum Event {
    StopRequested,
    Task(TaskRequest),
    EtcdEnded(Status),
}

/// One run of etcd, once it is over.
struct FinishedRun {
    event: Event,
    /// `None` if etcd had to be killed at the stop timeout.
    status: Option<Status>,
    fatal_message: FatalMessage,
    before: PreLaunchState,
}

/// Joins that failed in a row, all on one member list.
struct FailedJoins {
    members: Vec<Member>,
    attempts: u32,
}

struct Supervisor {
    context: Rc<Context>,
    stop: Stop,
    claim: Option<Claim>,
    /// etcd has served as a voter, under the id that it has now.
    had_voted: bool,
    last_exit: Option<ExitDiagnosis>,
    failed_joins: Option<FailedJoins>,
    /// Zero, unless the last step that etcd was stopped for has failed.
    fence_delay: Duration,
}

/// Returns the status to exit with.
pub async fn supervise(context: Context, mut stop: Stop) -> Result<i32> {
    let context = Rc::new(context);
    let notifier = Notifier::from_environment().map(Rc::new);
    // These go on answering while etcd stops, and end with the process.
    let _health_tasks = TaskRunner::start(&context, health::tasks(&context, notifier.clone()));
    let _secrets_task = TaskRunner::start(&context, vec![tasks::follow_secrets(&context)]);
    let mut supervisor = Supervisor {
        context,
        stop: stop.clone(),
        claim: None,
        had_voted: false,
        last_exit: None,
        failed_joins: None,
        fence_delay: Duration::ZERO,
    };
    let tell_systemd = async {
        stop.requested().await;
        if let Some(notifier) = notifier {
            notifier.stopping();
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = tell_systemd => never,
        code = supervisor.run() => code,
    }
}

impl Supervisor {
    async fn run(&mut self) -> Result<i32> {
        loop {
            let last_status = self.last_exit.as_ref().map_or(1, |diagnosis| diagnosis.exit.status);
            let mut stop = self.stop.clone();
            let launch = tokio::select! {
                biased;
                () = stop.requested() => {
                    info!("Stopping, as asked");
                    return Ok(0);
                }
                launch = self.next_launch() => launch?,
            };
            let Some(launch) = launch else { return Ok(last_status) };
            if launch.joining.is_some() {
                self.had_voted = false;
            }
            let Some(run) = self.run_etcd(&launch).await? else { return Ok(0) };
            if let Some(code) = self.after_run(launch, run).await? {
                return Ok(code);
            }
        }
    }

    async fn next_launch(&mut self) -> Result<Option<Launch>> {
        if let Some(failed) = &self.failed_joins {
            tokio::time::sleep(JOIN_RETRY_DELAY * failed.attempts).await;
        }
        start::next_launch(&self.context, &mut self.claim, self.last_exit.take()).await
    }

    /// `None` if a stop came before etcd had started.
    async fn run_etcd(&mut self, launch: &Launch) -> Result<Option<FinishedRun>> {
        let context = &self.context;
        let start = async {
            let before = context.on_volume(|volume| PreLaunchState::of(&volume.data_dir)).await;
            anyhow::Ok((before, launch.spawn(context).await?))
        };
        let (before, mut launched) = tokio::select! {
            started = start => started?,
            () = self.stop.requested() => return Ok(None),
        };
        let socket_dir = launched.socket_dir.as_ref().map(|directory| directory.path().to_owned());
        let events = launched.log.events.clone();
        let mut etcd = RunningEtcd::new(launched.etcd.pid(), events, context, socket_dir);
        (etcd.private_root, etcd.trusted_files) = (launched.private_root.clone(), launched.trusted_files.clone());
        let etcd = Rc::new(etcd);
        context.status.note_launch(etcd.clone());

        let shared = Rc::new(TaskContext::new(context.clone(), etcd.clone(), launch.founding.clone(), before.clone()));
        let mut tasks = tasks::all(&shared);
        if launch.creates_cluster {
            tasks.push(tasks::record_token(&shared));
        }
        tasks.push(fence::task(context.clone(), etcd.clone(), self.fence_delay));
        let mut runner = TaskRunner::start(context, tasks);
        let event = tokio::select! {
            biased;
            () = self.stop.requested() => Event::StopRequested,
            status = launched.etcd.wait() => Event::EtcdEnded(status),
            request = runner.next_result() => Event::Task(request),
        };
        let stop_tasks = async {
            runner.stop().await;
            etcd.close_peer_connection();
        };
        // The tasks get their time to finish while etcd stops, so that they add none to it.
        let ((), status) = tokio::join!(biased; stop_tasks, end_etcd(context, &mut launched, &event));
        if !matches!(event, Event::Task(TaskRequest::Restart(_))) {
            shared.ship_the_rest().await;
        }
        self.had_voted |= shared.has_voted();
        if let Some(probes) = launched.probes {
            probes.close().await;
        }
        Ok(Some(FinishedRun { event, status, fatal_message: launched.log.fatal_message().await, before }))
    }

    /// Returns the status to exit with, or `None` to decide anew how to start.
    async fn after_run(&mut self, launch: Launch, run: FinishedRun) -> Result<Option<i32>> {
        let earlier_failures = self.failed_joins.take();
        let status = match run.event {
            Event::StopRequested => return Ok(Some(exit_code_after_stop(&self.context, run.status).await)),
            Event::Task(TaskRequest::Restart(_)) => return Ok(None),
            Event::Task(TaskRequest::Follow(plan)) => {
                let is_taken = tokio::select! {
                    is_taken = start::follow(&self.context, &plan) => is_taken,
                    () = self.stop.requested() => return Ok(Some(0)),
                };
                self.note_follow_up(is_taken);
                if plan.action == Action::StopEtcd {
                    let exit = Exit { status: 0, had_voted: self.had_voted, disk_was_full: false };
                    self.last_exit = Some(ExitDiagnosis { exit, damage: None, refusal: None });
                }
                return Ok(None);
            }
            Event::EtcdEnded(status) => status,
        };
        warn!("etcd {status}");
        let Status::Exited(code) = status else { return Ok(Some(status.code())) };

        let volume = self.context.volume.clone();
        let had_voted = self.had_voted;
        let refusal = run.fatal_message.version_refusal();
        let diagnosis = off_thread(move || diagnose(&volume, code, had_voted, &run.fatal_message, &run.before));
        tokio::select! {
            diagnosis = diagnosis => self.last_exit = diagnosis?,
            () = self.stop.requested() => return Ok(Some(0)),
        }
        if self.last_exit.is_some() {
            return Ok(None);
        }
        let Some(members) = launch.joining else { return Ok(Some(code)) };
        let attempts =
            1 + earlier_failures.filter(|failed| failed.members == members).map_or(0, |failed| failed.attempts);
        if attempts == MAX_JOIN_ATTEMPTS && refusal.is_some() {
            let exit = Exit { status: code, had_voted: false, disk_was_full: false };
            self.last_exit = Some(ExitDiagnosis { exit, damage: None, refusal });
            return Ok(None);
        }
        if attempts == MAX_JOIN_ATTEMPTS {
            error!("etcd failed to join {attempts} times in a row. Its own last lines say why");
            return Ok(Some(code));
        }
        self.failed_joins = Some(FailedJoins { members, attempts });
        Ok(None)
    }

    fn note_follow_up(&mut self, is_taken: bool) {
        if is_taken {
            self.fence_delay = Duration::ZERO;
        } else {
            self.fence_delay = (self.fence_delay * 2).clamp(MIN_FENCE_RETRY_DELAY, MAX_FENCE_RETRY_DELAY);
            warn!("etcd starts again on its data, and that step is tried again in {:?}", self.fence_delay);
        }
    }
}

/// Sees to it that etcd has ended. `None` means that it was killed at the stop timeout.
async fn end_etcd(context: &Context, launched: &mut Launched, event: &Event) -> Option<Status> {
    match event {
        Event::EtcdEnded(status) => {
            context.status.note_stop(Reason::EtcdEnded);
            return Some(*status);
        }
        Event::StopRequested => {
            info!("Stopping etcd, as asked");
            return stop_etcd(context, &mut launched.etcd).await;
        }
        Event::Task(TaskRequest::Restart(reason)) => info!(code = reason.code(), "Restarting etcd: {reason}"),
        Event::Task(TaskRequest::Follow(plan)) => info!(code = plan.reason.code(), "Stopping etcd: {}", plan.reason),
    }
    stop_for_restart(context, launched).await
}

async fn stop_etcd(context: &Context, etcd: &mut Child) -> Option<Status> {
    context.status.note_stop(Reason::EtcdStopping);
    let timeout = context.settings.init.stop_timeout;
    let status = etcd.stop(timeout).await;
    if status.is_none() {
        warn!("etcd did not stop within {timeout:?} (ETCD_INIT_STOP_TIMEOUT), and was killed");
    }
    status
}

/// With its data closed, etcd can spend another second on its peers' connections. That second is saved.
async fn stop_for_restart(context: &Context, launched: &mut Launched) -> Option<Status> {
    tokio::select! {
        biased;
        () = launched.log.events.data_closed() => launched.etcd.signal(Signal::SIGKILL),
        status = stop_etcd(context, &mut launched.etcd) => return status,
    }
    Some(launched.etcd.wait().await)
}

/// etcd ends a clean stop by dying of the signal. A kill at the timeout loses no acknowledged write either, so neither
/// is a failure.
async fn exit_code_after_stop(context: &Context, status: Option<Status>) -> i32 {
    match status {
        None => 0,
        Some(Status::Killed(signal)) if signal == Signal::SIGTERM as i32 => 0,
        Some(Status::Exited(1..)) if was_removed(context).await => 0,
        Some(status) => status.code(),
    }
}

/// A stop often follows a hook that removed the member, whose etcd may then end with any status.
async fn was_removed(context: &Context) -> bool {
    let check = async {
        let contents = context.on_volume(Volume::contents).await.ok()?;
        Some(context.peers.has_any_removed(contents.data()?.identity?, observe::others_in(&contents)).await)
    };
    tokio::time::timeout(REMOVAL_CHECK_TIMEOUT, check).await == Ok(Some(true))
}
