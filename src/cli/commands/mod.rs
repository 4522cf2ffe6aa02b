//! One function for each subcommand.

mod backup;
mod defrag;
mod drill;
mod etcdctl;
mod follow;
mod health;
mod list;
mod manual;
mod output;
mod password;
mod past_keys;
mod progress;
mod reset;
mod restore;
mod secret;
mod shrink;
pub mod snapshot;
mod start;
mod status;

pub use backup::Backup;
pub use defrag::defrag;
pub use drill::drill;
pub use etcdctl::etcdctl;
pub use health::{health, healthcheck};
pub use list::{list, verify};
pub use manual::{clear_set_aside, pause, resume};
pub use password::reset_password;
pub use past_keys::{get, restore_keys};
pub use reset::{Manner, Origin, cancel_reset, reset};
pub use restore::RestoreTo;
pub use secret::create_secret;
pub use shrink::{prestop, preupgrade};
pub use start::{OpenStore, config, plan, run, setup};
pub use status::status;

pub use output::print;

use self::output::table;
use crate::context::Context;
use crate::etcd::{EtcdClient, EtcdError, Voter};
use crate::peers::Asker;
use crate::protocol::LocalMemberList;
use crate::util::units::human_size;

/// This member's own list if it has data and its etcd runs, or else a peer's.
async fn find_cluster(context: &Context) -> Option<LocalMemberList> {
    if context.volume.data_dir.identity().is_some()
        && let Ok(list) = context.connector.local_peer_port().member_list().await
    {
        return Some(list);
    }
    let peers = context.peers.survey(Vec::new(), &Asker::default()).await;
    peers.iter().find_map(|peer| peer.answer.member_list().cloned())
}

/// A client of a voter with quorum: this member if it is one, or else any that its settings lead to.
async fn find_voter(context: &Context) -> Result<EtcdClient, EtcdError> {
    let Context { connector, settings, .. } = context;
    let local_error = match local_voter(context).await {
        Ok(voter) => return Ok(voter.client),
        Err(error) => error,
    };
    let voter = if settings.init.cluster_domain.is_some() && !settings.has_member_list {
        connector.voter_in_domain().await?
    } else if let Some(list) = find_cluster(context).await {
        connector.voter_among(&list).await?
    } else if settings.has_member_list {
        voter_at_listed_urls(context).await?
    } else {
        return Err(local_error);
    };
    Ok(voter.client)
}

/// A Job's member list holds client URLs, so those can be asked as they are.
async fn voter_at_listed_urls(context: &Context) -> Result<Voter, EtcdError> {
    let urls: Vec<_> = context.settings.members.iter().flat_map(|member| member.urls.clone()).collect();
    context.connector.voter_at(&urls).await
}

async fn local_voter(context: &Context) -> Result<Voter, EtcdError> {
    Voter::confirm(local_etcd(context).await?).await
}

/// The etcd that an init runs beside this command, by its private socket if it has one.
async fn local_etcd(context: &Context) -> Result<EtcdClient, EtcdError> {
    if let Ok(client) = context.connector.connect_locally(Some(&context.volume.state_dir())).await {
        return Ok(client);
    }
    let mut client = context.connector.connect_locally(None).await?;
    // While this member's etcd is down, another may have its port.
    if let Some(own) = context.volume.data_dir.identity().filter(|_| context.settings.init.root_password.is_some())
        && client.identify().await?.is_some_and(|found| found.cluster_id != own.cluster_id)
    {
        return Err(EtcdError::unreachable("another cluster answers on this member's client port"));
    }
    Ok(client)
}
