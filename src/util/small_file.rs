//! Reads a file whole, unless it is too large to be the one that was meant.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A system's whole CA bundle is a quarter of this.
const MAX_BYTES: u64 = 1 << 20;

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 1 MiB"));
    }
    Ok(bytes)
}

/// Follows the byte-order mark that Windows editors add.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = read(path)?;
    let (text, _encoding, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors { Err(io::Error::other("it is not UTF-8 text")) } else { Ok(text.into_owned()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endless_file_is_refused() {
        assert_eq!(super::read("/dev/zero").unwrap_err().to_string(), "it is larger than 1 MiB");
    }
}
