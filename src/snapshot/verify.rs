//! A snapshot is a db followed by its SHA-256. `etcdutl snapshot status` does not check that.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use crate::volume::Db;

const HASH_BYTES: u64 = SHA256_OUTPUT_LEN as u64;
const SECTOR: u64 = 512;

/// Cheap, and so able to rank files before any is hashed.
pub fn claimed_revision(path: &Path) -> io::Result<u64> {
    if File::open(path)?.metadata()?.len() % SECTOR != HASH_BYTES {
        return Err(invalid("it is truncated, or does not end in a hash"));
    }
    Db::open(path)?.revision()
}

pub fn check_hash(path: &Path) -> io::Result<()> {
    let mut file = File::open(path)?;
    let mut db = (&file).take(file.metadata()?.len().saturating_sub(HASH_BYTES));
    let (mut hash, mut buffer) = (Context::new(&SHA256), vec![0; 256 << 10]);
    loop {
        match db.read(&mut buffer)? {
            0 => break,
            length => hash.update(&buffer[..length]),
        }
    }
    let mut stored = [0; SHA256_OUTPUT_LEN];
    file.read_exact(&mut stored)?;
    if hash.finish().as_ref() == stored { Ok(()) } else { Err(invalid("its hash does not match")) }
}

/// Whether the file itself is at fault, and not our access to it.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}
