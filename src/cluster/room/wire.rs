//! The waiting room's answer as it travels. Releases of different ages meet here, so a reader
//! ignores unknown fields, and reads an unknown state in the way that makes it wait. The version
//! rises only when that would be unsafe.

use serde::{Deserialize, Serialize};

use crate::decide::{Offer, Room, Snapshot};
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
    recovery: WireOffer,
    startup: WireOffer,
    reset_without: Option<Vec<String>>,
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
    Snapshot {
        path: String,
        revision: u64,
    },
    #[serde(other)]
    Pending,
}

#[derive(Debug, Serialize, Deserialize)]
struct WireMember {
    name: String,
    peer_urls: Vec<String>,
}

impl Answer {
    pub fn new(room: &Room, members: &[Listed], dialled: &str, challenge: &str) -> Self {
        let offer = |offer: &Offer| match offer.clone() {
            Offer::Nothing => WireOffer::Nothing,
            Offer::Pending => WireOffer::Pending,
            Offer::Unknown(why) => WireOffer::Unknown { why },
            Offer::Invalid(why) => WireOffer::Invalid { why },
            Offer::Snapshot(Snapshot { path, revision }) => WireOffer::Snapshot { path, revision },
        };
        Self {
            version: VERSION,
            dialled: dialled.to_owned(),
            challenge: challenge.to_owned(),
            name: room.name.clone(),
            peer_urls: room.peer_urls.clone(),
            nonce: room.nonce.clone(),
            state: if room.empty { State::Empty } else { State::Holding },
            backing: room.backing.clone(),
            earlier_cluster: room.earlier_cluster.clone(),
            recovery: offer(&room.recovery),
            startup: offer(&room.startup),
            reset_without: room.reset.clone(),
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
        let offer = |offer| match offer {
            WireOffer::Nothing => Offer::Nothing,
            WireOffer::Pending => Offer::Pending,
            WireOffer::Unknown { why } => Offer::Unknown(why),
            WireOffer::Invalid { why } => Offer::Invalid(why),
            WireOffer::Snapshot { path, revision } => Offer::Snapshot(Snapshot { path, revision }),
        };
        let room = Room {
            name: self.name,
            peer_urls: self.peer_urls,
            nonce: self.nonce,
            empty: self.state == State::Empty,
            backing: self.backing,
            earlier_cluster: self.earlier_cluster,
            recovery: offer(self.recovery),
            startup: offer(self.startup),
            reset: self.reset_without,
        };
        (room, self.members.iter().map(|member| Listed::new(&member.name, &member.peer_urls)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released. It must open for ever.
    const FORMAT_1: &str = r#"{"version":1,"dialled":"http://a:2380","challenge":"c","name":"a","peer_urls":["http://a:2380"],"nonce":"n","state":"empty","backing":"m","earlier_cluster":null,"recovery":{"kind":"snapshot","path":"/snapshots/db-1","revision":7},"startup":{"kind":"nothing"},"reset_without":["b"],"members":[{"name":"b","peer_urls":["http://b:2380"]}]}"#;

    #[test]
    fn format_1_is_read_and_written_unchanged() {
        let (room, members) = Answer::parse(FORMAT_1.as_bytes()).unwrap().open();
        assert_eq!(serde_json::to_string(&Answer::new(&room, &members, "http://a:2380", "c")).unwrap(), FORMAT_1);
    }

    #[test]
    fn what_a_later_release_adds_makes_this_one_wait() {
        let later = FORMAT_1.replace(r#""empty""#, r#""fenced","extra":1"#).replace(r#""snapshot""#, r#""survivor""#);
        let (room, _) = Answer::parse(later.as_bytes()).unwrap().open();
        assert_eq!((room.empty, room.recovery), (false, Offer::Pending));
        assert!(Answer::parse(br#"{"version":2}"#).unwrap_err().contains("upgrade"));
    }
}
