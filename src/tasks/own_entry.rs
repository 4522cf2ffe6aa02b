//! This member's own entry in the member list: its promotion, and then its peer URL.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use tracing::{info, warn};

use super::learners::MAX_LAG;
use super::{Restart, TaskContext, peer_url, reach, write_to_volume};
use crate::context::Context;
use crate::etcd::{Reached, Refusal, capabilities};
use crate::protocol::own_entry::{LearnerObservation, SelfPromotion, self_promotion};
use crate::protocol::retention::expired_set_aside;
use crate::protocol::{Identity, Journal, Pause, Paused, Reason, member_with_id};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;
use crate::volume::{SetAside, Volume};

/// A leader's init promotes a learner well within this of its catching up. A leader that has not is under another
/// entrypoint.
const PROMOTION_GRACE: Duration = Duration::from_secs(4);
/// Most learners are promoted before this, and never need to compare themselves with the leader.
const FIRST_COMPARISON_DELAY: Duration = Duration::from_secs(1);

pub async fn tend(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let identity = shared.once_client_port_opens().await;
    until_voter(shared, stop, identity).await;
    reach(&shared.is_voter, ());
    info!("This member, {:x}, is a voter of cluster {:x}", identity.member_id, identity.cluster_id);
    if let Err(error) = finish_rejoin(&shared.context, stop, identity).await {
        warn!("{error:#}");
    }

    shared.once_serving_as_voter().await;
    peer_url::bring_up_to_date(shared, stop, identity).await;
    None
}

async fn until_voter(shared: &TaskContext, stop: &StopSignal, identity: Identity) {
    let backoff = Backoff::default();
    let mut log = LogThrottle::default();
    let mut learner = Learner { shared, stop, own_id: identity.member_id, caught_up_at: None };
    while let Err(error) = shared.etcd.read_through_quorum().await {
        let is_in_grace = learner.caught_up_at.is_some_and(|at| at.elapsed() < PROMOTION_GRACE);
        if error.is(Refusal::AskedALearner) && backoff.elapsed() > FIRST_COMPARISON_DELAY && !is_in_grace {
            match learner.seek_promotion().await {
                Err(error) if backoff.elapsed() > PROMOTION_GRACE => {
                    log.warn(format!("Waiting: this member is still a learner: {error:#}"));
                }
                _ => {}
            }
        }
        backoff.wait().await;
    }
}

struct Learner<'a> {
    shared: &'a TaskContext,
    stop: &'a StopSignal,
    own_id: u64,
    /// When this member was last seen to have caught up with its leader.
    caught_up_at: Option<Instant>,
}

impl Learner<'_> {
    /// The request goes to the leader itself: with authentication on, a follower cannot pass a promotion on.
    async fn seek_promotion(&mut self) -> Result<()> {
        let context = &self.shared.context;
        let voter = context.connector.voter_among(&self.shared.etcd.member_list().await?).await?;
        let leader_id = voter.client.status().await?.leader_id;
        let leader = member_with_id(&voter.list.members, leader_id).context("the cluster has no leader")?;
        let Reached { client, status } = context.connector.reach(leader).await?;
        let entry = member_with_id(&voter.list.members, self.own_id).context("the cluster no longer lists it")?;
        let seen = LearnerObservation {
            own_id: self.own_id,
            leaders_index: status.applied_index,
            own_index: self.own_index_towards(status.applied_index).await?,
            has_waited_for_leader: self.caught_up_at.is_some(),
            is_retired: voter.list.retired.contains(&context.settings.name),
            is_standby: context.settings.init.standby_learners.has(entry),
            has_moved: !entry.has_exactly(&context.peer_urls()),
            is_url_proven: context.peers.is_entry_proven(entry, voter.list.cluster_id).await,
            pause: context.pause().await,
        };
        match self_promotion(seen) {
            Err(Paused) => {}
            Ok(SelfPromotion::Standby) => {
                self.caught_up_at = Some(Instant::now());
                bail!("ETCD_INIT_STANDBY_LEARNERS names it");
            }
            Ok(SelfPromotion::UrlUnproven) => bail!("its peer URL {} does not lead to it", entry.peer_urls.join(",")),
            Ok(SelfPromotion::StartOver(change)) => {
                info!("Removing this learner, to join again: its entry has {}", entry.peer_urls.join(","));
                self.stop.finish(client.change_members(&change)).await?;
            }
            Ok(SelfPromotion::Retired) => bail!(Reason::Retired { name: context.settings.name.clone() }),
            Ok(SelfPromotion::CatchingUp) => bail!("it is catching up with {leader}"),
            Ok(SelfPromotion::LeftToLeader) => self.caught_up_at = Some(Instant::now()),
            Ok(SelfPromotion::Ask(change)) => {
                self.caught_up_at = Some(Instant::now());
                info!("Asking the leader, {leader}, to promote this member");
                self.stop.finish(client.change_members(&change)).await?;
                if let Some(warning) = capabilities::promotion_warning(&status.version) {
                    warn!("{warning}");
                }
            }
        }
        Ok(())
    }

    /// This member's applied index, once it has reached `goal` or has had its time.
    async fn own_index_towards(&self, goal: u64) -> Result<u64> {
        let client = self.shared.etcd.client().await?;
        let backoff = Backoff::default();
        loop {
            let index = client.status().await?.applied_index;
            if index >= goal || backoff.elapsed() > MAX_LAG {
                return Ok(index);
            }
            backoff.wait().await;
        }
    }
}

/// Clears away what a removal or a recovery left, now that this member votes again.
async fn finish_rejoin(context: &Context, stop: &StopSignal, identity: Identity) -> Result<()> {
    let note_vote = |volume: &Volume| {
        volume.forget_removal();
        volume.update_journal(Journal::after_becoming_voter)
    };
    write_to_volume(context, stop, note_vote).await?;
    let pause = context.pause().await;
    write_to_volume(context, stop, move |volume| delete_expired_copies(volume, identity.cluster_id, pause)).await
}

fn delete_expired_copies(volume: &Volume, cluster_id: u64, pause: Pause) -> Result<()> {
    let copies = volume.set_aside_copies()?;
    // A copy that has writes which its cluster lost is not of that cluster's history.
    let cluster_of = |copy: &SetAside| copy.cluster_id.filter(|_| !copy.as_volume().has_lost_writes());
    let clusters: Vec<_> = copies.iter().map(cluster_of).collect();
    for place in expired_set_aside(&clusters, cluster_id, pause) {
        copies[place].delete()?;
        info!("Deleted {}, as a newer copy is set aside", copies[place].path.display());
    }
    Ok(())
}
