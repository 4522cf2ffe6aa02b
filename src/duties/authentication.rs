//! Compares the cluster's authentication with the settings. A mismatch never stops etcd.

use std::time::Duration;

use tracing::{error, info, warn};

use super::Run;
use crate::cluster::Failure;
use crate::logging::Repeats;
use crate::pace::Pace;

pub async fn ensure(run: &Run) {
    let (pace, mut log) = (Pace::up_to(Duration::from_secs(30)), Repeats::default());
    loop {
        match compare(run).await {
            Ok(()) => return,
            Err(failure) if failure.says("ETCD_ROOT_PASSWORD") => {
                return error!("{failure}. etcd serves, but this member cannot change the member list");
            }
            // Another member that turns it on at the same moment fails one of our steps.
            Err(failure) if pace.unchanged_for() > Duration::from_secs(5) => {
                log.warn(format!("Cannot check authentication: {failure}"))
            }
            Err(_) => {}
        }
        pace.pause().await;
    }
}

async fn compare(run: &Run) -> Result<(), Failure> {
    let (api, own) = (run.api().await?, &run.node.settings.own);
    let Some(password) = &own.root_password else {
        return if api.read_through_quorum().await? { api.log_in().await.map(drop) } else { Ok(()) };
    };
    if api.log_in().await? {
        return Ok(());
    }
    if own.allow_no_authentication {
        warn!(
            "ETCD_ROOT_PASSWORD is set, but this cluster has authentication off, and its clients may have no password. \
             To turn it on, unset ALLOW_NONE_AUTHENTICATION"
        );
    } else if run.node.is_paused() {
        return Err(Failure::Refused("it is off, and automatic changes are paused".to_owned()));
    } else {
        api.enable_authentication(password).await?;
        info!("Turned authentication on");
    }
    Ok(())
}
