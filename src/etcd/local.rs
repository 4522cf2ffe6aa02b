//! Reaches this member's own etcd, at addresses that its certificate need not name.

use std::net::{Ipv6Addr, UdpSocket};
use std::path::Path;
use std::sync::Arc;

use super::peer_port::{self, MEMBERS_ROUTE, PROBING_ROUTE, VERSION_ROUTE};
use super::{Connector, EtcdClient, EtcdError, metrics};
use crate::config::{Settings, Side};
use crate::net::tls::{self, Target};
use crate::net::{HttpConnection, Reply};
use crate::protocol::LocalMemberList;
use crate::protocol::url::{Scheme, Url};

/// etcd's private client listener, in its working directory. etcd wants a port even on a socket.
pub const PRIVATE_SOCKET: &str = "client:0";

impl Connector {
    pub fn local_client_url(&self) -> Option<Url> {
        self.listener("listen-client-urls")
    }

    /// One of the option's URLs, and a plain one if it has any.
    fn listener(&self, option: &str) -> Option<Url> {
        self.settings.options.urls(option).iter().min_by_key(|url| url.is_tls()).map(from_inside)
    }

    /// Whether etcd would demand a client certificate that this member does not have.
    pub fn is_locked_out(&self) -> bool {
        self.local_client_url().is_some_and(|url| url.is_tls()) && tls::lacks_client_identity(&self.settings)
    }

    /// Through the private socket in `socket_dir`, or else the public listener.
    pub async fn connect_locally(&self, socket_dir: Option<&Path>) -> Result<EtcdClient, EtcdError> {
        self.connect(&self.local_url(socket_dir).ok_or_else(no_listener)?, Target::Own).await
    }

    fn local_url(&self, socket_dir: Option<&Path>) -> Option<Url> {
        match socket_dir {
            Some(directory) => Some(Url::socket(Scheme::Unix, directory.join(PRIVATE_SOCKET).display())),
            None => self.local_client_url(),
        }
    }

    pub fn local_peer_port(&self) -> LocalPort {
        let settings = &self.settings;
        let mut urls: Vec<_> = settings.options.urls("listen-peer-urls").iter().map(from_inside).collect();
        urls.extend(settings.peer_urls.iter().cloned());
        // With a CA, etcd matches the init's certificate against its source address, which is not loopback's.
        if settings.options.get("peer-trusted-ca-file").is_some() {
            urls.reverse();
        }
        LocalPort { settings: settings.clone(), side: Side::Peer, urls, open: None }
    }

    /// The client port that serves plain HTTP requests. With one of their own, the others speak only gRPC.
    pub fn local_client_http_port(&self, socket_dir: Option<&Path>) -> LocalPort {
        let url = self.listener("listen-client-http-urls").or_else(|| self.local_url(socket_dir));
        LocalPort { settings: self.settings.clone(), side: Side::Client, urls: Vec::from_iter(url), open: None }
    }
}

/// Where this machine reaches a listener. Go's listener on `[::]` takes IPv4 too, which is all that loopback has where IPv6
/// is turned off.
fn from_inside(listener: &Url) -> Url {
    let is_without_ipv6 = || UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_err();
    if listener.ip() == Some(Ipv6Addr::UNSPECIFIED.into()) && is_without_ipv6() {
        return listener.with_host("127.0.0.1");
    }
    listener.dialable()
}

fn no_listener() -> EtcdError {
    EtcdError::unreachable("there is no client listener")
}

/// An HTTP port of this member's etcd. The connection stays open between requests, for as long as etcd lets it.
pub struct LocalPort {
    settings: Arc<Settings>,
    side: Side,
    urls: Vec<Url>,
    open: Option<HttpConnection>,
}

impl LocalPort {
    pub async fn member_list(&mut self) -> Result<LocalMemberList, EtcdError> {
        peer_port::parse_member_list(&self.get(MEMBERS_ROUTE).await?)
    }

    /// etcd opens to clients a moment before its cluster's version is decided.
    pub async fn has_cluster_version(&mut self) -> Result<bool, EtcdError> {
        peer_port::has_cluster_version(&self.get(VERSION_ROUTE).await?)
    }

    /// A client port has no such route, and its saying so is as good an answer.
    pub async fn responds(&mut self) -> Result<(), EtcdError> {
        let reply = self.get(PROBING_ROUTE).await?;
        if self.side == Side::Client { Ok(()) } else { peer_port::expect_ok(&reply) }
    }

    /// For a client port.
    pub async fn commit_index(&mut self) -> Result<u64, EtcdError> {
        metrics::gauge(&self.get(metrics::ROUTE).await?, metrics::COMMITTED)
    }

    pub async fn leads(&mut self) -> Result<bool, EtcdError> {
        Ok(metrics::gauge(&self.get(metrics::ROUTE).await?, metrics::IS_LEADER)? == 1)
    }

    async fn get(&mut self, path: &str) -> Result<Reply, EtcdError> {
        if let Some(connection) = self.open.take()
            && let Ok(reply) = self.get_and_keep(connection, path).await
        {
            return Ok(reply);
        }
        let mut result = Err(no_listener());
        for url in self.urls.clone() {
            result = match HttpConnection::open(&url, &self.settings, self.side, Target::Own).await {
                Ok(connection) => self.get_and_keep(connection, path).await,
                Err(error) => Err(error.into()),
            };
            if result.is_ok() {
                break;
            }
        }
        result
    }

    async fn get_and_keep(&mut self, mut connection: HttpConnection, path: &str) -> Result<Reply, EtcdError> {
        if path == metrics::ROUTE {
            connection.max_body_bytes = metrics::MAX_BYTES;
        }
        let reply = connection.get(path, &[]).await?;
        self.open = Some(connection);
        Ok(reply)
    }
}
