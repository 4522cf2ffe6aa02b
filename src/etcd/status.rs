//! What one member says about itself. All but `status` work with no login.

use super::client::READ_TIMEOUT;
use super::{EtcdClient, EtcdError, Refusal};
use crate::protocol::upkeep::{Alarm, AlarmKind};

const RANGE: &str = "/etcdserverpb.KV/Range";
const STATUS: &str = "/etcdserverpb.Maintenance/Status";

#[derive(Clone, Debug)]
pub struct MemberStatus {
    pub member_id: u64,
    /// 0 while it has no leader.
    pub leader_id: u64,
    pub version: String,
    /// Empty before 3.6.
    pub storage_version: String,
    pub term: u64,
    pub applied_index: u64,
    pub revision: u64,
    pub db_bytes: i64,
    pub db_bytes_in_use: i64,
    /// The whole cluster's. Unlike the call that lists them, a status adds nothing to the raft log.
    pub alarms: Vec<Alarm>,
}

/// What a read through quorum shows besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuorumRead {
    pub needs_login: bool,
}

#[derive(prost::Message)]
struct StatusResponse {
    #[prost(string, repeated, tag = "8")]
    errors: Vec<String>,
}

#[derive(prost::Message)]
struct RangeRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bool, tag = "9")]
    count_only: bool,
}

impl MemberStatus {
    pub fn is_leader(&self) -> bool {
        self.leader_id == self.member_id
    }
}

impl EtcdClient {
    pub async fn status(&self) -> Result<MemberStatus, EtcdError> {
        let status = self.call(READ_TIMEOUT, |mut etcd| async move { etcd.status().await }).await?;
        Ok(MemberStatus {
            member_id: status.header().map_or(0, |header| header.member_id()),
            leader_id: status.leader(),
            version: status.version().to_owned(),
            storage_version: status.storage_version().to_owned(),
            term: status.raft_term(),
            applied_index: status.raft_applied_index(),
            revision: status.header().map_or(0, |header| header.revision().unsigned_abs()),
            db_bytes: status.db_size(),
            db_bytes_in_use: status.raft_used_db_size(),
            alarms: parse_alarms(status.errors()),
        })
    }

    /// For a member that may have been removed: etcd panics on a Status call once it has applied its own removal.
    pub async fn status_if_listed(&self, member_id: u64) -> Result<MemberStatus, EtcdError> {
        if self.members().await?.iter().all(|member| member.id != member_id) {
            return Err(EtcdError::Unexpected("this member was removed".to_owned()));
        }
        self.status().await
    }

    /// The alarms, or `None` where etcd shows them only after a login.
    pub async fn alarms_if_public(&self) -> Result<Option<Vec<Alarm>>, EtcdError> {
        match self.call_anonymously(READ_TIMEOUT, STATUS, tonic::Request::new(())).await {
            Ok(StatusResponse { errors }) => Ok(Some(parse_alarms(&errors))),
            Err(error) if error.is(Refusal::NeedsLogin) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Cheap enough to ask every second: it reaches no peer, and draws no log line. A learner never forgets a leader,
    /// so it counts as having none.
    pub async fn has_leader(&self) -> Result<bool, EtcdError> {
        // etcd refuses a read of no key before it checks who asks.
        let mut read = tonic::Request::new(RangeRequest::default());
        read.metadata_mut().insert("hasleader", tonic::metadata::MetadataValue::from_static("true"));
        match self.call_anonymously(READ_TIMEOUT, RANGE, read).await {
            Ok(()) => Ok(true),
            Err(error) if error.is(Refusal::EmptyKey) => Ok(true),
            Err(error) if error.is(Refusal::NoLeader) || error.is(Refusal::AskedALearner) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Succeeds on a voter with quorum: etcd checks a reader's rights only after it has confirmed quorum.
    pub async fn read_through_quorum(&self) -> Result<QuorumRead, EtcdError> {
        let read = tonic::Request::new(RangeRequest { key: "health".to_owned(), count_only: true });
        match self.call_anonymously(READ_TIMEOUT, RANGE, read).await {
            Ok(()) => Ok(QuorumRead { needs_login: false }),
            Err(error) if error.is(Refusal::NeedsLogin) => Ok(QuorumRead { needs_login: true }),
            Err(error) => Err(error),
        }
    }
}

/// etcd gives each alarm as text: `memberID:DECIMAL alarm:KIND`.
fn parse_alarms(lines: &[String]) -> Vec<Alarm> {
    let parse = |line: &String| {
        let kind = AlarmKind::ALL.into_iter().find(|kind| line.contains(kind.name()))?;
        let id = line.split_whitespace().find_map(|word| word.strip_prefix("memberID:")?.parse().ok());
        Some(Alarm { kind, member_id: id.unwrap_or(0) })
    };
    lines.iter().filter_map(parse).collect()
}
