//! The `EtcdIsVoter` condition of every member.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::publish::{Policy, publish};
use super::{Health, Probe};
use crate::context::{Context, RunningEtcd};
use crate::etcd::{ClusterState, EtcdError, MemberStatus};
use crate::protocol::upkeep::{Alarm, AlarmKind};
use crate::protocol::{ConfirmedMemberList, Member};
use crate::util::clock;
use crate::util::log_throttle::LogThrottle;

pub const TYPE: &str = "EtcdIsVoter";
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A join is several changes in a row, and each costs a question to every member.
const SETTLE_DELAY: Duration = Duration::from_secs(1);

/// This is Kubernetes's own form. Its fields are a promise to users.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub last_heartbeat_time: Option<String>,
    pub last_transition_time: Option<String>,
    pub reason: String,
    pub message: String,
}

/// The conditions by member name, as this member last saw them.
pub type Conditions = RefCell<BTreeMap<String, Condition>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Voter,
    Learner,
    Unhealthy,
    NotAMember,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::Voter => "Voter",
            Self::Learner => "Learner",
            Self::Unhealthy => "Unhealthy",
            Self::NotAMember => "NotAMember",
        }
    }
}

/// A condition to publish on the object with a member's name.
struct Patch {
    name: String,
    condition: Condition,
    policy: Policy,
}

impl Condition {
    fn new(reason: Reason, message: String) -> Self {
        let now = Some(clock::rfc3339(clock::now()));
        let status = if reason == Reason::Voter { "True" } else { "False" };
        Self {
            kind: TYPE.to_owned(),
            status: status.to_owned(),
            last_heartbeat_time: now.clone(),
            last_transition_time: now,
            reason: reason.name().to_owned(),
            message,
        }
    }

    /// Whether a condition that is stored in Kubernetes speaks of that cluster.
    ///
    /// `cluster <id>` in the message is a released format: a condition has no field for the id, and any release may
    /// have written the stored one. So `not_a_member` and `of` must keep those words.
    pub(super) fn names_cluster(&self, cluster_id: u64) -> bool {
        self.message.contains(&format!("cluster {cluster_id:x}"))
    }

    pub fn not_a_member(cluster_id: u64) -> Self {
        Self::new(Reason::NotAMember, format!("not a member of cluster {cluster_id:x}"))
    }

    /// `status` is the member's answer on its client port.
    pub async fn of(
        context: &Context,
        member: &Member,
        cluster_id: u64,
        status: Result<&MemberStatus, &EtcdError>,
    ) -> Self {
        let place = format!("member {:x} of cluster {cluster_id:x}", member.id);
        let accused = Alarm { kind: AlarmKind::Corrupt, member_id: member.id };
        let problem = match status {
            _ if member.is_learner => return Self::new(Reason::Learner, format!("{place} is a learner")),
            Ok(status) if status.leader_id == 0 => Some("has no leader".to_owned()),
            Ok(status) => status.alarms.contains(&accused).then(|| "has a CORRUPT alarm".to_owned()),
            // Its client port may be closed to this member.
            Err(error)
                if *error != EtcdError::TIMEOUT && context.peers.member_list_of(member, cluster_id).await.is_some() =>
            {
                None
            }
            Err(error) => Some(format!("does not serve: {error}")),
        };
        match problem {
            Some(problem) => Self::new(Reason::Unhealthy, format!("{place} {problem}")),
            None => Self::new(Reason::Voter, format!("{place} votes")),
        }
    }

    /// The time of a transition moves only with the status.
    pub fn after(mut self, earlier: Option<&Self>) -> Self {
        let since = earlier
            .filter(|earlier| earlier.status == self.status)
            .and_then(|earlier| earlier.last_transition_time.clone());
        self.last_transition_time = since.or(self.last_transition_time);
        self
    }
}

/// A member has no name until it has started, but the roster may know its URL.
pub fn name_of(context: &Context, member: &Member) -> Option<String> {
    let listed = || context.settings.members.iter().find(|listed| member.is_at(&listed.url_strings()));
    Some(member.name.clone()).filter(|name| !name.is_empty()).or_else(|| Some(listed()?.name.clone()))
}

