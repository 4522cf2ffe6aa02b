//! Defragments members one at a time, the leader last: for the command, the threshold and NOSPACE.

use anyhow::{Context, Result, ensure};
use etcd_client::StatusResponse;
use futures_util::future::join_all;
use tracing::info;

use crate::cluster::{Api, Failure, Lock};
use crate::decide::{Member, voters};
use crate::node::Node;
use crate::pace::Pace;

/// A db with less free space than this is not worth a pause in service.
const LEAST_GAIN_BYTES: i64 = 8 << 20;

pub fn is_fragmented(status: &StatusResponse, percent: u8) -> bool {
    let free = status.db_size() - status.raft_used_db_size();
    free >= LEAST_GAIN_BYTES && free >= status.db_size() / 100 * i64::from(percent)
}

/// Every voter, with a connection to it and its status. `api` may be the only way to one of them.
pub async fn voters_of(node: &Node, api: &Api) -> Result<Vec<(Member, Api, StatusResponse)>> {
    let (members, near) = (api.quorum().await?.members, api.status().await?);
    let reach = async |voter: &Member| {
        let (api, status) = match near.header().is_some_and(|header| header.member_id() == voter.id) {
            true => (api.clone(), near.clone()),
            false => {
                node.dialer.status_of(voter).await.with_context(|| format!("the voter {voter} does not answer"))?
            }
        };
        Ok((voter.clone(), api, status))
    };
    join_all(voters(&members).map(reach)).await.into_iter().collect()
}

/// Starts only if every voter answers: one that defragments serves nobody meanwhile.
pub async fn each(node: &Node, api: &Api, is_due: impl Fn(&StatusResponse) -> bool) -> Result<usize> {
    let is_locked = match api.lock(Lock::Defragmenting).await {
        // A full db grants no lease. Then only the leader's init does this by itself.
        Err(failure) if failure.says("space exceeded") => false,
        locked => locked.map_err(Into::into).and_then(|locked| {
            ensure!(locked, "another defragmentation is under way");
            Ok(true)
        })?,
    };
    let done = tokio::select! {
        done = one_by_one(node, api, is_due) => done,
        never = api.keep(Lock::Defragmenting) => match never {},
    };
    if is_locked {
        let _expires_by_itself = api.unlock(Lock::Defragmenting).await;
    }
    done
}

async fn one_by_one(node: &Node, api: &Api, is_due: impl Fn(&StatusResponse) -> bool) -> Result<usize> {
    let mut done = Vec::new();
    loop {
        // Asked anew each time, as the leader may have changed.
        let mut due = voters_of(node, api).await?;
        due.retain(|(voter, _, status)| !done.contains(&voter.id) && is_due(status));
        let Some((voter, api, before)) = due.into_iter().min_by_key(|(voter, _, status)| status.leader() == voter.id)
        else {
            return Ok(done.len());
        };
        // etcd writes a second copy, and some versions die if that does not fit.
        let missing = if node.volume.has_data()? {
            node.volume.room_missing_for(before.raft_used_db_size().unsigned_abs())
        } else {
            0
        };
        ensure!(missing == 0, "the volume needs {} MiB more for a defragmentation", missing.div_ceil(1 << 20));
        api.defragment().await.with_context(|| format!("cannot defragment {voter}"))?;
        let pace = Pace::default();
        while api.read_through_quorum().await == Err(Failure::Timeout) && pace.unchanged_for().as_secs() < 60 {
            pace.pause().await;
        }
        let (role, after) =
            (if before.leader() == voter.id { "the leader " } else { "" }, api.status().await?.db_size());
        info!("Defragmented {role}{voter}, from {} to {after} bytes", before.db_size());
        done.push(voter.id);
    }
}
