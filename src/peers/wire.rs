//! The waiting room's answer as it travels. Releases of different ages meet here, so a reader
//! ignores unknown fields, and reads an unknown state in the way that makes it wait. The version
//! rises only when that would be unsafe.

use serde::{Deserialize, Serialize};

use super::Announcement;
use crate::protocol::roster::ListedMember;
use crate::protocol::side_by_side::{HeldDb, Restorer};
use crate::protocol::{History, Log, Move, PeerReport, ResetNotice, Source, SourceStatus};

const VERSION: u32 = 1;

pub const ROUTE: &str = "/etcd-init/member";
pub const CHALLENGE_HEADER: &str = "etcd-init-challenge";
pub const DIALLED_HEADER: &str = "etcd-init-dialled";
pub const ASKER_STATE_HEADER: &str = "etcd-init-asker-state";
pub const WANT_HMAC_HEADER: &str = "etcd-init-want-seal";
pub const HMAC_HEADER: &str = "etcd-init-seal";

/// An answer repeats these, so that one cannot be replayed later or for another address.
#[derive(Default)]
pub struct Question {
    pub dialled: String,
    pub challenge: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    version: u32,
    dialled: String,
    challenge: String,
    name: String,
    peer_urls: Vec<String>,
    nonce: String,
    state: State,
    backing: Option<String>,
    earlier_cluster: Option<String>,
    recovering: bool,
    own_data: WireSource,
    recovery: WireSource,
    startup: WireSource,
    past: WireHistory,
    reset: Option<WireReset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved: Option<WireMove>,
    #[serde(skip_serializing_if = "Option::is_none")]
    restorer: Option<WireRestorer>,
    members: Vec<WireMember>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    Empty,
    #[serde(other)]
    Holding,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum WireSource {
    Nothing,
    Unknown {
        why: String,
    },
    Invalid {
        why: String,
    },
    Source {
        label: String,
        history: WireHistory,
        term: u64,
        log: Option<WireLog>,
        suspect: bool,
        written_at: i64,
        /// An init that does not know this field may choose the copy, but its holder never agrees.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        obstacle: Option<String>,
    },
    #[serde(other)]
    Pending,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireHistory {
    generation: u32,
    revision: u64,
    ids: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireLog {
    cluster_id: u64,
    last_index: u64,
    applied_revision: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireReset {
    without: Vec<String>,
    chosen: Option<WireSource>,
    replaces: Option<u64>,
    agreed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireMove {
    member_id: u64,
    is_copy: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireRestorer {
    recipe: Option<String>,
    holds: Vec<WireDb>,
    restoring: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireDb {
    label: String,
    digest: String,
    bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireMember {
    name: String,
    peer_urls: Vec<String>,
}

impl Answer {
    pub fn new(Announcement { report, members }: Announcement, question: Question) -> Self {
        let listed = |member: ListedMember| WireMember { peer_urls: member.url_strings(), name: member.name };
        Self {
            version: VERSION,
            dialled: question.dialled,
            challenge: question.challenge,
            name: report.name,
            peer_urls: report.peer_urls,
            nonce: report.nonce,
            state: if report.is_empty { State::Empty } else { State::Holding },
            backing: report.endorses,
            earlier_cluster: report.earlier_cluster,
            recovering: report.wants_recovery,
            own_data: report.set_aside.into(),
            recovery: report.snapshot.into(),
            startup: report.startup_snapshot.into(),
            past: report.past.into(),
            reset: report.reset.map(|ResetNotice { without, chosen, replaces, is_agreed }| WireReset {
                without,
                chosen: chosen.map(Into::into),
                replaces,
                agreed: is_agreed,
            }),
            moved: report.moved.map(|Move { member_id, is_copy }| WireMove { member_id, is_copy }),
            restorer: report.restorer.map(Into::into),
            members: members.into_iter().map(listed).collect(),
        }
    }

    pub fn is_reply_to(&self, question: &Question) -> bool {
        self.challenge == question.challenge && self.dialled == question.dialled
    }

    pub fn parse(body: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let unreadable = |_| "its answer is not a waiting room's".to_owned();
        match serde_json::from_slice::<Header>(body).map_err(unreadable)?.version {
            VERSION => serde_json::from_slice(body).map_err(unreadable),
            other => {
                Err(format!("it answers in format {other}, and this etcd-init reads {VERSION}; upgrade the older one"))
            }
        }
    }

    pub fn into_announcement(self) -> Announcement {
        let report = PeerReport {
            name: self.name,
            peer_urls: self.peer_urls,
            nonce: self.nonce,
            is_empty: self.state == State::Empty,
            endorses: self.backing,
            earlier_cluster: self.earlier_cluster,
            wants_recovery: self.recovering,
            set_aside: self.own_data.into(),
            snapshot: self.recovery.into(),
            startup_snapshot: self.startup.into(),
            past: self.past.into(),
            reset: self.reset.map(|WireReset { without, chosen, replaces, agreed }| ResetNotice {
                without,
                chosen: chosen.map(Into::into),
                replaces,
                is_agreed: agreed,
            }),
            moved: self.moved.map(|WireMove { member_id, is_copy }| Move { member_id, is_copy }),
            restorer: self.restorer.map(Into::into),
        };
        let members = self.members.iter().map(|member| ListedMember::new(&member.name, &member.peer_urls)).collect();
        Announcement { report, members }
    }
}

impl From<SourceStatus> for WireSource {
    fn from(status: SourceStatus) -> Self {
        match status {
            SourceStatus::Nothing => Self::Nothing,
            SourceStatus::Pending => Self::Pending,
            SourceStatus::Unknown(why) => Self::Unknown { why },
            SourceStatus::Invalid(why) => Self::Invalid { why },
            SourceStatus::Ready(Source { label, history, term, log, is_suspect, written_at, obstacle }) => {
                let log = log.map(|Log { cluster_id, last_index, applied_revision }| WireLog {
                    cluster_id,
                    last_index,
                    applied_revision,
                });
                Self::Source { label, history: history.into(), term, log, suspect: is_suspect, written_at, obstacle }
            }
        }
    }
}

impl From<WireSource> for SourceStatus {
    fn from(status: WireSource) -> Self {
        match status {
            WireSource::Nothing => Self::Nothing,
            WireSource::Pending => Self::Pending,
            WireSource::Unknown { why } => Self::Unknown(why),
            WireSource::Invalid { why } => Self::Invalid(why),
            WireSource::Source { label, history, term, log, suspect, written_at, obstacle } => {
                let log = log.map(|WireLog { cluster_id, last_index, applied_revision }| Log {
                    cluster_id,
                    last_index,
                    applied_revision,
                });
                Self::Ready(Source {
                    label,
                    history: history.into(),
                    term,
                    log,
                    is_suspect: suspect,
                    written_at,
                    obstacle,
                })
            }
        }
    }
}

impl From<Restorer> for WireRestorer {
    fn from(Restorer { recipe, holds, is_restoring }: Restorer) -> Self {
        let holds = holds.into_iter().map(|HeldDb { label, digest, bytes }| WireDb { label, digest, bytes });
        Self { recipe, holds: holds.collect(), restoring: is_restoring }
    }
}

impl From<WireRestorer> for Restorer {
    fn from(WireRestorer { recipe, holds, restoring }: WireRestorer) -> Self {
        let holds = holds.into_iter().map(|WireDb { label, digest, bytes }| HeldDb { label, digest, bytes });
        Self { recipe, holds: holds.collect(), is_restoring: restoring }
    }
}

impl From<History> for WireHistory {
    fn from(History { generation, revision, ids }: History) -> Self {
        Self { generation, revision, ids }
    }
}

impl From<WireHistory> for History {
    fn from(WireHistory { generation, revision, ids }: WireHistory) -> Self {
        Self { generation, revision, ids }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released. It must open for ever.
    const FORMAT_1: &str = r#"{"version":1,"dialled":"http://a:2380","challenge":"c","name":"a","peer_urls":["http://a:2380"],"nonce":"n","state":"empty","backing":"m","earlier_cluster":null,"recovering":true,"own_data":{"kind":"pending"},"recovery":{"kind":"source","label":"db-1","history":{"generation":1,"revision":7,"ids":[2]},"term":3,"log":{"cluster_id":2,"last_index":9,"applied_revision":6},"suspect":false,"written_at":5},"startup":{"kind":"nothing"},"past":{"generation":1,"revision":7,"ids":[2]},"reset":{"without":["b"],"chosen":{"kind":"unknown","why":"w"},"replaces":2,"agreed":true},"members":[{"name":"b","peer_urls":["http://b:2380"]}]}"#;

    #[test]
    fn format_1_is_read_and_written_unchanged() {
        let announcement = Answer::parse(FORMAT_1.as_bytes()).unwrap().into_announcement();
        let question = Question { dialled: "http://a:2380".to_owned(), challenge: "c".to_owned() };
        assert_eq!(serde_json::to_string(&Answer::new(announcement, question)).unwrap(), FORMAT_1);
    }

    #[test]
    fn what_a_later_release_adds_makes_this_one_wait() {
        let later = FORMAT_1.replace(r#""empty""#, r#""other","extra":1"#).replace(r#""source""#, r#""other""#);
        let report = Answer::parse(later.as_bytes()).unwrap().into_announcement().report;
        assert_eq!((report.is_empty, report.snapshot), (false, SourceStatus::Pending));
        assert!(Answer::parse(br#"{"version":2}"#).unwrap_err().contains("upgrade"));
    }
}
