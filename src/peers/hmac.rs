//! Proves that a report comes from a member, where peer TLS does not.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ring::{hmac, pbkdf2};

use crate::config::{Live, Password, Settings};

/// Anyone who reaches the peer port can get a signed report and guess at it, so a guess must cost
/// more than one against etcd's own bcrypt.
const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();

#[derive(Clone)]
pub struct ReportHmac {
    password: Option<Live<Password>>,
    salt: String,
    /// That of the password as it last was. Members whose files differ are silent to each other, which is safe.
    secret: Arc<Mutex<Option<Arc<Secret>>>>,
}

struct Secret {
    password: Password,
    salt: String,
    key: OnceLock<hmac::Key>,
}

impl ReportHmac {
    pub fn new(settings: &Settings) -> Self {
        let salt =
            format!("etcd-init waiting room {}", settings.options.text("initial-cluster-token").unwrap_or_default());
        Self { password: settings.init.root_password.clone(), salt, secret: Arc::default() }
    }

    pub fn has_key(&self) -> bool {
        self.password.is_some()
    }

    fn secret(&self) -> Option<Arc<Secret>> {
        let password = self.password.as_ref()?.get();
        let mut kept = self.secret.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|secret| secret.password != password);
        let new = || Arc::new(Secret { password, salt: self.salt.clone(), key: OnceLock::new() });
        Some(kept.get_or_insert_with(new).clone())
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
        let secret = self.secret()?;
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
