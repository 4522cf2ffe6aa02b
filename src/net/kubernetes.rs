//! Requests to the Kubernetes API server, as the pod's service account.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::{Method, StatusCode};
use serde_json::Value;

use crate::config::upkeep::ApiServer;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server stores no larger object.
const MAX_OBJECT_BYTES: usize = 3 << 20;

pub struct Kubernetes<'a> {
    server: &'a ApiServer,
    client: reqwest::Client,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Value,
}

impl Reply {
    pub fn success(self) -> Result<Value> {
        let message = self.body["message"].as_str().unwrap_or_default();
        ensure!(self.status.is_success(), "the API server answers {}: {message}", self.status);
        Ok(self.body)
    }
}

impl<'a> Kubernetes<'a> {
    pub fn new(server: &'a ApiServer) -> Result<Self> {
        crate::util::crypto::install();
        let roots = reqwest::Certificate::from_pem_bundle(read(server, "ca.crt")?.as_bytes())?;
        let client = reqwest::Client::builder().tls_certs_only(roots).no_proxy().timeout(REQUEST_TIMEOUT);
        Ok(Self { server, client: client.redirect(reqwest::redirect::Policy::none()).build()? })
    }

    /// The path of `objects` in the pod's own namespace.
    pub fn namespaced(&self, objects: &str) -> Result<String> {
        Ok(format!("namespaces/{}/{objects}", read(self.server, "namespace")?.trim()))
    }

    /// `path` is under `/api/v1/`.
    pub async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply> {
        // This kind of patch merges a list of conditions by type, and so leaves the others alone.
        let kind = if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        let mut request = self.client.request(method, format!("{}/api/v1/{path}", self.server.url));
        if let Some(body) = body {
            request = request.header("content-type", kind).body(body.to_string());
        }
        let unreachable = |error| anyhow!("{}: {}", self.server.url, super::NetError::of(&error));
        let mut reply = request.bearer_auth(read(self.server, "token")?.trim()).send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(unreachable)? {
            ensure!(body.len() + chunk.len() <= MAX_OBJECT_BYTES, "the API server's answer is too large");
            body.extend(chunk);
        }
        Ok(Reply { status: reply.status(), body: serde_json::from_slice(&body).unwrap_or_default() })
    }
}

/// The credentials are read each time, since the kubelet rotates them.
fn read(server: &ApiServer, name: &str) -> Result<String> {
    let path = server.credentials.join(name);
    crate::util::small_file::read_text(&path)
        .with_context(|| format!("cannot read {}; mount the service account", path.display()))
}
