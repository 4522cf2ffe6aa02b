//! What a raft entry means to a backup.

use prost::Message;

use super::Mark;
use super::v2::V2Request;
use super::wal::LogEntry;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// It changes nothing that a restore keeps: an election, a member, a version, a read, a login with its token, or a
    /// request of the v2 API.
    Void,
    Mark(Mark),
    /// It raises the revision by one, or not at all.
    Write,
    /// Any other change, which has no revision: of a lease, a user, an alarm or the history. So is all that is unknown.
    Change,
}

pub struct Inspected {
    pub kind: EntryKind,
    /// 0 where it has none.
    pub request_id: u64,
}

/// Decoding skips a field of this type, and so copies no value.
#[derive(Message)]
struct Skipped {}

/// The first field of a header, an alarm or a change of members.
#[derive(Message)]
struct Number {
    #[prost(uint64, tag = "1")]
    value: u64,
}

#[derive(Message)]
struct Deletion {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    range_end: Vec<u8>,
}

#[derive(Message)]
struct Request {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "100")]
    header: Option<Number>,
    #[prost(oneof = "Known", tags = "3, 4, 5, 6, 9, 10, 1012, 1013, 1102, 1106, 1107, 1202, 1300, 1301, 1302, 9900")]
    known: Option<Known>,
}

#[derive(prost::Oneof)]
enum Known {
    #[prost(message, tag = "3")]
    Range(Skipped),
    #[prost(message, tag = "4")]
    Put(Skipped),
    #[prost(message, tag = "5")]
    Delete(Deletion),
    #[prost(message, tag = "6")]
    Txn(Skipped),
    #[prost(message, tag = "9")]
    LeaseRevoke(Skipped),
    #[prost(message, tag = "10")]
    Alarm(Number),
    #[prost(message, tag = "1012")]
    Login(Skipped),
    #[prost(message, tag = "1013")]
    AuthStatus(Skipped),
    #[prost(message, tag = "1102")]
    UserGet(Skipped),
    #[prost(message, tag = "1106")]
    UserList(Skipped),
    #[prost(message, tag = "1107")]
    RoleList(Skipped),
    #[prost(message, tag = "1202")]
    RoleGet(Skipped),
    #[prost(message, tag = "1300")]
    ClusterVersion(Skipped),
    #[prost(message, tag = "1301")]
    MemberAttributes(Skipped),
    #[prost(message, tag = "1302")]
    Downgrade(Skipped),
    #[prost(message, tag = "9900")]
    DowngradeTest(Skipped),
}

/// The action that only lists the alarms.
const LIST_ALARMS: u64 = 0;

impl Inspected {
    pub(super) fn entry(entry: &LogEntry) -> Self {
        if entry.is_conf_change {
            let request_id = Number::decode(entry.data.as_slice()).map_or(0, |id| id.value);
            return Self { kind: EntryKind::Void, request_id };
        }
        // An upgrade may rewrite a request of the v2 API, so its id tells nothing.
        if V2Request::in_entry(entry).is_some() { Self::request(&[]) } else { Self::request(&entry.data) }
    }

    pub fn request(data: &[u8]) -> Self {
        let Ok(request) = Request::decode(data) else { return Self { kind: EntryKind::Change, request_id: 0 } };
        let kind = match &request.known {
            None if data.is_empty() => EntryKind::Void,
            None => EntryKind::Change,
            Some(Known::Delete(Deletion { key, range_end })) if range_end.is_empty() => {
                Mark::in_key(key).map_or(EntryKind::Write, EntryKind::Mark)
            }
            Some(Known::Put(_) | Known::Delete(_) | Known::Txn(_) | Known::LeaseRevoke(_)) => EntryKind::Write,
            Some(Known::Alarm(action)) if action.value != LIST_ALARMS => EntryKind::Change,
            Some(_) => EntryKind::Void,
        };
        Self { kind, request_id: request.header.map_or(request.id, |header| header.value) }
    }

    /// Whether a backup must hold it.
    pub fn is_change(&self) -> bool {
        matches!(self.kind, EntryKind::Write | EntryKind::Change)
    }
}
