//! The roster: every member that must answer before a cluster is founded, or given up.

use std::net::IpAddr;

use super::url::{self, Url, share_address};
use super::{Answer, LocalMemberList, Member, Peer, PeerReport};

/// Far above any etcd cluster. It bounds what a peer's list can make this member dial.
pub const MAX_ROSTER: usize = 64;

/// A member as a list names it, before it has been asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedMember {
    pub name: String,
    pub urls: Vec<Url>,
}

/// Grows as its members answer, until nobody names anyone new.
pub struct Roster {
    own_name: String,
    own_urls: Vec<String>,
    /// Of the members that the roster began with.
    listed_urls: Vec<String>,
    unasked: Vec<ListedMember>,
    peers: Vec<Peer>,
}

/// Why a name has no address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupFailure {
    NoSuchName,
    NoAnswer,
}

impl ListedMember {
    /// From what a peer reports. A URL that cannot be dialled is left out.
    pub fn new(name: &str, urls: &[String]) -> Self {
        let urls = urls.iter().filter_map(|url| Url::parse(url).ok()).filter(|url| !url.is_socket());
        Self { name: name.to_owned(), urls: urls.collect() }
    }

    pub fn url_strings(&self) -> Vec<String> {
        url::strings(&self.urls)
    }
}

impl From<&Member> for ListedMember {
    fn from(member: &Member) -> Self {
        let name = if member.name.is_empty() { format!("{:x}", member.id) } else { member.name.clone() };
        Self::new(&name, &member.peer_urls)
    }
}

impl Peer {
    /// Stands in the roster for a member that cannot be asked, so that the others wait for it.
    pub fn unreachable(name: &str, why: &str) -> Self {
        let answer = Answer::Silent(why.to_owned());
        Self { name: name.to_owned(), urls: Vec::new(), is_listed: false, answer, names: Vec::new() }
    }

    /// A member that was asked apart from the roster.
    pub fn asked_alone(member: &ListedMember, answer: Answer) -> Self {
        Self { name: member.name.clone(), urls: member.url_strings(), is_listed: false, answer, names: Vec::new() }
    }
}

impl Roster {
    /// `named` are the members in this member's settings, in its data and in DNS. `unreachable` stand for those that DNS
    /// hints at and does not name yet.
    pub fn new(own_name: &str, own_urls: Vec<String>, named: Vec<ListedMember>, unreachable: Vec<Peer>) -> Self {
        let listed_urls = named.iter().flat_map(ListedMember::url_strings).collect();
        Self { own_name: own_name.to_owned(), own_urls, listed_urls, unasked: named, peers: unreachable }
    }

    /// The members to ask now, all at once. There are none when the roster is complete.
    pub fn next_to_ask(&mut self) -> Vec<ListedMember> {
        let mut known_urls = self.own_urls.clone();
        known_urls.extend(self.peers.iter().flat_map(|peer| peer.urls.clone()));
        let mut batch = Vec::new();
        for member in self.unasked.drain(..) {
            let urls = member.url_strings();
            if member.name != self.own_name && !urls.is_empty() && !share_address(&known_urls, &urls) {
                known_urls.extend(urls);
                batch.push(member);
            }
        }
        if self.peers.len() + batch.len() > MAX_ROSTER {
            self.peers.push(Peer::unreachable("the-rest", &format!("the roster has more than {MAX_ROSTER} members")));
            return Vec::new();
        }
        batch
    }

    /// Takes a member's answer, and the members that it names.
    ///
    /// Hazard: lists differ while a cluster grows or shrinks. A member with a short list would found, or fence, without
    /// one that holds data.
    /// Rule: whoever a member of the roster names is in the roster.
    /// Enough: members that are linked by any chain of lists then wait for one another. Those that are not cannot know
    /// of each other, which is the limit that the second invariant states.
    pub fn record(&mut self, member: ListedMember, answer: Answer, names: Vec<ListedMember>) {
        self.unasked.extend(rule!(the_lists_of_peers_widen_the_roster, names.clone(), without: Vec::new()));
        let urls = member.url_strings();
        let is_listed = share_address(&self.listed_urls, &urls);
        // One init under two addresses is one member.
        match self.peers.iter_mut().find(|peer| is_same_init(&peer.answer, &answer)) {
            Some(peer) => peer.urls.extend(urls),
            None => self.peers.push(Peer { name: member.name, urls, is_listed, answer, names }),
        }
    }

