//! Files that are made at random, and then damaged at random. They are encoded here, from the
//! formats alone.

use std::fs::{self, File};
use std::path::PathBuf;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use super::bolt::{Bolt, Pair};
use super::wal::{self, RaftPosition, WalFile};
use super::{Db, WalScan, is_damage};
use crate::protocol::Identity;
use crate::util::files::list;
use crate::util::random_input::{damage, seeded};

fn stored(bytes: &[u8]) -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("0000000000000000-0000000000000000.wal");
    fs::write(&path, bytes).unwrap();
    (directory, path)
}

/// A protobuf message of numbers, from field 1 on, and then one field of bytes.
fn message(numbers: &[u64], bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    (1..).zip(numbers).for_each(|(tag, number)| prost::encoding::uint64::encode(tag, number, &mut encoded));
    if !bytes.is_empty() {
        prost::encoding::bytes::encode(numbers.len() as u32 + 1, &bytes.to_vec(), &mut encoded);
    }
    encoded
}

#[derive(Debug)]
struct Log {
    bytes: Vec<u8>,
    /// Where each entry ends, with its term and index.
    entries: Vec<(usize, RaftPosition)>,
    head_bytes: usize,
}

const OWNER: Identity = Identity { cluster_id: 0xc1, member_id: 0xa2 };

/// A new term may replace the last entries.
fn log() -> impl Strategy<Value = Log> {
    vec((proptest::option::weighted(0.2, 0..3_u64), vec(1..=255_u8, 0..700)), 1..12).prop_map(|steps| {
        let (mut bytes, mut crc) = (Vec::new(), 0);
        let mut append = |kind, data: &[u8]| {
            crc = crc32c::crc32c_append(crc, data);
            let record = message(&[kind, crc.into()], data);
            let padding = record.len().next_multiple_of(8) - record.len();
            let mark = if padding > 0 { (0x80 | padding as u64) << 56 } else { 0 };
            bytes.extend((record.len() as u64 | mark).to_le_bytes().iter().chain(&record).chain(&[0; 8][..padding]));
            bytes.len()
        };
        append(4, &[]);
        let head_bytes = append(1, &message(&[OWNER.member_id, OWNER.cluster_id], &[]));
        let (mut term, mut index, mut entries) = (1, 0_u64, Vec::new());
        for (replaced, data) in steps {
            (term, index) = (term + u64::from(replaced.is_some()), index.saturating_sub(replaced.unwrap_or(0)) + 1);
            entries.push((append(2, &message(&[0, term, index], &data)), RaftPosition { term, index }));
        }
        Log { bytes, entries, head_bytes }
    })
}

impl Log {
    fn last_within(&self, length: usize) -> RaftPosition {
        self.entries.iter().rfind(|(end, _)| *end <= length).map_or(RaftPosition::default(), |(_, last)| *last)
    }
}

const PAGE: usize = 512;
type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

fn page(id: u64, kind: u16, elements: Vec<[u32; 4]>, data: &[u8]) -> Vec<u8> {
    let header = [&id.to_le_bytes()[..], &kind.to_le_bytes(), &(elements.len() as u16).to_le_bytes(), &[0; 4]].concat();
    let mut page =
        [&header, &elements.concat().iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>(), data].concat();
    page.resize(PAGE, 0);
    page
}

fn leaf(id: u64, pairs: &[(Vec<u8>, Vec<u8>)]) -> Vec<u8> {
    let (mut elements, mut data) = (Vec::new(), Vec::new());
    for (place, (key, value)) in pairs.iter().enumerate() {
        elements.push([0, (pairs.len() - place) * 16 + data.len(), key.len(), value.len()].map(|word| word as u32));
        data.extend(key.iter().chain(value));
    }
    page(id, 2, elements, &data)
}

/// Two meta pages, the root, and the bucket `key`: one branch over some leaves.
fn bolt_file(pairs: &Pairs) -> Vec<u8> {
    let leaves: Vec<_> = (4..).zip(pairs.chunks(4)).map(|(id, pairs)| leaf(id, pairs)).collect();
    let meta = |id: u64| {
        let words =
            [2 << 32 | 0xED0C_DAED, PAGE as u64, 2, 0, 0, 4 + leaves.len() as u64, id].map(u64::to_le_bytes).concat();
        let sum = words
            .iter()
            .fold(0xcbf2_9ce4_8422_2325_u64, |sum, byte| (sum ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3));
        page(id, 4, Vec::new(), &[&words[..], &sum.to_le_bytes()].concat())
    };
    let root = leaf(2, &[(b"key".to_vec(), [3_u64, 0].map(u64::to_le_bytes).concat())]);
    let branch = page(3, 1, (0..leaves.len() as u32).map(|place| [0, 0, 4 + place, 0]).collect(), &[]);
    [meta(0), meta(1), root, branch, leaves.concat()].concat()
}

