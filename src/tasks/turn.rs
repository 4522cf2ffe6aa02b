//! Finds the moment at which this member can restart its etcd at no cost to quorum.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::TaskContext;
use crate::etcd::Lock;
use crate::protocol::turn::{Holdup, RestartObservation, VoterState};
use crate::protocol::{Identity, Member, voters};
use crate::util::clock;

/// A voter that is away for longer is not just restarting.
const PATIENCE: Duration = Duration::from_secs(45);
/// Where no lock can be had, the voters take such periods of the clock in turn, and act in their first half.
const SLOT_SECONDS: i64 = 6;
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

/// The error says what is awaited. `since` is when the restart became due.
pub async fn take(shared: &TaskContext, since: Instant) -> Result<(), String> {
    let identity = *shared.identity.wait().await;
    let members = match shared.etcd.member_list().await {
        Ok(list) => list.members,
        // An etcd with an earlier CA may refuse even its own init.
        Err(_) => {
            shared.etcd.glance_at_disk(|data| data.db().ok()).await.flatten().map(|db| db.members()).unwrap_or_default()
        }
    };
    let mut all: Vec<_> = voters(&members).collect();
    all.sort_by_key(|voter| voter.id);
    let rank = all.iter().position(|voter| voter.id == identity.member_id);
    if rank.is_none() && shared.has_voted() {
        return Err("the member list cannot be read".to_owned());
    }
    judge(shared, identity, &all, since, true).await?;
    let Some(rank) = rank.filter(|_| shared.has_voted() && all.len() > 1) else { return Ok(()) };

    let lock = async { shared.etcd.client().await?.try_lock(Lock::Restarting, &shared.context.settings.name).await };
    let has_turn = match tokio::time::timeout(LOCK_TIMEOUT, lock).await {
        Ok(Ok(Ok(held))) => {
            shared.context.status.credentials.restart_lock.replace(Some(held));
            true
        }
        Ok(Ok(Err(_holder))) => false,
        // That takes quorum, a login and room in the db.
        _ => {
            let second = clock::now().rem_euclid(SLOT_SECONDS * all.len() as i64) - SLOT_SECONDS * rank as i64;
            (0..SLOT_SECONDS / 2).contains(&second)
        }
    };
    let verdict = judge(shared, identity, &all, since, has_turn).await;
    if verdict.is_err() {
        end(shared).await;
    }
    verdict
}

/// Lets the next member go on, without waiting for the lock to run out.
pub async fn end(shared: &TaskContext) {
    if let Some(held) = shared.context.status.credentials.restart_lock.take()
        && let Ok(client) = shared.etcd.client().await
    {
        let _runs_out_by_itself = held.release(&client).await;
    }
}

async fn judge(
    shared: &TaskContext,
    identity: Identity,
    voters: &[&Member],
    since: Instant,
    has_turn: bool,
) -> Result<(), String> {
    let states = join_all(voters.iter().map(|voter| shared.context.peers.state_of(voter, identity.cluster_id))).await;
    let (own, others): (Vec<_>, Vec<_>) =
        voters.iter().zip(states).partition(|(voter, _)| voter.id == identity.member_id);
    let seen = RestartObservation {
        serves: shared.has_voted(),
        is_cut_off: own.iter().any(|(_, state)| *state == VoterState::RefusesCertificate),
        other_voters: &others.iter().map(|(_, state)| *state).collect::<Vec<_>>(),
        has_turn,
        has_waited_long: since.elapsed() > PATIENCE,
        pause: shared.context.pause().await,
    };
    let names = |states: &[VoterState]| {
        let named = others.iter().filter(|(_, state)| states.contains(state)).map(|(voter, _)| voter.to_string());
        named.collect::<Vec<_>>().join(", ")
    };
    seen.may_restart().map_err(|holdup| match holdup {
        Holdup::Paused => "automatic changes are paused".to_owned(),
        Holdup::NotItsTurn => "it is another member's turn".to_owned(),
        Holdup::OthersLackFiles => {
            format!("{} must first have the new certificates", names(&[VoterState::Untrusted, VoterState::Down]))
        }
        Holdup::VoterAway => {
            use VoterState::{Down, RefusesCertificate, Starting, Untrusted};
            format!("{} must first serve, for quorum's sake", names(&[Starting, RefusesCertificate, Untrusted, Down]))
        }
    })
}
