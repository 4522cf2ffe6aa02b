//! Reads and writes users' keys, for a look at the past and for putting it back.

use etcd_client::{Client, Compare, CompareOp, GetOptions, KeyValue, PutOptions, Txn, TxnOp};

use super::client::{CHANGE_TIMEOUT, NO_TIMEOUT};
use super::{EtcdClient, EtcdError};
use crate::protocol::undo::KeyState;
use crate::protocol::users::KeyRange;

/// With etcd's usual limit on a value, a page has under 200 MiB.
const KEYS_PER_PAGE: i64 = 128;

fn state(pair: &KeyValue) -> KeyState {
    let mod_revision = pair.mod_revision().unsigned_abs();
    KeyState { key: pair.key().to_vec(), value: pair.value().to_vec(), lease: pair.lease(), mod_revision }
}

impl EtcdClient {
    /// The next keys with that prefix, in order, as of `revision`. That is 0 for now. None are left once this is empty.
    pub async fn page(&self, prefix: &[u8], after: Option<&[u8]>, revision: u64) -> Result<Vec<KeyState>, EtcdError> {
        let from = match after {
            None if !prefix.is_empty() => prefix.to_vec(),
            after => [after.unwrap_or_default(), &[0]].concat(),
        };
        let options = GetOptions::new().with_range(KeyRange::with_prefix(prefix).end).with_limit(KEYS_PER_PAGE);
        self.read(&from, &options.with_revision(revision.cast_signed())).await
    }

    pub async fn key(&self, key: &[u8], revision: u64) -> Result<Option<KeyState>, EtcdError> {
        Ok(self.read(key, &GetOptions::new().with_revision(revision.cast_signed())).await?.pop())
    }

    async fn read(&self, from: &[u8], options: &GetOptions) -> Result<Vec<KeyState>, EtcdError> {
        let read = |etcd: Client| async move {
            etcd.kv_client().max_decoding_message_size(usize::MAX).get(from, Some(options.clone())).await
        };
        Ok(self.call(NO_TIMEOUT, read).await?.kvs().iter().map(state).collect())
    }

    pub async fn count_keys(&self, revision: u64) -> Result<u64, EtcdError> {
        let options = &GetOptions::new().with_all_keys().with_count_only().with_revision(revision.cast_signed());
        let count = |mut etcd: Client| async move { etcd.get("", Some(options.clone())).await };
        Ok(self.call(NO_TIMEOUT, count).await?.count().unsigned_abs())
    }

    /// What `etcdctl endpoint hashkv --rev` gives.
    pub async fn hash_at(&self, revision: u64) -> Result<u32, EtcdError> {
        let hash = |asked| self.call(NO_TIMEOUT, move |mut etcd: Client| async move { etcd.hash_kv(asked).await });
        // Some versions refuse the revision of a compaction, unless they are asked for the latest.
        let latest = hash(0).await?;
        let is_latest = latest.header().is_some_and(|header| header.revision() == revision.cast_signed());
        Ok(if is_latest { latest } else { hash(revision.cast_signed()).await? }.hash())
    }

    pub async fn has_lease(&self, id: i64) -> Result<bool, EtcdError> {
        Ok(self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.lease_time_to_live(id, None).await }).await?.ttl()
            >= 0)
    }

    /// Says whether the key still had `if_revision`, and so was written.
    pub async fn put_back(&self, past: &KeyState, if_revision: u64) -> Result<bool, EtcdError> {
        let put = |mut etcd: Client| async move {
            let is_unchanged = Compare::mod_revision(past.key.clone(), CompareOp::Equal, if_revision.cast_signed());
            let put = TxnOp::put(past.key.clone(), past.value.clone(), Some(PutOptions::new().with_lease(past.lease)));
            etcd.txn(Txn::new().when([is_unchanged]).and_then([put])).await
        };
        Ok(self.call(CHANGE_TIMEOUT, put).await?.succeeded())
    }
}
