//! rustls configurations that follow etcd's TLS options. Files are read on every call.

mod expiry;
mod verify;

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig};

pub use self::expiry::expiries;
use self::verify::{Authorities, ServerCheck};
use crate::config::{Report, SettingError, Settings, Side};
use crate::util::crypto::provider;

/// Whom a connection is meant to reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// This member, at a listen address that its certificate need not name.
    Own,
    Other,
}

/// The options that name a certificate and its key.
pub struct KeyPair {
    certificate: String,
    key: String,
}

impl KeyPair {
    fn of(settings: &Settings, side: Side, prefix: &str) -> Option<Self> {
        let [certificate, key] = ["cert-file", "key-file"].map(|name| side.option(&format!("{prefix}{name}")));
        (settings.options.get(&certificate).is_some() && settings.options.get(&key).is_some())
            .then_some(Self { certificate, key })
    }

    pub fn paths<'a>(&self, settings: &'a Settings) -> [&'a str; 2] {
        [&self.certificate, &self.key].map(|option| settings.options.text(option).unwrap_or_default())
    }

    fn is_taken_by(&self, authorities: &Authorities, settings: &Settings) -> bool {
        let chain = certificates(settings, &self.certificate).unwrap_or_default();
        let Some((leaf, intermediates)) = chain.split_first() else { return false };
        authorities.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok()
    }

    fn load(&self, settings: &Settings) -> Result<CertifiedKey> {
        let Ok(key) = PrivateKeyDer::from_pem_slice(&read_pem(settings, &self.key)?) else {
            return Err(bad_file(settings, &self.key, "holds no usable key; give an unencrypted PEM key"));
        };
        match CertifiedKey::from_der(certificates(settings, &self.certificate)?, key, &provider()) {
            Err(rustls::Error::InconsistentKeys(_)) => {
                let certificate = settings.options.origin(&self.certificate);
                let problem = format!("does not go with {certificate}; give that certificate's key");
                Err(bad_file(settings, &self.key, &problem))
            }
            loaded => loaded.with_context(|| {
                let subject = settings.options.subject(&self.key);
                format!("{subject}: etcd-init cannot use this pair, so it cannot form or mend a cluster over TLS; use an X.509 v3 certificate with an RSA (2048 bits or more), P-256, P-384 or Ed25519 key")
            }),
        }
    }
}

fn read_pem(settings: &Settings, option: &str) -> Result<Vec<u8>> {
    let read = crate::util::small_file::read(settings.options.text(option).unwrap_or_default());
    read.map_err(|error| bad_file(settings, option, &format!("cannot read the file: {error}; give a PEM file")))
}

fn certificates(settings: &Settings, option: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_pem(settings, option)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(bad_file(settings, option, "holds no readable certificate; give a PEM file")),
    }
}

/// The error records which option is at fault, so that `check` does not report one file twice.
fn bad_file(settings: &Settings, option: &str, problem: &str) -> anyhow::Error {
    SettingError { subject: settings.options.subject(option), problem: problem.to_owned() }.into()
}

fn authorities(settings: &Settings, side: Side) -> Result<Option<Authorities>> {
    let option = side.option("trusted-ca-file");
    settings.options.get(&option).map(|_| Authorities::new(certificates(settings, &option)?)).transpose()
}

/// The certificate to present: the first that the side's CA takes from a client. A server's own
/// often lacks that usage.
pub fn client_identity(settings: &Settings, side: Side) -> Result<Option<KeyPair>> {
    let sides = [(side, "client-"), (side, ""), (Side::Peer, "client-"), (Side::Peer, "")];
    let mut pairs = sides.into_iter().filter_map(|(side, prefix)| KeyPair::of(settings, side, prefix));
    match authorities(settings, side)? {
        Some(authorities) if side == Side::Client => Ok(pairs.find(|pair| pair.is_taken_by(&authorities, settings))),
        _ => Ok(pairs.next()),
    }
}

/// Whether a connection to another member on this side proves who it is.
pub fn verifies(settings: &Settings, side: Side) -> bool {
    let has_authority = settings.options.get(&side.option("trusted-ca-file")).is_some();
    let is_automatic = settings.options.is_on(&side.option("auto-tls")) && KeyPair::of(settings, side, "").is_none();
    match side {
        Side::Peer => !is_automatic,
        Side::Client => has_authority && !is_automatic && !settings.init.skip_client_verification,
    }
}

pub fn client(settings: &Settings, side: Side, target: Target) -> Result<ClientConfig> {
    let check = match (target, KeyPair::of(settings, side, "")) {
        (Target::Own, Some(pair)) => ServerCheck::Exactly(certificates(settings, &pair.certificate)?.swap_remove(0)),
        (Target::Other, _) if verifies(settings, side) => match authorities(settings, side)? {
            Some(authorities) => ServerCheck::SignedBy(authorities),
            None => ServerCheck::SignedBy(Authorities::new(rustls_native_certs::load_native_certs().certs)?),
        },
        _ => ServerCheck::Nothing,
    };
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = config.dangerous().with_custom_certificate_verifier(Arc::new(check));
    Ok(match client_identity(settings, side)? {
        Some(pair) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair.load(settings)?))),
        None => config.with_no_client_auth(),
    })
}

/// Only peers are asked for a certificate: on the client side, the callers are probes.
pub fn server(settings: &Settings, side: Side) -> Result<ServerConfig> {
    let identity = match KeyPair::of(settings, side, "") {
        Some(pair) => pair.load(settings)?,
        None => self_signed()?,
    };
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = match authorities(settings, side)?.filter(|_| side == Side::Peer && verifies(settings, side)) {
        Some(authorities) => config.with_client_cert_verifier(Arc::new(authorities)),
        None => config.with_no_client_auth(),
    };
    Ok(config.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

/// Makes a certificate on the spot, as etcd does under auto-TLS.
fn self_signed() -> Result<CertifiedKey> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new(["localhost".to_owned()])?.self_signed(&key)?;
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    Ok(CertifiedKey::from_der(vec![certificate.into()], key, &provider())?)
}

/// Reports files that hold no certificate, or a key that does not go with it.
pub fn check(settings: &Settings, report: &mut Report) {
    for side in [Side::Client, Side::Peer] {
        let pairs = ["", "client-"].into_iter().filter_map(|prefix| KeyPair::of(settings, side, prefix));
        let errors = pairs.filter_map(|pair| pair.load(settings).err()).chain(authorities(settings, side).err());
        for error in errors {
            add_to_report(error, report);
        }
    }
}

fn add_to_report(error: anyhow::Error, report: &mut Report) {
    let line = error.to_string();
    match error.downcast::<SettingError>() {
        Ok(error) => report.add_unless_blamed(error),
        // etcd may well take what rustls refuses, and a member with data must start.
        Err(error) if error.is::<rustls::Error>() => report.warnings.push(line),
        // Both sides can fail in the same words.
        Err(_) if report.errors.contains(&line) => {}
        Err(_) => report.errors.push(line),
    }
}
