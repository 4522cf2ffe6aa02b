//! Finds the members behind `ETCD_CLUSTER_DOMAIN`, a headless Service, that the member list does not name.

use futures_util::future::join_all;

use crate::config::Settings;
use crate::net::dns;
use crate::protocol::Peer;
use crate::protocol::roster::{ListedMember, MAX_ROSTER, addresses_in_domain};

#[derive(Default)]
pub(super) struct DomainMembers {
    pub named: Vec<ListedMember>,
    /// Stand for the addresses that lead to no member's name yet, or for the whole domain while DNS is late.
    pub unnamed: Vec<Peer>,
}

pub(super) async fn unlisted_members(settings: &Settings) -> DomainMembers {
    let Some(domain) = &settings.init.cluster_domain else { return DomainMembers::default() };
    let own_url = &settings.peer_urls[0];
    let (in_domain, own_addresses) = tokio::join!(dns::lookup(domain), dns::lookup(&own_url.host));
    let Some(mut unexplained) = addresses_in_domain(in_domain, settings.others().next().is_some()) else {
        let unnamed =
            vec![Peer::unreachable(domain, "ETCD_CLUSTER_DOMAIN is not in DNS yet; a lone member needs none")];
        return DomainMembers { named: Vec::new(), unnamed };
    };
    if unexplained.is_empty() {
        return DomainMembers::default();
    }
    let ordinals = (unexplained.len() + settings.members.len()).min(MAX_ROSTER);
    let listed_urls = settings.members.iter().flat_map(|member| &member.urls);
    let listed_addresses = join_all(listed_urls.map(|url| dns::lookup(&url.host))).await;
    for addresses in listed_addresses.into_iter().chain([own_addresses]).flatten() {
        unexplained.retain(|address| !addresses.contains(address));
    }

    // A StatefulSet's pods are `<set>-<ordinal>.<domain>`, and DNS cannot list names, so each is tried.
    let own_set = settings.name.rsplit_once('-').map_or(settings.name.as_str(), |(set, _ordinal)| set);
    let set = settings.init.stateful_set.as_deref().unwrap_or(own_set);
    let mut named = Vec::new();
    for name in (0..ordinals).map(|ordinal| format!("{set}-{ordinal}")) {
        if unexplained.is_empty() {
            break;
        }
        let url = own_url.with_host(format!("{name}.{domain}"));
        let addresses = dns::lookup(&url.host).await.unwrap_or_default();
        if addresses.iter().any(|address| unexplained.contains(address)) {
            unexplained.retain(|address| !addresses.contains(address));
            named.push(ListedMember { name, urls: vec![url] });
        }
    }
    let why = format!("{domain} has this address, and no member's name has it yet");
    let unnamed = unexplained.iter().map(|address| Peer::unreachable(&address.to_string(), &why)).collect();
    DomainMembers { named, unnamed }
}
