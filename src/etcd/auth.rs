//! Turns authentication on, and sets root's password.

use etcd_client::Client;

use super::client::CHANGE_TIMEOUT;
use super::error::unless_done;
use super::{EtcdClient, EtcdError, Refusal};
use crate::config::Password;
use crate::protocol::users::ROOT;

impl EtcdClient {
    /// Each step may be repeated, by this member or another at the same time.
    pub async fn enable_authentication(&self, password: &Password) -> Result<(), EtcdError> {
        self.add_root(password).await?;
        let role_added = self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.role_add("root").await }).await;
        unless_done(role_added, Refusal::AlreadyExists)?;
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.user_grant_role("root", "root").await }).await?;
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.auth_enable().await }).await?;
        Ok(())
    }

    async fn add_root(&self, password: &Password) -> Result<(), EtcdError> {
        let add = |mut etcd: Client| async move { etcd.user_add(ROOT, password.expose(), None).await };
        match self.call(CHANGE_TIMEOUT, add).await {
            // A root user from earlier may have another password, which would lock the init out.
            Err(error) if error.is(Refusal::AlreadyExists) => self.set_password(ROOT, password).await,
            added => added.map(drop),
        }
    }

    pub async fn set_password(&self, user: &str, password: &Password) -> Result<(), EtcdError> {
        let change = |mut etcd: Client| async move { etcd.user_change_password(user, password.expose()).await };
        self.call(CHANGE_TIMEOUT, change).await.map(drop)
    }

    /// A root that was made with no password can never get one. This leaves authentication off, so it is only for an etcd
    /// that no client can reach.
    pub async fn delete_root(&self) -> Result<(), EtcdError> {
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.auth_disable().await }).await?;
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.user_delete(ROOT).await }).await.map(drop)
    }
}
