//! Gives a new cluster the configured root password and the declared users, whatever its source had.

use std::io;

use anyhow::{Context as _, Result, ensure};
use tracing::{error, info, warn};

use crate::config::Password;
use crate::config::users::Declaration;
use crate::context::Context;
use crate::etcd::{Db, EtcdClient, StoredAccounts};
use crate::protocol::users::{Accounts, ROOT};
use crate::util::blocking::{off_thread, on_disk};
use crate::util::clock;
use crate::volume::Volume;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct WantedAccounts {
    root_password: Option<Password>,
    users: Option<Declaration>,
}

/// What staged data had before a temporary etcd opened it.
#[derive(Default)]
pub struct FoundAccounts {
    stored: StoredAccounts,
    is_on: bool,
}

impl WantedAccounts {
    /// A users file that has gone bad since the start must not hold up a recovery.
    pub async fn now(context: &Context) -> Self {
        let init = &context.settings.init;
        let mut users = None;
        if let Some(path) = init.users_file.clone() {
            users = on_disk(move || Declaration::read(&path)).await.ok();
        }
        Self { root_password: init.root_password.as_ref().map(|password| password.get()), users }
    }

    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    /// This runs bcrypt. What the file no longer declares is left for the leader to remove.
    pub fn are_in(&self, db: &Db) -> io::Result<bool> {
        if self.is_nothing() {
            return Ok(true);
        }
        let (stored, is_on) = (db.accounts()?, db.has_authentication()?);
        Ok(self.root_password.as_ref().is_none_or(|password| is_on && stored.has_password(ROOT, password))
            && self.users.as_ref().is_none_or(|users| stored.changes_for(users, &Accounts::default()).is_empty()))
    }

    /// `client` is root on an etcd that nobody else can reach.
    pub async fn set_up(&self, client: &EtcdClient, found: FoundAccounts) -> Result<()> {
        if let Some(password) = &self.root_password {
            set_up_root(client, password, &found).await.context("cannot turn authentication on")?;
        }
        let Some(users) = &self.users else { return Ok(()) };
        let record = client.declared_record().await?;
        let (declared, once_declared) = (users.clone(), record.accounts());
        let changes = off_thread(move || Ok(found.stored.changes_for(&declared, &once_declared))).await?;
        if let Err(error) = client.declare(users, clock::now_ms(), &changes, &record).await {
            error!("Cannot apply ETCD_INIT_USERS_FILE yet, so the leader tries again: {error}");
        }
        Ok(())
    }

    /// In the WAL alone, a password would take effect only some time after the ports open.
    pub async fn check_stored(&self, staged: &Volume) -> Result<()> {
        let (root, data_dir) = (Self { users: None, ..self.clone() }, staged.data_dir.clone());
        let is_stored = off_thread(move || Ok(root.are_in(&data_dir.db()?)?)).await?;
        ensure!(is_stored, "the temporary etcd stopped before it stored root's password");
        Ok(())
    }
}

impl FoundAccounts {
    pub async fn on(staged: &Volume) -> Result<Self> {
        let data_dir = staged.data_dir.clone();
        let read = move || match data_dir.db() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            db => db.and_then(|db| Ok(Self { stored: db.accounts()?, is_on: db.has_authentication()? })),
        };
        Ok(on_disk(read).await?)
    }
}

async fn set_up_root(client: &EtcdClient, password: &Password, found: &FoundAccounts) -> Result<()> {
    let (stored, wanted) = (found.stored.clone(), password.clone());
    if !found.is_on {
        info!("Turning authentication on before any port opens");
    } else if off_thread(move || Ok(stored.has_password(ROOT, &wanted))).await? {
        return Ok(());
    } else {
        warn!("The restored data has another root password. It is set to ETCD_ROOT_PASSWORD before any port opens");
    }
    if found.stored.accounts.users.get(ROOT).is_some_and(|root| !root.has_password) {
        client.delete_root().await?;
    }
    Ok(client.enable_authentication(password).await?)
}
