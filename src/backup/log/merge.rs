//! Puts small segments into one file. Each part stays as it was packed, so this needs no key.
//!
//! The file has, for each part, a line with its name and its size, and then its bytes.

use anyhow::Result;

use super::{Packed, name, path};
use crate::backup::name::log_folder;
use crate::backup::{Problem, Store};
use crate::protocol::segments::Segment;

const MAX_LINE_BYTES: usize = 256;

/// The parts of a file, up to the first whose line cannot be read.
pub(super) fn split(file: Packed) -> Vec<Packed> {
    if !name::is_merged(&file.segment.name) {
        return vec![file];
    }
    let mut rest = file.bytes.as_slice();
    let take_part = || {
        let (line, after) = rest.split_at(rest.iter().take(MAX_LINE_BYTES).position(|byte| *byte == b'\n')? + 1);
        let (name, size) = str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
        let (bytes, after) = after.split_at_checked(size.parse().ok()?)?;
        rest = after;
        Some(Packed { segment: name::parse(name, bytes.len() as u64)?, bytes: bytes.to_vec() })
    };
    std::iter::from_fn(take_part).collect()
}

/// Whether these are all the parts of that segment, each as it was stored.
pub(super) fn check_whole(segment: &Segment, parts: &[Packed]) -> Result<(), Problem> {
    parts.iter().try_for_each(Packed::check_sum)?;
    let is_whole =
        !name::is_merged(&segment.name) || join(parts).is_some_and(|joined| joined.segment.name == segment.name);
    is_whole.then_some(()).ok_or_else(|| Problem::Damaged("it is truncated or altered".to_owned()))
}

pub(super) fn join(parts: &[Packed]) -> Option<Packed> {
    let (first, last) = (&parts.first()?.segment, &parts.last()?.segment);
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.bytes.len() + part.segment.name.len() + 12).sum());
    for part in parts {
        bytes.extend(format!("{} {}\n", part.segment.name, part.bytes.len()).as_bytes());
        bytes.extend(&part.bytes);
    }
    let revision = parts.iter().map(|part| part.segment.revision).max()?;
    let segment = Segment { first: first.first, from_time: first.from_time, revision, ..last.clone() };
    Some(Packed { segment: name::give(segment, &bytes, true), bytes })
}

impl Store {
    /// `group` is in order, and has no hole. Gives a segment that is damaged, in which case nothing has changed.
    /// The others go only once the new file is stored, so a kill leaves overlaps, which the next merge removes.
    pub fn merge(&self, timeline: &str, group: &[&Segment]) -> Result<Option<(Segment, Problem)>> {
        let mut parts = Vec::<Packed>::new();
        for &segment in group {
            // Another member is merging.
            let Some(its_parts) = self.read_parts(timeline, segment)? else { return Ok(None) };
            if let Err(problem) = check_whole(segment, &its_parts) {
                return Ok(Some((segment.clone(), problem)));
            }
            for part in its_parts {
                if parts.last().is_none_or(|last| part.segment.last > last.segment.last) {
                    parts.push(part);
                }
            }
        }
        let Some(merged) = join(&std::mem::take(&mut parts)) else { return Ok(None) };
        self.write_segment(timeline, &merged)?;
        for segment in group.iter().filter(|segment| segment.name != merged.segment.name) {
            self.delete(&path(timeline, segment))?;
        }
        self.sweep(&log_folder(timeline)).map(|()| None)
    }
}
