//! The two hooks that take members out: `preupgrade` and `prestop`.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use futures_util::future::join_all;
use tracing::{info, warn};

use super::{find_cluster, voter_at_listed_urls};
use crate::context::Context;
use crate::etcd::{EtcdClient, EtcdError, HeldLock, Lock, Voter};
use crate::net::dns;
use crate::protocol::roster::LookupFailure;
use crate::protocol::shrink::{Departure, ShrinkObservation, is_listed, names_to_readmit};
use crate::protocol::{ConfirmedMemberList, Identity, Member, is_only_voter, member_with_id, voters};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;

/// With etcd's own stop, this fits in a pod's default 30 s.
const PRESTOP_TIMEOUT: Duration = Duration::from_secs(20);

/// Repeats `attempt` until it succeeds, and gives its last error at the timeout.
async fn keep_trying(timeout: Duration, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    let backoff = Backoff::default();
    let mut log = LogThrottle::default();
    while let Err(error) = attempt().await {
        if backoff.elapsed() >= timeout || error.downcast_ref().is_some_and(EtcdError::is_bad_password) {
            return Err(error);
        }
        log.warn(format!("Waiting: {error:#}"));
        backoff.wait().await;
    }
    Ok(())
}

pub async fn preupgrade(context: &Context) -> Result<()> {
    let settings = &context.settings;
    if !settings.has_member_list {
        info!("ETCD_INITIAL_CLUSTER is empty, so no member is removed");
        return Ok(());
    }
    tokio::time::sleep(settings.init.preupgrade_delay).await;
    let Err(error) = keep_trying(settings.init.preupgrade_timeout, async || shrink_to_list(context).await).await else {
        return Ok(());
    };
    let lookups = settings.members.iter().flat_map(|member| &member.urls).map(|url| dns::lookup(&url.host));
    if join_all(lookups).await.iter().all(|lookup| *lookup == Err(LookupFailure::NoSuchName)) {
        info!("No member's name is in DNS, so this is a first install and there is nobody to remove");
        return Ok(());
    }
    Err(error.context("cannot bring the members in line with ETCD_INITIAL_CLUSTER"))
}

async fn shrink_to_list(context: &Context) -> Result<()> {
    let (wanted, mut drain_time) = (&context.settings.members, context.settings.init.drain_time);
    loop {
        // A Job's list holds client URLs, and a member's own holds peer URLs.
        let Voter { client, list } = match voter_at_listed_urls(context).await {
            Ok(voter) => voter,
            Err(error) => context.connector.voter_among(&find_cluster(context).await.ok_or(error)?).await?,
        };
        let mut answering = Vec::new();
        if !list.members.iter().all(|member| is_listed(member, wanted)) {
            answering = context.answering(&list.members, list.cluster_id).await;
        }
        let seen = ShrinkObservation { members: &list.members, answering: &answering, pause: context.pause().await };
        let Some(departure) = seen.next_departure(wanted)? else {
            for name in names_to_readmit(&list.retired, wanted) {
                client.readmit(name).await?;
                info!("{name} is listed again, and may rejoin");
            }
            info!("Every member is in the list");
            return Ok(());
        };
        if !drain_time.is_zero() {
            let leavers = voters(&list.members).filter(|voter| !is_listed(voter, wanted) && !voter.name.is_empty());
            for leaver in leavers {
                client.retire(&leaver.name).await?;
            }
            info!("Giving clients {drain_time:?} to leave the members that go");
            tokio::time::sleep(std::mem::take(&mut drain_time)).await;
            continue;
        }
        let leaver = &departure.leaver;
        // The mark comes first, or the leaver would rejoin.
        if !leaver.name.is_empty() {
            client.retire(&leaver.name).await?;
        }
        let stayers: Vec<_> =
            voters(&list.members).filter(|voter| is_listed(voter, wanted) && answering.contains(&voter.id)).collect();
        context
            .connector
            .remove_gently(&departure, &stayers)
            .await
            .with_context(|| format!("cannot remove {leaver}"))?;
        info!("Retired and removed {leaver}");
    }
}

