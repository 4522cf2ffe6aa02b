//! Reads a stored file to its end, and says whether it is a whole snapshot.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::digest::{Context, SHA256};

use super::header::{DeclaredSize, HEAD_BYTES};
use super::pack::{self, HASH_BYTES, HashCheck, SECTOR};
use super::store::Body;
use super::{Item, OnProgress, SnapshotMetadata, Store, report};
use crate::config::Keys;
use crate::etcd::{Db, has_magic, is_damage};
use crate::util::files::free_bytes;
use crate::util::progress::Work;
use crate::util::units::human_size;
use crate::util::watched::Pulse;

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
    // zstd may keep the db's magic as it is, and now and then at the very same offset.
    (has_magic(&start[..length]) && !pack::is_zstd(&start)).then(|| file.try_clone()).transpose()
}

/// Reads enough to rank a plain file before it is hashed.
pub fn read_metadata(file: File, claimed: Option<&SnapshotMetadata>) -> Result<SnapshotMetadata, Problem> {
    if file.metadata()?.len() % SECTOR != HASH_BYTES as u64 {
        return Err(Problem::Damaged(pack::TRUNCATED.to_owned()));
    }
    Ok(SnapshotMetadata::of(&Db::new(file)?, claimed)?)
}

pub struct Opener<'a> {
    pub store: &'a Store,
    pub keys: Keys,
    pub on_progress: Option<&'a OnProgress>,
}

impl Opener<'_> {
    /// Gives a file that ends in its own hash. An unpacked copy goes to `scratch`. It never has a name, so nothing is
    /// left behind.
    pub fn verify(
        &self,
        item: &Item,
        body: Body,
        claimed: Option<&SnapshotMetadata>,
        scratch: impl FnOnce() -> PathBuf,
    ) -> Result<File, Problem> {
        let mut file = match in_place(&body)? {
            Some(file) => self.check_only(item, body, claimed).map(|()| file)?,
            None => self.unpack(item, body, claimed, &scratch())?,
        };
        file.rewind()?;
        Ok(file)
    }

    /// Writes nothing.
    pub fn check_only(&self, item: &Item, body: Body, claimed: Option<&SnapshotMetadata>) -> Result<(), Problem> {
        self.read_through(item, body, claimed, |_| Ok(()), |_| Ok(()))
    }

    fn unpack(
        &self,
        item: &Item,
        body: Body,
        claimed: Option<&SnapshotMetadata>,
        scratch: &Path,
    ) -> Result<File, Problem> {
        let cannot_unpack = |error| Problem::Unreadable(format!("cannot unpack it in {}: {error}", scratch.display()));
        let file = tempfile::tempfile_in(scratch).map_err(cannot_unpack)?;
        let admit = |bytes| {
            self.store.reserve.check(scratch, bytes).map_err(cannot_unpack)?;
            if bytes > free_bytes(scratch) {
                return Err(cannot_unpack(io::Error::other(format!("there is no room for {}", human_size(bytes)))));
            }
            Ok(())
        };
        let mut copy = self.store.reserve.guard(scratch, &file);
        self.read_through(item, body, claimed, admit, |bytes| copy.write_all(bytes).map_err(cannot_unpack))?;
        Ok(file)
    }

    /// `admit` is given the size in the db's header, before `keep` is given any of the bytes.
    fn read_through(
        &self,
        item: &Item,
        body: Body,
        claimed: Option<&SnapshotMetadata>,
        admit: impl FnOnce(u64) -> Result<(), Problem>,
        keep: impl FnMut(&[u8]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let claimed_hash = claimed.and_then(|metadata| metadata.sha256.as_deref());
        let location = &self.store.location;
        let verb = if location.is_s3() { "Downloading" } else { "Verifying" };
        let is_in_place = in_place(&body)?.is_some();
        let mut stored = WatchedReader {
            reader: body.into_reader(),
            hash: claimed_hash.map(|_| Context::new(&SHA256)),
            failure: None,
            bytes_read: 0,
            work: Work::begin(format!("{verb} {}", location.join(&item.name)), Some(item.bytes)),
            on_progress: self.on_progress,
            pulse: &self.store.pulse,
        };
        let mut checked = self.check(&mut stored, is_in_place, admit, keep);
        if matches!(checked, Err(Problem::Locked { .. }))
            && let Some(expected) = claimed_hash
        {
            checked = Err(stored.judge_locked_file(expected));
        }
        // To the layers above it, a connection that broke looks like a truncated file.
        if let Some(failure) = stored.failure {
            return Err(Problem::Unreadable(failure));
        }
        checked
    }

    fn check(
        &self,
        stored: impl Read,
        is_in_place: bool,
        admit: impl FnOnce(u64) -> Result<(), Problem>,
        mut keep: impl FnMut(&[u8]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let undecodable = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Problem::Locked { is_intact: false },
            _ if pack::needs_larger_window(&error) => Problem::Unreadable(
                "its zstd window is over the 128 MiB that etcd-init takes; unpack it with `zstd -d --long=31`"
                    .to_owned(),
            ),
            _ => Problem::Damaged(format!("it is truncated or altered ({error})")),
        };
        let (start, mut snapshot) = pack::unpack(stored, &self.keys).and_then(pack::peek).map_err(undecodable)?;
        if !has_magic(&start) {
            return Err(Problem::Damaged(
                if start.is_empty() { "it is empty" } else { "it is not an etcd snapshot" }.into(),
            ));
        }
        let mut head = Vec::new();
        snapshot.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(undecodable)?;
        let declared = DeclaredSize::in_head(&head);
        admit(declared.map_or(0, |size| size.bytes))?;
        // A file that is read where it lies cannot grow, so its hash alone decides.
        let max_bytes = if is_in_place { u64::MAX } else { declared.map_or(HEAD_BYTES, DeclaredSize::with_slack) };
        let mut snapshot = head.as_slice().chain(snapshot);
        let mut check = HashCheck::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let length = snapshot.read(&mut buffer).map_err(undecodable)?;
            if length == 0 {
                return check.finish().map_err(|why| Problem::Damaged(why.to_owned()));
            }
            check.update(&buffer[..length]);
            if check.bytes > max_bytes {
                return Err(Problem::Damaged("it is longer than its db's header says".to_owned()));
            }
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
    work: Work,
    on_progress: Option<&'a OnProgress>,
    pulse: &'a Pulse,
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
        let length = match self.pulse.check_wanted().and_then(|()| self.reader.read(buffer)) {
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
        self.pulse.beat();
        report(&self.work, self.bytes_read, self.on_progress);
        Ok(length)
    }
}
