//! Defragments voters one at a time, the leader last: for the command, the threshold and NOSPACE.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use tracing::info;

use crate::context::Context;
use crate::etcd::{EtcdClient, EtcdError, HeldLock, Holder, Lock, MemberStatus, Reached, Refusal, WAL_RESERVE_BYTES};
use crate::peers::vitals::{Scope, Vitals};
use crate::protocol::{Identity, Member, voters};
use crate::util::backoff::Backoff;
use crate::util::files::free_bytes;
use crate::util::progress::Work;

/// A db with less free space than this is not worth a break in service.
const MIN_GAIN_BYTES: i64 = 8 << 20;
/// How long a member has to catch up after its turn, before the next one's.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);
const PROGRESS_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// An etcd whose disk hangs still answers pings, and would keep the lock taken for ever.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(120);

pub struct ReachedVoter {
    pub member: Member,
    cluster_id: u64,
    client: EtcdClient,
    pub status: MemberStatus,
}

pub fn is_fragmented(status: &MemberStatus, percent: u8) -> bool {
    let free = status.db_bytes - status.db_bytes_in_use;
    free >= MIN_GAIN_BYTES && free >= status.db_bytes / 100 * i64::from(percent)
}

/// Fails unless every voter answers. `client` may be the only way to its own member.
pub async fn reach_voters(context: &Context, client: &EtcdClient) -> Result<Vec<ReachedVoter>> {
    let list = client.confirmed_members().await?;
    let near = Reached { status: client.status().await?, client: client.clone() };
    let reach = async |member: &Member| {
        let Reached { client, status } = if near.status.member_id == member.id {
            near.clone()
        } else {
            context.connector.reach(member).await.with_context(|| format!("the voter {member} does not answer"))?
        };
        Ok(ReachedVoter { member: member.clone(), cluster_id: list.cluster_id, client, status })
    };
    join_all(voters(&list.members).map(reach)).await.into_iter().collect()
}

/// Returns how many were due. Each turn starts only if every voter answers: one that defragments serves nobody. One that
/// has no room is passed over, and is an error once the others are done.
pub async fn each_voter(
    context: &Context,
    client: &EtcdClient,
    is_due: impl Fn(&MemberStatus) -> bool,
) -> Result<usize> {
    let lock = match client.try_lock(Lock::Defragmenting, &context.settings.name).await {
        Ok(taken) => Some(taken.map_err(under_way)?),
        // A full db grants no lease. Then only the leader's init does this by itself.
        Err(error) if error.is(Refusal::QuotaExceeded) => None,
        Err(error) => return Err(error.into()),
    };
    let result = one_by_one(context, client, lock.as_ref(), is_due).await;
    if let Some(lock) = lock {
        let _expires_by_itself = lock.release(client).await;
    }
    result
}

fn under_way(holder: Holder) -> anyhow::Error {
    anyhow!("another defragmentation is under way: {holder}")
}

async fn one_by_one(
    context: &Context,
    client: &EtcdClient,
    lock: Option<&HeldLock>,
    is_due: impl Fn(&MemberStatus) -> bool,
) -> Result<usize> {
    let mut had_turn = Vec::new();
    let mut refusals = Vec::new();
    loop {
        // The voters are asked anew each time, as the leader may have changed.
        let voters = reach_voters(context, client).await?;
        let due = voters.iter().filter(|voter| !had_turn.contains(&voter.member.id) && is_due(&voter.status));
        let Some(next) = due.min_by_key(|voter| voter.status.is_leader()) else { break };
        had_turn.push(next.member.id);
        if let Err(refusal) = check_room(context, next).await {
            refusals.push(format!("{refusal:#}"));
            continue;
        }
        let Some(lock) = lock else {
            defragment(context, next).await?;
            continue;
        };
        match lock.confirm(client).await {
            Err(error) if error.is(Refusal::QuotaExceeded) => {}
            confirmed => confirmed?.map_err(under_way)?,
        }
        let bystander = voters.iter().find(|voter| voter.member.id != next.member.id).unwrap_or(next);
        tokio::select! {
            result = defragment(context, next) => result?,
            never = lock.keep(&bystander.client) => match never {},
        }
    }
    ensure!(refusals.is_empty(), "{}", refusals.join("; "));
    Ok(had_turn.len())
}

