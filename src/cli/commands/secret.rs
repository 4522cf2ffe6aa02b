//! `create-secret`. A chart that is rendered anew for each sync cannot make a password that lasts.

use anyhow::{Context as _, Result};
use http::{Method, StatusCode};
use serde_json::json;

use super::print;
use crate::context::Context;
use crate::net::kubernetes::Kubernetes;
use crate::util::crypto::random_id;

/// It needs only `create`, so it can neither read nor replace a Secret.
pub async fn create_secret(context: &Context, name: &str, user: Option<String>, key: &str) -> Result<()> {
    let server = context.settings.init.upkeep.api_server.as_ref();
    let kubernetes = Kubernetes::new(server.context("there is no API server; outside a pod, set ETCD_INIT_KUBE_URL")?)?;
    let data = match user {
        Some(user) => json!({ "username": user, key: random_id() }),
        None => json!({ key: random_id(), "token-key": random_id() + &random_id() }),
    };
    let secret = json!({
        "metadata": { "name": name, "labels": { "app.kubernetes.io/managed-by": "etcd-init" } },
        "stringData": data,
    });
    match kubernetes.send(Method::POST, &kubernetes.namespaced("secrets")?, Some(secret)).await? {
        reply if reply.status == StatusCode::CONFLICT => {
            print(&format!("The Secret {name} exists, and stays as it is"))
        }
        reply => {
            reply.success().with_context(|| format!("cannot create the Secret {name}"))?;
            print(&format!("Created the Secret {name}"))
        }
    }
}
