//! Logs each step with its evidence, and each wait once.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::decide::{Action, Mode, Plan};
use crate::logging::Repeats;

/// A founder is silent while its etcd takes the port, and then has to win an election. Warnings
/// about either would only mislead.
const FOUNDING_QUIET: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Narrator {
    shown: Repeats,
    met: Repeats,
    failed_step: Option<Action>,
    backed_at: Option<Instant>,
}

impl Narrator {
    /// A step that is tried again is announced once.
    pub fn begins(&mut self, plan: &Plan) {
        if plan.action != Action::Wait && self.failed_step.take().as_ref() != Some(&plan.action) {
            announce(plan);
        }
        if matches!(plan.action, Action::Back(_)) {
            self.backed_at = Some(Instant::now());
        }
    }

    /// Says whether this wait is news.
    pub fn waits(&mut self, plan: &Plan, error: Option<anyhow::Error>) -> bool {
        let is_quiet = error.is_none() && self.backed_at.is_some_and(|at| at.elapsed() < FOUNDING_QUIET);
        let line = error.as_ref().map_or(plan.reason.clone(), |error| format!("{}; {error:#}", plan.reason));
        if error.is_some() {
            self.failed_step = Some(plan.action.clone());
        }
        if !is_quiet && self.shown.is_due(&line) {
            match plan.mode {
                Mode::Wait => warn!(mode = Mode::Wait.name(), "Waiting: {line}"),
                mode => info!(mode = mode.name(), "Waiting: {line}"),
            }
        }
        self.met.is_due(&line)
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
        Action::Fence => "Fencing this member for a recovery",
        Action::Back(_) => "Backing a founder",
        Action::Found(_) => "Founding the cluster",
        Action::RemoveEntry(_) => "Removing this member's old entry",
        Action::AddLearner => "Adding this member as a learner",
        Action::Join(_) => "The member will try to join the cluster",
        Action::Wait | Action::Exit => return,
    };
    info!(mode = plan.mode.name(), "{step}: {}", plan.reason);
}
