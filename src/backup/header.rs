//! How long a snapshot can be, by the meta pages at its start. This is known before any of it is written to a disk.

use super::pack::HASH_BYTES;
use crate::etcd::has_magic;

/// Holds both meta pages, where a page has up to 128 KiB.
pub const HEAD_BYTES: u64 = 256 << 10;
/// etcd's stream ends at the last page in use. A db that was copied is longer, as bbolt grows a file 16 MiB ahead.
const GROWTH_BYTES: u64 = 17 << 20;

const PAGE_HEADER_BYTES: usize = 16;
const SUMMED_BYTES: usize = 56;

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

fn size_in_meta_page(page: &[u8]) -> Option<u64> {
    let (summed, rest) = page.get(PAGE_HEADER_BYTES..)?.split_at_checked(SUMMED_BYTES)?;
    let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let is_sound =
        has_magic(page) && summed.iter().fold(0xcbf2_9ce4_8422_2325, fnv).to_le_bytes() == *rest.first_chunk()?;
    let page_size = u32::from_le_bytes(*summed[8..].first_chunk()?);
    let pages = u64::from_le_bytes(*summed[40..].first_chunk()?);
    is_sound.then(|| pages.saturating_mul(page_size.into()))
}
