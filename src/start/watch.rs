//! Keeps observing while etcd runs. Without a leader it never ends by itself, whether most of its
//! cluster is lost or a recovery has left it behind.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use tokio::time::sleep;
use tracing::warn;

use super::Observer;

use crate::decide::{Action, Contents, Plan, Quorum, while_running};
use crate::logging::Repeats;
use crate::node::Node;
use crate::pace::Pace;
use crate::vitals::Etcd;

const LOOK: Duration = Duration::from_secs(1);
/// While etcd would log the loss of its leader.
const IDLE_LOOK: Duration = Duration::from_secs(30);
/// Most restarts have a leader before this, and so ask no peer.
const SUSPICION: Duration = Duration::from_millis(500);
/// Longer than an ordinary election.
const QUIET: Duration = Duration::from_secs(3);

pub struct Watch {
    pub node: Rc<Node>,
    pub etcd: Rc<Etcd>,
}

impl Watch {
    /// Ends with a step for which etcd must stop.
    pub async fn until_plan(self) -> Plan {
        let mut news = self.etcd.news.clone();
        loop {
            tokio::select! {
                () = self.has_leader() => {}
                plan = self.investigate() => return plan,
            }
            let limit = if news.is_heard() { IDLE_LOOK } else { LOOK };
            let may_be_reset = tokio::select! {
                _ = news.wait(limit) => self.node.volume.has_reset_request(),
                () = self.node.vitals.reset_seen.notified() => true,
                () = self.reset_requested() => true,
            };
            if may_be_reset {
                match self.look(true).await {
                    Ok(plan) if plan.action != Action::Wait => return plan,
                    Ok(_) => {}
                    Err(error) => warn!("{error:#}"),
                }
            }
        }
    }

    async fn reset_requested(&self) {
        sleep(LOOK).await;
        while !self.node.volume.has_reset_request() {
            sleep(LOOK).await;
        }
    }

    async fn has_leader(&self) {
        let pace = Pace::default();
        while self.etcd.call(async |api| api.has_leader().await).await != Ok(true) {
            pace.pause().await;
        }
    }

    async fn investigate(&self) -> Plan {
        sleep(SUSPICION).await;
        let (pace, mut log) = (Pace::default(), Repeats::default());
        loop {
            let line = match self.look(false).await {
                Ok(plan) if plan.action != Action::Wait => return plan,
                Ok(plan) => plan.reason,
                Err(error) => format!("{error:#}"),
            };
            if !line.is_empty() && pace.unchanged_for() > QUIET {
                log.warn(format!("Waiting: {line}"));
            }
            tokio::join!(sleep(SUSPICION / 2), pace.pause());
        }
    }

    async fn look(&self, has_leader: bool) -> Result<Plan> {
        let node = &self.node;
        let mut observer = Observer::new(node, None);
        let mut seen = observer.look_at_volume(false)?;
        // The db's list is older, and some versions never store a promotion there.
        match (&mut seen.volume.contents, self.etcd.view().await) {
            (Contents::Data(data), Ok(view)) => {
                data.members.clone_from(&view.members);
                if has_leader && self.etcd.call(async |api| api.read_through_quorum().await).await.is_ok() {
                    seen.quorum =
                        Ok(Quorum { cluster_id: view.cluster_id, members: view.members, ..Quorum::default() });
                }
            }
            // It is still loading its data.
            _ => seen.volume.contents = Contents::InUse,
        }
        if matches!(seen.volume.contents, Contents::Data(_)) {
            observer.survey(&mut seen).await;
            if seen.quorum.is_err() {
                observer.seek_quorum(&mut seen).await;
            }
        }
        let plan = while_running(&seen);
        if plan.action == Action::Wait
            && has_leader
            && seen.quorum.is_ok()
            && seen.me.reset.is_some()
            && !seen.policy.paused
        {
            super::drop_reset(node)?;
        }
        Ok(plan)
    }
}