/// etcd writes a second copy, and some versions die if that does not fit.
async fn check_room(context: &Context, voter: &ReachedVoter) -> Result<()> {
    let ReachedVoter { member, status, .. } = voter;
    let Some(free_bytes) = free_bytes_of(context, voter).await? else { return Ok(()) };
    let missing = status.db_bytes_in_use.unsigned_abs().saturating_add(WAL_RESERVE_BYTES).saturating_sub(free_bytes);
    ensure!(missing == 0, "the volume of {member} needs {} MiB more for a defragmentation", missing.div_ceil(1 << 20));
    Ok(())
}

/// `None` where nothing shows it.
async fn free_bytes_of(context: &Context, voter: &ReachedVoter) -> Result<Option<u64>> {
    let ReachedVoter { member, cluster_id, .. } = voter;
    let local = context.on_volume(|volume| Some((volume.data_dir.identity()?, free_bytes(&volume.data_dir.path))));
    let (local_identity, local_bytes) = local.await.unzip();
    if local_identity == Some(Identity { cluster_id: *cluster_id, member_id: member.id }) {
        return Ok(local_bytes);
    }
    match vitals_of(context, voter).await {
        Some(Vitals { volume: Some(volume), .. }) => Ok(Some(volume.free_bytes)),
        Some(_) => bail!("the volume of {member} does not answer"),
        None => {
            let outcome = if local_bytes.is_some() { "this member's stands for it" } else { "it is not checked" };
            info!("No init tells the free space of {member}, by UDP at its peer port, so {outcome}");
            Ok(local_bytes)
        }
    }
}

async fn vitals_of(context: &Context, voter: &ReachedVoter) -> Option<Vitals> {
    context.peers.vitals_of(&voter.member, voter.cluster_id, Scope::EtcdAndVolume).await
}

async fn defragment(context: &Context, voter: &ReachedVoter) -> Result<()> {
    let ReachedVoter { member, client, status, .. } = voter;
    tokio::select! {
        result = client.defragment() => result.with_context(|| format!("cannot defragment {member}"))?,
        () = follow_until_stuck(context, voter) => {
            bail!("the defragmentation of {member} has made no progress for {PROGRESS_TIMEOUT:?}. Its disk may hang, or a snapshot is still being read from it")
        }
    }
    let backoff = Backoff::default();
    while client.read_through_quorum().await == Err(EtcdError::TIMEOUT) && backoff.elapsed() < CATCH_UP_TIMEOUT {
        backoff.wait().await;
    }
    let role = if status.is_leader() { "the leader " } else { "" };
    let bytes_after = client.status().await?.db_bytes;
    info!("Defragmented {role}{member}, from {} to {bytes_after} bytes", status.db_bytes);
    Ok(())
}

/// Shows the progress. Only the member's own init can tell that there is none, so with no vitals this never returns.
async fn follow_until_stuck(context: &Context, voter: &ReachedVoter) {
    let total_bytes = voter.status.db_bytes_in_use.unsigned_abs();
    let work = Work::begin(format!("Defragmenting {}", voter.member), Some(total_bytes));
    let mut copied_bytes = None;
    let mut last_progress = Instant::now();
    while last_progress.elapsed() < PROGRESS_TIMEOUT {
        tokio::time::sleep(PROGRESS_POLL_INTERVAL).await;
        let has_advanced = match vitals_of(context, voter).await {
            None => true,
            Some(Vitals { volume: None, .. }) => false,
            Some(Vitals { volume: Some(volume), is_busy, .. }) => match volume.copied_bytes {
                Some(bytes) => {
                    work.advance_to(bytes.min(total_bytes));
                    copied_bytes.replace(bytes) != Some(bytes)
                }
                // With the copy in place, etcd loads it.
                None => is_busy,
            },
        };
        if has_advanced {
            last_progress = Instant::now();
        }
    }
}
