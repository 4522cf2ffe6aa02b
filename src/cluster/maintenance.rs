//! Alarms, hashes, defragmentation and snapshots.

use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, SnapshotResponse, SnapshotStreaming, StatusResponse};

use super::{Api, Failure, Ledger, within};
use crate::decide::History;
use crate::volume::{LINEAGE_KEY, Lineage};

/// etcd sends a piece every few milliseconds, once it has begun.
const STREAM_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub kind: AlarmKind,
    /// 0 where an old etcd could not tell which.
    pub member_id: u64,
}

impl AlarmKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSpace => "NOSPACE",
            Self::Corrupt => "CORRUPT",
        }
    }
}

impl Alarm {
    /// The cluster's alarms. Unlike the call that lists them, this adds nothing to the raft log.
    pub fn in_status(status: &StatusResponse) -> Vec<Self> {
        Self::in_text(status.errors())
    }

    pub(super) fn in_text(lines: &[String]) -> Vec<Self> {
        // etcd gives each as text: `memberID:DECIMAL alarm:KIND`.
        let parse = |line: &String| {
            let kind = [AlarmKind::NoSpace, AlarmKind::Corrupt].into_iter().find(|kind| line.contains(kind.name()))?;
            let id = line.split_whitespace().find_map(|word| word.strip_prefix("memberID:")?.parse().ok());
            Some(Self { kind, member_id: id.unwrap_or(0) })
        };
        lines.iter().filter_map(parse).collect()
    }
}

/// A voter with quorum, and where its cluster stands.
pub struct Standing {
    pub cluster_id: u64,
    pub history: History,
    pub peer_urls: Vec<String>,
}

pub struct SnapshotStream(SnapshotStreaming);

impl SnapshotStream {
    pub async fn next(&mut self) -> Result<Option<SnapshotResponse>, Failure> {
        within(STREAM_PATIENCE, async { Ok(self.0.message().await?) }).await
    }
}

impl Api {
    pub async fn raise(&self, alarm: Alarm) -> Result<(), Failure> {
        self.set_alarm(AlarmAction::Activate, alarm).await
    }

    pub async fn disarm(&self, alarm: Alarm) -> Result<(), Failure> {
        self.set_alarm(AlarmAction::Deactivate, alarm).await
    }

    async fn set_alarm(&self, action: AlarmAction, alarm: Alarm) -> Result<(), Failure> {
        let kind = if alarm.kind == AlarmKind::NoSpace { AlarmType::Nospace } else { AlarmType::Corrupt };
        let mut options = AlarmOptions::new();
        options.with_member(alarm.member_id);
        let options = &options;
        self.change(|mut etcd| async move { etcd.alarm(action, kind, Some(options.clone())).await }).await.map(drop)
    }

    /// This member serves nobody meanwhile.
    pub async fn defragment(&self) -> Result<(), Failure> {
        self.labour(|mut etcd| async move { etcd.defragment().await }).await.map(drop)
    }

    /// Equal on members that hold the same keys, and have applied the same entries.
    pub async fn fingerprint(&self) -> Result<(i64, i64, u32), Failure> {
        self.read_through_quorum().await?;
        let hashed = self.labour(|mut etcd| async move { etcd.hash_kv(0).await }).await?;
        Ok((hashed.header().map_or(0, |header| header.revision()), hashed.compact_version(), hashed.hash()))
    }

    pub async fn standing(&self) -> Result<Standing, Failure> {
        let Ledger { quorum, lineage, revision } = self.ledger().await?;
        let members = quorum.members.iter();
        let ids =
            [quorum.cluster_id].into_iter().chain(members.clone().map(|member| member.id)).chain(lineage.ancestors);
        Ok(Standing {
            cluster_id: quorum.cluster_id,
            history: History { generation: lineage.generation, revision, ids: ids.collect() },
            peer_urls: members.flat_map(|member| member.peer_urls.clone()).collect(),
        })
    }

    pub async fn record(&self, lineage: &Lineage) -> Result<(), Failure> {
        let json = &serde_json::to_vec(lineage).map_err(|error| Failure::Refused(error.to_string()))?;
        self.labour(|mut etcd| async move { etcd.put(LINEAGE_KEY, json.clone(), None).await }).await.map(drop)
    }

    /// With its first piece: etcd refuses a caller only then.
    pub async fn snapshot(&self) -> Result<(Option<SnapshotResponse>, SnapshotStream), Failure> {
        let begin = |mut etcd: etcd_client::Client| async move {
            let mut stream = etcd.snapshot().await?;
            Ok((stream.message().await?, SnapshotStream(stream)))
        };
        self.call(STREAM_PATIENCE, begin).await
    }
}
