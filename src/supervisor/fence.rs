//! The task that keeps observing while etcd runs. Without a leader etcd never ends by itself, whether most of its
//! cluster is lost or a recovery has left it behind.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;
use tracing::warn;

use super::observe::Observer;
use super::{TaskRequest, act};
use crate::context::{Context, RunningEtcd, WaitLog};
use crate::protocol::{Action, ConfirmedMemberList, Contents, Observation, Plan, Reason, while_running};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::Task;
use crate::volume::Volume;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The interval while etcd would log the loss of its leader.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(30);
/// Most restarts have a leader before this, and so ask no peer.
const NO_LEADER_GRACE: Duration = Duration::from_millis(500);
const MIN_SURVEY_INTERVAL: Duration = Duration::from_millis(250);
/// This is longer than an ordinary election.
const WARNING_GRACE: Duration = Duration::from_secs(3);

struct FenceWatcher {
    context: Rc<Context>,
    etcd: Rc<RunningEtcd>,
}

/// `delay` is how long etcd runs before the first look, after a step that it was stopped for has failed.
pub fn task(context: Rc<Context>, etcd: Rc<RunningEtcd>, delay: Duration) -> Task<TaskRequest> {
    let watcher = FenceWatcher { context, etcd };
    Task::new("fence", async move |_| {
        sleep(delay).await;
        Some(TaskRequest::Follow(Box::new(watcher.until_plan().await)))
    })
}

impl FenceWatcher {
    /// Ends with a step for which etcd must stop.
    async fn until_plan(&self) -> Plan {
        let mut events = self.etcd.events.clone();
        loop {
            tokio::select! {
                () = self.until_leader() => {}
                plan = self.investigate() => return plan,
            }
            let interval = if events.are_delivered() { IDLE_POLL_INTERVAL } else { POLL_INTERVAL };
            let may_be_reset = tokio::select! {
                _ = events.wait(interval) => self.has_reset_request().await,
                () = self.context.status.reset_seen.notified() => true,
                () = self.until_reset_request() => true,
            };
            if may_be_reset {
                match self.look_into_reset().await {
                    Ok(plan) if plan.action != Action::Wait => return plan,
                    Ok(_) => {}
                    Err(error) => warn!("{error:#}"),
                }
            }
        }
    }

    async fn until_reset_request(&self) {
        sleep(POLL_INTERVAL).await;
        while !self.has_reset_request().await {
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn has_reset_request(&self) -> bool {
        self.context.on_volume(Volume::has_reset_request).await
    }

    async fn until_leader(&self) {
        let backoff = Backoff::default();
        while !self.etcd.has_leader().await {
            backoff.wait().await;
        }
    }

    /// Asks the roster again and again, for as long as etcd has no leader.
    async fn investigate(&self) -> Plan {
        sleep(NO_LEADER_GRACE).await;
        let backoff = Backoff::default();
        let mut waits = WaitLog::default();
        let mut log = LogThrottle::default();
        loop {
            let may_warn = || backoff.elapsed() > WARNING_GRACE;
            match self.observe(false).await.map(|seen| while_running(&seen)) {
                Ok(plan) if plan.action != Action::Wait => return plan,
                Ok(Plan { reason: Reason::PeersLookHealthy, .. }) => {}
                Ok(Plan { mode, reason, .. }) if may_warn() => waits.log(mode, &reason, None),
                Err(error) if may_warn() => log.warn(format!("Waiting: {error:#}")),
                Ok(_) | Err(_) => {}
            }
            tokio::join!(sleep(MIN_SURVEY_INTERVAL), backoff.wait());
        }
    }

    /// For a member that has a leader, when a reset was asked for here or on a peer.
    async fn look_into_reset(&self) -> Result<Plan> {
        let seen = self.observe(true).await?;
        let plan = while_running(&seen);
        if plan.action == Action::Wait {
            act::drop_obsolete_reset(&self.context, &seen).await?;
        }
        Ok(plan)
    }

    /// A member that has a leader can ask its own etcd for a quorum. Without one, that call would only time out.
    async fn observe(&self, has_leader: bool) -> Result<Observation> {
        let mut observer = Observer::new(&self.context, None);
        let mut seen = observer.look_at_volume(false).await?;
        let own_list = self.etcd.member_list().await;
        let (Contents::Data(data), Ok(own_list)) = (&mut seen.volume.contents, own_list) else {
            // etcd is still loading its data.
            seen.volume.contents = Contents::InUse;
            return Ok(seen);
        };
        // The db's list is older, and some versions never store a promotion there.
        data.members.clone_from(&own_list.members);
        if has_leader && self.etcd.read_through_quorum().await.is_ok() {
            let cluster_id = own_list.cluster_id;
            seen.quorum = Ok(ConfirmedMemberList { cluster_id, members: own_list.members, ..Default::default() });
        }
        observer.survey(&mut seen).await;
        if seen.quorum.is_err() {
            let _it_is_in_the_observation = observer.seek_quorum(&mut seen).await;
        }
        Ok(seen)
    }
}