/// Every voter with quorum keeps the table. The leader also publishes it, so a dead member's changes too.
pub(super) async fn refresh(health: &Health) {
    let Health { context, conditions, .. } = health;
    let upkeep = &context.settings.init.upkeep;
    let mut log = LogThrottle::default();
    let mut rounds_unready = 0;
    loop {
        if tokio::time::timeout(upkeep.condition_interval, context.status.members_changed.notified()).await.is_ok() {
            tokio::time::sleep(SETTLE_DELAY).await;
        }
        let patches = if let Some(etcd) = context.status.etcd()
            && let Ok(patches) = survey(context, &etcd, conditions).await
        {
            rounds_unready = 0;
            patches
        } else {
            Vec::from_iter(assess_alone(health, &mut rounds_unready).await)
        };
        let Some(server) = &upkeep.api_server else { continue };
        let Some(objects) = upkeep.conditions_on else { continue };
        for Patch { name, condition, policy } in patches {
            if let Err(error) = publish(server, objects, &name, condition, policy).await {
                log.warn(format!("Cannot publish {TYPE} of {name}: {error:#}"));
            }
        }
    }
}

/// Without quorum no leader speaks for this member, and its stored condition may still say that it votes. So it
/// corrects that itself, from the second round in which it is not ready.
async fn assess_alone(health: &Health, rounds_unready: &mut u32) -> Option<Patch> {
    let Health { context, conditions, .. } = health;
    let cause = Probe::Ready.assess(health, PROBE_TIMEOUT).await.err()?;
    let name = context.settings.name.clone();
    let condition = Condition::new(Reason::Unhealthy, format!("this member is not ready: {cause}"));
    let condition = condition.after(conditions.borrow().get(&name));
    conditions.borrow_mut().insert(name.clone(), condition.clone());
    *rounds_unready = rounds_unready.saturating_add(1);
    (*rounds_unready > 1).then_some(Patch { name, condition, policy: Policy::IfTrue })
}

/// Asks every member, and updates `conditions`. Gives what to publish, which on a follower is nothing.
async fn survey(context: &Context, etcd: &RunningEtcd, conditions: &Conditions) -> Result<Vec<Patch>, EtcdError> {
    let client = etcd.client().await?;
    let ClusterState { list: ConfirmedMemberList { cluster_id, members, retired, .. }, lineage, .. } =
        client.cluster_state().await?;
    let local_status = client.status().await?;
    let assess = async |member: &Member| {
        let status = if member.id == local_status.member_id {
            Ok(local_status.clone())
        } else {
            context.connector.reach(member).await.map(|reached| reached.status)
        };
        Some((name_of(context, member)?, Condition::of(context, member, cluster_id, status.as_ref()).await))
    };
    let mut table: BTreeMap<_, _> = join_all(members.iter().map(assess)).await.into_iter().flatten().collect();
    let listed: BTreeSet<_> =
        context.settings.members.iter().map(|listed| listed.name.clone()).chain(table.keys().cloned()).collect();
    let former = lineage.former_members.into_iter().chain(retired);
    for name in former.chain(listed.iter().cloned()).chain(conditions.borrow().keys().cloned()) {
        table.entry(name).or_insert_with(|| Condition::not_a_member(cluster_id));
    }
    for (name, now) in &mut table {
        *now = now.clone().after(conditions.borrow().get(name));
    }
    conditions.replace(table.clone());

    if !local_status.is_leader() {
        return Ok(Vec::new());
    }
    let stale_after = 3 * context.settings.init.upkeep.condition_interval;
    let patch = |(name, condition)| {
        let policy =
            if listed.contains(&name) { Policy::Always } else { Policy::IfOursOrStale { cluster_id, stale_after } };
        Patch { name, condition, policy }
    };
    Ok(table.into_iter().map(patch).collect())
}
