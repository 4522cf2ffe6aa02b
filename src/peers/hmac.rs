//! Proves that a report comes from a member, where peer TLS does not.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use ring::{hmac, pbkdf2};

use crate::config::{Password, Settings};

/// Anyone who reaches the peer port can get a signed report and guess at it, so a guess must cost
/// more than one against etcd's own bcrypt.
const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();

#[derive(Clone)]
pub struct ReportHmac(Option<Arc<Secret>>);

struct Secret {
    password: Password,
    salt: String,
    key: OnceLock<hmac::Key>,
}

impl ReportHmac {
    pub fn new(settings: &Settings) -> Self {
        let salt =
            format!("etcd-init waiting room {}", settings.options.text("initial-cluster-token").unwrap_or_default());
        let secret = |password| Arc::new(Secret { password, salt, key: OnceLock::new() });
        Self(settings.init.root_password.clone().map(secret))
    }

    pub fn has_key(&self) -> bool {
        self.0.is_some()
    }

    pub async fn sign(&self, body: &[u8]) -> Option<String> {
        Some(hex::encode(hmac::sign(&self.key().await?, body)))
    }

    pub async fn verify(&self, body: &[u8], signature: &str) -> bool {
        let Some(key) = self.key().await else { return false };
        let Ok(signature) = hex::decode(signature) else { return false };
        hmac::verify(&key, body, &signature).is_ok()
    }

    /// The key is derived on first use, which an ordinary restart never reaches.
    async fn key(&self) -> Option<hmac::Key> {
        let secret = self.0.clone()?;
        if let Some(key) = secret.key.get() {
            return Some(key.clone());
        }
        tokio::task::spawn_blocking(move || secret.key.get_or_init(|| secret.derive()).clone()).await.ok()
    }
}

impl Secret {
    fn derive(&self) -> hmac::Key {
        let mut key = [0; 32];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            ROUNDS,
            self.salt.as_bytes(),
            self.password.expose().as_bytes(),
            &mut key,
        );
        hmac::Key::new(hmac::HMAC_SHA256, &key)
    }
}
