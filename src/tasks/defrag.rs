//! Defragments voters one at a time, the leader last: for the command, the threshold and NOSPACE.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::future::join_all;
use tracing::info;

use crate::context::Context;
use crate::etcd::{EtcdClient, EtcdError, Lock, MemberStatus, Reached, Refusal};
use crate::protocol::{Member, voters};
use crate::util::backoff::Backoff;

/// A db with less free space than this is not worth a break in service.
const MIN_GAIN_BYTES: i64 = 8 << 20;
/// How long a member has to catch up after its turn, before the next one's.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

pub struct ReachedVoter {
    pub member: Member,
    client: EtcdClient,
    pub status: MemberStatus,
}

pub fn is_fragmented(status: &MemberStatus, percent: u8) -> bool {
    let free = status.db_bytes - status.db_bytes_in_use;
    free >= MIN_GAIN_BYTES && free >= status.db_bytes / 100 * i64::from(percent)
}

/// Fails unless every voter answers. `client` may be the only way to its own member.
pub async fn reach_voters(context: &Context, client: &EtcdClient) -> Result<Vec<ReachedVoter>> {
    let members = client.confirmed_members().await?.members;
    let near = Reached { status: client.status().await?, client: client.clone() };
    let reach = async |member: &Member| {
        let Reached { client, status } = if near.status.member_id == member.id {
            near.clone()
        } else {
            context.connector.reach(member).await.with_context(|| format!("the voter {member} does not answer"))?
        };
        Ok(ReachedVoter { member: member.clone(), client, status })
    };
    join_all(voters(&members).map(reach)).await.into_iter().collect()
}

/// Returns how many were due. Each turn starts only if every voter answers: one that defragments serves nobody.
pub async fn each_voter(
    context: &Context,
    client: &EtcdClient,
    is_due: impl Fn(&MemberStatus) -> bool,
) -> Result<usize> {
    let has_lock = match client.try_lock(Lock::Defragmenting).await {
        Ok(true) => true,
        Ok(false) => bail!("another defragmentation is under way"),
        // A full db grants no lease. Then only the leader's init does this by itself.
        Err(error) if error.is(Refusal::QuotaExceeded) => false,
        Err(error) => return Err(error.into()),
    };
    let result = tokio::select! {
        result = one_by_one(context, client, is_due) => result,
        never = client.keep_locked(Lock::Defragmenting) => match never {},
    };
    if has_lock {
        let _expires_by_itself = client.unlock(Lock::Defragmenting).await;
    }
    result
}

async fn one_by_one(context: &Context, client: &EtcdClient, is_due: impl Fn(&MemberStatus) -> bool) -> Result<usize> {
    let mut done = Vec::new();
    loop {
        // The voters are asked anew each time, as the leader may have changed.
        let mut due = reach_voters(context, client).await?;
        due.retain(|voter| !done.contains(&voter.member.id) && is_due(&voter.status));
        let Some(next) = due.into_iter().min_by_key(|voter| voter.status.is_leader()) else { return Ok(done.len()) };
        defragment(context, &next).await?;
        done.push(next.member.id);
    }
}

async fn defragment(context: &Context, ReachedVoter { member, client, status }: &ReachedVoter) -> Result<()> {
    // etcd writes a second copy, and some versions die if that does not fit.
    if context.volume.data_dir.has_wal()? {
        let missing = context.volume.bytes_missing_for(status.db_bytes_in_use.unsigned_abs());
        ensure!(missing == 0, "the volume needs {} MiB more for a defragmentation", missing.div_ceil(1 << 20));
    }
    client.defragment().await.with_context(|| format!("cannot defragment {member}"))?;
    let backoff = Backoff::default();
    while client.read_through_quorum().await == Err(EtcdError::TIMEOUT) && backoff.elapsed() < CATCH_UP_TIMEOUT {
        backoff.wait().await;
    }
    let role = if status.is_leader() { "the leader " } else { "" };
    let bytes_after = client.status().await?.db_bytes;
    info!("Defragmented {role}{member}, from {} to {bytes_after} bytes", status.db_bytes);
    Ok(())
}
