//! The one source of ciphers and random bytes.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but etcd does not require it and aws-lc is far larger"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// For libraries that take the process's default.
pub fn install() {
    let _already_installed = Arc::unwrap_or_clone(provider()).install_default();
}

/// 128 random bits in hex.
pub fn random_id() -> String {
    let bytes: [u8; 16] =
        ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the kernel gives random bytes").expose();
    hex::encode(bytes)
}
