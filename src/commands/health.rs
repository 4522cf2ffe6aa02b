//! Exec probes. They never log in.

use anyhow::{Context, Result, bail};

use crate::cluster::Failure;
use crate::node::Node;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Probe {
    /// etcd or the waiting room responds, with or without quorum
    Live,
    /// This member is a voter, and a read gets through quorum
    Ready,
}

pub async fn health(node: &Node, probe: Probe) -> Result<()> {
    match probe {
        Probe::Live => node.dialer.own_peer_port().responds().await.context("not live: the peer port does not respond"),
        Probe::Ready => ready(node).await,
    }
}

async fn ready(node: &Node) -> Result<()> {
    if node.volume.journal().is_ok_and(|journal| !journal.founding.is_empty()) {
        bail!("not ready: the cluster is being founded");
    }
    match async { super::own_etcd(node).await?.read_through_quorum().await }.await {
        Ok(_) => Ok(()),
        Err(Failure::Timeout) => bail!("not ready: no quorum"),
        Err(failure) if failure.says("learner") => bail!("not ready: this member is a learner"),
        Err(failure) => bail!("not ready: etcd does not serve ({failure}). `etcd-init plan` says what it waits for"),
    }
}
