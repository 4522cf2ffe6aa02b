//! The log's formats, on seeded random input.

use proptest::collection::vec;
use proptest::prelude::*;

use super::part::Part;
use super::*;
use crate::config::{Keys, Version};
use crate::protocol::segments::Link;
use crate::util::random_input::{damage, seeded, text};

const TIMELINE: &str = "00000000000000ab-0";
const WRITER: Writer = Writer { etcd: Version::new(5, 30), cluster: Version::new(5, 0) };

fn requests() -> impl Strategy<Value = Vec<Vec<u8>>> {
    vec(vec(any::<u8>(), 0..40), 1..8)
}

fn packed(first: u64, requests: &[Vec<u8>], compress: bool) -> Packed {
    let mut part = PartWriter::new(TIMELINE, first, Link::default(), WRITER).unwrap();
    for (request, index) in requests.iter().zip(first..) {
        part.add(
            Link { term: 2, request_id: index },
            1000 + index as i64,
            Some(index).filter(|it| it % 3 == 0),
            request,
        );
    }
    part.pack(compress, &Keys::default()).unwrap()
}

fn requests_in(part: &Packed) -> Option<Vec<Vec<u8>>> {
    Some(part.open(TIMELINE, &Keys::default()).ok()?.records.iter().map(|record| record.request.to_vec()).collect())
}

#[test]
fn format_1_opens() {
    let header = r#"{"etcd_init_log":1,"timeline":"00000000000000ab-0","first":3,"previous_term":0,"previous_request_id":0,"etcd":"3.5.30","cluster_version":"3.5"}"#;
    let numbers = [2_u64, 3, 1003, 3, 2].map(u64::to_be_bytes).concat();
    let part = packed(3, &[b"ab".to_vec()], false);
    assert_eq!(part.bytes, [header.as_bytes(), b"\n", &numbers, b"ab"].concat());
    assert!(part.segment.name.starts_with("000000000003-000000000003-1003-1003-3-2-3-"), "{}", part.segment.name);
    assert_eq!(requests_in(&part).unwrap(), [b"ab"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_part_comes_back_whole_or_not_at_all(requests in requests(), compress: bool, damage in damage()) {
        let part = packed(7, &requests, compress);
        prop_assert_eq!(name::parse(&part.segment.name, part.segment.bytes), Some(part.segment.clone()));
        prop_assert_eq!(requests_in(&part), Some(requests));
        prop_assert!(part.open("another", &Keys::default()).is_err());
        let damaged = Packed { bytes: damage.to(&part.bytes), segment: part.segment.clone() };
        prop_assert_eq!(requests_in(&damaged).is_some(), damaged.bytes == part.bytes);
    }

    #[test]
    fn what_passes_for_a_part_has_the_entries_of_its_name(requests in requests(), damage in damage()) {
        let part = packed(7, &requests, false);
        if let Ok(parsed) = Part::parse(damage.to(&part.bytes).into(), TIMELINE, &part.segment) {
            prop_assert_eq!(parsed.records.len(), requests.len());
        }
    }

    #[test]
    fn damage_to_a_merged_file_shows_and_gives_no_other_request(all in vec(requests(), 2..5), damage in damage()) {
        let parts: Vec<_> = all.iter().zip(0..).map(|(requests, place)| packed(1 + 10 * place, requests, false)).collect();
        let Packed { segment, bytes } = merge::join(&parts).unwrap();
        let damaged = damage.to(&bytes);
        let (is_same, found) = (damaged == bytes, merge::split(Packed { segment: segment.clone(), bytes: damaged }));
        let is_as_it_was = found.iter().map(|part| (&part.segment, &part.bytes)).eq(parts.iter().map(|part| (&part.segment, &part.bytes)));
        prop_assert!(is_as_it_was || !is_same);
        prop_assert_eq!(merge::check_whole(&segment, &found).is_ok(), is_as_it_was);
        for (place, part) in found.iter().enumerate() {
            prop_assert!(requests_in(part).is_none_or(|requests| requests == all[place]));
        }
    }

    #[test]
    fn any_name_is_refused_or_has_entries(name in text(), numbers in vec(prop_oneof![0_u64..9, any::<u64>()], 6..9)) {
        let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
        for name in [format!("{name}.part"), format!("{}-00.parts", numbers.join("-"))] {
            prop_assert!(name::parse(&name, 0).is_none_or(|segment| (1..=segment.last).contains(&segment.first)));
        }
    }
}
