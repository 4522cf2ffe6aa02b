//! The v2 store, in which etcd up to 3.5 keeps its members, and the requests that change it.

use std::collections::BTreeMap;
use std::path::Path;

use prost::Message;
use serde::Deserialize;

use super::wal::LogEntry;

/// A store with only members in it is a few KiB. A larger one is left to etcd to judge.
const MAX_SNAPSHOT_BYTES: u64 = 16 << 20;

#[derive(Message)]
pub(super) struct V2Request {
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(string, tag = "3")]
    pub path: String,
    #[prost(string, tag = "4")]
    pub value: String,
}

/// No request of the v3 API has this field. It holds the method of a v2 request, or else a whole one.
#[derive(Message)]
struct AnyRequest {
    #[prost(bytes, optional, tag = "2")]
    v2: Option<Vec<u8>>,
}

impl V2Request {
    pub fn in_entry(entry: &LogEntry) -> Option<Self> {
        let data = Some(entry.data.as_slice()).filter(|_| !entry.is_conf_change)?;
        let field = AnyRequest::decode(data).ok()?.v2?;
        let is_method = field.iter().all(u8::is_ascii_uppercase);
        // A client's value need not be UTF-8, and the request is one of the v2 API all the same.
        Some(Self::decode(if is_method { data } else { &field }).unwrap_or_default())
    }

    /// Whether it sets a member's attributes or the cluster's version.
    pub fn is_etcds_own(&self) -> bool {
        self.method == "PUT" && self.path.starts_with("/0/")
    }
}

#[derive(Message)]
struct SnapshotFile {
    #[prost(message, required, tag = "2")]
    snapshot: RaftSnapshot,
}

#[derive(Message)]
struct RaftSnapshot {
    #[prost(bytes, tag = "1")]
    store: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct V2Store {
    root: Node,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    value: String,
    children: Option<BTreeMap<String, Node>>,
}

#[derive(Deserialize)]
struct RaftAttributes {
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
}

impl Node {
    fn children(&self) -> impl Iterator<Item = (&String, &Self)> {
        self.children.iter().flatten()
    }

    fn child(&self, name: &str) -> Option<&Self> {
        self.children.as_ref()?.get(name)
    }

    fn has_children(&self) -> bool {
        self.children().next().is_some()
    }
}

impl V2Store {
    /// From a raft snapshot's file.
    pub fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|file| file.len() <= MAX_SNAPSHOT_BYTES)?;
        serde_json::from_slice(&SnapshotFile::decode(std::fs::read(path).ok()?.as_slice()).ok()?.snapshot.store).ok()
    }

    /// `/0` is etcd's own, `/1` has the keys, and `/2` a directory each for users and roles.
    pub fn has_clients_data(&self) -> bool {
        let has_users = |auth: &Node| auth.children().any(|(_, directory)| directory.has_children());
        self.root.child("1").is_some_and(Node::has_children) || self.root.child("2").is_some_and(has_users)
    }

    /// By member id.
    pub fn peer_urls(&self) -> Option<BTreeMap<u64, Vec<String>>> {
        let entry = |(id, member): (&String, &Node)| {
            let attributes: RaftAttributes = serde_json::from_str(&member.child("raftAttributes")?.value).ok()?;
            Some((u64::from_str_radix(id, 16).ok()?, attributes.peer_urls))
        };
        self.root.child("0")?.child("members")?.children().map(entry).collect()
    }
}
