//! When the certificates that etcd was given expire.

use chrono::NaiveDateTime;
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Result, BERReader, Tag};

use crate::settings::{Settings, Side};

/// For each option that names certificates, the earliest end among them, in Unix seconds.
pub fn expiries(settings: &Settings) -> Vec<(String, i64)> {
    let names = ["cert-file", "client-cert-file", "trusted-ca-file"];
    let options = [Side::Client, Side::Peer].into_iter().flat_map(|side| names.map(|name| side.option(name)));
    let earliest =
        |option: &str| super::certificates(settings, option).ok()?.iter().filter_map(|der| not_after(der)).min();
    options.filter_map(|option| earliest(&option).map(|at| (option, at))).collect()
}

fn not_after(der: &[u8]) -> Option<i64> {
    let signed = fields(der)?.into_iter().next()?;
    // After the serial number, the algorithm and the issuer. The version before them is optional.
    let mut parts = fields(&signed)?.into_iter();
    let has_version =
        yasna::parse_der(parts.as_slice().first()?, |field| field.read_tagged_der()).ok()?.tag() == Tag::context(0);
    let end = fields(&parts.nth(3 + usize::from(has_version))?)?.pop()?;
    let end = yasna::parse_der(&end, |field| field.read_tagged_der()).ok()?;
    let digits = str::from_utf8(end.value()).ok()?;
    let century = match end.tag() == TAG_UTCTIME {
        true if digits < "50" => "20",
        true => "19",
        false => "",
    };
    Some(NaiveDateTime::parse_from_str(&format!("{century}{digits}"), "%Y%m%d%H%M%SZ").ok()?.and_utc().timestamp())
}

fn fields(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    let each = |field: BERReader| -> ASN1Result<_> { field.read_der() };
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(each)).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::random_input::{damage, seeded};

    proptest! {
        #![proptest_config(seeded())]

        /// The encoding changes in 2050.
        #[test]
        fn the_end_is_read_and_damage_never_panics(year in 1970..2200, day in 1..=28_u8, damage in damage()) {
            let mut params = rcgen::CertificateParams::default();
            params.not_after = rcgen::date_time_ymd(year, 2, day);
            let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
            let certificate = params.self_signed(&key).unwrap();
            assert_eq!(super::not_after(certificate.der()), Some(params.not_after.unix_timestamp()));
            super::not_after(&damage.to(certificate.der()));
        }
    }
}
