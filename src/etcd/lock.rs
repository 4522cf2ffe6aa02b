//! Locks for the whole cluster. A lease with a fixed id is the lock, in every release. A key on that lease names its
//! owner, so that nobody renews or frees a lock that has passed to another.

use std::cell::Cell;
use std::convert::Infallible;
use std::fmt;
use std::time::{Duration, Instant};

use etcd_client::{Client, Compare, CompareOp, LeaseGrantOptions, PutOptions, Txn, TxnOp};
use serde::{Deserialize, Serialize};

use super::client::{CHANGE_TIMEOUT, READ_TIMEOUT};
use super::error::unless_done;
use super::{EtcdClient, EtcdError, Refusal};
use crate::util::crypto::random_id;

/// Frees the lock of a holder that died, and outlasts one attempt to leave.
const LEASE_SECONDS: i64 = 15;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(4);
/// For this long after a renewal was sent, the lease cannot have run out, nor will it during one more call.
const SURELY_HELD_FOR: Duration = Duration::from_secs(10);

/// The bytes of the first id spell "etcdinit".
#[derive(Clone, Copy)]
#[repr(i64)]
pub enum Lock {
    Leaving = 0x6574_6364_696e_6974,
    Defragmenting,
    Restarting,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Owner {
    name: String,
    id: String,
}

/// Whoever has a lock that was wanted. An older init leaves no name.
pub struct Holder(Option<String>);

/// A lock that was taken. It runs out by itself unless it is kept.
pub struct HeldLock {
    lock: Lock,
    owner: Owner,
    renewed_at: Cell<Instant>,
}

impl Lock {
    fn key(self) -> &'static str {
        match self {
            Self::Leaving => "/etcd-init/locks/leaving",
            Self::Defragmenting => "/etcd-init/locks/defragmenting",
            Self::Restarting => "/etcd-init/locks/restarting",
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(name) => write!(f, "{} holds the lock", name.escape_debug()),
            None => f.write_str("the lock's holder left no name"),
        }
    }
}

impl EtcdClient {
    /// Takes the lock in that name, unless someone else has it.
    pub async fn try_lock(&self, lock: Lock, name: &str) -> Result<Result<HeldLock, Holder>, EtcdError> {
        let owner = Owner { name: name.to_owned(), id: random_id() };
        let held = HeldLock { lock, owner, renewed_at: Cell::new(Instant::now()) };
        Ok(held.take(self).await?.map(|()| held))
    }

    async fn owner_of(&self, lock: Lock) -> Result<Option<Owner>, EtcdError> {
        let found = self.call(READ_TIMEOUT, |mut etcd| async move { etcd.get(lock.key(), None).await }).await?;
        Ok(found.kvs().first().and_then(|pair| serde_json::from_slice(pair.value()).ok()))
    }

    async fn holder_of(&self, lock: Lock) -> Holder {
        Holder(self.owner_of(lock).await.ok().flatten().map(|owner| owner.name))
    }

    async fn revoke(&self, lock: Lock) -> Result<(), EtcdError> {
        let revoked = self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.lease_revoke(lock as i64).await }).await;
        unless_done(revoked, Refusal::NotFound)
    }
}

/// Each call takes a client, as the member that gave the lock may be the one that is busy or leaves.
impl HeldLock {
    async fn take(&self, client: &EtcdClient) -> Result<Result<(), Holder>, EtcdError> {
        let lock = self.lock;
        let asked_at = Instant::now();
        let grant = |mut etcd: Client| async move {
            etcd.lease_grant(LEASE_SECONDS, Some(LeaseGrantOptions::new().with_id(lock as i64))).await
        };
        match client.call(CHANGE_TIMEOUT, grant).await {
            Ok(_) => self.renewed_at.set(asked_at),
            Err(error) if error.is(Refusal::AlreadyExists) => return Ok(Err(client.holder_of(lock).await)),
            Err(error) => return Err(error),
        }
        match self.sign(client).await {
            Ok(true) => Ok(Ok(())),
            Ok(false) => Ok(Err(client.holder_of(lock).await)),
            Err(error) => {
                if self.is_surely_held() {
                    let _expires_by_itself = client.revoke(lock).await;
                }
                Err(error)
            }
        }
    }

    /// Says whether it was first. The lease may have run out since its grant, and been granted to another. A key that
    /// has lost its lease, as in a copy of the keys, is nobody's.
    async fn sign(&self, client: &EtcdClient) -> Result<bool, EtcdError> {
        let (key, lease) = (self.lock.key(), self.lock as i64);
        let owner = serde_json::to_vec(&self.owner).unwrap_or_default();
        let put = TxnOp::put(key, owner, Some(PutOptions::new().with_lease(lease)));
        let unless_signed = &Txn::new().when([Compare::lease(key, CompareOp::NotEqual, lease)]).and_then([put]);
        let signed = client.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.txn(unless_signed.clone()).await });
        Ok(signed.await?.succeeded())
    }

    fn is_surely_held(&self) -> bool {
        self.renewed_at.get().elapsed() < SURELY_HELD_FOR
    }

    /// Until a lapse, a read that fails is no reason to doubt it.
    async fn is_ours(&self, client: &EtcdClient) -> Result<bool, EtcdError> {
        match client.owner_of(self.lock).await {
            Ok(owner) => Ok(owner.as_ref() == Some(&self.owner)),
            Err(_) if self.is_surely_held() => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Says whether it is still this owner's.
    pub async fn renew(&self, client: &EtcdClient) -> Result<bool, EtcdError> {
        if !self.is_ours(client).await? {
            return Ok(false);
        }
        let (lease, asked_at) = (self.lock as i64, Instant::now());
        client.call(READ_TIMEOUT, |mut etcd| async move { etcd.lease_keep_alive(lease).await }).await?;
        // A lease that was about to run out may have changed hands between the two calls.
        if !self.is_surely_held() && !self.is_ours(client).await? {
            return Ok(false);
        }
        self.renewed_at.set(asked_at);
        Ok(true)
    }

    pub async fn keep(&self, client: &EtcdClient) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            if self.renew(client).await == Ok(false) {
                return std::future::pending().await;
            }
        }
    }

    /// Renews it, or takes it again if it has run out and is free.
    pub async fn confirm(&self, client: &EtcdClient) -> Result<Result<(), Holder>, EtcdError> {
        if self.renew(client).await? { Ok(Ok(())) } else { self.take(client).await }
    }

    pub async fn release(self, client: &EtcdClient) -> Result<(), EtcdError> {
        let is_ours = if self.is_surely_held() { self.is_ours(client).await? } else { self.renew(client).await? };
        if is_ours { client.revoke(self.lock).await } else { Ok(()) }
    }
}
