//! Logs each step with its evidence, and each wait once.

use std::time::{Duration, Instant};

use tracing::info;

use crate::context::WaitLog;
use crate::protocol::{Action, MemberChange, Plan};
use crate::util::log_throttle::LogThrottle;

/// A founder is silent while its etcd takes the port, and then has to win an election. Warnings about either would only
/// mislead.
const FOUNDING_GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct PlanLogger {
    logged_waits: WaitLog,
    /// Has those that were not logged too.
    all_waits: LogThrottle,
    failed_step: Option<Action>,
    endorsed_at: Option<Instant>,
}

impl PlanLogger {
    /// A step that is tried again is logged once.
    pub fn log_step(&mut self, plan: &Plan) {
        if plan.action == Action::Wait {
            return;
        }
        let failed_step = self.failed_step.take();
        if failed_step.as_ref() != Some(&plan.action) {
            log_step(plan);
            self.logged_waits = WaitLog::default();
        }
        if matches!(plan.action, Action::EndorseFounder(_)) {
            self.endorsed_at = Some(Instant::now());
        }
    }

    /// For a plan that waits, or whose step failed with `error`. Says whether this wait is a new one.
    pub fn log_wait(&mut self, plan: &Plan, error: Option<&anyhow::Error>) -> bool {
        let Plan { mode, action, reason } = plan;
        let mut line = reason.to_string();
        if let Some(error) = error {
            line += &format!("; {error:#}");
            self.failed_step = Some(action.clone());
        }
        let is_in_grace = error.is_none() && self.endorsed_at.is_some_and(|at| at.elapsed() < FOUNDING_GRACE);
        if !is_in_grace {
            self.logged_waits.log(*mode, reason, error);
        }
        self.all_waits.admit(&line)
    }
}

pub fn log_step(Plan { mode, action, reason }: &Plan) {
    let step = match action {
        Action::Start => {
            info!("Detected data from previous deployments");
            "The member will try to join the cluster by itself"
        }
        Action::MarkSnapshot(_) => "Adding a snapshot mark to the WAL",
        Action::TranslateLog => "Translating entries in the WAL",
        Action::Bootstrap => "Leaving the bootstrap to etcd",
        Action::SetAside => "Setting the data aside",
        Action::Fence => "Setting the data aside for a recovery",
        Action::EndorseFounder(_) => "Agreeing on a new cluster",
        Action::FetchSource(_) => "Copying the data to restore from a peer",
        Action::CreateCluster(_) => "Creating the cluster",
        Action::ChangeMembers(MemberChange::Remove { .. }) => "Removing this member's old entry",
        Action::ChangeMembers(MemberChange::AddLearner { .. }) => "Adding this member as a learner",
        Action::ChangeMembers(_) => "Changing this member's entry",
        Action::Join(_) => "The member will try to join the cluster",
        Action::Wait | Action::Exit | Action::StopEtcd | Action::NoteMove(_) => return,
    };
    info!(mode = mode.name(), code = reason.code(), "{step}: {reason}");
}
