//! When the certificates that etcd was given expire.

use std::path::PathBuf;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::config::{Settings, Side};
use crate::util::small_file;

/// The earliest end among the certificates that one option gives etcd.
pub struct Expiry {
    pub option: String,
    pub unix_seconds: i64,
}

pub fn expiries(settings: &Settings) -> Vec<Expiry> {
    let mut expiries = Vec::new();
    for side in [Side::Client, Side::Peer] {
        for option in ["cert-file", "client-cert-file", "trusted-ca-file"].map(|name| side.option(name)) {
            expiries.extend(of_option(settings, &option).map(|unix_seconds| Expiry { option, unix_seconds }));
        }
        let option = side.option("auto-tls");
        expiries.extend(auto_expiry(settings, side).map(|unix_seconds| Expiry { option, unix_seconds }));
    }
    expiries
}

pub(super) fn of_option(settings: &Settings, option: &str) -> Option<i64> {
    settings.options.get(option)?;
    super::certificates(settings, option).ok()?.iter().filter_map(|der| not_after(der)).min()
}

/// Where etcd keeps the certificate that it makes for that side, if it makes one.
pub fn auto_certificate_dir(settings: &Settings, side: Side) -> Option<PathBuf> {
    let options = &settings.options;
    let is_automatic = options.is_on(&side.option("auto-tls")) && options.get(&side.option("cert-file")).is_none();
    is_automatic.then(|| settings.data_dir.join(if side == Side::Peer { "fixtures/peer" } else { "fixtures/client" }))
}

pub fn auto_expiry(settings: &Settings, side: Side) -> Option<i64> {
    let pem = small_file::read(auto_certificate_dir(settings, side)?.join("cert.pem")).ok()?;
    not_after(&CertificateDer::from_pem_slice(&pem).ok()?)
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
