//! Compares the cluster's authentication with the settings. A mismatch never stops etcd.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use tracing::{error, info, warn};

use super::{Restart, TaskContext};
use crate::etcd::EtcdError;
use crate::protocol::upkeep::{AuthenticationStep, authentication_step};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;

const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Another member that turns authentication on at the same moment fails one of this member's steps, harmlessly.
/// It counts from the first failure, as a call that a change of leader loses takes longer than this to fail.
const WARNING_GRACE: Duration = Duration::from_secs(5);

pub async fn ensure(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    shared.once_serving_as_voter().await;
    let backoff = Backoff::up_to(RETRY_INTERVAL);
    let (mut log, mut failing_since) = (LogThrottle::default(), None);
    while let Err(error) = reconcile(shared, stop).await {
        match error.downcast_ref() {
            // Authentication is on, and the task for the password says the rest.
            Some(EtcdError::PasswordWrong) => break,
            Some(EtcdError::PasswordMissing) => {
                error!("{error}. etcd serves, but this member cannot change the member list");
                break;
            }
            _ => {}
        }
        if failing_since.get_or_insert_with(Instant::now).elapsed() > WARNING_GRACE {
            log.warn(format!("Cannot check authentication: {error:#}"));
        }
        backoff.wait().await;
    }
    None
}

async fn reconcile(shared: &TaskContext, stop: &StopSignal) -> Result<()> {
    let client = shared.etcd.client().await?;
    let init = &shared.context.settings.init;
    let Some(password) = &init.root_password else {
        let needs_login = client.read_through_quorum().await?.needs_login;
        return if needs_login { Err(EtcdError::PasswordMissing.into()) } else { Ok(()) };
    };
    let is_on = client.log_in().await?;
    if is_on {
        return Ok(());
    }
    match authentication_step(init.allow_no_authentication, shared.context.pause().await).context("it is off")? {
        AuthenticationStep::LeaveOff => warn!(
            "ETCD_ROOT_PASSWORD is set, but this cluster has authentication off, and its clients may have no password. \
             To turn it on, unset ALLOW_NONE_AUTHENTICATION"
        ),
        AuthenticationStep::Enable => {
            stop.finish(client.enable_authentication(&password.get())).await?;
            info!("Turned authentication on");
            client.log_in().await?;
        }
    }
    Ok(())
}
