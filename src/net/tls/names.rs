//! Matches the names in a certificate as Go does. Unlike on the web, `*.etcd` is a wildcard like any other.

use std::mem::discriminant;
use std::net::IpAddr;

use x509_parser::prelude::{GeneralName, GeneralSubtree, NameConstraints, X509Certificate};

fn alternative_names<'a>(certificate: &'a X509Certificate<'a>) -> &'a [GeneralName<'a>] {
    certificate.subject_alternative_name().ok().flatten().map_or(&[], |names| &names.value.general_names)
}

pub fn dns_names<'a>(certificate: &'a X509Certificate<'a>) -> Vec<&'a str> {
    let dns_name = |name: &GeneralName<'a>| match name {
        GeneralName::DNSName(name) => Some(*name),
        _ => None,
    };
    alternative_names(certificate).iter().filter_map(dns_name).collect()
}

pub fn addresses(certificate: &X509Certificate<'_>) -> Vec<IpAddr> {
    let address = |name: &GeneralName<'_>| {
        let GeneralName::IPAddress(bytes) = *name else { return None };
        let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
        Some(address.ok()?.to_canonical())
    };
    alternative_names(certificate).iter().filter_map(address).collect()
}

/// The common name plays no part.
pub fn is_valid_for(certificate: &X509Certificate<'_>, host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return addresses(certificate).contains(&address.to_canonical());
    }
    let host = host.strip_suffix('.').unwrap_or(host);
    let matches = |pattern: &&str| match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent)),
        None => host.eq_ignore_ascii_case(pattern),
    };
    dns_names(certificate).iter().any(matches)
}

/// A kind of name that cannot be compared here passes no constraint of its kind.
pub fn are_within(certificate: &X509Certificate<'_>, constraints: &NameConstraints<'_>) -> bool {
    alternative_names(certificate).iter().all(|name| {
        let compare_with = |subtrees: &Option<Vec<GeneralSubtree<'_>>>| -> Vec<Option<bool>> {
            let of_its_kind = subtrees.iter().flatten().filter(|subtree| is_same_kind(&subtree.base, name));
            of_its_kind.map(|subtree| is_under(name, &subtree.base)).collect()
        };
        let permitted = compare_with(&constraints.permitted_subtrees);
        let excluded = compare_with(&constraints.excluded_subtrees);
        (permitted.is_empty() || permitted.contains(&Some(true))) && excluded.iter().all(|under| *under == Some(false))
    })
}

fn is_same_kind<'a>(this: &GeneralName<'a>, that: &GeneralName<'a>) -> bool {
    discriminant(this) == discriminant(that)
}

fn is_under(name: &GeneralName<'_>, base: &GeneralName<'_>) -> Option<bool> {
    match (name, base) {
        (GeneralName::DNSName(name), GeneralName::DNSName(base)) => {
            let [name, base] = [name, base].map(|text| text.to_ascii_lowercase());
            let starts_at_label = |rest: &str| rest.is_empty() || rest.ends_with('.') || base.starts_with('.');
            Some(base.is_empty() || name.strip_suffix(&base).is_some_and(starts_at_label))
        }
        // The constraint is a network and then its mask.
        (GeneralName::IPAddress(address), GeneralName::IPAddress(range)) => {
            let (network, mask) = range.split_at(range.len() / 2);
            let mut bytes = address.iter().zip(network).zip(mask);
            Some(address.len() == network.len() && bytes.all(|((own, network), mask)| own & mask == network & mask))
        }
        _ => None,
    }
}
