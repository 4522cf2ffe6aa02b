//! etcd's gRPC API on one connection. It logs in as root only when etcd asks for that.

use std::time::Duration;

use etcd_client::Client;
use http::uri::PathAndQuery;

use super::{Connector, EtcdError, Refusal};
use crate::net::{ANSWER_TIMEOUT, NetError, within};

pub(super) const READ_TIMEOUT: Duration = ANSWER_TIMEOUT;
/// A login runs bcrypt, and a change waits for raft.
pub(super) const CHANGE_TIMEOUT: Duration = Duration::from_secs(8);
/// For work that takes as long as the db is large. Giving up would only start it again.
pub(super) const NO_TIMEOUT: Duration = Duration::MAX;

#[derive(Clone)]
pub struct EtcdClient {
    client: Client,
    /// The same connection, without the token.
    pub(super) anonymous: tonic::transport::Channel,
    pub(super) connector: Connector,
    /// A learner does not say whose it is, and could not check a password anyway.
    pub(super) is_learner: bool,
}

impl EtcdClient {
    pub(super) fn new(client: Client, anonymous: tonic::transport::Channel, connector: Connector) -> Self {
        Self { client, anonymous, connector, is_learner: false }
    }

    /// Makes `call`, and once more after a login if etcd asks for one.
    pub(super) async fn call<T, F>(&self, timeout: Duration, call: impl Fn(Client) -> F) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let attempt = || within(timeout, async { call(self.client.clone()).await.map_err(EtcdError::from) });
        match attempt().await {
            Err(error) if error.is(Refusal::NeedsLogin) => {
                self.log_in().await?;
                attempt().await
            }
            Err(EtcdError::Net(NetError::Timeout)) => {
                // The token may be what etcd waits on.
                self.connector.forget_token();
                Err(EtcdError::TIMEOUT)
            }
            result => result,
        }
    }

    /// A call that carries no token.
    pub(super) async fn call_anonymously<Q, A>(
        &self,
        timeout: Duration,
        path: &'static str,
        request: tonic::Request<Q>,
    ) -> Result<A, EtcdError>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        within(timeout, async {
            let mut grpc = tonic::client::Grpc::new(self.anonymous.clone());
            grpc.ready().await.map_err(|error| NetError::of(&error))?;
            let codec = tonic_prost::ProstCodec::<Q, A>::default();
            let reply = grpc.unary(request, PathAndQuery::from_static(path), codec).await;
            Ok(reply.map_err(etcd_client::Error::GRpcStatus)?.into_inner())
        })
        .await
    }
}
