//! What etcd 3.5 and earlier leave in a data directory that later versions cannot take.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context, Result};
use prost::Message;

use super::db::StoredMember;
use super::raft_request::RaftRequest;
use super::v2::{V2Request, V2Store};
use super::wal::{self, LogEntry, RaftPosition};
use super::{DataDir, Db, WalScan};
use crate::protocol::Member;
use crate::protocol::upgrade::LogLegacy;
use crate::protocol::url::share_address;
use crate::util::file_error;

#[derive(Message)]
struct ConfChange {
    #[prost(bytes, tag = "4")]
    member: Vec<u8>,
}

/// The member that an entry adds, promotes or moves. A promotion has no peer URLs.
pub(super) fn member_changed_by(entry: &LogEntry) -> Option<Member> {
    let change = ConfChange::decode(entry.data.as_slice()).ok().filter(|_| entry.is_conf_change)?;
    serde_json::from_slice::<StoredMember>(&change.member).ok().map(Member::from)
}

/// The few entries that matter here, each with its index.
#[derive(Default)]
struct Notable {
    /// With whether etcd itself made it.
    v2_requests: Vec<(u64, bool)>,
    member_changes: Vec<(u64, Member)>,
    /// The entry that the db applied last, if the log has it.
    applied: Option<RaftPosition>,
    has_first_entry: bool,
}

impl Notable {
    fn in_log(log: &WalScan, applied_index: u64) -> std::io::Result<Self> {
        let mut found = Self::default();
        log.for_each_entry(|entry| {
            let index = entry.index;
            while found.v2_requests.pop_if(|(earlier, _)| *earlier >= index).is_some() {}
            while found.member_changes.pop_if(|(earlier, _)| *earlier >= index).is_some() {}
            found.v2_requests.extend(V2Request::in_entry(&entry).map(|request| (index, request.is_etcds_own())));
            found.member_changes.extend(member_changed_by(&entry).map(|member| (index, member)));
            found.has_first_entry |= index == 1;
            if index <= applied_index {
                found.applied = Some(RaftPosition { term: entry.term, index }).filter(|_| index == applied_index);
            }
        })?;
        Ok(found)
    }

    /// Each member that raft has had since `start`, with its last peer URLs.
    fn peer_urls(&self, mut start: BTreeMap<u64, Vec<String>>, after: u64, up_to: u64) -> BTreeMap<u64, Vec<String>> {
        let changes = self.member_changes.iter().filter(|(index, _)| (after + 1..=up_to).contains(index));
        let placed = changes.map(|(_, member)| member).filter(|member| !member.peer_urls.is_empty());
        start.extend(placed.map(|member| (member.id, member.peer_urls.clone())));
        start
    }
}

impl DataDir {
    /// Reads the log from its newest raft snapshot on. `heeds_v2_keys` is off where etcd is told not to mind those.
    pub fn legacy(&self, heeds_v2_keys: bool) -> Result<LogLegacy> {
        let (log, applied_index) = (self.read_log()?, self.applied_index());
        let found = self.notable_in(&log, applied_index)?;
        let snapshot = self.usable_snapshots()?.pop();
        let snapshot_index = snapshot.as_deref().and_then(wal::index_in_name).unwrap_or(0);
        let store = snapshot.as_deref().and_then(V2Store::read);

        let start = if found.has_first_entry && snapshot.is_none() {
            Some(BTreeMap::new())
        } else {
            store.as_ref().and_then(V2Store::peer_urls)
        };
        let is_comparable = log.damage.is_none() && (snapshot_index..=log.last.index).contains(&applied_index);
        let logged = start.filter(|_| is_comparable).map(|start| found.peer_urls(start, snapshot_index, applied_index));
        let is_stale = |member: &Member| {
            let is_there = |urls: &Vec<String>| share_address(urls, &member.peer_urls);
            logged.as_ref().is_some_and(|logged| !logged.get(&member.id).is_some_and(is_there))
        };
        let db = self.db().ok();
        let members = db.as_ref().map(Db::members).unwrap_or_default();
        let is_marked = |member: &&Member| db.as_ref().is_some_and(|db| db.has_marked_removed(member.id));
        let reaches_db = found.applied.is_some() || applied_index <= log.snapshot_index;
        Ok(LogLegacy {
            last_v2_entry: found
                .v2_requests
                .last()
                .map(|(index, _)| *index)
                .filter(|index| *index > log.snapshot_index),
            applied_index: (log.is_whole() && reaches_db).then_some(applied_index),
            has_v2_data: found.v2_requests.iter().any(|(index, is_own)| *index > snapshot_index && !is_own)
                || (heeds_v2_keys && store.is_some_and(|store| store.has_clients_data())),
            marked_as_removed: members.iter().filter(is_marked).cloned().collect(),
            stale_members: members.iter().filter(|member| is_stale(member)).map(|member| member.id).collect(),
        })
    }

    /// Has etcd 3.7 start after `index`, which must be the last entry in the db.
    pub fn mark_snapshot(&self, index: u64) -> Result<()> {
        let log = self.read_log()?;
        let at = self.notable_in(&log, self.applied_index())?.applied.filter(|at| at.index == index);
        let at =
            at.with_context(|| format!("{} and its WAL do not meet at index {index}", self.db_path().display()))?;
        // An etcd that was killed may not have flushed its last transaction.
        let flushed = File::open(self.db_path()).and_then(|db| db.sync_data());
        let marked = flushed.and_then(|()| log.append_snapshot_mark(at, &self.db()?.members()));
        marked.map_err(|error| file_error::explain(&self.wal_dir(), &error))
    }

    /// Writes the end of the log once more, from the first v2 request that the db lacks, with each as one of the v3 API.
    pub fn translate_v2_requests(&self) -> Result<()> {
        let (log, applied_index) = (self.read_log()?, self.applied_index());
        let mut tail: Vec<LogEntry> = Vec::new();
        let read = log.for_each_entry(|mut entry| {
            while tail.pop_if(|earlier| earlier.index >= entry.index).is_some() {}
            match V2Request::in_entry(&entry).filter(|_| entry.index > applied_index) {
                Some(request) => {
                    entry.data = RaftRequest::in_place_of(request).map(|v3| v3.encode_to_vec()).unwrap_or_default();
                    tail.push(entry);
                }
                None if !tail.is_empty() => tail.push(entry),
                None => {}
            }
        });
        read.and_then(|()| log.repeat_tail(&tail)).map_err(|error| file_error::explain(&self.wal_dir(), &error))
    }

    fn notable_in(&self, log: &WalScan, applied_index: u64) -> Result<Notable> {
        Notable::in_log(log, applied_index).map_err(|error| file_error::explain(&self.wal_dir(), &error))
    }
}
