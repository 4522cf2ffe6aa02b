//! Reads a file whole, unless it is too large to be the one that was meant.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A system's whole CA bundle is a quarter of this.
const MAX_BYTES: u64 = 1 << 20;

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(io::Error::other("it is larger than 1 MiB")) } else { Ok(bytes) }
}

/// Drops the byte-order mark that Windows editors add.
pub fn read_text(path: &Path) -> io::Result<String> {
    let text = String::from_utf8(read(path)?).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endless_file_is_refused() {
        assert_eq!(super::read("/dev/zero").unwrap_err().to_string(), "it is larger than 1 MiB");
    }
}
