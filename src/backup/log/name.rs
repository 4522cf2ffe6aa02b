//! A segment's name says all that is needed to plan a restore, so a listing does for that.
//!
//! It is `FIRST-LAST-FROM-TO-REVISION-TERM-REQUEST-SUM`, with `.part` or `.parts` after it.

use ring::digest::{SHA256, digest};

use crate::protocol::segments::{Link, Segment};

const ONE_PART: &str = ".part";
const MERGED: &str = ".parts";
const SUM_BYTES: usize = 8;

fn sum(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..SUM_BYTES])
}

/// Gives `segment` the name and the size for these bytes.
pub fn give(segment: Segment, bytes: &[u8], is_merged: bool) -> Segment {
    let Segment { first, last, from_time, to_time, revision, link: Link { term, request_id }, .. } = segment;
    let (sum, ending) = (sum(bytes), if is_merged { MERGED } else { ONE_PART });
    let name = format!("{first:012}-{last:012}-{from_time}-{to_time}-{revision}-{term}-{request_id}-{sum}{ending}");
    Segment { name, bytes: bytes.len() as u64, ..segment }
}

pub fn parse(name: &str, bytes: u64) -> Option<Segment> {
    let (numbers, _sum) = name.strip_suffix(ONE_PART).or(name.strip_suffix(MERGED))?.rsplit_once('-')?;
    let numbers: Vec<u64> = numbers.splitn(8, '-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [first, last, from_time, to_time, revision, term, request_id] = numbers[..] else { return None };
    let (from_time, to_time) = (i64::try_from(from_time).ok()?, i64::try_from(to_time).ok()?);
    let link = Link { term, request_id };
    let segment = Segment { name: name.to_owned(), bytes, first, last, from_time, to_time, revision, link };
    (0 < first && first <= last && last < u64::MAX / 2).then_some(segment)
}

pub fn is_merged(name: &str) -> bool {
    name.ends_with(MERGED)
}

pub fn has_sum_of(name: &str, bytes: &[u8]) -> bool {
    name.rsplit_once('-').is_some_and(|(_, rest)| rest.starts_with(&sum(bytes)))
}
