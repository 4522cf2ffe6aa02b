//! The shipped log in a store. A segment is one part as it was shipped, or several parts in one file.

mod merge;
mod name;
mod part;
#[cfg(test)]
mod properties;
mod read;

use anyhow::Result;

pub use self::part::{PartWriter, Record, Writer};
pub use self::read::{Batch, LogReader};
use super::name::log_folder;
use super::{Catalog, Problem, Store};
use crate::protocol::segments::Segment;

/// For a file as it is stored, and for a part as it is unpacked. Only a single request of that size gets near it.
const MAX_BYTES: u64 = 256 << 20;

/// A part as it is stored. Its name has the sum of its bytes, so it can be checked with no key.
pub struct Packed {
    pub segment: Segment,
    bytes: Vec<u8>,
}

fn path(timeline: &str, segment: &Segment) -> String {
    format!("{}/{}", log_folder(timeline), segment.name)
}

impl Store {
    pub fn segments(&self, timeline: &str) -> Result<Vec<Segment>> {
        let items = self.list_folder(&log_folder(timeline))?;
        Ok(items.iter().filter_map(|item| name::parse(&item.name, item.bytes)).collect())
    }

    /// Two members that write the same name write the same bytes.
    pub fn write_segment(&self, timeline: &str, packed: &Packed) -> Result<()> {
        self.write_whole(&path(timeline, &packed.segment), &packed.bytes)
    }

    /// The parts of a segment, as far as they can be told apart. `None` if it is gone, as after a merge.
    fn read_parts(&self, timeline: &str, segment: &Segment) -> Result<Option<Vec<Packed>>> {
        let Some((_, bytes)) = self.read_up_to(&path(timeline, segment), MAX_BYTES)? else { return Ok(None) };
        Ok(Some(merge::split(Packed { segment: segment.clone(), bytes })))
    }

    pub fn segment_location(&self, timeline: &str, segment: &Segment) -> String {
        self.location.join(&path(timeline, segment)).to_string()
    }
}

impl Catalog {
    /// Reads a segment to its end.
    pub fn verify_segment(&self, timeline: &str, segment: &Segment) -> Result<(), Problem> {
        let Some(parts) = self.store.read_parts(timeline, segment)? else { return Ok(()) };
        merge::check_whole(segment, &parts)?;
        parts.iter().try_for_each(|part| part.open(timeline, &self.settings.init.snapshots.keys.get()).map(drop))
    }
}
