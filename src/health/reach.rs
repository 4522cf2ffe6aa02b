//! Holds a new member's readiness back until it reaches the other voters, so that a roll waits for DNS.
//!
//! A pod comes back at a new address, and DNS gives the old one for up to 30 s. Two members that restart within that
//! time each follow the leader, but cannot dial one another. If the roll then stopped the third, quorum would be lost.
//! One direction is enough for raft, so the later of the two is the one that waits.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::timeout;

use crate::context::{Context, RunningEtcd};
use crate::protocol::{Member, voters};

pub(super) struct Reach {
    /// The address lasts as long as the init does, so a restart of etcd alone starts no new wait.
    started: Instant,
    is_settled: Cell<bool>,
}

impl Reach {
    pub fn new() -> Self {
        Self { started: Instant::now(), is_settled: Cell::default() }
    }

    /// For a member that is ready otherwise. Once this has passed it always does, so it never makes a member unready.
    pub async fn check(&self, context: &Context, etcd: &RunningEtcd, limit: Duration) -> Result<(), String> {
        let left = context.settings.init.peer_wait.saturating_sub(self.started.elapsed());
        if self.is_settled.get() || left.is_zero() {
            return Ok(());
        }
        // The leader never waits. So where a voter is really down, the cluster is still offered to its clients at once.
        let (unreached, leads) = tokio::join!(unreached_voters(context, etcd, limit), timeout(limit, etcd.leads()));
        if unreached.is_empty() || leads != Ok(Ok(false)) {
            self.is_settled.set(true);
            return Ok(());
        }
        Err(format!(
            "this member serves, and cannot reach {} yet. It waits up to {} s more, in case DNS is stale",
            unreached.join(", "),
            left.as_secs() + 1
        ))
    }
}

async fn unreached_voters(context: &Context, etcd: &RunningEtcd, limit: Duration) -> Vec<String> {
    let Ok(Ok(list)) = timeout(limit, etcd.member_list()).await else { return Vec::new() };
    let name_unless_reached = async |voter: &Member| {
        let answer = timeout(limit, context.peers.member_list_of(voter, list.cluster_id)).await;
        answer.ok().flatten().is_none().then(|| voter.to_string())
    };
    let others = voters(&list.members).filter(|voter| !voter.has_exactly(&context.peer_urls()));
    join_all(others.map(name_unless_reached)).await.into_iter().flatten().collect()
}
