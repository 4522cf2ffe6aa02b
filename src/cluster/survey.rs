//! Asks the whole roster: this member's list, the lists that its peers report, and the cluster
//! domain's DNS.

use futures_util::future::join_all;

use super::Dialer;
use super::dns::{self, Miss};

use crate::decide::{Answer, Identity, OwnAddress, Peer, share_address};
use crate::settings::{Listed, Settings, url};

/// Far above any etcd cluster. It bounds what a peer's list can make us dial.
const MAX_ROSTER: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Asker {
    /// Changes whenever a waiting peer should look at this member again.
    pub state: String,
    /// Set to learn whether this identity was removed.
    pub identity: Option<Identity>,
}

/// The roster before anyone was asked.
pub fn unasked(settings: &Settings) -> Vec<Peer> {
    let domain = settings.own.cluster_domain.iter().map(|domain| silent(domain, "not asked yet"));
    settings.others().map(|member| silent(&member.name, "not asked yet")).chain(domain).collect()
}

fn silent(name: &str, why: &str) -> Peer {
    Peer { name: name.to_owned(), urls: Vec::new(), answer: Answer::Silent(why.to_owned()) }
}

impl Dialer {
    /// `known` adds members from elsewhere, such as this member's db.
    pub async fn survey(&self, known: Vec<Listed>, asker: &Asker) -> Vec<Peer> {
        let own_urls = url::strings(&self.settings.peer_urls);
        let (from_dns, mut peers) = self.members_in_dns().await;
        let mut named: Vec<_> = self.settings.others().cloned().chain(known).chain(from_dns).collect();
        while !named.is_empty() {
            let mut batch: Vec<(Listed, Vec<String>)> = Vec::new();
            for member in named.drain(..) {
                let urls = url::strings(&member.urls);
                let is_known = (peers.iter().map(|peer| &peer.urls))
                    .chain(batch.iter().map(|(_, urls)| urls))
                    .chain([&own_urls])
                    .any(|known| share_address(known, &urls));
                if member.name != self.settings.name && !is_known && !urls.is_empty() {
                    batch.push((member, urls));
                }
            }
            if peers.len() + batch.len() > MAX_ROSTER {
                peers.push(silent("the-rest", &format!("the roster has more than {MAX_ROSTER} members")));
                break;
            }
            let answers = join_all(batch.iter().map(|(member, _)| self.ask(member, asker))).await;
            for ((member, urls), (answer, members)) in batch.into_iter().zip(answers) {
                named.extend(members);
                // One volume under two addresses is one member.
                match peers.iter_mut().find(|peer| is_same_room(&peer.answer, &answer)) {
                    Some(peer) => peer.urls.extend(urls),
                    None => peers.push(Peer { name: member.name, urls, answer }),
                }
            }
        }
        peers
    }

    /// Members behind the domain's addresses that the list does not name, and the addresses
    /// that lead to no member yet.
    async fn members_in_dns(&self) -> (Vec<Listed>, Vec<Peer>) {
        let settings = &self.settings;
        let Some(domain) = &settings.own.cluster_domain else { return Default::default() };
        let own_url = &settings.peer_urls[0];
        let mut strangers = match dns::lookup(domain).await {
            Ok(addresses) => addresses,
            // DNS knows this member, so it is not merely late.
            Err(Miss::NoSuchName) if dns::lookup(&own_url.host).await.is_ok() => return Default::default(),
            Err(_) => return (Vec::new(), vec![silent(domain, "ETCD_CLUSTER_DOMAIN is not in DNS yet")]),
        };
        let ordinals = (strangers.len() + settings.members.len()).min(MAX_ROSTER);
        let listed = settings.members.iter().flat_map(|member| &member.urls).chain([own_url]);
        for addresses in join_all(listed.map(|url| dns::lookup(&url.host))).await.into_iter().flatten() {
            strangers.retain(|address| !addresses.contains(address));
        }

        let own_set = settings.name.rsplit_once('-').map_or(settings.name.as_str(), |(set, _)| set);
        let set = settings.own.stateful_set.as_deref().unwrap_or(own_set);
        let mut found = Vec::new();
        for name in (0..ordinals).map(|ordinal| format!("{set}-{ordinal}")) {
            if strangers.is_empty() {
                break;
            }
            let url = own_url.with_host(format!("{name}.{domain}"));
            let addresses = dns::lookup(&url.host).await.unwrap_or_default();
            if addresses.iter().any(|address| strangers.contains(address)) {
                strangers.retain(|address| !addresses.contains(address));
                found.push(Listed { name, urls: vec![url] });
            }
        }
        let why = format!("{domain} has this address, and no member's name has it yet");
        (found, strangers.iter().map(|address| silent(&address.to_string(), &why)).collect())
    }

    /// Dials this member's own advertised URL.
    pub async fn own_address(&self, nonce: &str) -> OwnAddress {
        let mut verdict = OwnAddress::Silent;
        for url in &self.settings.peer_urls {
            let Ok(mut port) = self.peer_port(url).await else { continue };
            match self.room_at(&mut port, url, &Asker::default()).await {
                Ok(Some((room, _))) if room.nonce == nonce => verdict = OwnAddress::Mine,
                Ok(_) => return OwnAddress::Other,
                Err(_) => {}
            }
        }
        verdict
    }
}

fn is_same_room(this: &Answer, that: &Answer) -> bool {
    matches!((this, that), (Answer::Waiting(this), Answer::Waiting(that)) if this.nonce == that.nonce && this.name == that.name)
}
