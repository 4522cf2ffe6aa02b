//! The `EtcdIsVoter` condition of every member.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Probe;
use super::publish::{Policy, publish};
use crate::context::Context;
use crate::context::RunningEtcd;
use crate::etcd::{ClusterState, EtcdError, MemberStatus};
use crate::protocol::upkeep::{Alarm, AlarmKind};
use crate::protocol::{ConfirmedMemberList, Member};
use crate::util::clock;
use crate::util::log_throttle::LogThrottle;

pub const TYPE: &str = "EtcdIsVoter";
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A join is several changes in a row, and each costs a question to every member.
const SETTLING: Duration = Duration::from_secs(1);

/// In Kubernetes's own form. Its fields are a promise to users.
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

/// By member name, as this member last saw them.
pub type Conditions = RefCell<BTreeMap<String, Condition>>;

impl Condition {
    fn new(reason: &str, message: String) -> Self {
        let (now, status) = (Some(clock::rfc3339(clock::now())), if reason == "Voter" { "True" } else { "False" });
        let (kind, status, reason) = (TYPE.to_owned(), status.to_owned(), reason.to_owned());
        Self { kind, status, last_heartbeat_time: now.clone(), last_transition_time: now, reason, message }
    }

    pub fn not_a_member(cluster_id: u64) -> Self {
        Self::new("NotAMember", format!("not a member of cluster {cluster_id:x}"))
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
            _ if member.is_learner => return Self::new("Learner", format!("{place} is a learner")),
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
            Some(problem) => Self::new("Unhealthy", format!("{place} {problem}")),
            None => Self::new("Voter", format!("{place} votes")),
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
pub(super) async fn refresh(context: &Context, conditions: &Conditions) {
    let upkeep = &context.settings.init.upkeep;

    let (mut log, mut looks_unready) = (LogThrottle::default(), 0_u32);
    loop {
        if tokio::time::timeout(upkeep.condition_interval, context.status.members_changed.notified()).await.is_ok() {
            tokio::time::sleep(SETTLING).await;
        }
        let patches = match async { survey(context, &*context.status.etcd()?, conditions).await.ok() }.await {
            Some(patches) => {
                looks_unready = 0;
                patches
            }
            // Without quorum nobody speaks for this member, and its last word may be that it votes.
            None => match Probe::Ready.assess(context, PROBE_TIMEOUT).await {
                Ok(_) => Vec::new(),
                Err(cause) => {
                    let (name, own) = (
                        &context.settings.name,
                        Condition::new("Unhealthy", format!("this member is not ready: {cause}")),
                    );
                    let own = own.after(conditions.borrow().get(name));
                    conditions.borrow_mut().insert(name.clone(), own.clone());
                    looks_unready = looks_unready.saturating_add(1);
                    Vec::from_iter((looks_unready > 1).then(|| (name.clone(), own, Policy::IfTrue)))
                }
            },
        };
        let Some((server, objects)) = upkeep.api_server.as_ref().zip(upkeep.conditions_on) else { continue };
        for (name, condition, policy) in patches {
            if let Err(error) = publish(server, objects, &name, condition, policy).await {
                log.warn(format!("Cannot publish {TYPE} of {name}: {error:#}"));
            }
        }
    }
}

/// Gives what to publish, which on a follower is nothing.
async fn survey(
    context: &Context,
    etcd: &RunningEtcd,
    conditions: &Conditions,
) -> Result<Vec<(String, Condition, Policy)>, EtcdError> {
    let client = etcd.client().await?;
    let ClusterState { list: ConfirmedMemberList { cluster_id, members, retired, .. }, lineage, .. } =
        client.cluster_state().await?;
    let own = client.status().await?;
    let own_id = own.member_id;
    let assess = async |member: &Member| {
        let status = match member.id == own_id {
            true => Ok(own.clone()),
            false => context.connector.reach(member).await.map(|reached| reached.status),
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

    let stale_after = 3 * context.settings.init.upkeep.condition_interval;
    let policy = |name: &String| {
        if listed.contains(name) { Policy::Always } else { Policy::IfOursOrStale { cluster_id, stale_after } }
    };
    let to_publish = table.iter().filter(|_| own.is_leader());
    Ok(to_publish.map(|(name, condition)| (name.clone(), condition.clone(), policy(name))).collect())
}
