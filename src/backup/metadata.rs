//! What is known of a snapshot, and the sidecar that says it without the snapshot being read.

use std::io;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::store::MAX_SMALL_BYTES;
use super::{Item, Store, name};
use crate::etcd::Db;
use crate::protocol::retention::Provenance;
use crate::protocol::{DataVersion, History, Version};

#[derive(Clone, Debug, Default)]
pub struct SnapshotMetadata {
    /// From a sidecar, the revision is the one just before the save began.
    pub history: History,
    pub term: u64,
    /// Of the last entry that it holds. A sidecar understates it as it does the revision.
    pub index: u64,
    pub peer_urls: Vec<String>,
    /// The member that it was taken from.
    pub member_id: Option<u64>,
    /// The hash of an encrypted file as it is stored. It tells a damaged file from one that needs another key.
    pub sha256: Option<String>,
    pub version: DataVersion,
    /// Only a sidecar has this, and the first release did not write it.
    pub tag: Option<Tag>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tag {
    pub timeline: String,
    /// In Unix milliseconds. It holds nothing that was written later.
    pub taken_by: i64,
    /// The release of etcd that it was taken from, as `3.5.30`.
    pub etcd_release: String,
    /// It was saved for the shipped log, and stays for as long as the window needs it.
    pub is_base: bool,
}

/// Readers ignore unknown fields. A sidecar of a later version counts as none.
#[derive(Serialize, Deserialize)]
struct Sidecar {
    version: u32,
    bytes: u64,
    sha256: Option<String>,
    member_id: Option<u64>,
    generation: u32,
    revision: u64,
    ids: Vec<u64>,
    peer_urls: Vec<String>,
    /// The minor version. The first release did not write it.
    etcd: Option<String>,
    #[serde(default)]
    index: u64,
    #[serde(flatten)]
    tag: Option<Tag>,
}

const VERSION: u32 = 1;

impl SnapshotMetadata {
    /// `claimed` saves a search of the whole db, and adds what a db does not hold.
    pub fn of(db: &Db, claimed: Option<&Self>) -> io::Result<Self> {
        let revision = db.revision()?;
        let mut metadata = match claimed {
            Some(claimed) if claimed.may_describe(db, revision) => {
                let mut history = History { revision, ids: db.member_ids(), ..History::default() };
                history.cover(&claimed.history);
                Self { history, ..claimed.clone() }
            }
            _ => Self { history: db.history()?, ..Self::default() },
        };
        metadata.version = db.version();
        (metadata.term, metadata.index) = db.position().map(|position| (position.term, position.index))?;
        metadata.peer_urls = db.members().into_iter().flat_map(|member| member.peer_urls).collect();
        Ok(metadata)
    }

    /// A sidecar that fails this was written for another file, which has since been replaced.
    fn may_describe(&self, db: &Db, db_revision: u64) -> bool {
        db_revision >= self.history.revision && self.history.is_related_to(&db.member_ids())
    }

    pub(super) fn provenance<'a>(&'a self, name: &'a str) -> Provenance<'a> {
        let timeline = self.tag.as_ref().map(|tag| tag.timeline.as_str());
        Provenance { name, timeline, history: &self.history, peer_urls: &self.peer_urls }
    }

    fn parse(bytes: &[u8], item: &Item) -> Option<Self> {
        let sidecar: Sidecar = serde_json::from_slice(bytes).ok()?;
        let Sidecar { version, bytes, sha256, member_id, generation, revision, ids, peer_urls, etcd, index, tag } =
            sidecar;
        let history = History { generation, revision, ids };
        let is_for_item = version == VERSION && bytes == item.bytes;
        let version = DataVersion { cluster: etcd.as_deref().and_then(Version::parse), storage: None };
        is_for_item.then_some(Self { history, term: 0, index, peer_urls, member_id, sha256, version, tag })
    }
}

impl Store {
    /// Also says whether the snapshot has not been written to since its sidecar was.
    pub(super) fn sidecar(&self, item: &Item) -> Result<Option<(SnapshotMetadata, bool)>> {
        let Some((sidecar, bytes)) = self.read_up_to(&name::sidecar(&item.name), MAX_SMALL_BYTES)? else {
            return Ok(None);
        };
        // Some S3 servers list times to the millisecond, while the header of a download has whole seconds.
        let is_unchanged = if self.location.is_s3() {
            item.modified.as_secs() <= sidecar.modified.as_secs()
        } else {
            item.modified <= sidecar.modified
        };
        Ok(SnapshotMetadata::parse(&bytes, item).map(|metadata| (metadata, is_unchanged)))
    }

    pub(super) fn write_sidecar(&self, item: &Item, metadata: &SnapshotMetadata) -> Result<()> {
        let SnapshotMetadata {
            history: History { generation, revision, ids },
            peer_urls,
            member_id,
            sha256,
            index,
            tag,
            ..
        } = metadata.clone();
        let (bytes, etcd) = (item.bytes, metadata.version.newest().map(Version::minor_version));
        let sidecar = Sidecar {
            version: VERSION,
            bytes,
            sha256,
            member_id,
            generation,
            revision,
            ids,
            peer_urls,
            etcd,
            index,
            tag,
        };
        self.write_small(&name::sidecar(&item.name), &serde_json::to_vec(&sidecar)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This format is released, so it must open for ever.
    const FORMAT_1: &str = r#"{"version":1,"bytes":9,"sha256":"ab","member_id":2,"generation":1,"revision":7,"ids":[1,2],"peer_urls":["http://a:2380"],"later":0}"#;

    #[test]
    fn format_1_opens_for_the_file_that_it_describes() {
        let item = |bytes| Item { name: "db-1".into(), bytes, modified: Default::default() };
        let metadata = SnapshotMetadata::parse(FORMAT_1.as_bytes(), &item(9)).unwrap();
        assert_eq!(metadata.history, History { generation: 1, revision: 7, ids: vec![1, 2] });
        assert_eq!(
            (metadata.member_id, metadata.sha256.as_deref(), metadata.peer_urls.len()),
            (Some(2), Some("ab"), 1)
        );
        assert!(SnapshotMetadata::parse(FORMAT_1.as_bytes(), &item(10)).is_none());
    }
}
