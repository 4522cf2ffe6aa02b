//! A mark is the deletion of a key that does not exist. It passes through raft and changes nothing, so its reply has the
//! revision at exactly that entry, and every member finds it in its WAL.

use std::fmt;

use super::client::CHANGE_TIMEOUT;
use super::{EtcdClient, EtcdError};
use crate::util::clock;

const PREFIX: &str = "/etcd-init/mark/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Unix milliseconds.
    pub time: i64,
    pub member_id: u64,
    pub receipt: Option<Receipt>,
}

/// Says that the store has a timeline's log up to an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub timeline: String,
    pub index: u64,
}

#[derive(prost::Message)]
struct DeleteRangeRequest {
    #[prost(string, tag = "1")]
    key: String,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}/{:x}", self.time, self.member_id)?;
        self.receipt.iter().try_for_each(|Receipt { timeline, index }| write!(f, "/{timeline}/{index}"))
    }
}

impl Mark {
    pub(super) fn in_key(key: &[u8]) -> Option<Self> {
        let parts: Vec<_> = str::from_utf8(key.strip_prefix(PREFIX.as_bytes())?).ok()?.splitn(5, '/').collect();
        let receipt = match parts[..] {
            [_, _] => None,
            [_, _, timeline, index] => Some(Receipt { timeline: timeline.to_owned(), index: index.parse().ok()? }),
            _ => return None,
        };
        Some(Self { time: parts[0].parse().ok()?, member_id: u64::from_str_radix(parts[1], 16).ok()?, receipt })
    }
}

impl EtcdClient {
    /// Gives the revision.
    pub async fn mark(&self, mark: &Mark) -> Result<u64, EtcdError> {
        let reply =
            self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.delete(mark.to_string(), None).await }).await?;
        Ok(reply.header().map_or(0, |header| header.revision().unsigned_abs()))
    }

    /// etcd buffers its commit index until it has another entry to write. A voter that is killed with the removal of its
    /// only peer in that buffer comes back needing that peer's vote, which it will never get. This is that entry.
    pub async fn flush_commit_index(&self, member_id: u64) {
        self.mark_without_login(&Mark { time: clock::now_ms(), member_id, receipt: None }).await;
    }

    /// etcd refuses this only as it applies it, so the other members see it all the same.
    pub async fn mark_without_login(&self, mark: &Mark) {
        let request = tonic::Request::new(DeleteRangeRequest { key: mark.to_string() });
        let _refused: Result<(), _> =
            self.call_anonymously(CHANGE_TIMEOUT, "/etcdserverpb.KV/DeleteRange", request).await;
    }
}
