//! Verifies a certificate by Go's rules, since the init must trust exactly whom etcd trusts.
//!
//! webpki has the web's rules, and no way to relax them. It refuses a leaf that is marked as a CA, as `openssl req -x509`
//! marks it, a version 1 certificate and the usage `anyExtendedKeyUsage`, and it trusts a CA that has expired.

use std::cell::Cell;

use rustls::Error;
use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{ParsedExtension, X509Certificate, X509Version};

use super::names;
use super::signature::Algorithm;
use crate::util::clock;

/// Bounds the work that a caller's own certificates can cause.
const MAX_LINKS_TRIED: u32 = 20;

#[derive(Clone, Copy, Debug)]
pub enum Usage {
    Server,
    Client,
}

/// The certificates of a CA file, or the system's.
#[derive(Debug)]
pub struct Authorities(pub Vec<CertificateDer<'static>>);

struct Search<'a> {
    roots: Vec<X509Certificate<'a>>,
    intermediates: Vec<X509Certificate<'a>>,
    usage: Usage,
    links_left: Cell<u32>,
}

pub fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Error> {
    let (_rest, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| refusal("cannot be read"))?;
    Ok(certificate)
}

pub fn refusal(problem: impl std::fmt::Display) -> Error {
    Error::General(format!("its certificate {problem}"))
}

fn unknown_issuer() -> Error {
    refusal("is not signed by our trusted CA file")
}

impl Authorities {
    pub fn verify(&self, der: &[u8], intermediates: &[CertificateDer<'_>], usage: Usage) -> Result<(), Error> {
        let leaf = parse(der)?;
        check_alone(&leaf, usage).map_err(refusal)?;
        if self.0.iter().any(|listed| listed.as_ref() == der) {
            return Ok(());
        }
        let search = Search {
            roots: self.0.iter().flat_map(|root| parse(root)).collect(),
            intermediates: intermediates.iter().map(|der| parse(der)).collect::<Result<_, _>>()?,
            usage,
            links_left: Cell::new(MAX_LINKS_TRIED),
        };
        search.complete(&[&leaf], &leaf)
    }
}

impl Search<'_> {
    /// Looks for a way from `child`, the last of `chain`, to a root.
    fn complete(&self, chain: &[&X509Certificate<'_>], child: &X509Certificate<'_>) -> Result<(), Error> {
        let roots = self.roots.iter().map(|root| (root, true));
        let intermediates = self.intermediates.iter().map(|intermediate| (intermediate, false));
        let mut outcome = Err(unknown_issuer());
        for (issuer, is_root) in roots.chain(intermediates) {
            if issuer.subject().as_raw() != child.issuer().as_raw() || chain.contains(&issuer) {
                continue;
            }
            self.links_left.set(self.links_left.get().checked_sub(1).ok_or_else(unknown_issuer)?);
            if !is_signed_by(child, issuer)? {
                continue;
            }
            let may_issue = check_alone(issuer, self.usage).and_then(|()| check_issuer(issuer, is_root, chain));
            outcome = match may_issue {
                Ok(()) if is_root => Ok(()),
                Ok(()) => self.complete(&[chain, &[issuer]].concat(), issuer),
                Err(problem) => Err(refusal(format!("is signed by {}, which {problem}", issuer.subject()))),
            };
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

fn is_signed_by(child: &X509Certificate<'_>, issuer: &X509Certificate<'_>) -> Result<bool, Error> {
    let algorithm = Algorithm::named_by(&child.signature_algorithm);
    let algorithm = algorithm.ok_or_else(|| refusal("is signed in a way that etcd refuses, such as with SHA-1"))?;
    Ok(algorithm.verifies(issuer.public_key(), child.tbs_certificate.as_ref(), &child.signature_value.data))
}

/// What must hold of each certificate in a chain, the root included. The error ends a sentence about it.
fn check_alone(certificate: &X509Certificate<'_>, usage: Usage) -> Result<(), String> {
    let validity = certificate.validity();
    if clock::now() < validity.not_before.timestamp() {
        return Err(format!("is not valid before {}", clock::rfc3339(validity.not_before.timestamp())));
    }
    if clock::now() > validity.not_after.timestamp() {
        return Err(format!("expired at {}", clock::rfc3339(validity.not_after.timestamp())));
    }
    certificate.extensions_map().map_err(|_| "repeats an extension")?;
    for extension in certificate.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::ExtendedKeyUsage(allowed) => match usage {
                Usage::Server if !allowed.any && !allowed.server_auth => {
                    return Err("lacks the usage serverAuth".into());
                }
                Usage::Client if !allowed.any && !allowed.client_auth => {
                    return Err("lacks the usage clientAuth".into());
                }
                Usage::Server | Usage::Client => {}
            },
            ParsedExtension::BasicConstraints(_)
            | ParsedExtension::KeyUsage(_)
            | ParsedExtension::SubjectAlternativeName(_)
            | ParsedExtension::NameConstraints(_)
            | ParsedExtension::CertificatePolicies(_)
            | ParsedExtension::CRLDistributionPoints(_) => {}
            _ if extension.critical => return Err(format!("has the unknown critical extension {}", extension.oid)),
            _ => {}
        }
    }
    Ok(())
}

/// `chain` is all that lies below `issuer`, the leaf first.
fn check_issuer(issuer: &X509Certificate<'_>, is_root: bool, chain: &[&X509Certificate<'_>]) -> Result<(), String> {
    let unreadable = |_| "has an extension that cannot be read";
    match issuer.basic_constraints().map_err(unreadable)?.map(|constraints| constraints.value) {
        Some(constraints) if constraints.ca => {
            let intermediates = chain.len() - 1;
            if constraints.path_len_constraint.is_some_and(|limit| intermediates > limit as usize) {
                return Err("allows fewer intermediates".into());
            }
        }
        // Before version 3 there were no extensions, so only the CA file can say that it is a CA.
        None if is_root && issuer.version() != X509Version::V3 => {}
        _ => return Err("is not a CA".into()),
    }
    if issuer.key_usage().map_err(unreadable)?.is_some_and(|usage| !usage.value.key_cert_sign()) {
        return Err("lacks the usage keyCertSign".into());
    }
    if let Some(constraints) = issuer.name_constraints().map_err(unreadable)?
        && !chain.iter().all(|certificate| names::are_within(certificate, constraints.value))
    {
        return Err("may not vouch for its names".into());
    }
    Ok(())
}
