//! What the disks hold after a disaster. The files are searched here, so that nothing of the init's
//! own reading is trusted.

use std::collections::BTreeSet;
use std::fs;
use std::time::Instant;

use prost::Message;

use crate::support::*;

pub struct Disaster {
    /// The writers' keys that are on at least one disk, whether or not they were acknowledged.
    pub surviving_keys: BTreeSet<String>,
}

impl Disaster {
    /// The members must be stopped, and not yet started again.
    pub fn survived_by<'a>(survivors: impl Iterator<Item = &'a Member>) -> Self {
        let mut surviving_keys = BTreeSet::new();
        for member in survivors {
            // A member that joined from a raft snapshot has the older writes in its db alone.
            surviving_keys.extend(keys_in(&fs::read(member.db()).unwrap()));
            for entry in member.data_dir().join("member/wal").read_dir().unwrap() {
                let path = entry.unwrap().path();
                if path.extension().is_some_and(|extension| extension == "wal") {
                    surviving_keys.extend(keys_in(&whole_records(&fs::read(path).unwrap())));
                }
            }
        }
        Self { surviving_keys }
    }
}

pub struct TotalLoss {
    pub at: Instant,
    /// The writers' keys that most disks held. No other write can have been committed.
    pub on_a_majority: BTreeSet<String>,
}

impl TotalLoss {
    /// The members must be stopped, and not yet wiped.
    pub fn of(members: &[Member], at: Instant) -> Self {
        let disks: Vec<_> = members.iter().map(|one| Disaster::survived_by([one].into_iter()).surviving_keys).collect();
        let is_on_most = |key: &&String| disks.iter().filter(|keys| keys.contains(*key)).count() > disks.len() / 2;
        Self { at, on_a_majority: disks.iter().flatten().filter(is_on_most).cloned().collect() }
    }
}

/// Both files hold a key as a protobuf field, so the byte before it is its length.
fn keys_in(bytes: &[u8]) -> Vec<String> {
    let key_at = |at: usize| {
        let length = usize::from(bytes[at.checked_sub(1)?]);
        String::from_utf8(bytes.get(at..at + length)?.to_vec()).ok()
    };
    places(bytes, "written/").filter_map(key_at).collect()
}

/// etcd's `walpb.Record`.
#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    /// It covers the data of this record and of all before it.
    #[prost(uint32, tag = "2")]
    checksum: u32,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

/// Each file starts with a record of this kind, which carries the checksum over from the file before.
const CARRIED_CHECKSUM: i64 = 4;

/// The data of a WAL file, up to a record that the power cut tore: its key may be there, but no
/// recovery could bring that write back.
fn whole_records(mut file: &[u8]) -> Vec<u8> {
    let mut data = Vec::new();
    let mut checksum = 0;
    while let Some(record) = take_record(&mut file) {
        if record.kind == CARRIED_CHECKSUM {
            checksum = record.checksum;
        }
        checksum = crc32c::crc32c_append(checksum, &record.data);
        if checksum != record.checksum {
            break;
        }
        data.extend(record.data);
    }
    data
}

/// A frame is eight bytes that start with the length, and then the record, padded to a multiple of eight.
fn take_record(file: &mut &[u8]) -> Option<Record> {
    let head = file.split_off(..8)?;
    let length = u32::from_le_bytes(head[..4].try_into().unwrap()) as usize;
    if length == 0 {
        return None;
    }
    let padded = file.split_off(..length.next_multiple_of(8))?;
    Record::decode(&padded[..length]).ok()
}
