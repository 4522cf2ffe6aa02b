//! `reset-password`: for a running cluster whose root password is lost. Whoever can write a member's volume has its data
//! anyway, so that is the proof of a right to it.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::manual::{become_owner, confirm};
use super::{local_etcd, print};
use crate::context::Context;
use crate::etcd::EtcdError;
use crate::health::{Probe, control};
use crate::net::ANSWER_TIMEOUT;
use crate::protocol::{LocalMemberList, majority_of, voters};

/// etcd starts twice, and a large db takes minutes to load.
const TIMEOUT: Duration = Duration::from_secs(900);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub async fn reset_password(context: &Context, is_confirmed: bool) -> Result<()> {
    let init = &context.settings.init;
    ensure!(
        init.root_password.is_some(),
        "ETCD_ROOT_PASSWORD is not set; give this member the password that root is to have"
    );
    ensure!(!context.pause().await.is_on(), "this member is paused, so it would not act; run `etcd-init resume` first");
    ensure!(context.volume.is_claimed(), "no init runs on this volume; run this in a member that runs");
    match log_in(context).await {
        Ok(true) => return print("ETCD_ROOT_PASSWORD is root's password already. Nothing was changed."),
        Ok(false) => bail!("this cluster has authentication off, so there is no password to set"),
        Err(EtcdError::PasswordWrong) => {}
        Err(error) => bail!("this member must be a voter with quorum ({error}); nothing was changed"),
    }
    let list = context.connector.local_peer_port().member_list().await?;
    print(&format!(
        "root's password becomes this member's ETCD_ROOT_PASSWORD. Clients that have the former one are locked out.\n\
         This member's etcd may restart twice. {} No write is lost.",
        if is_needed_for_quorum(context, &list).await {
            "The cluster pauses meanwhile."
        } else {
            "The others serve meanwhile."
        }
    ))?;
    confirm(is_confirmed).await?;
    become_owner(context)?;
    context.volume.request_password_reset()?;
    let done = async {
        while context.volume.has_password_request() || !is_done(context).await {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    tokio::time::timeout(TIMEOUT, done).await.context("the password is not set yet; this member's log says why")?;
    print("root's password is set.")
}

async fn log_in(context: &Context) -> Result<bool, EtcdError> {
    local_etcd(context).await?.log_in().await
}

async fn is_done(context: &Context) -> bool {
    let is_ready =
        async || control::get(context, Probe::Ready.route(), ANSWER_TIMEOUT).await.is_ok_and(|it| it.is_success);
    context.connector.forget_refusal();
    log_in(context).await.is_ok() && is_ready().await
}

async fn is_needed_for_quorum(context: &Context, list: &LocalMemberList) -> bool {
    let all: Vec<_> = voters(&list.members).cloned().collect();
    context.answering(&all, list.cluster_id).await.len() <= majority_of(all.len())
}
