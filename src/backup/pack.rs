//! A snapshot is a db followed by its SHA-256. Around that may be zstd, and around that age.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Write};

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor, Encryptor};
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;

use crate::config::Keys;

const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const AGE_MAGICS: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE"];
/// zstd's default. It keeps up with etcd's stream, in a few MiB.
pub const ZSTD_LEVEL: i32 = 3;
/// A db is a whole number of these.
pub const SECTOR: u64 = 512;
pub const HASH_BYTES: usize = SHA256_OUTPUT_LEN;

/// What is wrapped around a snapshot.
#[derive(Clone, Copy)]
pub struct Layers {
    pub is_compressed: bool,
    pub is_encrypted: bool,
}

impl Layers {
    pub fn is_plain(self) -> bool {
        !self.is_compressed && !self.is_encrypted
    }
}

/// Has `fill` write a snapshot through the layers that are set.
pub fn pack(
    sink: &mut dyn Write,
    compress: bool,
    keys: &Keys,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let compressed = |sink: &mut dyn Write| {
        if !compress {
            return fill(sink);
        }
        let mut encoder = zstd::Encoder::new(sink, ZSTD_LEVEL)?;
        fill(&mut encoder)?;
        encoder.finish().map(drop)
    };
    if keys.recipients.is_empty() {
        return compressed(sink);
    }
    let encryptor = Encryptor::with_recipients(keys.recipients.iter().map(|one| &**one as _));
    let mut encrypted = encryptor.map_err(io::Error::other)?.wrap_output(sink)?;
    compressed(&mut encrypted)?;
    encrypted.finish().map(drop)
}

/// Goes by the first bytes, never by the name. A missing key is `PermissionDenied`.
pub fn unpack<'a>(stored: impl Read + 'a, keys: &Keys) -> io::Result<Box<dyn Read + 'a>> {
    let (start, mut layer) = peek(Box::new(stored))?;
    if AGE_MAGICS.iter().any(|magic| start.starts_with(magic)) {
        let opened = Decryptor::new_buffered(ArmoredReader::new(layer))
            .and_then(|file| file.decrypt(keys.identities.iter().map(|one| &**one as _)));
        layer = Box::new(BufReader::new(opened.map_err(|error| match error {
            DecryptError::NoMatchingKeys => ErrorKind::PermissionDenied.into(),
            DecryptError::Io(error) => error,
            other => io::Error::other(other),
        })?));
    }
    let (start, layer) = peek(layer)?;
    Ok(if is_zstd(&start) { Box::new(zstd::Decoder::with_buffer(layer)?) } else { layer })
}

pub fn is_zstd(start: &[u8]) -> bool {
    let is_skippable_frame = matches!(start, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    start.starts_with(ZSTD_MAGIC) || is_skippable_frame
}

/// Whether zstd gave up on a sound frame, whose window is over the 128 MiB that it takes by default.
pub fn needs_larger_window(error: &io::Error) -> bool {
    // zstd returns an error as its negated code, and the crate keeps only that code's name.
    let code = (ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as usize).wrapping_neg();
    error.to_string() == zstd::zstd_safe::get_error_name(code)
}

/// The first bytes, and a reader that still has them.
pub fn peek<'a>(mut reader: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn BufRead + 'a>)> {
    let mut start = Vec::new();
    reader.by_ref().take(32).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(BufReader::with_capacity(64 << 10, Cursor::new(start).chain(reader)))))
}

/// Checks a snapshot as it passes. `etcdutl snapshot status` does not.
pub struct HashCheck {
    hash: Context,
    /// The last bytes are held back, since they may be the stored hash.
    last: Vec<u8>,
    pub bytes: u64,
}

impl HashCheck {
    pub fn new() -> Self {
        Self { hash: Context::new(&SHA256), last: Vec::new(), bytes: 0 }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        let (body, end) = bytes.split_at(bytes.len().saturating_sub(HASH_BYTES));
        let released = (self.last.len() + end.len()).saturating_sub(HASH_BYTES);
        self.hash.update(&self.last[..released]);
        self.hash.update(body);
        self.last.drain(..released);
        self.last.extend(end);
    }

    pub fn finish(self) -> Result<(), &'static str> {
        if self.bytes % SECTOR != HASH_BYTES as u64 {
            Err(TRUNCATED)
        } else if self.hash.finish().as_ref() != self.last {
            Err("its hash does not match")
        } else {
            Ok(())
        }
    }
}

pub const TRUNCATED: &str = "it is truncated, or does not end in a hash";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_found_however_the_stream_is_cut() {
        let mut snapshot: Vec<_> = (0..1024_u32).map(|number| number as u8).collect();
        snapshot.extend(ring::digest::digest(&SHA256, &snapshot).as_ref());
        let check = |snapshot: &[u8], step| {
            let mut check = HashCheck::new();
            snapshot.chunks(step).for_each(|chunk| check.update(chunk));
            check.finish()
        };
        for step in [1, 7, 31, 32, 33, 1024, 1040, 4096] {
            assert_eq!(check(&snapshot, step), Ok(()), "{step}");
            assert_eq!(check(&snapshot[1..], step), Err(TRUNCATED));
        }
        snapshot[5] ^= 1;
        assert!(check(&snapshot, 100).is_err());
    }
}
