//! Reaches this member's own etcd, at addresses that its certificate need not name.

use std::path::Path;

use super::ask::view_in;
use super::http::{Http, Reply};
use super::tls::{self, Target};
use super::{Api, Dialer, Failure};
use crate::decide::View;
use crate::settings::url::Scheme;
use crate::settings::{Side, Url};

/// etcd's private client listener, in its working directory. It wants a port even on a socket.
pub const SOCKET: &str = "client:0";

impl Dialer {
    pub fn own_client_url(&self) -> Option<Url> {
        self.listener("listen-client-urls")
    }

    /// A plain one, if the option has any.
    fn listener(&self, option: &str) -> Option<Url> {
        self.settings.options.urls(option).iter().min_by_key(|url| url.is_tls()).map(Url::dialable)
    }

    /// Whether etcd would demand a client certificate that this member does not have.
    pub fn is_locked_out(&self) -> bool {
        self.own_client_url().is_some_and(|url| url.is_tls())
            && self.settings.options.get("trusted-ca-file").is_some()
            && !matches!(tls::client_identity(&self.settings, Side::Client), Ok(Some(_)))
    }

    /// Through the private socket in `socket_dir`, or else the public listener.
    pub async fn own_api(&self, socket_dir: Option<&Path>) -> Result<Api, Failure> {
        self.api(&self.own_url(socket_dir).ok_or_else(no_listener)?, Target::Own).await
    }

    fn own_url(&self, socket_dir: Option<&Path>) -> Option<Url> {
        let socket = |directory: &Path| Url {
            scheme: Scheme::Unix,
            host: directory.join(SOCKET).display().to_string(),
            port: 0,
        };
        socket_dir.map(socket).or_else(|| self.own_client_url())
    }

    pub fn own_peer_port(&self) -> OwnPort {
        let settings = &self.settings;
        let mut urls: Vec<_> = settings.options.urls("listen-peer-urls").iter().map(Url::dialable).collect();
        urls.extend(settings.peer_urls.iter().cloned());
        // With a CA, etcd matches our certificate against our source address, which is not loopback's.
        if settings.options.get("peer-trusted-ca-file").is_some() {
            urls.reverse();
        }
        OwnPort { dialer: self.clone(), side: Side::Peer, urls, open: None }
    }

    /// Where `/health` is served.
    pub fn own_health_port(&self, socket_dir: Option<&Path>) -> OwnPort {
        let url = match self.listener("listen-client-http-urls") {
            // The other client listeners then speak only gRPC.
            Some(url) => self.listener("listen-metrics-urls").or(Some(url)),
            None => self.own_url(socket_dir),
        };
        OwnPort { dialer: self.clone(), side: Side::Client, urls: Vec::from_iter(url), open: None }
    }
}

fn no_listener() -> Failure {
    Failure::Unreachable("there is no client listener".to_owned())
}

/// Its connection stays open between requests, for as long as etcd lets it.
pub struct OwnPort {
    dialer: Dialer,
    side: Side,
    urls: Vec<Url>,
    open: Option<Http>,
}

impl OwnPort {
    pub async fn get(&mut self, path: &str) -> Result<Reply, Failure> {
        if let Some(mut port) = self.open.take()
            && let Ok(reply) = port.get(path, &[]).await
        {
            self.open = Some(port);
            return Ok(reply);
        }
        let mut failure = no_listener();
        for url in &self.urls {
            let asked = async {
                let mut port = self.dialer.http(url, self.side, Target::Own).await?;
                Ok((port.get(path, &[]).await?, port))
            };
            match asked.await {
                Ok((reply, port)) => {
                    self.open = Some(port);
                    return Ok(reply);
                }
                Err(latest) => failure = latest,
            }
        }
        Err(failure)
    }

    pub async fn view(&mut self) -> Result<View, Failure> {
        view_in(&self.get("/members").await?)
    }

    /// etcd opens to clients a moment before its cluster's version is decided.
    pub async fn has_cluster_version(&mut self) -> Result<bool, Failure> {
        let reply = self.get("/version").await?;
        let version = serde_json::from_slice::<serde_json::Value>(&reply.body).unwrap_or_default();
        let version =
            version["etcdcluster"].as_str().ok_or(Failure::Refused("it is not an etcd peer port".to_owned()))?;
        Ok(version != "not_decided")
    }

    /// `/health` needs no login on the versions whose Status call does.
    pub async fn names_corruption(&mut self) -> Result<bool, Failure> {
        let reply = self.get("/health?serializable=true&exclude=NOSPACE").await?;
        Ok(String::from_utf8_lossy(&reply.body).contains("CORRUPT"))
    }
}
