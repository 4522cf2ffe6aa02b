//! etcd's gRPC API on one connection, logging in as root only when etcd asks for it.

use std::error::Error;
use std::sync::PoisonError;
use std::time::Duration;

use etcd_client::{Channel, Client, GetOptions, StatusResponse};
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tonic::transport::Endpoint;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use super::tls::{self, Target};
use super::transport::{self, broken};
use super::{Dialer, Failure, PATIENCE, within};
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

impl Dialer {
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

    async fn call<T, F>(&self, limit: Duration, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let attempt = || within(limit, async { Ok(call(self.client.clone()).await?) });
        match attempt().await {
            Err(failure) if needs_login(&failure) => self.log_in().await?,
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
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        let login = tonic::Request::new(Login { name: "root".to_owned(), password: password.expose().to_owned() });
        let reply = within(CHANGE_PATIENCE, async {
            grpc.ready().await.map_err(|error| broken(&error))?;
            let path = PathAndQuery::from_static("/etcdserverpb.Auth/Authenticate");
            let codec = tonic_prost::ProstCodec::<Login, LoggedIn>::default();
            grpc.unary(login, path, codec).await.map_err(|status| etcd_client::Error::GRpcStatus(status).into())
        });
        let token = match reply.await {
            Ok(reply) => Some(reply.into_inner().token.parse().map_err(|error| broken(&error))?),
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

    /// Succeeds on a voter with quorum, and never logs in: etcd checks a reader's rights only
    /// after it has confirmed quorum. `true` means that it then asked for a login.
    pub async fn read_through_quorum(&self) -> Result<bool, Failure> {
        let mut client = self.client.clone();
        let read = async { Ok(client.get("health", Some(GetOptions::new().with_count_only())).await?) };
        match within(PATIENCE, read).await {
            Ok(_) => Ok(false),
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
            etcd_client::Error::GRpcStatus(status) => broken(&status),
            other => broken(&other),
        }
    }
}
