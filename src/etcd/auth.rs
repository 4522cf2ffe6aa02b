//! Turns authentication on.

use super::client::CHANGE_TIMEOUT;
use super::error::unless_done;
use super::{EtcdClient, EtcdError, Refusal};
use crate::config::Password;

impl EtcdClient {
    /// Each step may be repeated, by this member or another at the same time.
    pub async fn enable_authentication(&self, password: &Password) -> Result<(), EtcdError> {
        self.set_root_password(password.expose()).await?;
        let role_added = self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.role_add("root").await }).await;
        unless_done(role_added, Refusal::AlreadyExists)?;
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.user_grant_role("root", "root").await }).await?;
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.auth_enable().await }).await?;
        Ok(())
    }

    async fn set_root_password(&self, password: &str) -> Result<(), EtcdError> {
        match self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.user_add("root", password, None).await }).await {
            // A root user from earlier may have another password, which would lock the init out.
            Err(error) if error.is(Refusal::AlreadyExists) => {
                let change =
                    |mut etcd: etcd_client::Client| async move { etcd.user_change_password("root", password).await };
                self.call(CHANGE_TIMEOUT, change).await.map(drop)
            }
            added => added.map(drop),
        }
    }
}
