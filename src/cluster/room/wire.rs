//! The waiting room's answer as it travels. Releases of different ages meet here, so a reader
//! ignores unknown fields, and reads an unknown state in the way that makes it wait. The version
//! rises only when that would be unsafe.

use serde::{Deserialize, Serialize};

use crate::decide::{History, Log, Offer, Reset, Room, Source};
use crate::settings::{Listed, url};

const VERSION: u32 = 1;

pub const ROUTE: &str = "/etcd-init/member";
pub const CHALLENGE: &str = "etcd-init-challenge";
pub const DIALLED: &str = "etcd-init-dialled";
pub const ASKER_STATE: &str = "etcd-init-asker-state";
pub const WANT_SEAL: &str = "etcd-init-want-seal";
pub const SEAL: &str = "etcd-init-seal";

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    version: u32,
    pub dialled: String,
    pub challenge: String,
    name: String,
    peer_urls: Vec<String>,
    nonce: String,
    state: State,
    backing: Option<String>,
    earlier_cluster: Option<String>,
    recovering: bool,
    own_data: WireOffer,
    recovery: WireOffer,
    startup: WireOffer,
    past: WireHistory,
    reset: Option<WireReset>,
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
enum WireOffer {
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
    chosen: Option<WireOffer>,
    replaces: Option<u64>,
    agreed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireMember {
    name: String,
    peer_urls: Vec<String>,
}

impl Answer {
    pub fn new(room: &Room, members: &[Listed], dialled: &str, challenge: &str) -> Self {
        let room = room.clone();
        Self {
            version: VERSION,
            dialled: dialled.to_owned(),
            challenge: challenge.to_owned(),
            name: room.name,
            peer_urls: room.peer_urls,
            nonce: room.nonce,
            state: if room.empty { State::Empty } else { State::Holding },
            backing: room.backing,
            earlier_cluster: room.earlier_cluster,
            recovering: room.recovering,
            own_data: room.own_data.into(),
            recovery: room.recovery.into(),
            startup: room.startup.into(),
            past: room.past.into(),
            reset: room.reset.map(|Reset { without, chosen, replaces, is_agreed }| WireReset {
                without,
                chosen: chosen.map(Into::into),
                replaces,
                agreed: is_agreed,
            }),
            members: members
                .iter()
                .map(|member| WireMember { name: member.name.clone(), peer_urls: url::strings(&member.urls) })
                .collect(),
        }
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

    /// The room, and the member list that it reports.
    pub fn open(self) -> (Room, Vec<Listed>) {
        let room = Room {
            name: self.name,
            peer_urls: self.peer_urls,
            nonce: self.nonce,
            empty: self.state == State::Empty,
            backing: self.backing,
            earlier_cluster: self.earlier_cluster,
            recovering: self.recovering,
            own_data: self.own_data.into(),
            recovery: self.recovery.into(),
            startup: self.startup.into(),
            past: self.past.into(),
            reset: self.reset.map(|WireReset { without, chosen, replaces, agreed }| Reset {
                without,
                chosen: chosen.map(Into::into),
                replaces,
                is_agreed: agreed,
            }),
        };
        (room, self.members.iter().map(|member| Listed::new(&member.name, &member.peer_urls)).collect())
    }
}

impl From<Offer> for WireOffer {
    fn from(offer: Offer) -> Self {
        match offer {
            Offer::Nothing => Self::Nothing,
            Offer::Pending => Self::Pending,
            Offer::Unknown(why) => Self::Unknown { why },
            Offer::Invalid(why) => Self::Invalid { why },
            Offer::Source(Source { label, history, term, log, is_suspect, written_at }) => {
                let log = log.map(|Log { cluster_id, last_index, applied_revision }| WireLog {
                    cluster_id,
                    last_index,
                    applied_revision,
                });
                Self::Source { label, history: history.into(), term, log, suspect: is_suspect, written_at }
            }
        }
    }
}

impl From<WireOffer> for Offer {
    fn from(offer: WireOffer) -> Self {
        match offer {
            WireOffer::Nothing => Self::Nothing,
            WireOffer::Pending => Self::Pending,
            WireOffer::Unknown { why } => Self::Unknown(why),
            WireOffer::Invalid { why } => Self::Invalid(why),
            WireOffer::Source { label, history, term, log, suspect, written_at } => {
                let log = log.map(|WireLog { cluster_id, last_index, applied_revision }| Log {
                    cluster_id,
                    last_index,
                    applied_revision,
                });
                Self::Source(Source { label, history: history.into(), term, log, is_suspect: suspect, written_at })
            }
        }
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
        let (room, members) = Answer::parse(FORMAT_1.as_bytes()).unwrap().open();
        assert_eq!(serde_json::to_string(&Answer::new(&room, &members, "http://a:2380", "c")).unwrap(), FORMAT_1);
    }

    #[test]
    fn what_a_later_release_adds_makes_this_one_wait() {
        let later = FORMAT_1.replace(r#""empty""#, r#""other","extra":1"#).replace(r#""source""#, r#""other""#);
        let (room, _) = Answer::parse(later.as_bytes()).unwrap().open();
        assert_eq!((room.empty, room.recovery), (false, Offer::Pending));
        assert!(Answer::parse(br#"{"version":2}"#).unwrap_err().contains("upgrade"));
    }
}
