//! Alarms, hashes, defragmentation and snapshots.

use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, SnapshotResponse, SnapshotStreaming};

use super::client::{CHANGE_TIMEOUT, NO_TIMEOUT};
use super::{EtcdClient, EtcdError};
use crate::net::within;
use crate::protocol::corruption::KvHash;
use crate::protocol::upkeep::{Alarm, AlarmKind};

/// etcd sends a piece every few milliseconds, once it has begun.
const PIECE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct SnapshotStream {
    /// It is read at once, since etcd refuses a caller only then.
    first: Option<SnapshotResponse>,
    rest: SnapshotStreaming,
}

pub struct SnapshotPiece(SnapshotResponse);

impl SnapshotPiece {
    pub fn bytes(&self) -> &[u8] {
        self.0.blob()
    }

    pub fn bytes_to_come(&self) -> u64 {
        self.0.remaining_bytes()
    }
}

impl SnapshotStream {
    pub async fn next(&mut self) -> Result<Option<SnapshotPiece>, EtcdError> {
        if let Some(first) = self.first.take() {
            return Ok(Some(SnapshotPiece(first)));
        }
        within(PIECE_TIMEOUT, async { Ok(self.rest.message().await?.map(SnapshotPiece)) }).await
    }
}

impl EtcdClient {
    pub async fn raise(&self, alarm: Alarm) -> Result<(), EtcdError> {
        self.set_alarm(AlarmAction::Activate, alarm).await
    }

    pub async fn disarm(&self, alarm: Alarm) -> Result<(), EtcdError> {
        self.set_alarm(AlarmAction::Deactivate, alarm).await
    }

    async fn set_alarm(&self, action: AlarmAction, alarm: Alarm) -> Result<(), EtcdError> {
        let kind = match alarm.kind {
            AlarmKind::NoSpace => AlarmType::Nospace,
            AlarmKind::Corrupt => AlarmType::Corrupt,
        };
        let set = |mut etcd: Client| async move {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member_id);
            etcd.alarm(action, kind, Some(options)).await
        };
        self.call(CHANGE_TIMEOUT, set).await.map(drop)
    }

    /// This member serves nobody meanwhile.
    pub async fn defragment(&self) -> Result<(), EtcdError> {
        self.call(NO_TIMEOUT, |mut etcd| async move { etcd.defragment().await }).await.map(drop)
    }

    /// Follows a read through quorum, so that the member has applied all that was committed.
    pub async fn kv_hash(&self) -> Result<KvHash, EtcdError> {
        self.read_through_quorum().await?;
        let hashed = self.call(NO_TIMEOUT, |mut etcd| async move { etcd.hash_kv(0).await }).await?;
        Ok(KvHash {
            revision: hashed.header().map_or(0, |header| header.revision()),
            compacted_at: hashed.compact_version(),
            hash: hashed.hash(),
        })
    }

    pub async fn snapshot(&self) -> Result<SnapshotStream, EtcdError> {
        let begin = |mut etcd: Client| async move {
            let mut rest = etcd.snapshot().await?;
            let first = rest.message().await?;
            Ok(SnapshotStream { first, rest })
        };
        self.call(PIECE_TIMEOUT, begin).await
    }
}
