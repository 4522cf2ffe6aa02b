//! The two hooks that take members out: `preupgrade` and `prestop`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use tracing::{info, warn};

use crate::cluster::{self, Api, Failure, Lock};
use crate::decide::shrink::{may_remove, next_to_remove};
use crate::decide::{Member, Quorum, voters};
use crate::logging::Repeats;
use crate::node::Node;
use crate::pace::Pace;
use crate::settings::Url;

/// With etcd's own stop, this fits in a pod's default 30 s.
const PRESTOP_DEADLINE: Duration = Duration::from_secs(20);

/// Repeats `attempt` until it succeeds, and gives its last error at the deadline.
async fn persist(deadline: Duration, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    let (pace, mut log) = (Pace::default(), Repeats::default());
    loop {
        match attempt().await {
            Err(error) if pace.unchanged_for() < deadline && !is_final(&error) => {
                log.warn(format!("Waiting: {error:#}"))
            }
            done => return done,
        }
        pace.pause().await;
    }
}

fn is_final(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.says("ETCD_ROOT_PASSWORD"))
}

pub async fn preupgrade(node: &Node) -> Result<()> {
    let settings = &node.settings;
    if !settings.has_member_list {
        info!("ETCD_INITIAL_CLUSTER is empty, so no member is removed");
        return Ok(());
    }
    tokio::time::sleep(settings.own.preupgrade_delay).await;
    let Err(error) = persist(settings.own.preupgrade_timeout, async || shrink_to_list(node).await).await else {
        return Ok(());
    };
    let hosts = settings.members.iter().flat_map(|member| &member.urls).map(|url| cluster::resolves(&url.host));
    if join_all(hosts).await.iter().all(|resolves| *resolves == Some(false)) {
        info!("No member's name is in DNS, so this is a first install and there is nobody to remove");
        return Ok(());
    }
    Err(error.context("cannot bring the members in line with ETCD_INITIAL_CLUSTER"))
}

async fn shrink_to_list(node: &Node) -> Result<()> {
    let list = &node.settings.members;
    let listed_urls = || list.iter().flat_map(|member| member.urls.iter().cloned());
    let is_listed = |member: &Member| {
        let hosts = || member.peer_urls.iter().filter_map(|url| Url::parse(url).ok()).map(|url| url.host);
        // A member has no name until it has started.
        let is_on_listed_host = member.name.is_empty() && listed_urls().any(|url| hosts().any(|host| host == url.host));
        is_on_listed_host || list.iter().any(|listed| listed.name == member.name)
    };
    loop {
        // A Job's list holds client URLs, and a member's own holds peer URLs.
        let (api, quorum) = match node.dialer.quorum_at(listed_urls().collect()).await {
            Ok(found) => found,
            Err(failure) => node.dialer.quorum_among(&super::find_cluster(node).await.ok_or(failure)?).await?,
        };
        let (stayers, leavers): (Vec<_>, Vec<_>) = quorum.members.iter().partition(|member| is_listed(member));
        if !leavers.is_empty() {
            let names: Vec<_> = voters(&quorum.members).map(|voter| voter.name.as_str()).collect();
            ensure!(
                stayers.iter().any(|member| !member.learner),
                "the list names none of the voters ({})",
                names.join(", ")
            );
            ensure!(!node.is_paused(), "automatic changes are paused");
        }
        let answering = if leavers.is_empty() {
            Vec::new()
        } else {
            node.dialer.answering(&quorum.members, quorum.cluster_id).await
        };
        let Some(leaver) = next_to_remove(&quorum.members, &answering, &leavers).map_err(|why| anyhow!(why))? else {
            for name in quorum.retired.iter().filter(|name| list.iter().any(|listed| listed.name == **name)) {
                api.readmit(name).await?;
                info!("{name} is listed again, and may rejoin");
            }
            info!("Every member is in the list");
            return Ok(());
        };
        // The mark comes first, or the leaver would rejoin.
        if !leaver.name.is_empty() {
            api.retire(&leaver.name).await?;
        }
        let removed = node.dialer.remove_gently(leaver, &answering_voters(stayers, &answering)).await;
        removed.with_context(|| format!("cannot remove {leaver}"))?;
        info!("Retired and removed {leaver}");
    }
}

fn answering_voters<'a>(mut members: Vec<&'a Member>, answering: &[u64]) -> Vec<&'a Member> {
    members.retain(|member| !member.learner && answering.contains(&member.id));
    members
}

/// `leaves_note` is for `prestop.sh`.
pub async fn prestop(node: &Node, leaves_note: bool) -> Result<()> {
    if node.settings.own.static_membership || node.is_paused() {
        info!(
            "Staying in the cluster: {}",
            if node.is_paused() { "automatic changes are paused" } else { "ETCD_DISABLE_PRESTOP is set" }
        );
        return Ok(());
    }
    let Some(identity) = node.volume.identity() else {
        info!("This member has no data, so it is in no cluster");
        return Ok(());
    };
    persist(PRESTOP_DEADLINE, async || {
        let Ok(view) = node.dialer.own_peer_port().view().await else {
            info!("etcd is not running here, so the member list stays as it is");
            return Ok(());
        };
        let Some(me) = view.members.iter().find(|member| member.id == identity.member_id) else { return Ok(()) };
        let answering = node.dialer.answering(&view.members, view.cluster_id).await;
        if let Err(why) = may_remove(&view.members, &answering, me) {
            info!("Staying in the cluster: {why}");
            return Ok(());
        }
        // One at a time: members that stop together could each count on the others staying.
        let (api, _) = node.dialer.quorum_among(&view).await?;
        if !api.lock(Lock::Leaving).await? {
            bail!("another member is leaving");
        }
        let left = leave(node, &api, me.id).await;
        if leaves_note && matches!(left, Ok(Some(_))) {
            node.volume.note_removal(identity);
        }
        // This entry also makes the stayers flush that the removal is committed.
        let unlocked = left.iter().flatten().next().unwrap_or(&api).unlock(Lock::Leaving).await;
        unlocked.unwrap_or_else(|failure| warn!("Others may leave only after a few seconds: {failure}"));
        left.map(drop)
    })
    .await
    .context("cannot leave the cluster; this member stays listed, and starts again on its data")
}

/// Looks again, now that nobody else can leave. Once it has left, returns a connection to a member that stays.
async fn leave(node: &Node, api: &Api, own_id: u64) -> Result<Option<Api>> {
    let Quorum { members, cluster_id, .. } = api.quorum().await?;
    let (me, others): (Vec<_>, Vec<_>) = members.iter().partition(|member| member.id == own_id);
    let Some(me) = me.first() else { return Ok(None) };
    let answering = node.dialer.answering(&members, cluster_id).await;
    if let Err(why) = may_remove(&members, &answering, me) {
        info!("Staying in the cluster: {why}");
        return Ok(None);
    }
    let stayer = node.dialer.remove_gently(me, &answering_voters(others, &answering)).await?;
    info!("{me} has left the cluster, and rejoins at its next start");
    Ok(Some(stayer))
}
