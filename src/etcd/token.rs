//! The record of the token that a cluster was founded with. etcd itself keeps none.

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::client::CHANGE_TIMEOUT;
use super::{EtcdClient, EtcdError};
use crate::config::Settings;

pub(super) const TOKEN_KEY: &str = "/etcd-init/token";

#[derive(Serialize, Deserialize)]
struct TokenRecord {
    version: u32,
    /// A snapshot carries the key into other clusters, which it says nothing about.
    cluster_id: u64,
    hash: u64,
}

/// Stands for this member's token, which may be a secret.
pub fn hash(settings: &Settings) -> u64 {
    let token = settings.options.text("initial-cluster-token").unwrap_or_default();
    digest(&SHA256, token.as_bytes()).as_ref().iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// The hash in the key's value, if that very cluster recorded it.
pub(super) fn recorded_hash(value: &[u8], cluster_id: u64) -> Option<u64> {
    let record: TokenRecord = serde_json::from_slice(value).ok()?;
    (record.cluster_id == cluster_id).then_some(record.hash)
}

impl EtcdClient {
    pub async fn record_token(&self, cluster_id: u64, hash: u64) -> Result<(), EtcdError> {
        let json = &serde_json::to_vec(&TokenRecord { version: 1, cluster_id, hash }).expect("numbers are valid JSON");
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.put(TOKEN_KEY, json.clone(), None).await })
            .await
            .map(drop)
    }
}
