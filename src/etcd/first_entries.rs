//! Raft entries that go into a restored WAL as already committed. etcd applies them before it serves, so they need no
//! temporary etcd, and members that restore side by side get the very same ones.

use anyhow::{Context, Result};
use prost::Message;

use super::lineage::LINEAGE_KEY;
use super::raft_request::{Attributes, RaftRequest};
use super::{DataDir, Lineage, WalScan, legacy};
use crate::config::Version;
use crate::protocol::Member;
use crate::protocol::founding::FOUNDER_MARK;
use crate::util::file_error;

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
        let log = WalScan::of(&restored.wal_files()?)?;
        let mut requests = Vec::new();
        if self.marks_members {
            requests.extend(first_members(&log)?.iter().map(|member| self.mark(member)));
        }
        if let Some(lineage) = &self.lineage {
            requests.push(RaftRequest::put(LINEAGE_KEY, serde_json::to_string(lineage)?));
        }
        let entries = requests.iter().map(Message::encode_to_vec);
        log.append_committed(entries).map_err(|error| file_error::explain(&restored.wal_dir(), &error))
    }

    /// The request by which that version announces a member.
    fn mark(&self, member: &Member) -> RaftRequest {
        let attributes = Attributes { name: member.name.clone(), client_urls: vec![FOUNDER_MARK.to_owned()] };
        if super::capabilities::announces_through_v2(self.version) {
            RaftRequest::set_attributes_through_v2(member.id, &attributes)
        } else {
            RaftRequest::set_attributes(member.id, attributes)
        }
    }
}

/// A restored WAL has one entry for each member, which adds it. The db cannot say: 3.4 leaves the old members there.
pub(super) fn first_members(log: &WalScan) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    log.for_each_entry(|entry| members.push(legacy::member_changed_by(&entry)))?;
    let members: Option<Vec<_>> = members.into_iter().collect();
    members.filter(|members| !members.is_empty()).context("the restored WAL does not begin with its members")
}
