//! One function for each subcommand.

mod etcdctl;
mod health;
mod manual;
mod shrink;
mod start;
mod status;

use std::io::Write;

use anyhow::Result;

pub use etcdctl::etcdctl;
pub use health::{Probe, health};
pub use manual::{clear_set_aside, pause, reset, resume};
pub use shrink::{prestop, preupgrade};
pub use start::{config, plan, run};
pub use status::status;

use crate::cluster::{Api, Asker, Failure};
use crate::decide::{Answer, View};
use crate::node::Node;

/// A closed pipe, as under `| head`, is no error.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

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

/// The etcd that an init runs beside this command, by its private socket if it has one.
async fn own_etcd(node: &Node) -> Result<Api, Failure> {
    match node.dialer.own_api(Some(&node.volume.state_dir())).await {
        Ok(api) => Ok(api),
        Err(_) => node.dialer.own_api(None).await,
    }
}
