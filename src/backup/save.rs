//! Streams a snapshot into a store. It appears there only once its hash has been checked.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use ring::digest::{self, SHA256};

use super::pack::{self, HashCheck, Layers};
use super::{Item, SnapshotMetadata, Store, name};
use crate::config::InitSettings;
use crate::util::{clock, crypto};

/// etcd sends 32 KiB at a time.
const BUFFER_BYTES: usize = 512 << 10;

pub enum Naming {
    ByTime,
    /// By time, and as a base of the shipped log.
    Base,
    /// As `snapshot.sh` has it, unless that name is taken or the snapshot is packed.
    ByMinute,
    /// One file, with no sidecar.
    Given(String),
}

pub struct Saved {
    pub item: Item,
    pub metadata: SnapshotMetadata,
}

/// `stream` hands each piece of etcd's stream to the function that it is given. It is called once the store has answered.
pub fn save(
    store: &Store,
    naming: &Naming,
    init: &InitSettings,
    mut metadata: SnapshotMetadata,
    db_bytes: u64,
    stream: impl FnOnce(&mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>,
) -> Result<Saved> {
    let compress = init.snapshots.compress;
    let keys = &init.snapshots.keys.get();
    let is_encrypted = !keys.recipients.is_empty();
    let name = &choose_name(store, naming, Layers { is_compressed: compress, is_encrypted })?;

    let mut upload = store.create(name, if compress { 0 } else { db_bytes })?;
    let mut stored =
        Measured { sink: &mut upload, hash: is_encrypted.then(|| digest::Context::new(&SHA256)), bytes: 0 };
    let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, &mut stored);
    let packed = pack::pack(&mut buffered, compress, keys, |sink| {
        let mut check = HashCheck::new();
        stream(&mut |piece| {
            if let Some(tag) = metadata.tag.as_mut().filter(|_| check.bytes == 0) {
                tag.taken_by = clock::now_ms();
            }
            check.update(piece);
            sink.write_all(piece)
        })?;
        check.finish().map_err(|why| io::Error::other(format!("etcd's stream is not whole: {why}")))
    });
    packed.and_then(|()| buffered.flush()).with_context(|| store.cannot("write", name))?;
    drop(buffered);
    metadata.sha256 = stored.hash.map(|hash| hex::encode(hash.finish()));
    let item = Item {
        name: name.to_owned(),
        bytes: stored.bytes,
        modified: std::time::Duration::from_secs(clock::now() as u64),
    };
    upload.finish().with_context(|| store.cannot("write", name))?;
    if !matches!(naming, Naming::Given(_)) {
        store.write_sidecar(&item, &metadata)?;
    }
    Ok(Saved { item, metadata })
}

fn choose_name(store: &Store, naming: &Naming, layers: Layers) -> Result<String> {
    let now = clock::now();
    let by_minute = name::by_minute(now);
    Ok(match naming {
        Naming::Given(name) => name.clone(),
        Naming::ByMinute if layers.is_plain() && store.read(&by_minute)?.is_none() => by_minute,
        Naming::ByMinute | Naming::ByTime | Naming::Base => name::new(now, &crypto::random_id()[..4], layers),
    })
}

/// Counts the bytes as they are stored, and hashes them if the sidecar needs that.
struct Measured<W> {
    sink: W,
    hash: Option<digest::Context>,
    bytes: u64,
}

impl<W: Write> Write for Measured<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.sink.write(bytes)?;
        if let Some(hash) = &mut self.hash {
            hash.update(&bytes[..length]);
        }
        self.bytes += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
