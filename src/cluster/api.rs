//! etcd's gRPC API on one connection, logging in as root only when etcd asks for it.

use std::error::Error;
use std::sync::PoisonError;
use std::time::Duration;

use etcd_client::{Channel, Client, StatusResponse};
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tonic::transport::Endpoint;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use super::tls::{self, Target};
use super::transport::{self, broken};
use super::{Alarm, Dialer, Failure, PATIENCE, within};
use crate::settings::{Side, Url};

/// A login runs bcrypt, and a change waits for raft.
const CHANGE_PATIENCE: Duration = Duration::from_secs(8);

/// How etcd's versions say that a call needs a fresh login.
const NEEDS_LOGIN: [&str; 6] = [
    "user name is empty",
    "invalid auth token",
    "permission denied",
    "user name not found",
    "auth store is old",
    "header is old",
];

const RANGE: &str = "/etcdserverpb.KV/Range";

#[derive(Clone)]
pub struct Api {
    client: Client,
    channel: tonic::transport::Channel,
    dialer: Dialer,
}

#[derive(prost::Message)]
struct Login {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    password: String,
}

#[derive(prost::Message)]
struct LoggedIn {
    #[prost(string, tag = "2")]
    token: String,
}

#[derive(prost::Message)]
struct Complaints {
    #[prost(string, repeated, tag = "8")]
    errors: Vec<String>,
}

#[derive(prost::Message)]
struct Range {
    #[prost(string, tag = "1")]
    key: String,

    #[prost(bool, tag = "9")]
    count_only: bool,
}

impl Dialer {
    /// A simple token names a raft index. A cluster that is not there yet, as after a recovery,
    /// holds the call until it is.
    pub fn forget_token(&self) {
        self.token.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// It never reconnects, so that calls in a row reach one member even behind a shared Service.
    pub async fn api(&self, url: &Url, target: Target) -> Result<Api, Failure> {
        let tls = || {
            let mut config = tls::client(&self.settings, Side::Client, target)?;
            config.alpn_protocols = vec![b"h2".to_vec()];
            Ok(config)
        };
        let mut stream = Some(transport::connect(url, tls).await?);
        let connector = service_fn(move |_| {
            std::future::ready(
                stream.take().map(TokioIo::new).ok_or_else(|| std::io::Error::other("the connection was closed")),
            )
        });
        let endpoint = Endpoint::from_static("http://etcd");
        let channel = endpoint.connect_with_connector(connector).await.map_err(|error| broken(&error))?;

        let token = self.token.clone();
        let with_token =
            channel.clone().map_err(Into::into).map_request(move |mut request: http::Request<tonic::body::Body>| {
                if let Some(token) = token.lock().unwrap_or_else(PoisonError::into_inner).clone() {
                    request.headers_mut().insert("token", token);
                }
                request
            });
        let client = Client::from_channel(Channel::Custom(BoxCloneSyncService::new(with_token)), None).await?;
        Ok(Api { client, channel, dialer: self.clone() })
    }
}

impl Api {
    pub async fn read<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        self.call(PATIENCE, call).await
    }

