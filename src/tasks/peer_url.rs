//! Brings a voter's peer URL in the member list up to date, once the new one is shown to lead here.

use std::time::Duration;

use anyhow::{Result, bail};
use tracing::{info, warn};

use super::{TaskContext, write_to_volume};
use crate::context::{Context, PeerUrlCheck, WaitLog};
use crate::protocol::own_entry::{UrlRefusal, peer_url_update, urls_to_prove};
use crate::protocol::{Identity, Mode, Paused, Reason, member_with_id};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;

const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub async fn bring_up_to_date(shared: &TaskContext, stop: &StopSignal, identity: Identity) {
    let backoff = Backoff::up_to(MAX_RETRY_INTERVAL);
    let mut waits = WaitLog::default();
    let mut log = LogThrottle::default();
    loop {
        match try_update(shared, stop, identity).await {
            Ok(None) => return shared.etcd.note_peer_url(PeerUrlCheck::Settled),
            Ok(Some(reason)) => {
                waits.log(Mode::Wait, &reason, None);
                shared.etcd.note_peer_url(PeerUrlCheck::Failed(reason));
            }
            Err(error) => log.warn(format!("Cannot bring this member's peer URL up to date: {error:#}")),
        }
        backoff.wait().await;
    }
}

/// Gives what is awaited, or `None` if there is no more to do. An error is worth trying again.
async fn try_update(shared: &TaskContext, stop: &StopSignal, identity: Identity) -> Result<Option<Reason>> {
    let context = &shared.context;
    let peer_urls = context.peer_urls();
    let members = shared.etcd.member_list().await?.members;
    let Some(entry) = member_with_id(&members, identity.member_id) else { return Ok(None) };
    let proof = prove(context, &urls_to_prove(&members, entry.id, &peer_urls), identity).await;
    let from_to = format!("from {} to {}", entry.peer_urls.join(","), peer_urls.join(","));
    match peer_url_update(&members, entry.id, &peer_urls, &proof.proven, context.pause().await) {
        Ok(None) => confirm(context, stop, identity).await,
        Ok(Some(change)) => {
            let client = shared.etcd.client().await?;
            stop.finish(client.change_members(&change)).await?;
            info!("Changed this member's peer URL {from_to}");
            confirm(context, stop, identity).await;
        }
        Err(UrlRefusal::Unproven) => {
            return Ok(Some(Reason::PeerUrlUnproven { entry: entry.clone(), problem: proof.problems.join("; ") }));
        }
        Err(UrlRefusal::BelongsTo(owner)) => {
            warn!("Not changing this member's peer URL {from_to}, which belongs to {owner}");
        }
        Err(UrlRefusal::OutOfPeersReach) => warn!(
            "Not changing this member's peer URL {from_to}, which its peers cannot reach. \
             Set ETCD_INITIAL_ADVERTISE_PEER_URLS"
        ),
        Err(UrlRefusal::Paused) => {
            shared.etcd.note_peer_url(PeerUrlCheck::Settled);
            bail!(Paused);
        }
    }
    Ok(None)
}

#[derive(Default)]
struct Proof {
    proven: Vec<String>,
    problems: Vec<String>,
}

async fn prove(context: &Context, wanted: &[String], identity: Identity) -> Proof {
    let mut proof = Proof::default();
    for url in context.settings.peer_urls.iter().filter(|url| wanted.contains(&url.to_string())) {
        match context.peers.prove_address(url, identity).await {
            Ok(()) => proof.proven.push(url.to_string()),
            Err(error) => proof.problems.push(format!("{url}: {error}")),
        }
    }
    proof
}

/// The member list has this member's URLs. If its db does not, the next start must not take that for another move.
async fn confirm(context: &Context, stop: &StopSignal, identity: Identity) {
    let peer_urls = context.peer_urls();
    let noted = write_to_volume(context, stop, move |volume| {
        let stored = volume.data_dir.db().map(|db| db.members()).unwrap_or_default();
        let Some(stored) = member_with_id(&stored, identity.member_id) else { return Ok(()) };
        volume.update_journal(|journal| journal.after_confirming(&peer_urls, stored)).map(drop)
    });
    if let Err(error) = noted.await {
        warn!("{error:#}");
    }
}
