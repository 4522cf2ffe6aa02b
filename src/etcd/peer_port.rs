//! The HTTP routes of etcd's peer port. They need no quorum and no login, and answer soon after etcd starts.

use http::StatusCode;
use serde::Deserialize;

use super::EtcdError;
use super::db::StoredMember;
use crate::net::{HttpConnection, Reply};
use crate::protocol::{Identity, LocalMemberList, Member, Version, member_with_id};

pub(super) const MEMBERS_ROUTE: &str = "/members";
/// From 3.6 on this reads the db, and so waits for a defragmentation to end.
pub(super) const VERSION_ROUTE: &str = "/version";
/// This takes no lock.
pub(super) const PROBING_ROUTE: &str = "/raft/probing";
pub(super) const CLUSTER_ID_HEADER: &str = "x-etcd-cluster-id";

#[derive(Deserialize)]
struct Versions {
    etcdserver: String,
    etcdcluster: String,
}

pub async fn member_list(port: &mut HttpConnection) -> Result<LocalMemberList, EtcdError> {
    parse_member_list(&port.get(MEMBERS_ROUTE, &[]).await?)
}

pub async fn server_version(port: &mut HttpConnection) -> Result<Version, EtcdError> {
    Version::parse(&parse_versions(&port.get(VERSION_ROUTE, &[]).await?)?.etcdserver).ok_or_else(not_a_peer_port)
}

/// Whether that etcd refuses this member id as removed.
pub async fn has_removed(port: &mut HttpConnection, identity: Identity) -> bool {
    raft_stream_refusal(port, identity).await == Ok(StatusCode::GONE)
}

/// Whether that etcd runs as this member. No route says who answers, but an etcd is a peer of each member that it lists,
/// save itself.
pub async fn runs_as(port: &mut HttpConnection, identity: Identity) -> Result<bool, EtcdError> {
    let list = member_list(port).await?;
    let lists_it =
        list.cluster_id == identity.cluster_id && member_with_id(&list.members, identity.member_id).is_some();
    Ok(lists_it && raft_stream_refusal(port, identity).await? == StatusCode::NOT_FOUND)
}

/// How that etcd refuses a raft stream from this member: 410 if it was removed, 404 if it is no peer, and else 412, as
/// the request names no recipient. So no stream is ever opened.
async fn raft_stream_refusal(port: &mut HttpConnection, identity: Identity) -> Result<StatusCode, EtcdError> {
    let cluster_id = format!("{:x}", identity.cluster_id);
    // etcd first checks that the caller is of version 3.
    let version = Version::OLDEST.to_string();
    let headers = [(CLUSTER_ID_HEADER, cluster_id.as_str()), ("x-server-version", &version)];
    Ok(port.get(&format!("/raft/stream/message/{:x}", identity.member_id), &headers).await?.status)
}

pub fn expect_ok(reply: &Reply) -> Result<(), EtcdError> {
    if reply.status == StatusCode::OK {
        Ok(())
    } else {
        Err(EtcdError::Unexpected(format!("it answers HTTP {}", reply.status)))
    }
}

pub(super) fn parse_member_list(reply: &Reply) -> Result<LocalMemberList, EtcdError> {
    expect_ok(reply)?;
    let cluster_id = reply.header(CLUSTER_ID_HEADER).and_then(|id| u64::from_str_radix(id, 16).ok());
    // A joiner that restarts before it has applied anything knows no members, and says `null`.
    let members: Option<Vec<StoredMember>> = serde_json::from_slice(&reply.body).map_err(|_| not_a_peer_port())?;
    Ok(LocalMemberList {
        cluster_id: cluster_id.ok_or_else(not_a_peer_port)?,
        members: members.into_iter().flatten().map(Member::from).collect(),
        has_removed_asker: false,
        may_be_replaying: false,
    })
}

pub(super) fn has_cluster_version(reply: &Reply) -> Result<bool, EtcdError> {
    Ok(parse_versions(reply)?.etcdcluster != "not_decided")
}

fn parse_versions(reply: &Reply) -> Result<Versions, EtcdError> {
    serde_json::from_slice(&reply.body).map_err(|_| not_a_peer_port())
}

fn not_a_peer_port() -> EtcdError {
    EtcdError::Unexpected("it is not an etcd peer port".to_owned())
}