    pub fn into_peers(self) -> Vec<Peer> {
        self.peers
    }
}

fn is_same_init(this: &Answer, that: &Answer) -> bool {
    this.report().zip(that.report()).is_some_and(|(this, that)| this.nonce == that.nonce && this.name == that.name)
}

/// The addresses that `ETCD_CLUSTER_DOMAIN` adds to the roster, or `None` while the domain counts as a silent member.
///
/// Hazard: DNS is late, and members that know each other only by the domain each found a cluster. That this member's own
/// name resolves shows nothing, as the kubelet writes it to the hosts file.
/// Rule: a missing domain is silence, unless the member list names a peer.
/// Enough: that peer is then awaited, and its name comes from the same DNS as the domain.
pub fn addresses_in_domain(domain: Result<Vec<IpAddr>, LookupFailure>, lists_a_peer: bool) -> Option<Vec<IpAddr>> {
    let can_do_without = rule!(a_late_domain_is_silence, lists_a_peer, without: true);
    match domain {
        Ok(addresses) => Some(addresses),
        Err(LookupFailure::NoSuchName) if can_do_without => Some(Vec::new()),
        Err(_) => None,
    }
}

/// One attempt to reach a listed member.
#[derive(Clone, Copy)]
pub struct Dialled<'a> {
    pub name: &'a str,
    pub url: &'a Url,
}

impl Dialled<'_> {
    /// Whether this report comes from the member that was dialled. Any other counts as silence.
    ///
    /// Hazard: a member advertises `https` and listens for `http`. It is reached by its peers' lists, and then added, or
    /// founds, at a URL that nobody can dial.
    /// Rule: only the URLs that it advertises with the dialled scheme count.
    /// Enough: a port speaks one scheme, so an answer disproves the other.
    pub fn accepts_report(self, report: &PeerReport) -> bool {
        let has_dialled_scheme = |url: &&String| {
            let is_same = Url::parse(url).is_ok_and(|url| url.scheme == self.url.scheme);
            rule!(an_answer_proves_only_the_dialled_scheme, is_same, without: true)
        };
        let peer_urls: Vec<_> = report.peer_urls.iter().filter(has_dialled_scheme).cloned().collect();
        self.leads_to(&report.name, &peer_urls)
    }

    /// Whether this list has the member that was dialled, or any at one of the `configured` peer URLs.
    pub fn accepts_list(self, list: &LocalMemberList, configured: &[String]) -> bool {
        list.members.iter().any(|member| self.leads_to(&member.name, &member.peer_urls) || member.is_at(configured))
    }

    /// Hazard: stale DNS leads to a namesake in another cluster, which this member would join or found with.
    /// Rule: the one that answers must advertise the dialled host and port. A name alone counts only where hosts cannot
    /// be compared: one is an address, or the short form of the other.
    /// Enough: a namesake advertises a host in its own domain.
    fn leads_to(self, name: &str, peer_urls: &[String]) -> bool {
        let is_literal = |url: &Url| url.ip().is_some() || url.is_loopback();
        let with_final_dot = |url: &Url| url.host.trim_end_matches('.').to_ascii_lowercase() + ".";
        let dialled_host = with_final_dot(self.url);
        let advertised = peer_urls.iter().filter_map(|url| Url::parse(url).ok());
        advertised.filter(|url| url.port == self.url.port).any(|url| {
            let host = with_final_dot(&url);
            let is_short_form = host.starts_with(&dialled_host) || dialled_host.starts_with(&host);
            let may_be_same_host = is_short_form || is_literal(self.url) || is_literal(&url);
            host == dialled_host
                || (name == self.name && rule!(a_namesake_is_no_answer, may_be_same_host, without: true))
        })
    }
}