    pub async fn change<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        self.call(CHANGE_PATIENCE, call).await
    }

    /// For work that takes as long as the db is large. Giving up would only start it again.
    pub async fn labour<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        self.call(Duration::MAX, call).await
    }

    pub(super) async fn call<T, F>(&self, limit: Duration, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let attempt = || within(limit, async { Ok(call(self.client.clone()).await?) });
        match attempt().await {
            Err(failure) if needs_login(&failure) => self.log_in().await?,
            Err(Failure::Timeout) => {
                self.dialer.forget_token();
                return Err(Failure::Timeout);
            }
            result => return result,
        };
        attempt().await
    }

    /// `false` means that authentication is off.
    pub async fn log_in(&self) -> Result<bool, Failure> {
        let Some(password) = &self.dialer.settings.own.root_password else {
            return Err(Failure::Refused("authentication is on, and ETCD_ROOT_PASSWORD is not set".to_owned()));
        };
        // etcd-client keeps its token to itself, and ours must serve other connections too.
        let login = tonic::Request::new(Login { name: "root".to_owned(), password: password.expose().to_owned() });
        let reply = within(CHANGE_PATIENCE, self.unary::<_, LoggedIn>("/etcdserverpb.Auth/Authenticate", login));
        let token = match reply.await {
            Ok(reply) => Some(reply.token.parse().map_err(|error| broken(&error))?),
            Err(failure) if failure.says("authentication is not enabled") => None,
            Err(failure) if failure.says("authentication failed") => {
                return Err(Failure::Refused(
                    "ETCD_ROOT_PASSWORD is not this cluster's root password; correct it".to_owned(),
                ));
            }
            Err(failure) => return Err(failure),
        };
        let is_on = token.is_some();
        *self.dialer.token.lock().unwrap_or_else(PoisonError::into_inner) = token;
        Ok(is_on)
    }

    /// A call that carries no token.
    async fn unary<Q, A>(&self, path: &'static str, request: tonic::Request<Q>) -> Result<A, Failure>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| broken(&error))?;
        let reply =
            grpc.unary(request, PathAndQuery::from_static(path), tonic_prost::ProstCodec::<Q, A>::default()).await;
        Ok(reply.map_err(etcd_client::Error::GRpcStatus)?.into_inner())
    }

    /// Cheap enough to ask every second: it reaches no peer, needs no login and draws no log line.
    /// A learner never forgets a leader, so it counts as having none.
    pub async fn has_leader(&self) -> Result<bool, Failure> {
        // etcd refuses a read of no key before it checks who asks.
        let mut read = tonic::Request::new(Range::default());
        read.metadata_mut().insert("hasleader", tonic::metadata::MetadataValue::from_static("true"));
        match within(PATIENCE, self.unary::<_, ()>(RANGE, read)).await {
            Err(failure) if failure.says("no leader") || failure.says("learner") => Ok(false),
            Err(failure) if !failure.says("key is not provided") => Err(failure),
            _ => Ok(true),
        }
    }

    /// The alarms, where etcd shows them with no login.
    pub async fn alarms_if_public(&self) -> Result<Option<Vec<Alarm>>, Failure> {
        match within(PATIENCE, self.unary::<_, Complaints>("/etcdserverpb.Maintenance/Status", tonic::Request::new(())))
            .await
        {
            Err(failure) if needs_login(&failure) => Ok(None),
            status => Ok(Some(Alarm::in_text(&status?.errors))),
        }
    }

    /// Succeeds on a voter with quorum, and never logs in: etcd checks a reader's rights only
    /// after it has confirmed quorum. `true` means that it then asked for a login.
    pub async fn read_through_quorum(&self) -> Result<bool, Failure> {
        let read = tonic::Request::new(Range { key: "health".to_owned(), count_only: true });
        match within(PATIENCE, self.unary(RANGE, read)).await {
            Ok(()) => Ok(false),
            Err(failure) if needs_login(&failure) => Ok(true),
            Err(failure) => Err(failure),
        }
    }

    pub async fn status(&self) -> Result<StatusResponse, Failure> {
        self.read(|mut etcd| async move { etcd.status().await }).await
    }
}

fn needs_login(failure: &Failure) -> bool {
    NEEDS_LOGIN.iter().any(|words| failure.says(words))
}

impl From<etcd_client::Error> for Failure {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) if status.source().is_none() => {
                Self::Refused(status.message().to_owned())
            }
            etcd_client::Error::GRpcStatus(status) => match broken(&status) {
                tls if tls.to_string().starts_with("TLS") => tls,
                // The words for this vary with timing. It is also how a waiting room ends a gRPC call.
                _ => Self::Unreachable("its client port closed the connection".to_owned()),
            },
            other => broken(&other),
        }
    }
}
