//! How long a snapshot can be, by the meta pages at its start. This is known before any of it is written to a disk.

use super::pack::HASH_BYTES;
use crate::etcd::size_in_meta_page;

/// Holds both meta pages, where a page has up to 128 KiB.
pub const HEAD_BYTES: u64 = 256 << 10;
/// etcd's stream ends at the last page in use. A db that was copied is longer, as bbolt grows a file 16 MiB ahead.
const GROWTH_BYTES: u64 = 17 << 20;

#[derive(Clone, Copy)]
pub struct DeclaredSize {
    pub bytes: u64,
}

impl DeclaredSize {
    /// `None` if neither meta page is sound.
    pub fn in_head(head: &[u8]) -> Option<Self> {
        let second_page = (9..HEAD_BYTES.ilog2()).map(|power| 1 << power);
        let sizes = [0].into_iter().chain(second_page).filter_map(|offset| size_in_meta_page(head.get(offset..)?));
        Some(Self { bytes: sizes.max()?.saturating_add(HASH_BYTES as u64) })
    }

    pub fn with_slack(self) -> u64 {
        self.bytes.saturating_add(GROWTH_BYTES)
    }
}
