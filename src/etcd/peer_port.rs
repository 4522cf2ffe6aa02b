//! The HTTP routes of etcd's peer port. They need no quorum and no login, and answer soon after etcd starts.

use http::StatusCode;
use serde::Deserialize;

use super::EtcdError;
use super::db::StoredMember;
use crate::net::{HttpConnection, Reply};
use crate::protocol::{Identity, LocalMemberList, Member};

pub(super) const MEMBERS_ROUTE: &str = "/members";
pub(super) const VERSION_ROUTE: &str = "/version";
const CLUSTER_ID_HEADER: &str = "x-etcd-cluster-id";

#[derive(Deserialize)]
struct Versions {
    etcdserver: String,
    etcdcluster: String,
}

pub async fn member_list(port: &mut HttpConnection) -> Result<LocalMemberList, EtcdError> {
    parse_member_list(&port.get(MEMBERS_ROUTE, &[]).await?)
}

/// Whether that etcd refuses this member id as removed. It answers such a member's raft stream with 410. A stream that
/// names no recipient is refused right after that check, so none is ever opened.
pub async fn has_removed(port: &mut HttpConnection, identity: Identity) -> bool {
    let Ok(reply) = port.get(VERSION_ROUTE, &[]).await else { return false };
    let Ok(versions) = parse_versions(&reply) else { return false };
    let cluster_id = format!("{:x}", identity.cluster_id);
    let headers = [(CLUSTER_ID_HEADER, cluster_id.as_str()), ("x-server-version", &versions.etcdserver)];
    let reply = port.get(&format!("/raft/stream/message/{:x}", identity.member_id), &headers).await;
    reply.is_ok_and(|reply| reply.status == StatusCode::GONE)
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
    let members: Vec<StoredMember> = serde_json::from_slice(&reply.body).map_err(|_| not_a_peer_port())?;
    Ok(LocalMemberList {
        cluster_id: cluster_id.ok_or_else(not_a_peer_port)?,
        members: members.into_iter().map(Member::from).collect(),
        has_removed_asker: false,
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
