//! rustls configurations that follow etcd's TLS options. Files are read on every call.

mod callers;
mod chain;
mod expiry;
mod names;
mod signature;
mod verify;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ConfigBuilder, ServerConfig, SupportedCipherSuite, WantsVerifier};

pub use self::callers::check_peers_address;
pub use self::expiry::{auto_certificate_dir, auto_expiry, expiries};

use self::callers::CallerCheck;
use self::chain::Authorities;
use self::verify::ServerCheck;
use crate::config::{Report, SettingError, Settings, Side};
use crate::util::clock;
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

    fn is_taken_by(&self, check: &CallerCheck, settings: &Settings) -> bool {
        let chain = certificates(settings, &self.certificate).unwrap_or_default();
        chain.split_first().is_some_and(|(leaf, intermediates)| check.verify(leaf, intermediates).is_ok())
    }

    fn load(&self, settings: &Settings) -> Result<CertifiedKey> {
        let Ok(key) = PrivateKeyDer::from_pem_slice(&read_file(settings, &self.key)?) else {
            return Err(bad_file(settings, &self.key, "holds no usable key; give an unencrypted PEM key"));
        };
        let chain = certificates(settings, &self.certificate)?;
        let cannot_use = || {
            format!(
                "{}: etcd-init cannot use this pair, so it cannot form or mend a cluster over TLS; use an RSA key of \
                 2048 to 4096 bits, or P-256, P-384, P-521 or Ed25519",
                settings.options.subject(&self.key)
            )
        };
        let key = signature::signing_key(key).with_context(cannot_use)?;
        let leaf = chain::parse(&chain[0]).with_context(cannot_use)?;
        if key.public_key().is_some_and(|own| own.as_ref() != leaf.public_key().raw) {
            let certificate = settings.options.origin(&self.certificate);
            let problem = format!("does not go with {certificate}; give that certificate's key");
            return Err(bad_file(settings, &self.key, &problem));
        }
        Ok(CertifiedKey::new(chain, key))
    }
}

fn read_file(settings: &Settings, option: &str) -> Result<Vec<u8>> {
    let read = crate::util::small_file::read(settings.options.text(option).unwrap_or_default());
    read.map_err(|error| bad_file(settings, option, &format!("cannot read the file: {error}; give a PEM file")))
}

fn certificates(settings: &Settings, option: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_file(settings, option)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(bad_file(settings, option, "holds no readable certificate; give a PEM file")),
    }
}

/// The error records which option is at fault, so that `check` does not report one file twice.
fn bad_file(settings: &Settings, option: &str, problem: &str) -> anyhow::Error {
    SettingError { subject: settings.options.subject(option), problem: problem.to_owned() }.into()
}

/// With no CA file, Go trusts the system's CAs.
fn trusted(settings: &Settings, side: Side) -> Result<Authorities> {
    let option = side.option("trusted-ca-file");
    Ok(Authorities(match settings.options.get(&option) {
        Some(_) => certificates(settings, &option)?,
        None => rustls_native_certs::load_native_certs().certs,
    }))
}

/// What the two trusted CA files hold, in an order of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TrustedFiles([BTreeSet<Vec<u8>>; 2]);

impl TrustedFiles {
    pub fn read(settings: &Settings) -> Result<Self> {
        let [client, peer] = [Side::Client, Side::Peer].map(|side| {
            let option = side.option("trusted-ca-file");
            let all = settings.options.get(&option).map(|_| certificates(settings, &option)).transpose()?;
            anyhow::Ok(all.into_iter().flatten().map(|one| one.to_vec()).collect())
        });
        Ok(Self([client?, peer?]))
    }
}

/// The certificate to present: the first that etcd takes from a client. A server's own often lacks that usage, or the name
/// that is allowed.
pub fn client_identity(settings: &Settings, side: Side) -> Result<Option<KeyPair>> {
    let sides = [(side, "client-"), (side, ""), (Side::Peer, "client-"), (Side::Peer, "")];
    let mut pairs = sides.into_iter().filter_map(|(side, prefix)| KeyPair::of(settings, side, prefix));
    let check = if side == Side::Client { CallerCheck::of(settings, side)? } else { None };
    Ok(pairs.find(|pair| check.as_ref().is_none_or(|check| pair.is_taken_by(check, settings))))
}

/// Whether etcd's client port would refuse every certificate that this member has.
pub fn lacks_client_identity(settings: &Settings) -> bool {
    let asks = settings.options.get("trusted-ca-file").is_some() || settings.options.is_on("client-cert-auth");
    asks && !matches!(client_identity(settings, Side::Client), Ok(Some(_)))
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
        (Target::Other, _) if verifies(settings, side) => ServerCheck::SignedBy(trusted(settings, side)?),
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
    let config = with_etcds_protocols(settings)?;
    let check = if side == Side::Peer && verifies(settings, side) { CallerCheck::of(settings, side)? } else { None };
    let config = match check {
        Some(check) => config.with_client_cert_verifier(Arc::new(check)),
        None => config.with_no_client_auth(),
    };
    Ok(config.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

/// Only the versions and cipher suites that etcd is set to take. Go has no setting for the suites of TLS 1.3.
fn with_etcds_protocols(settings: &Settings) -> Result<ConfigBuilder<ServerConfig, WantsVerifier>> {
    let options = &settings.options;
    let allowed = options.list("cipher-suites");
    // Go's older name for a ChaCha20 suite leaves out the hash.
    let is_named = |name: &str| allowed.iter().any(|allowed| name.starts_with(allowed));
    let is_allowed =
        |suite: &SupportedCipherSuite| suite.tls13().is_some() || suite.suite().as_str().is_some_and(is_named);
    let mut provider = Arc::unwrap_or_clone(provider());
    provider.cipher_suites.retain(|suite| allowed.is_empty() || is_allowed(suite));

    let mut versions = Vec::new();
    if options.text("tls-min-version") != Some("TLS1.3") {
        versions.push(&TLS12);
    }
    if options.text("tls-max-version") != Some("TLS1.2") {
        versions.push(&TLS13);
    }
    Ok(ServerConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(&versions)?)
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
        let errors = pairs.filter_map(|pair| pair.load(settings).err()).chain(ca_file_error(settings, side));
        for error in errors {
            add_to_report(error, report);
        }
        let option = side.option("cert-file");
        if let Some(end) = expiry::of_option(settings, &option).filter(|end| *end < clock::now()) {
            report.warn(settings.options.subject(&option), format!("expired at {}; renew it", clock::rfc3339(end)));
        }
    }
}

fn ca_file_error(settings: &Settings, side: Side) -> Option<anyhow::Error> {
    let option = side.option("trusted-ca-file");
    settings.options.get(&option).and_then(|_| certificates(settings, &option).err())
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
