//! This member's own entry in the member list.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tracing::{info, warn};

use super::{Run, leader};
use crate::decide::Identity;
use crate::logging::Repeats;
use crate::pace::Pace;
use crate::settings::Url;

/// A leader's init promotes a learner well within this of its catching up. A leader that has not
/// is under another entrypoint.
const PROMOTION_GRACE: Duration = Duration::from_secs(4);
/// Most learners are promoted before this, and never need to compare themselves with the leader.
const FIRST_COMPARISON: Duration = Duration::from_secs(1);

pub async fn until_voter(run: &Run, identity: Identity) {
    let (pace, mut log, mut caught_up) = (Pace::default(), Repeats::default(), None);
    while let Err(failure) = async { run.api().await?.read_through_quorum().await }.await {
        if failure.says("learner")
            && pace.unchanged_for() > FIRST_COMPARISON
            && caught_up.is_none_or(|since: Instant| since.elapsed() > PROMOTION_GRACE)
            && !run.node.is_paused()
            && let Err(error) = seek_promotion(run, identity, &mut caught_up).await
            && pace.unchanged_for() > PROMOTION_GRACE
        {
            log.warn(format!("Waiting: this member is still a learner: {error:#}"));
        }
        pace.pause().await;
    }
    run.had_voted.set(true);
    info!("This member, {:x}, is a voter of cluster {:x}", identity.member_id, identity.cluster_id);
    let volume = &run.node.volume;
    volume.forget_removal();
    let tidied =
        volume.update_journal(|journal| (journal.rejoining, journal.recovering) = (false, false)).and_then(|()| {
            match run.node.is_paused() {
                true => Ok(Vec::new()),
                false => volume.prune_set_aside(identity.cluster_id),
            }
        });
    match tidied {
        Ok(deleted) => {
            deleted.iter().for_each(|copy| info!("Deleted {}, as a newer copy is set aside", copy.path.display()))
        }
        Err(error) => warn!("{error:#}"),
    }
}

/// The first time that this member has caught up, it only notes when. The next, it asks the leader:
/// with authentication on, a follower cannot pass a promotion on.
async fn seek_promotion(run: &Run, identity: Identity, caught_up: &mut Option<Instant>) -> Result<()> {
    let dialer = &run.node.dialer;
    let (voter, quorum) = dialer.quorum_among(&run.etcd.view().await?).await?;
    let leader_id = voter.status().await?.leader();
    let leader = quorum.members.iter().find(|member| member.id == leader_id).context("the cluster has no leader")?;
    let (api, status) = dialer.status_of(leader).await?;
    let (own, pace) = (run.api().await?, Pace::default());
    while own.status().await?.raft_applied_index() < status.raft_applied_index() {
        ensure!(pace.unchanged_for() < FIRST_COMPARISON, "it is catching up with {leader}");
        pace.pause().await;
    }
    if caught_up.replace(Instant::now()).is_none() {
        return Ok(());
    }
    info!("Asking the leader, {leader}, to promote this member");
    api.promote(identity.member_id).await?;
    leader::warn_of_unsaved_promotion(status.version());
    Ok(())
}

/// etcd starts on a changed peer URL, and leaves the old one in the member list.
pub async fn update_peer_urls(run: &Run, identity: Identity) {
    let (pace, mut log) = (Pace::up_to(Duration::from_secs(30)), Repeats::default());
    while let Err(error) = try_update(run, identity).await {
        log.warn(format!("Cannot bring this member's peer URL up to date: {error:#}"));
        pace.pause().await;
    }
}

async fn try_update(run: &Run, identity: Identity) -> Result<()> {
    let (node, urls) = (&run.node, run.node.peer_urls());
    let view = run.etcd.view().await?;
    let (own, others): (Vec<_>, Vec<_>) = view.members.iter().partition(|member| member.id == identity.member_id);
    let Some(entry) = own.first().filter(|entry| !entry.has_exactly(&urls)) else { return Ok(()) };
    let change = format!("from {} to {}", entry.peer_urls.join(","), urls.join(","));
    let is_local = |urls: &[String]| urls.iter().all(|url| Url::parse(url).is_ok_and(|url| url.is_loopback()));
    if let Some(owner) = others.iter().find(|member| member.is_at(&urls)) {
        warn!("Not changing this member's peer URL {change}, which belongs to {owner}");
    } else if is_local(&urls) && others.iter().any(|member| !is_local(&member.peer_urls)) {
        warn!(
            "Not changing this member's peer URL {change}, which its peers cannot reach. Set ETCD_INITIAL_ADVERTISE_PEER_URLS"
        );
    } else {
        ensure!(!node.is_paused(), "automatic changes are paused");
        run.api().await?.update_voter(entry.id, &urls).await?;
        info!("Changed this member's peer URL {change}");
    }
    Ok(())
}
