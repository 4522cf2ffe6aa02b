//! Looks for one write in a voter's history.

use etcd_client::{Client, GetOptions};

use super::client::READ_TIMEOUT;
use super::{EtcdClient, EtcdError};
use crate::protocol::ahead::{Comparison, Write};

impl EtcdClient {
    /// Fails where that revision is compacted, as the voter then cannot tell.
    pub async fn compare_with(&self, own: &Write) -> Result<Comparison, EtcdError> {
        let read = |options: GetOptions| {
            self.call(READ_TIMEOUT, move |mut etcd: Client| {
                let options = options.clone();
                async move { etcd.get(own.key.clone(), Some(options)).await }
            })
        };
        let now = read(GetOptions::new().with_count_only()).await?;
        if now.header().is_some_and(|header| header.revision().unsigned_abs() < own.revision) {
            return Ok(Comparison::EndsEarlier);
        }
        let then = read(GetOptions::new().with_revision(own.revision.cast_signed())).await?;
        let theirs = then.kvs().first().map(|pair| Write {
            key: pair.key().to_vec(),
            value: pair.value().to_vec(),
            revision: pair.mod_revision().unsigned_abs(),
        });
        Ok(Comparison::of(own, theirs))
    }
}
