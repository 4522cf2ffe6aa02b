//! Puts a condition on a Pod or a Node. It needs only `get` and `patch` on their `status`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::DateTime;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::conditions::{Condition, TYPE};
use crate::settings::upkeep::{self, Objects};

const PATIENCE: Duration = Duration::from_secs(5);
/// The API server stores no larger object.
const MAX_OBJECT_BYTES: usize = 3 << 20;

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    status: ObjectStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectStatus {
    conditions: Vec<Value>,
}

pub struct Kubernetes<'a>(&'a upkeep::Kubernetes);

impl<'a> Kubernetes<'a> {
    pub fn new(settings: &'a upkeep::Kubernetes) -> Self {
        Self(settings)
    }

    /// An object that does not exist is no error: a pod is gone for a moment at each restart.
    pub async fn publish(&self, name: &str, condition: Condition, policy: Policy) -> Result<()> {
        // Peers choose their names, and this one goes into a path.
        let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|one| one.is_ascii_alphanumeric() || "-.".contains(one));
        ensure!(is_name, "no Kubernetes object can have that name");
        let (path, heartbeat) = match self.0.objects {
            Objects::Nodes => (format!("nodes/{name}"), "lastHeartbeatTime"),
            // A pod's conditions have another name for it.
            Objects::Pods => (format!("namespaces/{}/pods/{name}", self.file("namespace")?.trim()), "lastProbeTime"),
        };
        let (client, url) = (self.client()?, format!("{}/api/v1/{path}/status", self.0.url));
        let Some(object) = self.send(client.request(Method::GET, &url)).await? else { return Ok(()) };
        let stored =
            serde_json::from_slice::<Object>(&object)?.status.conditions.into_iter().find(|one| one["type"] == TYPE);
        let beat = stored.as_ref().and_then(|stored| DateTime::parse_from_rfc3339(stored[heartbeat].as_str()?).ok());
        let stored = stored.map(serde_json::from_value::<Condition>).transpose()?;
        let is_allowed = match (policy, &stored) {
            (Policy::Always, _) => true,
            (_, None) => false,
            (Policy::IfTrue, Some(stored)) => stored.status == "True",
            (Policy::IfOursOrStale { cluster_id, stale_after }, Some(stored)) => {
                let is_stale =
                    beat.is_none_or(|at| crate::clock::now() - at.timestamp() > stale_after.as_secs() as i64);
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
            // This kind of patch merges by type, and so leaves the other conditions alone.
            let patch = client.patch(&url).header("content-type", "application/strategic-merge-patch+json");
            self.send(patch.body(json!({ "status": { "conditions": [condition] } }).to_string())).await?;
        }
        Ok(())
    }

    /// Read each time, since the kubelet rotates them.
    fn file(&self, name: &str) -> Result<String> {
        let path = self.0.credentials.join(name);
        std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}; mount the service account", path.display()))
    }

    fn client(&self) -> Result<reqwest::Client> {
        crate::crypto::install();
        let roots = reqwest::Certificate::from_pem_bundle(self.file("ca.crt")?.as_bytes())?;
        let client = reqwest::Client::builder().tls_certs_only(roots).no_proxy().timeout(PATIENCE);
        Ok(client.redirect(reqwest::redirect::Policy::none()).build()?)
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Option<Vec<u8>>> {
        let unreachable = |error| anyhow!("{}: {}", self.0.url, crate::cluster::transport::broken(&error));
        let mut reply = request.bearer_auth(self.file("token")?.trim()).send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(unreachable)? {
            ensure!(body.len() + chunk.len() <= MAX_OBJECT_BYTES, "the API server's answer is too large");
            body.extend(chunk);
        }
        match reply.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => Ok(Some(body)),
            status => {
                let refusal = serde_json::from_slice::<Value>(&body).unwrap_or_default();
                bail!("the API server answers {status}: {}", refusal["message"].as_str().unwrap_or_default())
            }
        }
    }
}
