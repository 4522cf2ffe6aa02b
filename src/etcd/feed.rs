//! Plays the leader of a cluster of two, whose other member is a temporary etcd.
//!
//! That etcd can never lead, so it expires no lease and proposes nothing. It applies what it is sent as it would any
//! committed entry. This needs no password, and writes none of its files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Method;
use prost::Message;

use super::first_entries::first_members;
use super::peer_port::CLUSTER_ID_HEADER;
use super::wal::{LogEntry, RaftPosition};
use super::{DataDir, EtcdError, WalScan, metrics};
use crate::config::Version;
use crate::net::{HttpConnection, transport};
use crate::protocol::Identity;
use crate::protocol::url::{Scheme, Url};

const APPEND: u64 = 3;
const REMOVE_MEMBER: u64 = 1;
/// The machine may be busy with the very entries that are asked about.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Message)]
struct RaftMessage {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    to: u64,
    #[prost(uint64, tag = "3")]
    from: u64,
    #[prost(uint64, tag = "4")]
    term: u64,
    #[prost(uint64, tag = "5")]
    previous_term: u64,
    #[prost(uint64, tag = "6")]
    previous_index: u64,
    #[prost(message, repeated, tag = "7")]
    entries: Vec<LogEntry>,
    #[prost(uint64, tag = "8")]
    commit: u64,
}

#[derive(Message)]
struct ConfChange {
    #[prost(uint64, tag = "2")]
    kind: u64,
    #[prost(uint64, tag = "3")]
    member_id: u64,
}

pub struct Feed {
    follower: Identity,
    leader_id: u64,
    term: u64,
    last: RaftPosition,
    version: Version,
    socket_dir: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub has_applied_all: bool,
    pub applied_index: u64,
}

impl Feed {
    /// Of both members.
    pub const NAME_PREFIX: &str = "etcd-init-temporary-";
    /// These are sockets in that etcd's working directory. Nothing listens at the leader's.
    pub const PEER_SOCKET: &str = "peer:0";
    pub const LEADER_SOCKET: &str = "leader:0";
    pub const METRICS_SOCKET: &str = "metrics:0";

    /// `restored` is as etcd's tool has left it.
    pub fn to(restored: &DataDir, version: Version) -> Result<Self> {
        let follower = restored.identity().context("the restored WAL has no identity")?;
        let log = WalScan::of(&restored.wal_files()?)?;
        let leader = first_members(&log)?.into_iter().find(|member| member.id != follower.member_id);
        let leader_id = leader.context("the restored WAL has one member")?.id;
        Ok(Self { follower, leader_id, term: log.last.term + 1, last: log.last, version, socket_dir: PathBuf::new() })
    }

    pub fn through(self, socket_dir: &Path) -> Self {
        Self { socket_dir: socket_dir.to_owned(), ..self }
    }

    pub fn follower_id(&self) -> u64 {
        self.follower.member_id
    }

    /// Returns before they are applied.
    pub async fn send(&mut self, requests: Vec<Vec<u8>>) -> Result<()> {
        self.append(requests, false).await
    }

    /// An etcd that has never served ignores a request to stop cleanly. Its own removal is a write to its db, which
    /// shows there once all before it does.
    pub async fn remove_follower(&mut self) -> Result<()> {
        let change = ConfChange { kind: REMOVE_MEMBER, member_id: self.follower.member_id };
        self.append(vec![change.encode_to_vec()], true).await
    }

    async fn append(&mut self, contents: Vec<Vec<u8>>, is_conf_change: bool) -> Result<()> {
        let (previous, term) = (self.last, self.term);
        let entry = |(data, index)| LogEntry { is_conf_change, term, index, data };
        let entries: Vec<_> = contents.into_iter().zip(previous.index + 1..).map(entry).collect();
        let Some(last) = entries.last().map(|entry| RaftPosition { term, index: entry.index }) else { return Ok(()) };
        let message = RaftMessage {
            kind: APPEND,
            to: self.follower.member_id,
            from: self.leader_id,
            term,
            previous_term: previous.term,
            previous_index: previous.index,
            entries,
            commit: last.index,
        };
        let (cluster_id, version) = (format!("{:x}", self.follower.cluster_id), self.version.to_string());
        let headers = [(CLUSTER_ID_HEADER, cluster_id.as_str()), ("x-server-version", &version)];
        let mut peer_port = self.open(Self::PEER_SOCKET).await?;
        let reply = peer_port.send(Method::POST, "/raft", &headers, message.encode_to_vec().into()).await?;
        ensure!(reply.status.is_success(), "the temporary etcd refuses entries with HTTP {}", reply.status);
        self.last = last;
        Ok(())
    }

    pub async fn progress(&self) -> Result<Progress, EtcdError> {
        let applied_index = self.gauge(metrics::APPLIED).await?;
        Ok(Progress { has_applied_all: applied_index >= self.last.index, applied_index })
    }

    /// A page's gauges are not read at one moment, so this is asked only once all is applied.
    pub async fn revision(&self) -> Result<u64, EtcdError> {
        self.gauge(metrics::REVISION).await
    }

    async fn gauge(&self, name: &str) -> Result<u64, EtcdError> {
        metrics::gauge(&self.open(Self::METRICS_SOCKET).await?.get(metrics::ROUTE, &[]).await?, name)
    }

    async fn open(&self, socket: &str) -> Result<HttpConnection, EtcdError> {
        let url = Url::socket(Scheme::Unix, self.socket_dir.join(socket).display());
        let stream = transport::connect(&url, || unreachable!("the socket has no TLS")).await?;
        let mut connection = HttpConnection::over(stream, "localhost".to_owned()).await?;
        (connection.timeout, connection.max_body_bytes) = (ANSWER_TIMEOUT, metrics::MAX_BYTES);
        Ok(connection)
    }
}
