//! Locks for the whole cluster. A lease with a fixed id is one, and writes no key.

use std::convert::Infallible;
use std::time::Duration;

use etcd_client::LeaseGrantOptions;

use super::membership::unless_done;
use super::{Api, Failure};

/// Frees the lock of a holder that died, and outlasts one attempt to leave.
const LEASE_SECONDS: i64 = 15;
const RENEWAL: Duration = Duration::from_secs(4);

/// The bytes of the first spell "etcdinit".
#[derive(Clone, Copy)]
#[repr(i64)]
pub enum Lock {
    Leaving = 0x6574_6364_696e_6974,
    Defragmenting,
}

impl Api {
    /// `false` while someone else has it.
    pub async fn lock(&self, lock: Lock) -> Result<bool, Failure> {
        let id = || Some(LeaseGrantOptions::new().with_id(lock as i64));
        match self.change(|mut etcd| async move { etcd.lease_grant(LEASE_SECONDS, id()).await }).await {
            Err(failure) if failure.says("lease already exists") => Ok(false),
            granted => granted.map(|_| true),
        }
    }

    pub async fn keep(&self, lock: Lock) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let _tried_again = self.read(|mut etcd| async move { etcd.lease_keep_alive(lock as i64).await }).await;
        }
    }

    pub async fn unlock(&self, lock: Lock) -> Result<(), Failure> {
        unless_done(
            self.change(|mut etcd| async move { etcd.lease_revoke(lock as i64).await }).await,
            "lease not found",
        )
    }
}
