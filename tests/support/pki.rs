//! Certificates made on the spot.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Member;

pub struct Authority {
    pub path: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

/// The default, P-384, would be most of the CPU that a test uses.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

impl Authority {
    pub fn new(directory: &Path, name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, new_key()).unwrap();
        let path = directory.join(format!("{name}.pem"));
        fs::write(&path, issuer.pem()).unwrap();
        Self { path, issuer }
    }

    /// Writes or replaces a certificate and its key.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> (PathBuf, PathBuf) {
        self.issue_for(name, hosts, &[ServerAuth, ClientAuth])
    }

    pub fn issue_for(&self, name: &str, hosts: &[&str], usages: &[ExtendedKeyUsagePurpose]) -> (PathBuf, PathBuf) {
        let mut params = CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = usages.to_vec();
        let key = new_key();
        let write = |extension: &str, pem: String| {
            let [path, partial] =
                [extension, "partial"].map(|extension| self.path.with_file_name(format!("{name}.{extension}")));
            fs::write(&partial, pem).and_then(|()| fs::rename(partial, &path)).unwrap();
            path
        };
        (write("crt", params.signed_by(&key, &self.issuer).unwrap().pem()), write("key", key.serialize_pem()))
    }

    /// Gives one side of a member mutual TLS. `prefix` is `ETCD_` or `ETCD_PEER_`.
    pub fn equip(&self, member: &mut Member, prefix: &str) {
        // etcd matches a peer's certificate against its source address, which here is 127.0.0.1.
        let hosts = [&member.address, "127.0.0.1", &format!("{}.{}", member.name, super::DOMAIN)];
        let (certificate, key) = self.issue(&format!("{prefix}{}", member.name), &hosts);
        member.set(&format!("{prefix}CERT_FILE"), certificate).set(&format!("{prefix}KEY_FILE"), key);
        member.set(&format!("{prefix}TRUSTED_CA_FILE"), &self.path).set(&format!("{prefix}CLIENT_CERT_AUTH"), "true");
    }
}
