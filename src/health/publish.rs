//! Puts a condition on a Pod or a Node. It needs only `get` and `patch` on their `status`.

use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::DateTime;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::conditions::{Condition, TYPE};
use crate::config::upkeep::{ApiServer, Objects};
use crate::net::kubernetes::Kubernetes;
use crate::util::clock;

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

impl Policy {
    fn allows(self, new: &Condition, stored: Option<&Stored>) -> bool {
        let Some(stored) = stored else { return matches!(self, Self::Always) };
        match self {
            Self::Always => true,
            Self::IfTrue => stored.condition.status == "True",
            Self::IfOursOrStale { cluster_id, stale_after } => {
                let is_stale = stored.heartbeat.is_none_or(|at| clock::now() - at > stale_after.as_secs() as i64);
                stored.condition.reason != new.reason && (is_stale || stored.condition.names_cluster(cluster_id))
            }
        }
    }
}

/// The condition that is on an object now.
struct Stored {
    condition: Condition,
    /// When it was last written, in Unix seconds.
    heartbeat: Option<i64>,
}

impl Stored {
    fn on(object: &Value, heartbeat_field: &str) -> Result<Option<Self>> {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let Some(json) = conditions.find(|condition| condition["type"] == TYPE) else { return Ok(None) };
        let heartbeat = json[heartbeat_field].as_str().and_then(|text| DateTime::parse_from_rfc3339(text).ok());
        Ok(Some(Self {
            condition: serde_json::from_value(json.clone())?,
            heartbeat: heartbeat.map(|at| at.timestamp()),
        }))
    }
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
    ensure!(is_object_name(name), "no Kubernetes object can have that name");
    let kubernetes = Kubernetes::new(server)?;
    let collection = match objects {
        Objects::Nodes => "nodes".to_owned(),
        Objects::Pods => kubernetes.namespaced("pods")?,
    };
    let heartbeat_field = match objects {
        Objects::Nodes => "lastHeartbeatTime",
        Objects::Pods => "lastProbeTime",
    };
    let path = format!("{collection}/{name}/status");
    let send = async |method, body| match kubernetes.send(method, &path, body).await? {
        reply if reply.status == StatusCode::NOT_FOUND => Ok(None),
        reply => reply.success().map(Some),
    };
    let Some(object) = send(Method::GET, None).await? else { return Ok(()) };
    let stored = Stored::on(&object, heartbeat_field)?;
    if policy.allows(&condition, stored.as_ref()) {
        send(Method::PATCH, Some(patch(condition, stored.as_ref(), heartbeat_field)?)).await?;
    }
    Ok(())
}

fn is_object_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|one| one.is_ascii_alphanumeric() || "-.".contains(one))
}

fn patch(condition: Condition, stored: Option<&Stored>, heartbeat_field: &str) -> Result<Value> {
    // What is stored says when the status last changed, whoever led then.
    let now = condition.last_heartbeat_time.clone();
    let condition = Condition { last_transition_time: now.clone(), last_heartbeat_time: None, ..condition };
    let mut condition = serde_json::to_value(condition.after(stored.map(|stored| &stored.condition)))?;
    if let Some(fields) = condition.as_object_mut() {
        fields.remove("lastHeartbeatTime");
    }
    condition[heartbeat_field] = now.into();
    Ok(json!({ "status": { "conditions": [condition] } }))
}
