//! Reads a stored file to its end, and says whether it is a whole snapshot.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use ring::digest::{Context, SHA256};

use super::pack::{self, HASH_BYTES, HashCheck, SECTOR};
use super::store::Body;
use super::{Item, Progress, SnapshotMetadata};
use crate::config::Keys;
use crate::etcd::{Db, has_magic, is_damage};

const BUFFER_BYTES: usize = 256 << 10;

/// A snapshot that verified, unpacked. An open file cannot be pruned from under a restore.
#[derive(Clone)]
pub struct Opened {
    pub item: Item,
    pub file: Arc<File>,
    pub metadata: SnapshotMetadata,
}

#[derive(Clone, Debug)]
pub enum Problem {
    /// The file itself is at fault.
    Damaged(String),
    /// It is encrypted to a key that is not set. Its sidecar may show that it is as it was stored.
    Locked {
        is_intact: bool,
    },
    Unreadable(String),
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(why) | Self::Unreadable(why) => f.write_str(why),
            Self::Locked { .. } => {
                f.write_str("it is encrypted, and ETCD_INIT_SNAPSHOT_IDENTITY does not have its key")
            }
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        if is_damage(&error) { Self::Damaged(error.to_string()) } else { Self::Unreadable(error.to_string()) }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::Unreadable(format!("{error:#}"))
    }
}

/// The file, if it is a db that can be read where it lies.
pub fn in_place(body: &Body) -> io::Result<Option<File>> {
    let Body::File(file) = body else { return Ok(None) };
    let mut start = [0; 32];
    let length = file.read_at(&mut start, 0)?;
    has_magic(&start[..length]).then(|| file.try_clone()).transpose()
}

/// Reads enough to rank a plain file before it is hashed.
pub fn read_metadata(file: File, claimed: Option<&SnapshotMetadata>) -> Result<SnapshotMetadata, Problem> {
    if file.metadata()?.len() % SECTOR != HASH_BYTES as u64 {
        return Err(Problem::Damaged(pack::TRUNCATED.to_owned()));
    }
    Ok(SnapshotMetadata::of(&Db::new(file)?, claimed)?)
}

pub struct Opener<'a> {
    pub keys: &'a Keys,
    /// Where an unpacked copy goes. It never has a name, so nothing is left behind.
    pub scratch: &'a Path,
    pub progress: Option<&'a Progress>,
}

impl Opener<'_> {
    /// Gives a file that ends in its own hash.
    pub fn verify(&self, item: &Item, body: Body, claimed: Option<&SnapshotMetadata>) -> Result<File, Problem> {
        let plain = in_place(&body)?;
        let claimed_hash = claimed.and_then(|metadata| metadata.sha256.as_deref());
        let hash = claimed_hash.map(|_| Context::new(&SHA256));
        let mut stored = WatchedReader {
            reader: body.into_reader(),
            hash,
            failure: None,
            bytes_read: 0,
            item,
            progress: self.progress,
        };
        let cannot_unpack =
            |error| Problem::Unreadable(format!("cannot unpack it in {}: {error}", self.scratch.display()));
        let mut file = match &plain {
            Some(file) => file.try_clone()?,
            None => tempfile::tempfile_in(self.scratch).map_err(cannot_unpack)?,
        };
        let keep =
            |bytes: &[u8]| if plain.is_some() { Ok(()) } else { (&file).write_all(bytes).map_err(cannot_unpack) };
        let mut checked = self.check(&mut stored, keep);
        if matches!(checked, Err(Problem::Locked { .. }))
            && let Some(expected) = claimed_hash
        {
            checked = Err(stored.judge_locked_file(expected));
        }
        // To the layers above it, a connection that broke looks like a truncated file.
        if let Some(failure) = stored.failure {
            return Err(Problem::Unreadable(failure));
        }
        checked?;
        file.rewind()?;
        Ok(file)
    }

    fn check(&self, stored: impl Read, mut keep: impl FnMut(&[u8]) -> Result<(), Problem>) -> Result<(), Problem> {
        let undecodable = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Problem::Locked { is_intact: false },
            _ if pack::needs_larger_window(&error) => Problem::Unreadable(
                "its zstd window is over the 128 MiB that etcd-init takes; unpack it with `zstd -d --long=31`"
                    .to_owned(),
            ),
            _ => Problem::Damaged(format!("it is truncated or altered ({error})")),
        };
        let (start, mut snapshot) = pack::unpack(stored, self.keys).and_then(pack::peek).map_err(undecodable)?;
        if !has_magic(&start) {
            return Err(Problem::Damaged(
                if start.is_empty() { "it is empty" } else { "it is not an etcd snapshot" }.into(),
            ));
        }
        let mut check = HashCheck::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let length = snapshot.read(&mut buffer).map_err(undecodable)?;
            if length == 0 {
                return check.finish().map_err(|why| Problem::Damaged(why.to_owned()));
            }
            check.update(&buffer[..length]);
            keep(&buffer[..length])?;
        }
    }
}

/// Watches the bytes as they are stored.
struct WatchedReader<'a> {
    reader: Box<dyn Read>,
    hash: Option<Context>,
    failure: Option<String>,
    bytes_read: u64,
    item: &'a Item,
    progress: Option<&'a Progress>,
}

impl WatchedReader<'_> {
    /// A file that cannot be decrypted can still be compared with the hash in its sidecar.
    fn judge_locked_file(&mut self, expected_hash: &str) -> Problem {
        let _kept_in_failure = io::copy(self, &mut io::sink());
        let hash = self.hash.take().map(|hash| hex::encode(hash.finish()));
        if hash.as_deref() == Some(expected_hash) {
            Problem::Locked { is_intact: true }
        } else {
            Problem::Damaged("it is not as it was stored".to_owned())
        }
    }
}

impl Read for WatchedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match self.reader.read(buffer) {
            Ok(length) => length,
            Err(error) => {
                self.failure = Some(error.to_string());
                return Err(error);
            }
        };
        if let Some(hash) = &mut self.hash {
            hash.update(&buffer[..length]);
        }
        self.bytes_read += length as u64;
        if let Some(report) = self.progress {
            report(self.bytes_read, self.item.bytes);
        }
        Ok(length)
    }
}
