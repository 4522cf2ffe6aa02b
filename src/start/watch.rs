//! Keeps observing while etcd runs. Without a leader it never ends by itself, whether most of its
//! cluster is lost or a recovery has left it behind.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Observer;
use crate::cluster::Api;
use crate::decide::{Action, Contents, Plan, Quorum, while_running};
use crate::logging::Repeats;
use crate::node::Node;
use crate::pace::Pace;

const LOOK: Duration = Duration::from_secs(1);
/// Most restarts have a leader before this, and so ask no peer.
const SUSPICION: Duration = Duration::from_millis(500);
/// Longer than an ordinary election.
const QUIET: Duration = Duration::from_secs(3);

pub struct Watch {
    pub node: Rc<Node>,
    pub socket_dir: Option<PathBuf>,
    /// Rung when a peer's reset asks this cluster to stop.
    pub alert: Rc<Notify>,
}

impl Watch {
    /// Ends with a step for which etcd must stop.
    pub async fn until_plan(self) -> Plan {
        let mut api = None;
        loop {
            tokio::select! {
                () = self.has_leader(&mut api) => {}
                plan = self.investigate() => return plan,
            }
            let was_alerted = tokio::time::timeout(LOOK, self.alert.notified()).await.is_ok();
            if was_alerted || self.node.volume.has_reset_request() {
                match self.look(api.as_ref()).await {
                    Ok(plan) if plan.action != Action::Wait => return plan,
                    Ok(_) => {}
                    Err(error) => warn!("{error:#}"),
                }
            }
        }
    }

    async fn has_leader(&self, api: &mut Option<Api>) {
        let pace = Pace::default();
        loop {
            if api.is_none() {
                *api = self.node.dialer.own_api(self.socket_dir.as_deref()).await.ok();
            }
            if let Some(open) = api {
                match open.has_leader().await {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(_) => *api = None,
                }
            }
            pace.pause().await;
        }
    }

    async fn investigate(&self) -> Plan {
        sleep(SUSPICION).await;
        let (pace, mut log) = (Pace::default(), Repeats::default());
        loop {
            let line = match self.look(None).await {
                Ok(plan) if plan.action != Action::Wait => return plan,
                Ok(plan) => plan.reason,
                Err(error) => format!("{error:#}"),
            };
            if !line.is_empty() && pace.unchanged_for() > QUIET {
                log.warn(format!("Waiting: {line}"));
            }
            sleep(SUSPICION / 5).await;
            pace.pause().await;
        }
    }

    /// `own` is this member's etcd, where it has a leader.
    async fn look(&self, own: Option<&Api>) -> Result<Plan> {
        let node = &self.node;
        let mut observer = Observer::new(node, None);
        let mut seen = observer.look_at_volume(false)?;
        // The db's list is older, and some versions never store a promotion there.
        match (&mut seen.volume.contents, node.dialer.own_peer_port().view().await) {
            (Contents::Data(data), Ok(view)) => {
                data.members.clone_from(&view.members);
                if let Some(own) = own
                    && own.read_through_quorum().await.is_ok()
                {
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
            && own.is_some()
            && seen.quorum.is_ok()
            && seen.me.reset.is_some()
            && !seen.policy.paused
        {
            info!("Dropping the reset that was asked for here, as the cluster has quorum");
            node.volume.clear_reset_request()?;
        }
        Ok(plan)
    }
}
