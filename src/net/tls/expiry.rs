//! When the certificates that etcd was given expire.

use crate::config::{Settings, Side};

/// The earliest end among the certificates in one option's file.
pub struct Expiry {
    pub option: String,
    pub unix_seconds: i64,
}

pub fn expiries(settings: &Settings) -> Vec<Expiry> {
    let names = ["cert-file", "client-cert-file", "trusted-ca-file"];
    let options = [Side::Client, Side::Peer].into_iter().flat_map(|side| names.map(|name| side.option(name)));
    let earliest = |option: String| {
        let certificates = super::certificates(settings, &option).ok()?;
        let unix_seconds = certificates.iter().filter_map(|der| not_after(der)).min()?;
        Some(Expiry { option, unix_seconds })
    };
    options.filter_map(earliest).collect()
}

fn not_after(der: &[u8]) -> Option<i64> {
    let (_rest, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(certificate.validity().not_after.timestamp())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::util::random_input::{damage, seeded};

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
