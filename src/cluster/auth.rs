//! Turns authentication on.

use super::membership::unless_done;
use super::{Api, Failure};
use crate::settings::Password;

impl Api {
    /// Each step may be repeated, by this member or another at the same time.
    pub async fn enable_authentication(&self, password: &Password) -> Result<(), Failure> {
        let password = password.expose();
        match self.change(|mut etcd| async move { etcd.user_add("root", password, None).await }).await {
            // A root user from earlier may have another password, which would lock us out.
            Err(failure) if failure.says("already exists") => {
                self.change(|mut etcd| async move { etcd.user_change_password("root", password).await }).await?;
            }
            added => _ = added?,
        }
        unless_done(self.change(|mut etcd| async move { etcd.role_add("root").await }).await, "already exists")?;
        self.change(|mut etcd| async move { etcd.user_grant_role("root", "root").await }).await?;
        self.change(|mut etcd| async move { etcd.auth_enable().await }).await.map(drop)
    }
}
