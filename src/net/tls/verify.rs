//! Certificate checks that accept what Go, and so etcd, accepts.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};

fn algorithms() -> WebPkiSupportedAlgorithms {
    super::provider().signature_verification_algorithms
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
                verify_tls12_signature(message, certificate, signed, &algorithms())
            } else {
                Ok(HandshakeSignatureValid::assertion())
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            if $is_trusting(self) {
                verify_tls13_signature(message, certificate, signed, &algorithms())
            } else {
                Ok(HandshakeSignatureValid::assertion())
            }
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            // Auto-TLS makes P-521 keys, which ring cannot check.
            let unchecked = (!$is_trusting(self)).then_some(SignatureScheme::ECDSA_NISTP521_SHA512);
            algorithms().supported_schemes().into_iter().chain(unchecked).collect()
        }
    };
}

/// A CA file. Go also trusts a certificate that is itself in the file, which webpki refuses when
/// it is marked as a CA, as `openssl req -x509` marks it.
#[derive(Debug)]
pub struct Authorities {
    listed: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    clients: Arc<dyn ClientCertVerifier>,
}

impl Authorities {
    pub fn new(listed: Vec<CertificateDer<'static>>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), super::provider()).build().ok();
        Ok(Self { listed, roots, clients: clients.context("no CA is trusted; set a trusted CA file")? })
    }

    fn lists(&self, certificate: &CertificateDer<'_>) -> bool {
        self.listed.iter().any(|listed| listed == certificate)
    }
}

impl ClientCertVerifier for Authorities {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.clients.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.lists(leaf) {
            Ok(ClientCertVerified::assertion())
        } else {
            self.clients.verify_client_cert(leaf, chain, now)
        }
    }

    signature_checks!(|_| true);
}

#[derive(Debug)]
pub enum ServerCheck {
    SignedBy(Authorities),
    Exactly(CertificateDer<'static>),
    /// Auto-TLS, or no CA file: the connection is encrypted, and proves nothing.
    Nothing,
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::SignedBy(authorities) => {
                let parsed = ParsedCertificate::try_from(leaf)?;
                if !authorities.lists(leaf) {
                    verify_server_cert_signed_by_trust_anchor(
                        &parsed,
                        &authorities.roots,
                        chain,
                        now,
                        algorithms().all,
                    )?;
                }
                verify_server_name(&parsed, name)?;
            }
            Self::Exactly(expected) if expected != leaf => {
                return Err(Error::General("it does not show this member's certificate".into()));
            }
            Self::Exactly(_) | Self::Nothing => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!(|check: &Self| !matches!(check, Self::Nothing));
}
