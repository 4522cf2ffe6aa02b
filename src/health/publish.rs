//! Puts a condition on a Pod or a Node. It needs only `get` and `patch` on their `status`.

use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::DateTime;
use http::{Method, StatusCode};
use serde_json::json;

use super::conditions::{Condition, TYPE};
use crate::config::upkeep::{ApiServer, Objects};
use crate::net::kubernetes::Kubernetes;

/// What must be on the object for a condition to replace it.
#[derive(Clone, Copy)]
pub enum Policy {
    Always,
    IfTrue,
    /// For a name that is no longer this cluster's, and may be another's by now.
    IfOursOrStale {
        cluster_id: u64,
        stale_after: Duration,
    },
}

/// An object that does not exist is no error: a pod is gone for a moment at each restart.
pub async fn publish(
    server: &ApiServer,
    objects: Objects,
    name: &str,
    condition: Condition,
    policy: Policy,
) -> Result<()> {
    // Peers choose their names, and this one goes into a path.
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|one| one.is_ascii_alphanumeric() || "-.".contains(one));
    ensure!(is_name, "no Kubernetes object can have that name");
    let kubernetes = Kubernetes::new(server)?;
    let (objects, heartbeat) = match objects {
        Objects::Nodes => ("nodes".to_owned(), "lastHeartbeatTime"),
        // A pod's conditions have another name for it.
        Objects::Pods => (kubernetes.namespaced("pods")?, "lastProbeTime"),
    };
    let path = format!("{objects}/{name}/status");
    let send = async |method, body| match kubernetes.send(method, &path, body).await? {
        reply if reply.status == StatusCode::NOT_FOUND => Ok(None),
        reply => reply.success().map(Some),
    };
    let Some(object) = send(Method::GET, None).await? else { return Ok(()) };
    let stored = object["status"]["conditions"].as_array().into_iter().flatten().find(|one| one["type"] == TYPE);
    let beat = stored.and_then(|stored| DateTime::parse_from_rfc3339(stored[heartbeat].as_str()?).ok());
    let stored = stored.cloned().map(serde_json::from_value::<Condition>).transpose()?;
    let is_allowed = match (policy, &stored) {
        (Policy::Always, _) => true,
        (_, None) => false,
        (Policy::IfTrue, Some(stored)) => stored.status == "True",
        (Policy::IfOursOrStale { cluster_id, stale_after }, Some(stored)) => {
            let is_stale =
                beat.is_none_or(|at| crate::util::clock::now() - at.timestamp() > stale_after.as_secs() as i64);
            stored.reason != condition.reason
                && (is_stale || stored.message.contains(&format!("cluster {cluster_id:x}")))
        }
    };
    if is_allowed {
        // What is stored says when the status last changed, whoever led then.
        let now = condition.last_heartbeat_time.clone();
        let condition = Condition { last_transition_time: now.clone(), last_heartbeat_time: None, ..condition };
        let mut condition = serde_json::to_value(condition.after(stored.as_ref()))?;
        condition.as_object_mut().and_then(|fields| fields.remove("lastHeartbeatTime"));
        condition[heartbeat] = now.into();
        send(Method::PATCH, Some(json!({ "status": { "conditions": [condition] } }))).await?;
    }
    Ok(())
}
