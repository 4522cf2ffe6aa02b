//! Keeps track of whether the configured root password is the cluster's, and makes it so where that is asked for.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tracing::{error, info, warn};

use super::{Restart, TaskContext, turn, write_to_volume};
use crate::config::{Live, Password};
use crate::etcd::{EtcdClient, EtcdError, PrivateRoot};
use crate::protocol::credentials::{PasswordObservation, PasswordStep};
use crate::protocol::users::ROOT;
use crate::protocol::{Reason, member_with_id};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;
use crate::volume::Volume;

const INTERVAL: Duration = Duration::from_secs(1);
/// The leader saves the snapshots and changes the members, so it must have the new password. It gets the first try.
const LEADER_GRACE: Duration = Duration::from_secs(3);
/// A member that can still log in changes the password with no restart.
const OTHERS_GRACE: Duration = Duration::from_secs(10);
const PRIVATE_TIMEOUT: Duration = Duration::from_secs(20);
const ETCDS_BCRYPT_COST: u32 = 10;

struct Keeper<'a> {
    shared: &'a TaskContext,
    stop: &'a StopSignal,
    configured: Password,
    /// Whether the volume remembers that very password, where it remembers one.
    is_remembered: Option<bool>,
    since: Instant,
    /// The password that logins took when nothing was left to do.
    settled_with: Option<Option<Password>>,
}

