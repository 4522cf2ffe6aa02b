//! Opens connections to etcd's client ports, and holds the login that they share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use etcd_client::{Channel, Client};
use hyper_util::rt::TokioIo;
use tonic::transport::Endpoint;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use super::login::Login;
use super::{EtcdClient, EtcdError};
use crate::config::{Password, Settings, Side};
use crate::net::tls::{self, Target};
use crate::net::{NetError, transport};
use crate::protocol::url::Url;

const MIN_PING_INTERVAL: Duration = Duration::from_secs(10);
/// etcd answers a ping even while it defragments, but may be throttled.
const PING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connector {
    pub(super) settings: Arc<Settings>,
    login: Arc<Mutex<Login>>,
}

impl Connector {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, login: Arc::default() }
    }

    /// For a server that may be a stranger.
    pub fn without_password(&self) -> Self {
        let mut settings = Settings::clone(&self.settings);
        settings.init.root_password = None;
        Self::new(Arc::new(settings))
    }

    pub(super) fn login(&self) -> MutexGuard<'_, Login> {
        self.login.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The one that the last login took, unless it has been refused since.
    pub fn proven_password(&self) -> Option<Password> {
        self.login().proven.clone()
    }

    /// For when the cluster's password has been changed.
    pub fn forget_refusal(&self) {
        self.login().refused = None;
    }

    /// A simple token names a raft index. A cluster that is not there yet, as after a recovery, holds the call until
    /// it is.
    pub fn forget_token(&self) {
        self.login().token = None;
    }

    /// etcd drops a caller that pings too often, or with no call in flight.
    fn ping_interval(&self) -> Duration {
        let etcds_minimum = Duration::from_nanos(self.settings.options.number("grpc-keepalive-min-time").unwrap_or(0));
        MIN_PING_INTERVAL.max(2 * etcds_minimum)
    }

    /// The client never reconnects, so that calls in a row reach one member even behind a shared Service.
    pub async fn connect(&self, url: &Url, target: Target) -> Result<EtcdClient, EtcdError> {
        let tls_config = || {
            let mut config = tls::client(&self.settings, Side::Client, target)?;
            config.alpn_protocols = vec![b"h2".to_vec()];
            Ok(config)
        };
        let mut stream = Some(transport::connect(url, tls_config).await?);
        let only_once = service_fn(move |_| {
            let stream = stream.take().ok_or_else(|| std::io::Error::other("the connection was closed"));
            std::future::ready(stream.map(TokioIo::new))
        });
        // The kernel of a process that is stopped, or a proxy in front of a dead one, still answers TCP's keep-alives.
        let endpoint = Endpoint::from_static("http://etcd")
            .http2_keep_alive_interval(self.ping_interval())
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(false);
        let channel = endpoint.connect_with_connector(only_once).await.map_err(|error| NetError::of(&error))?;

        let connector = self.clone();
        let add_token = move |mut request: http::Request<tonic::body::Body>| {
            if let Some(token) = connector.login().token.clone() {
                request.headers_mut().insert("token", token);
            }
            request
        };
        let with_token = BoxCloneSyncService::new(channel.clone().map_err(Into::into).map_request(add_token));
        let client = Client::from_channel(Channel::Custom(with_token), None).await?;
        Ok(EtcdClient::new(client, channel, self.clone()))
    }
}
