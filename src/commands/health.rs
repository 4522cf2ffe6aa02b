//! Exec probes. They ask the running init, so they give the answer that HTTP and systemd get.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::{own_etcd, print};
use crate::health::{Probe, control};
use crate::node::Node;

pub async fn health(node: &Node, probe: Probe, timeout: Duration) -> Result<()> {
    let answer = control::get(node, probe.route(), timeout).await;
    let (passes, text) = answer.with_context(|| format!("not {}", probe.adjective()))?;
    ensure!(passes, text);
    print(&text)
}

/// `healthcheck.sh`, which also serves a container whose command is etcd itself.
pub async fn healthcheck(node: &Node, timeout: Duration) -> Result<()> {
    match health(node, Probe::Ready, timeout).await {
        Err(error) if error.is::<control::NoInit>() => {
            let read = async { own_etcd(node).await?.read_through_quorum().await };
            read.await.map_err(|failure| anyhow!("{error:#}, and no etcd serves: {failure}"))?;
            print("ok")
        }
        answered => answered,
    }
}
