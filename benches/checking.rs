//! Reading a whole WAL and a whole db, as the init does after a crash and before a recovery.

use std::fs;
use std::path::Path;
use std::process::Command;

use etcd_client::{Txn, TxnOp};
use prost::Message;

use crate::measure::{cost_of, cost_with_exit_code, milliseconds};
use crate::side::command_as;
use crate::support::*;
use crate::table::{Row, compare};

const RUNS: usize = 11;
/// These fill about one of etcd's 64 MB files.
const WAL_ENTRIES: u64 = 500_000;
const ENTRY_BYTES: usize = 96;
const DB_BYTES: u64 = 2 << 30;
/// A check costs more for each key, so the values are as small as a typical Kubernetes object.
const VALUE_BYTES: usize = 3000;
const PUTS_PER_TRANSACTION: usize = 128;

pub fn wal_and_db() {
    scan_wal();
    check_db();
}

/// With recovery on, `plan` reads the whole log of data that is set aside.
fn scan_wal() {
    let mut cluster = Cluster::plain(1);
    cluster.form_until_ready(1);
    cluster.put(0, "key", "value");
    let member = &mut cluster[0];
    member.stop(SIGTERM);
    member.set("ETCD_DISASTER_RECOVERY", "yes");

    let wal_name = member.wal().file_name().unwrap().to_owned();
    let copy = member.data_dir().join("etcd-init/set-aside/1-unknown");
    fs::create_dir_all(&copy).unwrap();
    fs::rename(member.data_dir().join("member"), copy.join("member")).unwrap();
    let wal = copy.join("member/wal").join(wal_name);
    append_entries(&wal);

    compare_with_reading("scan of a WAL of 500,000 entries", &wal, 0, |init| command_as(member, init, &["plan"]));
}

/// Without `--yes`, `reset --from` checks every page of a db, changes nothing, and exits with 1.
fn check_db() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_QUOTA_BACKEND_BYTES", "8000000000").form(1);
    fill_with_small_values(&cluster);
    cluster[0].stop(SIGTERM);

    let db = cluster.path("db");
    move_tree(&cluster[0].db(), &db);
    cluster[0].wipe();
    let arguments = ["reset", "--from", db.to_str().unwrap()];
    cluster[0].run(&arguments).fails_saying(&["add --yes"]);

    compare_with_reading("check of a 2 GiB db", &db, 1, |init| command_as(&cluster[0], init, &arguments));
}

/// etcd has no tool for the same work, so the bare side is `cat`. Both read from the page cache.
fn compare_with_reading(what: &str, file: &Path, exit_code: i32, command_of: impl Fn(&Path) -> Command) {
    nix::unistd::sync();
    let size = file.metadata().unwrap().len();
    let rows = [Row { what, unit: "ms", target: "" }, Row { what: "its CPU", unit: "ms", target: "" }];
    compare(RUNS, rows, |side| {
        let read_before = bytes_read();
        let cost = match side.init() {
            Some(init) => cost_with_exit_code(&mut command_of(&init), exit_code),
            None => cost_of(Command::new("cat").arg(file)),
        };
        // A run that gave up early would pass for a fast one. A db also has free pages, which nobody reads.
        let read = bytes_read() - read_before;
        assert!(read > size / 10 * 9, "the {what} read only {read} of {size} bytes");
        [milliseconds(cost.elapsed), milliseconds(cost.cpu)]
    });
}

/// The count includes each child that this process has waited for.
fn bytes_read() -> u64 {
    let counters = fs::read_to_string("/proc/self/io").unwrap();
    counters.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

fn fill_with_small_values(cluster: &Cluster) {
    let member = &cluster[0];
    block_on(async {
        let mut etcd = cluster.access.connect(member.client_url()).await.unwrap();
        let mut batch = 0;
        while (etcd.status().await.unwrap().db_size() as u64) < DB_BYTES {
            let put = |number| TxnOp::put(format!("filler/{batch}/{number}"), [b'v'; VALUE_BYTES], None);
            let puts: Vec<_> = (0..PUTS_PER_TRANSACTION).map(put).collect();
            etcd.txn(Txn::new().and_then(puts)).await.unwrap();
            batch += 1;
        }
    });
}

/// etcd's `walpb.Record`. Each checksum continues the one before it.
#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(uint32, tag = "2")]
    crc: u32,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

const ENTRY_KIND: i64 = 2;

/// etcd's `raftpb.Entry`.
#[derive(Message)]
struct RaftEntry {
    #[prost(uint64, tag = "2")]
    term: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
    #[prost(bytes, tag = "4")]
    data: Vec<u8>,
}

/// etcd would take minutes to write as many entries itself, and its db would grow to hide the scan.
fn append_entries(wal: &Path) {
    let mut log = fs::read(wal).unwrap();
    let mut end = 0;
    let mut crc = 0;
    let mut entry = RaftEntry::default();
    while let Some(bytes) = record_at(&log, end) {
        let record = Record::decode(bytes).unwrap();
        if record.kind == ENTRY_KIND {
            entry = RaftEntry::decode(record.data.as_slice()).unwrap();
        }
        crc = record.crc;
        end += 8 + bytes.len().next_multiple_of(8);
    }
    log.truncate(end);

    entry.data = vec![b'v'; ENTRY_BYTES];
    for _ in 0..WAL_ENTRIES {
        entry.index += 1;
        let data = entry.encode_to_vec();
        crc = crc32c::crc32c_append(crc, &data);
        push_frame(&mut log, &Record { kind: ENTRY_KIND, crc, data }.encode_to_vec());
    }
    fs::write(wal, log).unwrap();
}

/// A frame starts with a word whose low 56 bits are the length of its record. A zero word ends the log.
fn record_at(log: &[u8], offset: usize) -> Option<&[u8]> {
    let (word, rest) = log[offset..].split_first_chunk()?;
    let length = u64::from_le_bytes(*word) & ((1 << 56) - 1);
    (length > 0).then(|| &rest[..length as usize])
}

/// A record is padded to a multiple of 8 bytes, and the top byte of the word says by how many.
fn push_frame(log: &mut Vec<u8>, record: &[u8]) {
    let padding = record.len().next_multiple_of(8) - record.len();
    let mut word = (record.len() as u64).to_le_bytes();
    if padding > 0 {
        word[7] = 0x80 | padding as u8;
    }
    log.extend_from_slice(&word);
    log.extend_from_slice(record);
    log.extend_from_slice(&[0; 8][..padding]);
}
