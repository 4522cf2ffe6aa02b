//! What etcd demands of a caller's certificate.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use rustls::Error;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};

use super::chain::{self, Authorities, Usage, refusal};
use super::{bad_file, names, read_file, trusted};
use crate::config::{Settings, Side};
use crate::net::dns;

#[derive(Debug)]
pub struct CallerCheck {
    authorities: Authorities,
    allowed_hostnames: Vec<String>,
    allowed_common_names: Vec<String>,
    revoked_serials: Vec<Vec<u8>>,
}

impl CallerCheck {
    /// `None` where that side asks for no certificate.
    pub fn of(settings: &Settings, side: Side) -> Result<Option<Self>> {
        let options = &settings.options;
        if options.get(&side.option("trusted-ca-file")).is_none() && !options.is_on(&side.option("client-cert-auth")) {
            return Ok(None);
        }
        let prefix = if side == Side::Peer { "peer" } else { "client" };
        Ok(Some(Self {
            authorities: trusted(settings, side)?,
            allowed_hostnames: options.list(&format!("{prefix}-cert-allowed-hostname")),
            allowed_common_names: options.list(&format!("{prefix}-cert-allowed-cn")),
            revoked_serials: revoked_serials(settings, &format!("{prefix}-crl-file"))?,
        }))
    }

    pub fn verify(&self, der: &CertificateDer<'_>, intermediates: &[CertificateDer<'_>]) -> Result<(), Error> {
        self.authorities.verify(der, intermediates, Usage::Client)?;
        let leaf = chain::parse(der)?;
        let common_name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        let is_allowed = |allowed: &[String], fits: &dyn Fn(&str) -> bool| {
            allowed.is_empty() || allowed.iter().any(|name| fits(name))
        };
        if !is_allowed(&self.allowed_common_names, &|name| common_name == Some(name))
            || !is_allowed(&self.allowed_hostnames, &|host| names::is_valid_for(&leaf, host))
        {
            return Err(refusal("has none of the allowed names"));
        }
        for presented in intermediates.iter().chain([der]) {
            let certificate = chain::parse(presented)?;
            if self.revoked_serials.iter().any(|serial| serial == certificate.raw_serial()) {
                return Err(refusal("is revoked"));
            }
        }
        Ok(())
    }
}

/// etcd goes by serial numbers alone, whoever signed the list.
fn revoked_serials(settings: &Settings, option: &str) -> Result<Vec<Vec<u8>>> {
    if settings.options.get(option).is_none() {
        return Ok(Vec::new());
    }
    let stored = read_file(settings, option)?;
    let der = CertificateRevocationListDer::from_pem_slice(&stored).unwrap_or_else(|_| stored.into());
    let Ok((_rest, list)) = x509_parser::parse_x509_crl(&der) else {
        return Err(bad_file(settings, option, "holds no revocation list; give one in DER"));
    };
    Ok(list.iter_revoked_certificates().map(|revoked| revoked.raw_serial().to_vec()).collect())
}

/// A peer's certificate must name the address that it calls from, if it names any.
pub async fn check_peers_address(settings: &Settings, der: &[u8], caller: IpAddr) -> Result<()> {
    let leaf = chain::parse(der)?;
    let caller = caller.to_canonical();
    let addresses = names::addresses(&leaf);
    let hosts = names::dns_names(&leaf);
    // etcd matches a wildcard with every name that the address has, and the C library gives only the first.
    let cannot_tell = hosts.iter().any(|host| host.starts_with("*.")) || (addresses.is_empty() && hosts.is_empty());
    if cannot_tell || addresses.contains(&caller) || settings.options.is_on("peer-skip-client-san-verification") {
        return Ok(());
    }
    let resolved = join_all(hosts.into_iter().map(dns::lookup)).await;
    ensure!(resolved.iter().flatten().any(|found| found.contains(&caller)), "its certificate does not name {caller}");
    Ok(())
}
