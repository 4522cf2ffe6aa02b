//! Raft entries that go into a restored WAL as already committed. etcd applies them before it serves, so they need no
//! temporary etcd, and members that restore side by side get the very same ones.

use std::path::Path;

use anyhow::{Context, Result};
use prost::Message;

use super::db::StoredMember;
use super::lineage::LINEAGE_KEY;
use super::{DataDir, Lineage, WalScan, wal};
use crate::config::Version;
use crate::protocol::Member;
use crate::protocol::founding::FOUNDER_MARK;
use crate::util::file_error;

#[derive(Message)]
struct InternalRaftRequest {
    #[prost(message, optional, tag = "2")]
    v2: Option<V2Request>,
    #[prost(message, optional, tag = "4")]
    put: Option<PutRequest>,
    #[prost(message, optional, tag = "100")]
    header: Option<RequestHeader>,
    #[prost(message, optional, tag = "1301")]
    set_attributes: Option<SetAttributesRequest>,
}

#[derive(Message)]
struct RequestHeader {
    #[prost(string, tag = "2")]
    user: String,
    #[prost(uint64, tag = "3")]
    auth_revision: u64,
}

#[derive(Message)]
struct PutRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct V2Request {
    #[prost(string, tag = "2")]
    method: String,
    #[prost(string, tag = "3")]
    path: String,
    #[prost(string, tag = "4")]
    value: String,
}

#[derive(Message)]
struct SetAttributesRequest {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(message, optional, tag = "2")]
    attributes: Option<Attributes>,
}

#[derive(Message)]
struct Attributes {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, repeated, tag = "2")]
    client_urls: Vec<String>,
}

#[derive(Message)]
struct ConfChange {
    #[prost(bytes, tag = "4")]
    member: Vec<u8>,
}

pub struct FirstEntries {
    pub lineage: Option<Lineage>,
    /// Has each member count as started, with the founder's mark until it announces itself. So no wiped member takes its
    /// entry for one that never ran, and nobody is ready before all have data.
    pub marks_members: bool,
    pub version: Version,
}

impl FirstEntries {
    /// `restored` must have no alarm, which would refuse the put.
    pub fn append_to(&self, restored: &DataDir) -> Result<()> {
        let files = restored.wal_files()?;
        let mut requests = Vec::new();
        if self.marks_members {
            let members = first_members(files.first().context("the restore made no WAL")?)?;
            requests.extend(members.iter().map(|member| self.mark(member)));
        }
        if let Some(lineage) = &self.lineage {
            let put = PutRequest { key: LINEAGE_KEY.to_owned(), value: serde_json::to_string(lineage)? };
            requests.push(InternalRaftRequest { put: Some(put), ..as_root() });
        }
        let entries = requests.iter().map(Message::encode_to_vec);
        let appended = WalScan::of(&files)?.append_committed(entries);
        appended.map_err(|error| file_error::explain(&restored.wal_dir(), &error))
    }

    /// The request by which that version announces a member.
    fn mark(&self, member: &Member) -> InternalRaftRequest {
        let attributes = Attributes { name: member.name.clone(), client_urls: vec![FOUNDER_MARK.to_owned()] };
        if super::capabilities::announces_through_v2(self.version) {
            let path = format!("/0/members/{:x}/attributes", member.id);
            let value = serde_json::json!({ "name": attributes.name, "clientURLs": attributes.client_urls });
            let request = V2Request { method: "PUT".to_owned(), path, value: value.to_string() };
            return InternalRaftRequest { v2: Some(request), ..as_root() };
        }
        let request = SetAttributesRequest { member_id: member.id, attributes: Some(attributes) };
        InternalRaftRequest { set_attributes: Some(request), ..as_root() }
    }
}

/// A restored WAL has one entry for each member, which adds it. The db cannot say: 3.4 leaves the old members there.
fn first_members(wal: &Path) -> Result<Vec<Member>> {
    let added = |content: Vec<u8>| {
        let change = ConfChange::decode(content.as_slice())?;
        anyhow::Ok(serde_json::from_slice::<StoredMember>(&change.member)?.into())
    };
    let members: Result<_> = wal::entry_contents(wal)?.into_iter().map(added).collect();
    members.context("the restored WAL does not begin with its members")
}

/// With authentication on, etcd refuses an entry whose sender logged in before the last change of users.
fn as_root() -> InternalRaftRequest {
    let header = RequestHeader { user: "root".to_owned(), auth_revision: u64::MAX };
    InternalRaftRequest { header: Some(header), ..InternalRaftRequest::default() }
}
