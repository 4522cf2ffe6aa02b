//! Observes, decides and acts until there is an etcd to run.

mod act;
mod found;
mod launch;
mod observe;
pub mod preflight;
mod private;

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{info, warn};

pub use launch::Launch;
pub use observe::Observer;

use crate::cluster::room::{Listeners, WaitingRoom};
use crate::decide::{Action, Contents, Exit, Mode, Observation, Plan, decide};
use crate::logging::Repeats;
use crate::node::Node;
use crate::pace::Pace;
use crate::volume::Claim;

/// A founder is silent while its etcd takes the port, and then has to win an election. Warnings
/// about either would only mislead.
const FOUNDING_QUIET: Duration = Duration::from_secs(5);

/// `None` means that the init should exit as etcd did.
pub async fn next_launch(node: &Node, claim: &mut Option<Claim>, exit: Option<Exit>) -> Result<Option<Launch>> {
    let mut observer = Observer::new(node, exit);
    let mut doors = Doors::default();
    let (mut failed_step, mut quiet_until) = (None, Instant::now());
    let (mut log, mut pace, mut last_line) = (Repeats::default(), Pace::default(), String::new());
    loop {
        if claim.is_none() {
            *claim = node.volume.claim()?;
        }
        let mut seen = observer.look_at_volume(claim.is_none() || node.volume.is_open_in_etcd())?;
        let mut plan = decide(&seen);
        let mut cluster = None;
        // The process that holds the data may need the ports too.
        if !plan.action.starts_etcd() && !matches!(seen.volume.contents, Contents::InUse) {
            let told = seen.me.clone();
            doors.open(node, &seen);
            (plan, cluster) = observer.ask_around(&mut seen).await;
            if seen.me != told {
                doors.open(node, &seen);
                pace.reset();
            }
        }
        if plan.action == Action::Exit {
            return Ok(None);
        }

        let mut line = plan.reason.clone();
        let outcome = match plan.action {
            Action::Wait => Ok(act::Outcome::Waiting),
            _ => {
                if failed_step.take().as_ref() != Some(&plan.action) {
                    announce(&plan);
                }
                act::take(node, &plan.action, &mut observer, cluster).await
            }
        };
        match outcome {
            Ok(act::Outcome::Launch(launch)) => {
                doors.close().await;
                return Ok(Some(launch));
            }
            Ok(act::Outcome::Done) => {
                if matches!(plan.action, Action::Back(_)) {
                    quiet_until = Instant::now() + FOUNDING_QUIET;
                }
                pace.reset();
                last_line.clear();
                continue;
            }
            Ok(act::Outcome::Waiting) => {}
            Err(error) => {
                line = format!("{line}; {error:#}");
                failed_step = Some(plan.action.clone());
            }
        }
        if (failed_step.is_some() || Instant::now() >= quiet_until) && log.is_due(&line) {
            match plan.mode {
                Mode::Wait => warn!(mode = Mode::Wait.name(), "Waiting: {line}"),
                mode => info!(mode = mode.name(), "Waiting: {line}"),
            }
        }
        // A founding that failed costs a whole restore to try again, so it only ever slows down.
        if line != last_line && !matches!(plan.action, Action::Found(_)) {
            pace.reset();
        }
        last_line = line;
        doors.pause(&pace).await;
    }
}

fn announce(plan: &Plan) {
    let step = match plan.action {
        Action::Start => {
            info!("Detected data from previous deployments");
            "The member will try to join the cluster by itself"
        }
        Action::Bootstrap => "Leaving the bootstrap to etcd",
        Action::SetAside => "Setting the data aside",
        Action::Back(_) => "Backing a founder",
        Action::Found(_) => "Founding the cluster",
        Action::RemoveEntry(_) => "Removing this member's old entry",
        Action::AddLearner => "Adding this member as a learner",
        Action::Join(_) => "The member will try to join the cluster",
        Action::Wait | Action::Exit => return,
    };
    info!(mode = plan.mode.name(), "{step}: {}", plan.reason);
}

/// The ports that the init holds for etcd.
#[derive(Default)]
struct Doors {
    room: Option<WaitingRoom>,
    probes: Option<Listeners>,
    log: Repeats,
}

impl Doors {
    /// A port that is taken is tried again at the next look.
    fn open(&mut self, node: &Node, seen: &Observation) {
        match &self.room {
            Some(room) => room.say(seen.me.clone()),
            None => match node.dialer.open_room(seen.me.clone()) {
                Ok(room) => {
                    if node.settings.others().next().is_some() && !node.dialer.room_is_authenticated() {
                        info!(
                            "With no peer CA and no root password, the waiting room is as open as etcd's own peer port"
                        );
                    }
                    self.room = Some(room);
                }
                Err(error) => self.log.warn(format!("{error:#}. Peers cannot see this member until that port is free")),
            },
        }
        if self.probes.is_none() {
            let options = ["listen-client-urls", "listen-client-http-urls", "listen-metrics-urls"];
            self.probes = node.dialer.answer_probes(&options).inspect_err(|error| tracing::debug!("{error:#}")).ok();
        }
    }

    async fn pause(&self, pace: &Pace) {
        match &self.room {
            Some(room) => tokio::select! { () = pace.pause() => {}, () = room.news() => {} },
            None => pace.pause().await,
        }
    }

    async fn close(self) {
        if let Some(room) = self.room {
            room.close().await;
        }
        if let Some(probes) = self.probes {
            probes.close().await;
        }
    }
}
