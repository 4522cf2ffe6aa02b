//! Logs in as root. The password that last worked is kept, so a changed file locks nobody out before the cluster has it.

use std::time::{Duration, Instant};

use etcd_client::{Channel, Client};
use http::HeaderValue;

use super::client::{CHANGE_TIMEOUT, READ_TIMEOUT};
use super::{EtcdClient, EtcdError, Refusal};
use crate::config::Password;
use crate::net::{NetError, within};
use crate::protocol::Identity;
use crate::util::blocking::on_disk;

/// Each failed login costs etcd a bcrypt run and a log line, so the pause after one doubles.
const MIN_REFUSAL_DELAY: Duration = Duration::from_secs(1);
const MAX_REFUSAL_DELAY: Duration = Duration::from_secs(16);

#[derive(Default)]
pub(super) struct Login {
    /// One member's token works on all, even on learners, which cannot log anyone in.
    pub token: Option<HeaderValue>,
    pub proven: Option<Password>,
    pub refused: Option<Refused>,
}

pub(super) struct Refused {
    password: Password,
    at: Instant,
    delay: Duration,
}

#[derive(prost::Message)]
struct AuthenticateRequest {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    password: String,
}

#[derive(prost::Message)]
struct AuthenticateResponse {
    #[prost(string, tag = "2")]
    token: String,
}

impl Login {
    fn note_refusal(&mut self, password: &Password) {
        if self.proven.take_if(|proven| proven == password).is_some() {
            // The cluster has another password now, which may be one that it refused before.
            self.refused = None;
            return;
        }
        let last_delay = self.refused.take().filter(|last| last.password == *password).map(|last| last.delay);
        let delay = last_delay.map_or(MIN_REFUSAL_DELAY, |delay| MAX_REFUSAL_DELAY.min(2 * delay));
        self.refused = Some(Refused { password: password.clone(), at: Instant::now(), delay });
    }

    fn has_just_refused(&self, password: &Password) -> bool {
        self.refused.as_ref().is_some_and(|last| last.password == *password && last.at.elapsed() < last.delay)
    }
}

impl EtcdClient {
    /// Says whether authentication is on.
    pub async fn log_in(&self) -> Result<bool, EtcdError> {
        let configured = self.connector.settings.init.root_password.clone().ok_or(EtcdError::PasswordMissing)?;
        let first = self.connector.proven_password().unwrap_or_else(|| configured.get());
        match self.log_in_with(&first).await {
            Err(EtcdError::PasswordWrong) => {}
            result => return result,
        }
        let read_again = move || {
            let _the_last_one_stays = configured.reload();
            configured.get()
        };
        let password = tokio::time::timeout(READ_TIMEOUT, on_disk(read_again)).await.ok();
        self.log_in_with(&password.filter(|password| *password != first).ok_or(EtcdError::PasswordWrong)?).await
    }

    pub async fn log_in_with(&self, password: &Password) -> Result<bool, EtcdError> {
        if self.connector.login().has_just_refused(password) {
            return Err(EtcdError::PasswordWrong);
        }
        let token = match self.ask_for_token(password).await {
            Ok(token) => Some(token.parse().map_err(|error| NetError::of(&error))?),
            Err(error) if error.is(Refusal::AuthenticationOff) => None,
            Err(error) if error.is(Refusal::AuthenticationFailed) => {
                self.connector.login().note_refusal(password);
                return Err(EtcdError::PasswordWrong);
            }
            Err(error) if error.is(Refusal::AskedALearner) => {
                // A token is made by a raft entry, so a learner that got a raft snapshot knows only later ones.
                self.connector.forget_token();
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        let (is_on, mut login) = (token.is_some(), self.connector.login());
        login.refused.take_if(|last| last.password == *password);
        (login.token, login.proven) = (token, is_on.then(|| password.clone()));
        Ok(is_on)
    }

    /// etcd-client keeps its token to itself, and ours must serve other connections too.
    async fn ask_for_token(&self, password: &Password) -> Result<String, EtcdError> {
        if self.is_learner {
            let message = "a learner cannot log anyone in".to_owned();
            return Err(EtcdError::Refused { kind: Refusal::AskedALearner, message });
        }
        let login =
            tonic::Request::new(AuthenticateRequest { name: "root".into(), password: password.expose().into() });
        let reply = self.call_anonymously(CHANGE_TIMEOUT, "/etcdserverpb.Auth/Authenticate", login).await;
        reply.map(|AuthenticateResponse { token }| token)
    }

    /// Who answers, before anything secret is sent. The refusal of a watch is the one answer that says so in every
    /// version, with no login. `None` from a learner.
    pub async fn identify(&mut self) -> Result<Option<Identity>, EtcdError> {
        let ask = async {
            let mut etcd = Client::from_channel(Channel::Tonic(self.anonymous.clone()), None).await?;
            let answer = etcd.watch("/etcd-init/identify", None).await?.message().await?;
            let header = answer.as_ref().and_then(|answer| answer.header());
            let identity = header.map(|it| Identity { cluster_id: it.cluster_id(), member_id: it.member_id() });
            identity.ok_or_else(|| EtcdError::Unexpected("it does not say which cluster it is".to_owned()))
        };
        match within(READ_TIMEOUT, ask).await {
            Err(error) if error.is(Refusal::AskedALearner) => {
                self.is_learner = true;
                Ok(None)
            }
            identity => identity.map(Some),
        }
    }
}