pub async fn keep(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let live = shared.context.settings.init.root_password.as_ref()?;
    shared.identity.wait().await;
    let mut keeper = Keeper::of(shared, stop, live).await;
    if let Some(root) = &shared.etcd.private_root {
        keeper.change_in_private(root).await;
        let root = root.clone();
        write_to_volume(&shared.context, stop, move |_| root.remove_files()).await;
        return Some(Restart(Reason::RootPasswordSet));
    }
    if keeper.changed_while_down().await {
        return Some(keeper.restart_in_private());
    }
    shared.once_serving_as_voter().await;
    let (mut log, mut is_failing) = (LogThrottle::default(), false);
    loop {
        if keeper.configured != live.get() {
            keeper = Keeper::of(shared, stop, live).await;
        }
        match keeper.round().await {
            Ok(Some(restart)) => return Some(restart),
            Ok(None) => is_failing = false,
            // A lack of quorum is told of elsewhere.
            Err(error) if error.downcast_ref().is_some_and(EtcdError::is_unanswered) => {}
            Err(error) if std::mem::replace(&mut is_failing, true) => {
                log.warn(format!("Cannot check or change root's password: {error:#}"));
            }
            Err(_) => {}
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

impl<'a> Keeper<'a> {
    async fn of(shared: &'a TaskContext, stop: &'a StopSignal, live: &Live<Password>) -> Self {
        let (configured, copy) = (live.get(), live.get());
        let is_remembered = shared.context.on_volume(move |volume| volume.remembers_password(&copy)).await;
        Self { shared, stop, configured, is_remembered, since: Instant::now(), settled_with: None }
    }

    async fn step(&self, is_asked: bool, can_log_in: bool) -> PasswordStep {
        let context = &self.shared.context;
        let was_tried = context.status.credentials.tried_in_private.borrow().as_ref() == Some(&self.configured);
        let seen = PasswordObservation {
            is_asked,
            rotates: context.settings.init.rotates_root_password,
            has_changed_here: can_log_in || (self.is_remembered == Some(false) && !was_tried),
            can_log_in,
            pause: context.pause().await,
        };
        seen.step()
    }

    /// etcd has served nobody yet, so a restart now costs quorum nothing.
    async fn changed_while_down(&self) -> bool {
        let password = self.configured.clone();
        let db_has_another = move |volume: &Volume| {
            let db = volume.data_dir.db().ok()?;
            Some(db.has_authentication().ok()? && !db.accounts().ok()?.has_password(ROOT, &password))
        };
        let context = &self.shared.context;
        context.connector.proven_password().is_none()
            && self.step(false, false).await == PasswordStep::ChangeInPrivate
            && context.on_volume(db_has_another).await == Some(true)
            && !self.shared.has_voted()
    }

    fn restart_in_private(&self) -> Restart {
        let status = &self.shared.context.status.credentials;
        status.needs_private_root.set(true);
        status.tried_in_private.replace(Some(self.configured.clone()));
        Restart(Reason::RootPasswordChanged)
    }

    async fn round(&mut self) -> Result<Option<Restart>> {
        let context = &self.shared.context;
        let is_asked = context.on_volume(Volume::has_password_request).await;
        if !is_asked && self.settled_with == Some(context.connector.proven_password()) {
            return Ok(None);
        }
        let client = self.shared.etcd.client().await?;
        if is_asked {
            context.connector.forget_refusal();
        }
        if accepts(client.log_in_with(&self.configured).await)? {
            self.note_success().await?;
            return Ok(None);
        }
        let can_log_in = context.connector.proven_password().is_some() && accepts(client.log_in().await)?;
        if context.connector.proven_password().as_ref() == Some(&self.configured) {
            return Ok(None);
        }
        match self.step(is_asked, can_log_in).await {
            PasswordStep::Leave => self.note_mismatch(can_log_in).await,
            PasswordStep::ChangeByLogin => self.change_by_login(&client, is_asked).await?,
            PasswordStep::ChangeInPrivate if is_asked => {
                // The request goes first, so that a run which fails is not repeated at each start.
                write_to_volume(context, self.stop, Volume::clear_password_request).await?;
                return Ok(Some(self.restart_in_private()));
            }
            PasswordStep::ChangeInPrivate => {
                context.status.credentials.password_problem.replace(Some("it has changed, and is being set".into()));
                let is_due = self.since.elapsed() > OTHERS_GRACE && turn::take(self.shared, self.since).await.is_ok();
                return Ok(is_due.then(|| self.restart_in_private()));
            }
        }
        Ok(None)
    }

    async fn note_success(&mut self) -> Result<()> {
        let context = &self.shared.context;
        let proven = context.connector.proven_password();
        let cost = context.settings.options.number("bcrypt-cost").and_then(|cost| u32::try_from(cost).ok());
        let cost = cost.filter(|cost| (4..=31).contains(cost)).unwrap_or(ETCDS_BCRYPT_COST);
        let to_remember = proven.clone().filter(|_| self.is_remembered != Some(true));
        let note = move |volume: &Volume| {
            to_remember.map_or(Ok(()), |password| volume.remember_password(&password, cost))?;
            volume.clear_password_request()
        };
        context.status.credentials.tried_in_private.take();
        if context.status.credentials.password_problem.take().is_some() {
            info!("ETCD_ROOT_PASSWORD is this cluster's root password again");
        }
        write_to_volume(context, self.stop, note).await?;
        (self.is_remembered, self.settled_with) = (proven.as_ref().map(|_| true).or(self.is_remembered), Some(proven));
        Ok(())
    }

    async fn note_mismatch(&mut self, can_log_in: bool) {
        let context = &self.shared.context;
        let problem = if can_log_in {
            "ETCD_ROOT_PASSWORD has changed, and the cluster's has not. This member uses the former one until it restarts. \
             To change the cluster's, run `etcd-init reset-password`, or set ETCD_INIT_ROTATE_ROOT_PASSWORD=yes"
        } else {
            "ETCD_ROOT_PASSWORD is not this cluster's root password. etcd serves, but this member can neither change the \
             member list nor save snapshots. Correct it or, if the password is lost, run `etcd-init reset-password`"
        };
        // Only a change of the file, or a refusal of the former password, can end the first state.
        let lasts = can_log_in && !context.pause().await.is_on();
        self.settled_with = lasts.then(|| context.connector.proven_password());
        if context.status.credentials.password_problem.replace(Some(problem.to_owned())).as_deref() == Some(problem) {
            return;
        }
        // In a rotation, another member's file may simply have changed first.
        if can_log_in || context.settings.init.rotates_root_password { warn!("{problem}") } else { error!("{problem}") }
    }

    async fn change_by_login(&mut self, client: &EtcdClient, is_asked: bool) -> Result<()> {
        let (connector, status) = (&self.shared.context.connector, client.status().await?);
        if !status.is_leader() && !is_asked && self.since.elapsed() < LEADER_GRACE {
            return Ok(());
        }
        self.stop.finish(client.set_password(ROOT, &self.configured)).await?;
        info!("Changed root's password to ETCD_ROOT_PASSWORD");
        connector.forget_refusal();
        client.log_in_with(&self.configured).await?;
        self.note_success().await?;
        let members = self.shared.etcd.member_list().await?.members;
        if let Some(leader) = member_with_id(&members, status.leader_id).filter(|_| !status.is_leader() && !is_asked) {
            info!("Taking over as leader from {leader}, which has yet to get the new password");
            connector.reach(leader).await?.client.move_leader(status.member_id).await?;
        }
        Ok(())
    }

    async fn change_in_private(&mut self, root: &PrivateRoot) {
        self.shared.once_serving_as_voter().await;
        let backoff = Backoff::up_to(INTERVAL);
        while let Err(error) = self.try_in_private(root).await {
            if backoff.elapsed() > PRIVATE_TIMEOUT {
                return error!("Cannot set root's password: {error:#}");
            }
            backoff.wait().await;
        }
    }

    async fn try_in_private(&mut self, root: &PrivateRoot) -> Result<()> {
        let (connector, client) = (&self.shared.context.connector, self.shared.etcd.client().await?);
        let works = async || {
            connector.forget_refusal();
            accepts(client.log_in_with(&self.configured).await)
        };
        if !works().await? {
            root.connect().await?.set_password(ROOT, &self.configured).await?;
            if !works().await? {
                bail!("root was made with no password, and can get one only from `etcd-init reset --from-data`");
            }
            info!("Changed root's password to ETCD_ROOT_PASSWORD");
        }
        self.note_success().await
    }
}

/// A cluster with authentication off accepts any.
fn accepts(login: Result<bool, EtcdError>) -> Result<bool, EtcdError> {
    match login {
        Err(EtcdError::PasswordWrong) => Ok(false),
        login => login.map(|_| true),
    }
}
