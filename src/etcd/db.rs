//! What etcd's db file, or a snapshot of it, says about itself.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use etcd_client::AlarmType;
use prost::Message;
use serde::Deserialize;

use super::bolt::{Bolt, Pair};
use super::lineage::{LINEAGE_KEY, Lineage};
use super::members::RETIRED_PREFIX;
use super::wal::RaftPosition;
use crate::protocol::ahead::Write;
use crate::protocol::upkeep::AlarmKind;
use crate::protocol::{DataVersion, History, Member, Version};

/// Bounds a list of ids that grows with every member that was ever removed.
const MAX_OLD_IDS: usize = 512;

#[derive(Message)]
struct KeyValue {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(uint64, tag = "3")]
    mod_revision: u64,
    #[prost(bytes, tag = "5")]
    value: Vec<u8>,
}

#[derive(Message)]
struct AlarmMember {
    #[prost(int32, tag = "2")]
    kind: i32,
}

pub struct Db(Bolt);

impl Db {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(File::open(path)?)
    }

    pub fn new(file: File) -> io::Result<Self> {
        Bolt::new(file).map(Self)
    }

    /// Reads every page that is in use.
    pub fn check(&self) -> io::Result<()> {
        self.0.check()
    }

    /// Reads all of a db that no recovery has written to.
    pub fn history(&self) -> io::Result<History> {
        if !self.0.has_bucket("meta")? || !self.0.has_bucket("key")? {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is a database of another program"));
        }
        let lineage = self.0.find_last("key", |pair| lineage_in(&pair.value))?;
        let Lineage { generation, ancestors, .. } = lineage.unwrap_or_default();
        let ids = self.member_ids().into_iter().chain(ancestors).collect();
        Ok(History { generation, revision: self.revision()?, ids })
    }

    /// The position of the last entry that it holds. etcd 3.4 stores no term.
    pub fn position(&self) -> io::Result<RaftPosition> {
        let number = |key| Ok::<_, io::Error>(self.0.get("meta", key)?.and_then(leading_number).unwrap_or(0));
        Ok(RaftPosition { term: number("term")?, index: number("consistent_index")? })
    }

    /// The ids of the members that it has or had.
    pub fn member_ids(&self) -> Vec<u64> {
        let ids = |bucket| {
            let keys = self.0.pairs(bucket).unwrap_or_default().into_iter();
            keys.filter_map(|pair| u64::from_str_radix(str::from_utf8(&pair.key).ok()?, 16).ok()).take(MAX_OLD_IDS)
        };
        ids("members").chain(ids("members_removed")).collect()
    }

    /// 1 for a store that was never written to.
    pub fn revision(&self) -> io::Result<u64> {
        // Compaction can remove the newest revision, if that was a deletion.
        let revisions = [self.0.last_key("key")?, self.0.get("meta", "finishedCompactRev")?];
        Ok(revisions.into_iter().flatten().filter_map(leading_number).fold(1, u64::max))
    }

    /// The last value that was put at or before `revision`. This reads all that came after it.
    pub fn last_write_up_to(&self, revision: u64) -> io::Result<Option<Write>> {
        self.0.find_last("key", |pair| {
            let stored_at = leading_number(pair.key).filter(|stored_at| *stored_at <= revision)?;
            let KeyValue { key, mod_revision, value } = KeyValue::decode(pair.value.as_slice()).ok()?;
            // A deletion is stored with no revision of its own.
            (mod_revision == stored_at).then_some(Write { key, value, revision: stored_at })
        })
    }

    /// The kinds of alarm that are raised, on any member.
    pub fn alarms(&self) -> io::Result<Vec<AlarmKind>> {
        let kind = |pair: &Pair| match AlarmType::try_from(AlarmMember::decode(pair.key.as_slice()).ok()?.kind).ok()? {
            AlarmType::Nospace => Some(AlarmKind::NoSpace),
            AlarmType::Corrupt => Some(AlarmKind::Corrupt),
            AlarmType::None => None,
        };
        Ok(self.0.pairs("alarm")?.iter().filter_map(kind).collect())
    }

    /// The revision of the last compaction that has finished.
    pub fn compacted_at(&self) -> io::Result<Option<u64>> {
        Ok(self.0.get("meta", "finishedCompactRev")?.and_then(leading_number))
    }

    /// The names of its users and roles, and the ids of its leases. Their values may differ between sound members.
    pub fn users_roles_and_leases(&self) -> io::Result<Vec<Vec<u8>>> {
        let names = RefCell::new(Vec::new());
        for bucket in ["authUsers", "authRoles", "lease"] {
            self.0.find_last(bucket, |pair| {
                names.borrow_mut().push([bucket.as_bytes(), &pair.key].concat());
                None::<()>
            })?;
        }
        Ok(names.into_inner())
    }

    pub(super) fn values_in(&self, bucket: &str) -> io::Result<Vec<Vec<u8>>> {
        let values = RefCell::new(Vec::new());
        self.0.find_last(bucket, |pair| {
            values.borrow_mut().push(pair.value);
            None::<()>
        })?;
        Ok(values.into_inner())
    }

    pub fn has_authentication(&self) -> io::Result<bool> {
        Ok(self.0.get("auth", "authEnabled")?.is_some_and(|value| value == [1]))
    }

    /// Whether it has no keys and no users, as a start that failed early leaves it.
    pub fn is_blank(&self) -> io::Result<bool> {
        Ok(self.revision()? == 1 && self.0.last_key("authUsers")?.is_none())
    }

    pub fn version(&self) -> DataVersion {
        let stored = |bucket, key| {
            let text = self.0.get(bucket, key).ok()??;
            // Until all the first members have been up, etcd says 3.0.
            Version::parse(str::from_utf8(&text).ok()?).filter(|version| version.minor > 0)
        };
        DataVersion { cluster: stored("cluster", "clusterVersion"), storage: stored("meta", "storageVersion") }
    }

    pub fn members(&self) -> Vec<Member> {
        let pairs = self.0.pairs("members").unwrap_or_default();
        pairs
            .iter()
            .filter_map(|pair| serde_json::from_slice::<StoredMember>(&pair.value).ok())
            .map(Member::from)
            .collect()
    }

    /// The first of `names` that `preupgrade` took out. Only a name that is no member's can be, and only for such a name
    /// is the db searched.
    pub fn first_retired_among<'a>(&self, names: &'a [String]) -> io::Result<Option<&'a String>> {
        let members = self.members();
        let outsiders: Vec<_> = names.iter().filter(|name| members.iter().all(|one| one.name != **name)).collect();
        if outsiders.is_empty() {
            return Ok(None);
        }
        let readmitted = RefCell::new(Vec::new());
        self.0.find_last("key", |pair| {
            if !pair.value.get(2..)?.starts_with(RETIRED_PREFIX.as_bytes()) {
                return None;
            }
            let KeyValue { key, mod_revision, .. } = KeyValue::decode(pair.value.as_slice()).ok()?;
            let name = *outsiders.iter().find(|name| key.get(RETIRED_PREFIX.len()..) == Some(name.as_bytes()))?;
            // A deletion is stored with no revision of its own.
            if mod_revision == 0 {
                readmitted.borrow_mut().push(name);
            }
            (!readmitted.borrow().contains(&name)).then_some(name)
        })
    }

    pub fn has_removed(&self, member_id: u64) -> bool {
        self.has_marked_removed(member_id) && self.members().iter().all(|member| member.id != member_id)
    }

    /// An upgrade from 3.4 can leave this mark on a member that was never removed.
    pub fn has_marked_removed(&self, member_id: u64) -> bool {
        self.0.get("members_removed", &format!("{member_id:x}")).is_ok_and(|value| value.is_some())
    }
}

/// `None` unless this revision in the `key` bucket is one of the lineage key.
fn lineage_in(stored: &[u8]) -> Option<Lineage> {
    // The key is the first field, so most values need no decoding.
    if !stored.get(2..)?.starts_with(LINEAGE_KEY.as_bytes()) {
        return None;
    }
    let pair = KeyValue::decode(stored).ok().filter(|pair| pair.key == LINEAGE_KEY.as_bytes())?;
    serde_json::from_slice(&pair.value).ok()
}

fn leading_number(bytes: Vec<u8>) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_be_bytes)
}

/// Whether a file is itself at fault, and not our access to it.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
}

/// A member as etcd writes it, in the db and on `/members`.
#[derive(Deserialize)]
pub(super) struct StoredMember {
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
            is_learner: stored.learner,
        }
    }
}
