//! The signatures that Go makes and takes. ring has the common ones, and RustCrypto the other pairs of curve and hash.

use std::sync::Arc;

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::pkcs8::DecodePrivateKey;
use ring::digest;
use ring::signature::{self as ring_signature, UnparsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer, alg_id};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{Error, SignatureScheme};
use x509_parser::oid_registry as oid;
use x509_parser::prelude::{AlgorithmIdentifier, SubjectPublicKeyInfo};
use x509_parser::signature_algorithm::SignatureAlgorithm;

use self::Hash::{Sha256, Sha384, Sha512};

/// Go refuses SHA-1 and anything weaker.
#[derive(Clone, Copy, Debug)]
pub enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Copy, Debug)]
pub enum Algorithm {
    Ecdsa(Hash),
    Ed25519,
    RsaPss(Hash),
    RsaPkcs1(Hash),
}

/// What a handshake may be signed with, the preferred first.
pub const SCHEMES: [(SignatureScheme, Algorithm); 10] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, Algorithm::Ecdsa(Sha256)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, Algorithm::Ecdsa(Sha384)),
    (SignatureScheme::ECDSA_NISTP521_SHA512, Algorithm::Ecdsa(Sha512)),
    (SignatureScheme::ED25519, Algorithm::Ed25519),
    (SignatureScheme::RSA_PSS_SHA256, Algorithm::RsaPss(Sha256)),
    (SignatureScheme::RSA_PSS_SHA384, Algorithm::RsaPss(Sha384)),
    (SignatureScheme::RSA_PSS_SHA512, Algorithm::RsaPss(Sha512)),
    (SignatureScheme::RSA_PKCS1_SHA256, Algorithm::RsaPkcs1(Sha256)),
    (SignatureScheme::RSA_PKCS1_SHA384, Algorithm::RsaPkcs1(Sha384)),
    (SignatureScheme::RSA_PKCS1_SHA512, Algorithm::RsaPkcs1(Sha512)),
];

impl Algorithm {
    /// `None` for one that Go does not take on a certificate.
    pub fn named_by(identifier: &AlgorithmIdentifier<'_>) -> Option<Self> {
        if let Ok(SignatureAlgorithm::RSASSA_PSS(parameters)) = SignatureAlgorithm::try_from(identifier) {
            let hashes = [
                (oid::OID_NIST_HASH_SHA256, Sha256),
                (oid::OID_NIST_HASH_SHA384, Sha384),
                (oid::OID_NIST_HASH_SHA512, Sha512),
            ];
            let (_, hash) = hashes.into_iter().find(|(id, _)| id == parameters.hash_algorithm_oid())?;
            return Some(Self::RsaPss(hash));
        }
        let algorithms = [
            (oid::OID_SIG_ECDSA_WITH_SHA256, Self::Ecdsa(Sha256)),
            (oid::OID_SIG_ECDSA_WITH_SHA384, Self::Ecdsa(Sha384)),
            (oid::OID_SIG_ECDSA_WITH_SHA512, Self::Ecdsa(Sha512)),
            (oid::OID_SIG_ED25519, Self::Ed25519),
            (oid::OID_PKCS1_SHA256WITHRSA, Self::RsaPkcs1(Sha256)),
            (oid::OID_PKCS1_SHA384WITHRSA, Self::RsaPkcs1(Sha384)),
            (oid::OID_PKCS1_SHA512WITHRSA, Self::RsaPkcs1(Sha512)),
        ];
        algorithms.into_iter().find(|(id, _)| *id == identifier.algorithm).map(|(_, algorithm)| algorithm)
    }

