//! Notices that this member has applied writes which its cluster lacks.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::join_all;
use tokio::time::timeout;
use tracing::{debug, error};

use super::{Restart, TaskContext, write_to_volume};
use crate::context::Context;
use crate::etcd::{EtcdClient, EtcdError};
use crate::protocol::ahead::{AheadObservation, Comparison, Write};
use crate::protocol::{Identity, Member, Reason, member_with_id, voters};
use crate::util::blocking::off_thread;
use crate::util::task::StopSignal;

/// Most starts open their client port before this, and so compare nothing.
const FIRST_DELAY: Duration = Duration::from_secs(3);
const MAX_DELAY: Duration = Duration::from_secs(30);

/// What this member had applied, before any other was asked.
struct Applied {
    last_write: Option<Write>,
    /// Known only while etcd does not serve, since it alone is no reason to stop one that does.
    index: Option<u64>,
}

/// etcd opens its client port once it has applied a new entry, which shows that its log fits the leader's. From then on,
/// only a new term can bring a leader that lacks some of it.
pub async fn watch(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let identity = *shared.identity.wait().await;
    let mut delay = FIRST_DELAY;
    while timeout(delay, shared.client_port_open.wait()).await.is_err() {
        if let Ok(Some(restart)) = compare(shared, stop, identity).await {
            return Some(restart);
        }
        delay = (delay * 2).min(MAX_DELAY);
    }

    shared.once_serving_as_voter().await;
    let mut events = shared.etcd.events.clone();
    let mut retry_delay = None;
    loop {
        let has_line = events.wait(retry_delay.unwrap_or(MAX_DELAY)).await;
        if !has_line && retry_delay.is_none() && events.are_delivered() {
            continue;
        }
        match compare_in_a_new_term(shared, stop, identity).await {
            Ok(None) => retry_delay = None,
            Ok(restart) => return restart,
            Err(error) => {
                debug!("Cannot compare this member's history with the others': {error:#}");
                retry_delay = Some(retry_delay.map_or(FIRST_DELAY, |delay: Duration| (delay * 2).min(MAX_DELAY)));
            }
        }
    }
}

/// The term in a status is that of the last applied entry. A member that is ahead applies no more, so its own status never
/// shows the new term, and only the leader's does.
async fn compare_in_a_new_term(shared: &TaskContext, stop: &StopSignal, identity: Identity) -> Result<Option<Restart>> {
    let leader_id = shared.etcd.status(identity.member_id).await?.status.leader_id;
    if leader_id == identity.member_id {
        return Ok(None);
    }
    let members = shared.etcd.member_list().await?.members;
    let leader = member_with_id(&members, leader_id).context("there is no leader")?;
    let leader = shared.context.connector.reach(leader).await?.client;
    leader.read_through_quorum().await?;
    let leaders_term = leader.status().await?.term;
    if shared.etcd.status(identity.member_id).await?.status.term >= leaders_term {
        return Ok(None);
    }
    compare(shared, stop, identity).await
}

/// Asks for a restart once this member's data is noted as ahead.
async fn compare(shared: &TaskContext, stop: &StopSignal, identity: Identity) -> Result<Option<Restart>> {
    let context = &shared.context;
    let own_list = shared.etcd.member_list().await?;
    let is_stalled = !shared.client_port_open.initialized();
    let applied = Applied {
        index: context.on_volume(move |volume| is_stalled.then(|| volume.data_dir.applied_index())).await,
        last_write: last_write_up_to(context, u64::MAX).await?,
    };
    let members = context.connector.voter_among(&own_list).await?.list.members;
    if member_with_id(&members, identity.member_id).is_none() {
        return Ok(None);
    }
    let others = voters(&members).filter(|voter| voter.id != identity.member_id);
    let answers: Vec<_> =
        join_all(others.map(|voter| ask(context, voter, &applied))).await.into_iter().flatten().collect();
    let seen = AheadObservation {
        voters: voters(&members).count(),
        comparisons: answers.iter().map(|(comparison, _)| comparison.clone()).collect(),
        pause: context.pause().await,
    };
    let lacking = answers.iter().find(|(comparison, _)| *comparison != Comparison::Same);
    let Some((_, voter)) = lacking.filter(|_| seen.is_ahead()) else {
        ensure!(seen.agrees(), "too few voters agree");
        return Ok(None);
    };

    let loss = describe_loss(context, voter, applied.last_write).await;
    let note = loss.clone();
    write_to_volume(context, stop, move |volume| volume.note_lost_writes(&note)).await?;
    error!(
        code = Reason::AheadOfCluster.code(),
        "The cluster has lost {loss}, which this member had applied. Another member's volume was probably put back from \
         an old image. This member's data is set aside and kept, and it rejoins"
    );
    Ok(Some(Restart(Reason::AheadOfCluster)))
}

async fn ask(context: &Context, voter: &Member, applied: &Applied) -> Result<(Comparison, EtcdClient), EtcdError> {
    let client = context.connector.reach(voter).await?.client;
    client.read_through_quorum().await?;
    let their_index = client.status().await?.applied_index;
    let comparison = match &applied.last_write {
        _ if applied.index.is_some_and(|index| their_index < index) => Comparison::EndsEarlier,
        Some(write) => client.compare_with(write).await?,
        None => Comparison::Same,
    };
    Ok((comparison, client))
}

async fn last_write_up_to(context: &Context, revision: u64) -> Result<Option<Write>> {
    let data_dir = context.volume.data_dir.clone();
    off_thread(move || Ok(data_dir.db()?.last_write_up_to(revision)?)).await
}

/// Searches back from the last write, in steps that grow and then shrink, so that it reads little more than was lost.
async fn describe_loss(context: &Context, voter: &EtcdClient, last_write: Option<Write>) -> String {
    let lost_up_to = async |revision| {
        let write = last_write_up_to(context, revision).await.ok()??;
        (voter.compare_with(&write).await.ok()? != Comparison::Same).then_some(write.revision)
    };
    let Some(last) = lost_up_to(last_write.map_or(0, |write| write.revision)).await else {
        return "raft entries that put no key".to_owned();
    };
    let mut first = last;
    let mut step = 1;
    while step > 0 {
        match lost_up_to(first.saturating_sub(step)).await {
            Some(earlier) => (first, step) = (earlier, step * 2),
            None => step /= 2,
        }
    }
    format!("the writes of revisions {first} to {last}")
}
