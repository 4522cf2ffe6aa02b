//! Reads who a write-ahead log belongs to.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use prost::Message;

use crate::decide::Identity;

/// Each file opens with a checksum record and then the metadata.
const HEAD_BYTES: u64 = 512;
const METADATA: i64 = 1;

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(uint64, tag = "2")]
    cluster_id: u64,
}

pub fn identity(path: &Path) -> Option<Identity> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    let mut rest = head.as_slice();
    loop {
        // The low 56 bits of a frame's first word are its length; the top byte counts its padding.
        let (word, tail) = rest.split_first_chunk()?;
        let word = u64::from_le_bytes(*word);
        let padding = if word >> 63 == 1 { (word >> 56) as usize & 7 } else { 0 };
        let (record, tail) = tail.split_at_checked(usize::try_from(word << 8 >> 8).ok()?)?;
        let record = Record::decode(record).ok()?;
        if record.kind == METADATA {
            let Metadata { member_id, cluster_id } = Metadata::decode(record.data.as_slice()).ok()?;
            return Some(Identity { cluster_id, member_id });
        }
        rest = tail.get(padding..)?;
    }
}
