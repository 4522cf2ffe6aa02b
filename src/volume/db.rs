//! What etcd's db file, or a snapshot of it, says about itself.

use std::io;
use std::path::Path;

use serde::Deserialize;

use super::bolt::Bolt;
use crate::decide::Member;
use crate::settings::Version;

pub struct Db(Bolt);

impl Db {
    pub fn open(path: &Path) -> io::Result<Self> {
        Bolt::open(path).map(Self)
    }

    /// 1 for a store that was never written to.
    pub fn revision(&self) -> io::Result<u64> {
        // Compaction can remove the newest revision, if that was a deletion.
        let revisions = [self.0.last_key("key")?, self.0.get("meta", "finishedCompactRev")?];
        let main = |revision: Vec<u8>| revision.first_chunk().copied().map(u64::from_be_bytes);
        Ok(revisions.into_iter().flatten().filter_map(main).fold(1, u64::max))
    }

    pub fn has_authentication(&self) -> io::Result<bool> {
        Ok(self.0.get("auth", "authEnabled")?.is_some_and(|value| value == [1]))
    }

    /// No keys and no users, as a start that failed early leaves it.
    pub fn is_blank(&self) -> io::Result<bool> {
        Ok(self.revision()? == 1 && self.0.last_key("authUsers")?.is_none())
    }

    /// `None` until all the first members have been up, when etcd says 3.0.
    pub fn cluster_version(&self) -> Option<Version> {
        let text = self.0.get("cluster", "clusterVersion").ok()??;
        Version::parse(str::from_utf8(&text).ok()?).filter(|version| version.minor > 0)
    }

    pub fn members(&self) -> Vec<Member> {
        let pairs = self.0.pairs("members").unwrap_or_default();
        pairs
            .iter()
            .filter_map(|(_, json)| serde_json::from_slice::<StoredMember>(json).ok())
            .map(Member::from)
            .collect()
    }

    pub fn has_removed(&self, member_id: u64) -> bool {
        self.0.get("members_removed", &format!("{member_id:x}")).is_ok_and(|found| found.is_some())
    }
}

/// A member as etcd writes it, in the db and on `/members`.
#[derive(Deserialize)]
pub struct StoredMember {
    id: u64,
    #[serde(default)]
    name: String,
    #[serde(default, rename = "peerURLs")]
    peer_urls: Option<Vec<String>>,
    #[serde(default, rename = "clientURLs")]
    client_urls: Option<Vec<String>>,
    #[serde(default, rename = "isLearner")]
    learner: bool,
}

impl From<StoredMember> for Member {
    fn from(stored: StoredMember) -> Self {
        Self {
            id: stored.id,
            name: stored.name,
            peer_urls: stored.peer_urls.unwrap_or_default(),
            client_urls: stored.client_urls.unwrap_or_default(),
            learner: stored.learner,
        }
    }
}
