//! Exec probes. They ask the running init, so they give the answer that HTTP and systemd get.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};

use super::{local_etcd, print};
use crate::context::Context;
use crate::health::{Probe, control};

pub async fn health(context: &Context, probe: Probe, timeout: Duration) -> Result<()> {
    let answer = control::get(context, probe.route(), timeout).await;
    let control::Answer { is_success, text } = answer.with_context(|| format!("not {}", probe.adjective()))?;
    ensure!(is_success, text);
    print(&text)
}

/// `healthcheck.sh`, which also serves a container whose command is etcd itself.
pub async fn healthcheck(context: &Context, timeout: Duration) -> Result<()> {
    match health(context, Probe::Ready, timeout).await {
        Err(error) if error.is::<control::NoInit>() => {
            let read = async { local_etcd(context).await?.read_through_quorum().await };
            read.await.map_err(|failure| anyhow!("{error:#}, and no etcd serves: {failure}"))?;
            print("ok")
        }
        answered => answered,
    }
}
