//! One function for each subcommand.

mod defrag;
mod etcdctl;
mod health;
mod manual;
mod output;
mod progress;
mod reset;
mod restore;
mod secret;
mod shrink;
pub mod snapshot;
mod start;
mod status;

pub use defrag::defrag;
pub use etcdctl::etcdctl;
pub use health::{health, healthcheck};
pub use manual::{clear_set_aside, pause, resume};
pub use reset::{Origin, cancel_reset, reset};
pub use restore::restore_to;
pub use secret::create_secret;
pub use shrink::{prestop, preupgrade};
pub use start::{config, plan, run, setup};
pub use status::status;

pub use output::print;

use self::output::{human_size, table};
use crate::cluster::{Api, Asker, Failure};
use crate::decide::{Answer, View};
use crate::node::Node;

/// This member's own view if it has data and its etcd runs, else a peer's.
async fn find_cluster(node: &Node) -> Option<View> {
    if node.volume.identity().is_some()
        && let Ok(view) = node.dialer.own_peer_port().view().await
    {
        return Some(view);
    }
    node.dialer.survey(Vec::new(), &Asker::default()).await.into_iter().find_map(|peer| match peer.answer {
        Answer::Running(view) => Some(view),
        _ => None,
    })
}

/// One with quorum: this member if it can, else any that its settings lead to.
async fn find_voter(node: &Node) -> Result<Api, Failure> {
    let (dialer, settings) = (&node.dialer, &node.settings);
    let own = match own_etcd(node).await {
        Ok(api) => api.quorum().await.map(|_| api),
        failed => failed,
    };
    if own.is_ok() {
        return own;
    }
    if settings.own.cluster_domain.is_some() && !settings.has_member_list {
        return dialer.quorum_in_domain().await.map(|(api, _)| api);
    }
    match find_cluster(node).await {
        Some(view) => dialer.quorum_among(&view).await.map(|(api, _)| api),
        // A Job's list holds client URLs.
        None if settings.has_member_list => dialer
            .quorum_at(settings.members.iter().flat_map(|member| member.urls.clone()).collect())
            .await
            .map(|(api, _)| api),
        None => own,
    }
}

/// The etcd that an init runs beside this command, by its private socket if it has one.
async fn own_etcd(node: &Node) -> Result<Api, Failure> {
    match node.dialer.own_api(Some(&node.volume.state_dir())).await {
        Ok(api) => Ok(api),
        Err(_) => node.dialer.own_api(None).await,
    }
}
