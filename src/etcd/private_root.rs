//! A certificate that lives as long as one run of etcd, and makes the init root there, whatever password the data has.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use rcgen::{CertificateParams, DnType, KeyPair};

use super::{Connector, EtcdClient, EtcdError};
use crate::config::{Options, Settings};
use crate::net::tls::Target;
use crate::protocol::url::{Scheme, Url};
use crate::protocol::users::ROOT;
use crate::util::durable;

/// These would admit someone else, or refuse that certificate.
const OTHER_TLS_OPTIONS: [&str; 5] =
    ["auto-tls", "client-cert-file", "client-key-file", "client-crl-file", "client-cert-allowed-hostname"];

const FILES: [&str; 3] = ["cert-file", "trusted-ca-file", "key-file"];

#[derive(Clone)]
pub struct PrivateRoot {
    connector: Connector,
    directory: PathBuf,
}

impl PrivateRoot {
    /// In etcd's working directory.
    pub const SOCKET: &str = "root:0";

    /// Makes it the only certificate of etcd's client side. `options` must have no public client listener.
    pub fn grant(options: &mut Options, settings: &Settings, directory: &Path) -> Result<Self> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::new(["localhost".to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, ROOT);
        let certificate = params.self_signed(&key)?.pem();
        for (option, pem) in FILES.into_iter().zip([&certificate, &certificate, &key.serialize_pem()]) {
            let path = directory.join(option);
            durable::write_unsynced(&path, pem.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
            options.set(option, path.to_string_lossy());
        }
        OTHER_TLS_OPTIONS.iter().for_each(|option| options.remove(option));
        options.set("client-cert-auth", true);
        options.set("enable-grpc-gateway", false);
        let settings = Settings { options: options.clone(), ..settings.clone() };
        Ok(Self { connector: Connector::new(Arc::new(settings)).without_password(), directory: directory.to_owned() })
    }

    pub async fn connect(&self) -> Result<EtcdClient, EtcdError> {
        let url = Url::socket(Scheme::Unixs, self.directory.join(Self::SOCKET).display());
        self.connector.connect(&url, Target::Own).await
    }

    /// Files that a kill leaves are of no use, as no later etcd trusts them.
    pub fn remove_files(&self) {
        FILES.iter().for_each(|name| drop(durable::remove(&self.directory.join(name))));
    }
}