    pub fn verifies(self, key: &SubjectPublicKeyInfo<'_>, message: &[u8], signature: &[u8]) -> bool {
        let is_rsa = key.algorithm.algorithm == oid::OID_PKCS1_RSAENCRYPTION;
        let curve = key.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
        let is_p256 = curve == Some(oid::OID_EC_P256);
        let is_p384 = curve == Some(oid::OID_NIST_EC_P384);
        let public_key = key.subject_public_key.data.as_ref();
        let algorithm: &'static dyn VerificationAlgorithm = match self {
            Self::Ecdsa(Sha256) if is_p256 => &ring_signature::ECDSA_P256_SHA256_ASN1,
            Self::Ecdsa(Sha384) if is_p256 => &ring_signature::ECDSA_P256_SHA384_ASN1,
            Self::Ecdsa(Sha256) if is_p384 => &ring_signature::ECDSA_P384_SHA256_ASN1,
            Self::Ecdsa(Sha384) if is_p384 => &ring_signature::ECDSA_P384_SHA384_ASN1,
            Self::Ecdsa(hash) => {
                let hashed = hash.widened(message);
                return curve.is_some_and(|curve| verify_ecdsa(&curve, public_key, &hashed, signature).is_ok());
            }
            Self::Ed25519 if key.algorithm.algorithm == oid::OID_SIG_ED25519 => &ring_signature::ED25519,
            Self::RsaPss(Sha256) if is_rsa => &ring_signature::RSA_PSS_2048_8192_SHA256,
            Self::RsaPss(Sha384) if is_rsa => &ring_signature::RSA_PSS_2048_8192_SHA384,
            Self::RsaPss(Sha512) if is_rsa => &ring_signature::RSA_PSS_2048_8192_SHA512,
            // Go still takes a CA key of 1024 bits.
            Self::RsaPkcs1(Sha256) if is_rsa => &ring_signature::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
            Self::RsaPkcs1(Sha384) if is_rsa => &ring_signature::RSA_PKCS1_2048_8192_SHA384,
            Self::RsaPkcs1(Sha512) if is_rsa => &ring_signature::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
            _ => return false,
        };
        UnparsedPublicKey::new(algorithm, public_key).verify(message, signature).is_ok()
    }
}

impl Hash {
    /// The hash as a number of 512 bits. ECDSA on P-521 reads it as a number, and RustCrypto refuses a short one.
    fn widened(self, message: &[u8]) -> Vec<u8> {
        let algorithm = match self {
            Sha256 => &digest::SHA256,
            Sha384 => &digest::SHA384,
            Sha512 => &digest::SHA512,
        };
        let mut number = vec![0; digest::SHA512_OUTPUT_LEN - algorithm.output_len()];
        number.extend(digest::digest(algorithm, message).as_ref());
        number
    }
}

/// For P-521, and for SHA-512 on the other curves.
fn verify_ecdsa(curve: &oid::Oid<'_>, key: &[u8], hashed: &[u8], signature: &[u8]) -> Result<(), p521::ecdsa::Error> {
    macro_rules! on {
        ($curve:ident) => {
            $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?
                .verify_prehash(hashed, &$curve::ecdsa::Signature::from_der(signature)?)
        };
    }
    match curve {
        curve if *curve == oid::OID_EC_P256 => on!(p256),
        curve if *curve == oid::OID_NIST_EC_P384 => on!(p384),
        curve if *curve == oid::OID_NIST_EC_P521 => on!(p521),
        _ => Err(p521::ecdsa::Error::new()),
    }
}

pub fn signing_key(key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
    let on_p521 = match &key {
        PrivateKeyDer::Pkcs8(key) => p521::SecretKey::from_pkcs8_der(key.secret_pkcs8_der()).ok(),
        PrivateKeyDer::Sec1(key) => p521::SecretKey::from_sec1_der(key.secret_sec1_der()).ok(),
        _ => None,
    };
    match on_p521 {
        Some(secret) => Ok(Arc::new(P521Key(secret.into()))),
        None => super::provider().key_provider.load_private_key(key),
    }
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> rustls::SignatureAlgorithm {
        rustls::SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: p521::ecdsa::Signature =
            self.0.try_sign(message).map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}