impl PartialEq<(Vec<u8>, Vec<u8>)> for Pair {
    fn eq(&self, (key, value): &(Vec<u8>, Vec<u8>)) -> bool {
        self.key == *key && self.value == *value
    }
}

fn pairs() -> impl Strategy<Value = Pairs> {
    btree_map(vec(any::<u8>(), 1..20), vec(any::<u8>(), 0..80), 1..14).prop_map(Vec::from_iter)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_log_that_a_power_cut_tore_is_read_to_its_last_whole_entry(log in log(), cut in any::<Index>(), is_preallocated in any::<bool>()) {
        let mut length = log.head_bytes + cut.index(log.bytes.len() - log.head_bytes + 1);
        if is_preallocated {
            // A disk writes whole sectors.
            length = length.next_multiple_of(512).min(log.bytes.len());
        }
        let (_directory, path) = stored(&[&log.bytes[..length], &[0; 2048][..2048 * usize::from(is_preallocated)]].concat());
        let scan = WalScan::of(std::slice::from_ref(&path)).unwrap();
        assert_eq!((scan.last, scan.damage, wal::identity(&path)), (log.last_within(length), None, Some(OWNER)));
    }

    #[test]
    fn a_damaged_log_gives_only_entries_that_it_had(log in log(), damage in damage()) {
        let damaged = damage.to(&log.bytes);
        let intact = damaged.iter().zip(&log.bytes).take_while(|(one, other)| one == other).count();
        let (_directory, path) = stored(&damaged);
        let scan = WalScan::of(std::slice::from_ref(&path)).unwrap();
        let mut from_the_damage_on = log.entries.iter().filter(|(end, _)| *end > intact);
        assert!(scan.last == log.last_within(intact) || from_the_damage_on.any(|(_, last)| *last == scan.last));
        assert!(wal::identity(&path).is_none_or(|identity| identity == OWNER));
    }

    #[test]
    fn a_log_that_is_marked_as_committed_is_whole(log in log()) {
        let ((_directory, path), into) = (stored(&log.bytes), tempfile::tempdir().unwrap());
        WalScan::of(&[path]).unwrap().copy_as_committed(into.path(), |_| true, |_| false).unwrap();
        let copy = WalScan::of(&list(into.path()).unwrap()).unwrap();
        let RaftPosition { term, index: commit } = log.last_within(usize::MAX);
        assert_eq!((copy.last, copy.damage), (RaftPosition { term, index: commit }, None));
        let WalFile { path, good_bytes: read } = &copy.files[0];
        let (bytes, state) = (fs::read(path).unwrap(), [message(&[term], &[]), vec![3 << 3, commit as u8]].concat());
        assert!(bytes.len() as u64 == *read && bytes[log.bytes.len()..].windows(state.len()).any(|at| at == state));
    }

    #[test]
    fn a_db_gives_what_it_holds(pairs in pairs()) {
        let db = Bolt::new(File::open(stored(&bolt_file(&pairs)).1.as_path()).unwrap()).unwrap();
        db.check().unwrap();
        assert_eq!(db.last_key("key").unwrap().as_ref(), pairs.last().map(|(key, _)| key));
        assert_eq!(db.pairs("key").unwrap(), pairs);
    }

    /// The second meta page then has to be looked for, and here it is not at 4 KiB.
    #[test]
    fn a_db_whose_first_meta_page_is_bad_gives_what_it_holds(pairs in pairs()) {
        let mut bytes = bolt_file(&pairs);
        bytes[..PAGE].fill(0);
        let db = Bolt::new(File::open(stored(&bytes).1.as_path()).unwrap()).unwrap();
        assert_eq!(db.pairs("key").unwrap(), pairs);
    }

    #[test]
    fn a_damaged_db_fails_only_as_damage(pairs in pairs(), damage in damage(), at in any::<Index>()) {
        // Most of a page is unused, so this aims at the headers of one.
        let mut bytes = bolt_file(&pairs);
        let start = at.index(bytes.len() / PAGE) * PAGE;
        let damaged = damage.to(&bytes[start..start + 80]);
        bytes.splice(start..if damaged.len() < 80 { bytes.len() } else { start + 80 }, damaged);
        let (_directory, path) = stored(&bytes);
        let read = Db::open(&path).and_then(|db| db.revision().and(db.check()));
        assert!(read.as_ref().err().is_none_or(is_damage), "{read:?}");
    }
}
