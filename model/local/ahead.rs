//! A member compares its last write with the other voters. The hazard is one that gives up the data which most have.

use super::{Verdict, demand, sequences};
use crate::protocol::Pause;
use crate::protocol::ahead::{AheadObservation, Comparison, Write};

/// What a voter has under the key of this member's last write.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Voter {
    Silent,
    Has(Option<u8>),
}

const OWN_VALUE: u8 = 0;

fn write(value: u8) -> Write {
    Write { key: Vec::new(), value: vec![value], revision: 1 }
}

pub fn search() -> Verdict {
    let kinds = [Voter::Silent, Voter::Has(None), Voter::Has(Some(OWN_VALUE)), Voter::Has(Some(1))];
    for others in (0..=4).flat_map(|count| sequences(&kinds, count)) {
        let voters = others.len() + 1;
        let compare = |voter: &Voter| match voter {
            Voter::Silent => None,
            Voter::Has(value) => Some(Comparison::of(&write(OWN_VALUE), value.map(write))),
        };
        let comparisons = others.iter().filter_map(compare).collect();
        let gives_up = AheadObservation { voters, comparisons, pause: Pause::default() }.is_ahead();
        let most_have = |value| others.iter().filter(|voter| **voter == Voter::Has(value)).count() * 2 > voters;
        let is_outvoted = most_have(None) || most_have(Some(1));
        demand!(gives_up == is_outvoted, "beside {others:?}, a member finds itself ahead: {gives_up}");
    }
    Ok(())
}
