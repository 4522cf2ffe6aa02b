//! Exec probes. They ask the running init, so they give the answer that HTTP and systemd get.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::print;
use crate::health::{Probe, control};
use crate::node::Node;

pub async fn health(node: &Node, probe: Probe, timeout: Duration) -> Result<()> {
    let answer = control::get(node, probe.route(), timeout).await;
    let (passes, text) = answer.with_context(|| format!("not {}", probe.adjective()))?;
    ensure!(passes, text);
    print(&text)
}