/// `leaves_note` is set for `prestop.sh`, which also records the removal on the volume.
pub async fn prestop(context: &Context, leaves_note: bool) -> Result<()> {
    if context.settings.init.static_membership {
        info!("Staying in the cluster: ETCD_DISABLE_PRESTOP is set");
        return Ok(());
    }
    let Some(identity) = context.volume.data_dir.identity() else {
        info!("This member has no data, so it is in no cluster");
        return Ok(());
    };
    let left = keep_trying(PRESTOP_TIMEOUT, async || try_to_leave(context, identity, leaves_note).await).await;
    left.context("cannot leave the cluster; this member stays listed, and starts again on its data")?;
    flush_if_alone(context, identity).await;
    Ok(())
}

/// The others may have left only a moment ago, and a kill may follow this hook at once.
async fn flush_if_alone(context: &Context, identity: Identity) {
    if let Ok(list) = context.connector.local_peer_port().member_list().await
        && is_only_voter(&list.members, identity.member_id)
        && let Ok(voter) = context.connector.voter_among(&list).await
    {
        voter.client.flush_commit_index(identity.member_id).await;
    }
}

async fn try_to_leave(context: &Context, identity: Identity, leaves_note: bool) -> Result<()> {
    let Ok(list) = context.connector.local_peer_port().member_list().await else {
        info!("etcd is not running here, so the member list stays as it is");
        return Ok(());
    };
    // This first look needs no quorum, so a member that must stay says so at once.
    if own_departure(context, &list.members, identity).await.is_none() {
        return Ok(());
    }
    // Members leave one at a time: those that stop together could each count on the others staying.
    let client = context.connector.voter_among(&list).await?.client;
    let lock = client.try_lock(Lock::Leaving, &context.settings.name).await?;
    let lock = lock.map_err(|holder| anyhow!("another member is leaving: {holder}"))?;
    let left = leave(context, &client, &lock, identity).await;
    let stayer = left.as_ref().ok().and_then(Option::as_ref);
    if leaves_note && stayer.is_some() {
        context.volume.note_removal(identity);
    }
    // This entry in the log also makes the stayers flush that the removal is committed.
    if let Err(error) = lock.release(stayer.unwrap_or(&client)).await {
        warn!("Others may leave only after a few seconds: {error}");
    }
    left.map(drop)
}

/// Looks again, now that nobody else can leave. Once this member has left, returns a client of one that stays.
async fn leave(
    context: &Context,
    client: &EtcdClient,
    lock: &HeldLock,
    identity: Identity,
) -> Result<Option<EtcdClient>> {
    let ConfirmedMemberList { members, .. } = client.confirmed_members().await?;
    let Some(OwnDeparture { departure, stayers }) = own_departure(context, &members, identity).await else {
        return Ok(None);
    };
    // Members that do not answer make the look slow, and what it saw holds only if nobody has had the lock since.
    ensure!(lock.renew(client).await?, "the lock for leaving ran out");
    let stayer = context.connector.remove_gently(&departure, &stayers).await?;
    info!("{} has left the cluster, and rejoins at its next start", departure.leaver);
    Ok(Some(stayer))
}

struct OwnDeparture<'a> {
    departure: Departure,
    /// The other voters that answer.
    stayers: Vec<&'a Member>,
}

/// `None` if this member is not listed, or must stay. The latter is logged.
async fn own_departure<'a>(context: &Context, members: &'a [Member], identity: Identity) -> Option<OwnDeparture<'a>> {
    let me = member_with_id(members, identity.member_id)?;
    let answering = context.answering(members, identity.cluster_id).await;
    match (ShrinkObservation { members, answering: &answering, pause: context.pause().await }).departure_of(me) {
        Ok(departure) => {
            let stayers = voters(members).filter(|voter| voter.id != me.id && answering.contains(&voter.id)).collect();
            Some(OwnDeparture { departure, stayers })
        }
        Err(refusal) => {
            info!("Staying in the cluster: {refusal}");
            None
        }
    }
}
