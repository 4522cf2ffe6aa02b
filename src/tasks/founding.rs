//! Ends a founding. The founder's etcd is then restarted with the user's settings.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::{Restart, TaskContext, reach, write_to_volume};
use crate::peers::vitals::Scope;
use crate::protocol::founding::{FoundingObservation, FoundingPhase};
use crate::protocol::{Identity, Journal, Reason, voters};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;
use crate::volume::Volume;

/// Bounds how late the end is noticed where etcd's log is not heard.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// After this, a founder whose joiner has vanished stops hiding from clients.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// Several rounds fit in the stall timeout, so a lost one costs nothing.
const VITALS_INTERVAL: Duration = Duration::from_secs(3);

pub async fn watch(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    if shared.founding != FoundingPhase::Over {
        let identity = shared.once_client_port_opens().await;
        let reason = tokio::select! {
            reason = until_over(shared, stop, identity) => reason,
            never = hear_those_that_load(shared, identity) => match never {},
        };
        if shared.founding.is_founder() {
            return Some(Restart(reason));
        }
    }
    reach(&shared.founding_is_over, ());
    None
}

/// Returns once the journal has the end too.
async fn until_over(shared: &TaskContext, stop: &StopSignal, identity: Identity) -> Reason {
    let mut backoff = Backoff::up_to(POLL_INTERVAL);
    let mut log = LogThrottle::default();
    let mut members_changed = shared.members_changed.subscribe();
    loop {
        if let Some(reason) = observe(shared, identity).await.and_then(|seen| shared.founding.end(&seen)) {
            let note_end = |volume: &Volume| volume.update_journal(Journal::after_founding);
            match write_to_volume(&shared.context, stop, note_end).await {
                Ok(_) => return reason,
                Err(error) => log.warn(format!("{error:#}")),
            }
        }
        tokio::select! {
            () = backoff.wait() => {}
            _ = members_changed.changed() => backoff.reset(),
        }
    }
}

/// etcd is mute while it loads, and only a leader listens to learners at all. So each member asks the others' inits.
async fn hear_those_that_load(shared: &TaskContext, identity: Identity) -> Infallible {
    loop {
        tokio::time::sleep(VITALS_INTERVAL).await;
        let Ok(list) = shared.etcd.member_list().await else { continue };
        let others = list.members.iter().filter(|member| member.id != identity.member_id);
        let asks = others.map(|member| shared.context.peers.vitals_of(member, identity.cluster_id, Scope::Etcd));
        if join_all(asks).await.iter().flatten().any(|vitals| vitals.is_starting && vitals.is_busy) {
            shared.last_progress.set(Instant::now());
        }
    }
}

/// `None` while this member's etcd does not answer.
async fn observe(shared: &TaskContext, identity: Identity) -> Option<FoundingObservation> {
    let members = shared.etcd.member_list().await.ok().filter(|list| list.cluster_id == identity.cluster_id)?.members;
    let mut voters_lists = Vec::new();
    if shared.founding.is_founder() && shared.founding.all_vote(&members) {
        let others = voters(&members).filter(|voter| voter.id != identity.member_id);
        let answers = join_all(others.map(|voter| shared.context.peers.member_list_of(voter, identity.cluster_id)));
        voters_lists.extend(answers.await.into_iter().flatten());
    }
    let is_stalled = shared.last_progress.get().elapsed() > STALL_TIMEOUT;
    let has_quorum = is_stalled && shared.etcd.read_through_quorum().await.is_ok();
    Some(FoundingObservation { members, voters_lists, is_stalled, has_quorum })
}
