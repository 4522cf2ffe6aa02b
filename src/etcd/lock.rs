//! Locks for the whole cluster. A lease with a fixed id is one, and writes no key.

use std::convert::Infallible;
use std::time::Duration;

use etcd_client::{Client, LeaseGrantOptions};

use super::client::{CHANGE_TIMEOUT, READ_TIMEOUT};
use super::error::unless_done;
use super::{EtcdClient, EtcdError, Refusal};

/// Frees the lock of a holder that died, and outlasts one attempt to leave.
const LEASE_SECONDS: i64 = 15;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(4);

/// The bytes of the first id spell "etcdinit".
#[derive(Clone, Copy)]
#[repr(i64)]
pub enum Lock {
    Leaving = 0x6574_6364_696e_6974,
    Defragmenting,
}

impl EtcdClient {
    /// Says whether it got the lock, which it does not while someone else has it.
    pub async fn try_lock(&self, lock: Lock) -> Result<bool, EtcdError> {
        let grant = |mut etcd: Client| async move {
            etcd.lease_grant(LEASE_SECONDS, Some(LeaseGrantOptions::new().with_id(lock as i64))).await
        };
        match self.call(CHANGE_TIMEOUT, grant).await {
            Ok(_) => Ok(true),
            Err(error) if error.is(Refusal::AlreadyExists) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub async fn keep_locked(&self, lock: Lock) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            let renew = |mut etcd: Client| async move { etcd.lease_keep_alive(lock as i64).await };
            let _is_tried_again = self.call(READ_TIMEOUT, renew).await;
        }
    }

    pub async fn unlock(&self, lock: Lock) -> Result<(), EtcdError> {
        let revoked = self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.lease_revoke(lock as i64).await }).await;
        unless_done(revoked, Refusal::NotFound)
    }
}
