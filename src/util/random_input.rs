//! What the property tests share. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` choose another run.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

pub fn seeded() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Any text, but mostly of the pieces that mean something to one of the parsers.
pub fn text() -> impl Strategy<Value = String> {
    const PIECES: &str = r#"https?://|unixs?://|s3://|[0-9]{1,21}|[a-c]|[-=,;:/.#%&*!|>@?~'"\\\[\]{} \t\r\n]|: |- |::1|:2380|yes|null|ms|h|d|e9"#;
    vec(prop_oneof![4 => PIECES, 1 => any::<char>().prop_map(String::from)], 0..10).prop_map(|pieces| pieces.concat())
}

#[derive(Clone, Debug)]
pub struct Damage {
    bytes: Vec<(Index, u8)>,
    cut: Option<Index>,
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff), 0x20_u8..0x7f];
    (vec((any::<Index>(), byte), 1..4), proptest::option::weighted(0.2, any::<Index>()))
        .prop_map(|(bytes, cut)| Damage { bytes, cut })
}

impl Damage {
    pub fn to(&self, whole: &[u8]) -> Vec<u8> {
        let mut damaged = whole.to_vec();
        self.bytes.iter().for_each(|(at, byte)| *at.get_mut(&mut damaged) = *byte);
        self.cut.iter().for_each(|at| damaged.truncate(at.index(whole.len())));
        damaged
    }
}
