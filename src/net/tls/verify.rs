//! Hands the checks of a certificate to rustls.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, PeerMisbehaved, SignatureScheme};

use super::callers::CallerCheck;
use super::chain::{self, Authorities, Usage, refusal};
use super::names;
use super::signature::{Algorithm, SCHEMES};

#[derive(Debug)]
pub enum ServerCheck {
    SignedBy(Authorities),
    Exactly(CertificateDer<'static>),
    /// Auto-TLS, or no CA file: the connection is encrypted, and proves nothing.
    Nothing,
}

fn algorithm_of(signed: &DigitallySignedStruct) -> Result<Algorithm, Error> {
    let offered = SCHEMES.into_iter().find(|(scheme, _)| *scheme == signed.scheme);
    offered.map(|(_, algorithm)| algorithm).ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into())
}

fn verify_handshake(message: &[u8], der: &[u8], signed: &DigitallySignedStruct) -> Result<(), Error> {
    let is_valid = algorithm_of(signed)?.verifies(chain::parse(der)?.public_key(), message, signed.signature());
    if is_valid { Ok(()) } else { Err(refusal("did not sign the handshake")) }
}

/// The handshake's signature, checked wherever `$is_trusting` says that the certificate matters.
macro_rules! signature_checks {
    ($is_trusting:expr) => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            if $is_trusting(self) {
                verify_handshake(message, certificate, signed)?;
            }
            Ok(HandshakeSignatureValid::assertion())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            // TLS 1.3 differs only in forbidding this padding.
            if matches!(algorithm_of(signed)?, Algorithm::RsaPkcs1(_)) {
                return Err(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into());
            }
            self.verify_tls12_signature(message, certificate, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            SCHEMES.map(|(scheme, _)| scheme).to_vec()
        }
    };
}

impl ClientCertVerifier for CallerCheck {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(leaf, intermediates).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!(|_| true);
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::SignedBy(authorities) => {
                authorities.verify(leaf, intermediates, Usage::Server)?;
                verify_name(leaf, &name.to_str())?;
            }
            Self::Exactly(expected) if expected != leaf => return Err(refusal("is not this member's")),
            Self::Exactly(_) | Self::Nothing => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!(|check: &Self| !matches!(check, Self::Nothing));
}

fn verify_name(der: &[u8], host: &str) -> Result<(), Error> {
    let leaf = chain::parse(der)?;
    if names::is_valid_for(&leaf, host) {
        return Ok(());
    }
    let mut valid: Vec<_> = names::addresses(&leaf).iter().map(ToString::to_string).collect();
    valid.extend(names::dns_names(&leaf).into_iter().map(str::to_owned));
    Err(refusal(format!("is not valid for name {host:?}, only for {valid:?}")))
}
