//! Finds a way to a member's client port. Advertised client URLs may be shared, loopback or unresolvable, so each answer
//! is checked against the member or cluster that was meant.

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::{Connector, EtcdClient, EtcdError, MemberStatus};
use crate::net::tls::Target;
use crate::net::{NetError, dns};
use crate::protocol::shrink::Departure;
use crate::protocol::url::{Scheme, Url};
use crate::protocol::{ConfirmedMemberList, Identity, LocalMemberList, Member, voters};

/// A voter that has shown a quorum, and the member list as it then stood.
pub struct Voter {
    pub client: EtcdClient,
    pub list: ConfirmedMemberList,
}

/// One particular member, and what it said of itself.
#[derive(Clone)]
pub struct Reached {
    pub client: EtcdClient,
    pub status: MemberStatus,
}

impl Voter {
    pub async fn confirm(client: EtcdClient) -> Result<Self, EtcdError> {
        let list = client.confirmed_members().await?;
        Ok(Self { client, list })
    }
}

impl Connector {
    /// A voter of the cluster that gave this list.
    pub async fn voter_among(&self, list: &LocalMemberList) -> Result<Voter, EtcdError> {
        let urls: Vec<_> = voters(&list.members).flat_map(client_urls).collect();
        self.voter_of(list.cluster_id, &urls).await
    }

    async fn voter_of(&self, cluster_id: u64, urls: &[Url]) -> Result<Voter, EtcdError> {
        let check = |found| (found == cluster_id).then_some(()).ok_or_else(another_cluster);
        self.first_success(urls, async |mut client| {
            self.identity_if_needed(&mut client).await?.map_or(Ok(()), |found| check(found.cluster_id))?;
            let voter = Voter::confirm(client).await?;
            check(voter.list.cluster_id).map(|()| voter)
        })
        .await
    }

    /// With no password there is nothing to keep from a stranger, and the answer itself shows who gave it.
    async fn identity_if_needed(&self, client: &mut EtcdClient) -> Result<Option<Identity>, EtcdError> {
        if self.settings.init.root_password.is_some() { client.identify().await } else { Ok(None) }
    }

    /// For a caller that knows only addresses. Its cluster is the one that most of those lead to.
    pub async fn voter_at(&self, urls: &[Url]) -> Result<Voter, EtcdError> {
        if self.settings.init.root_password.is_none() {
            return self.first_success(urls, Voter::confirm).await;
        }
        let identify = async |url| self.connect(url, Target::Other).await?.identify().await;
        let (found, errors): (Vec<_>, Vec<_>) =
            join_all(urls.iter().map(identify)).await.into_iter().partition(Result::is_ok);
        let clusters: Vec<_> = found.into_iter().flatten().flatten().map(|identity| identity.cluster_id).collect();
        let is_most = |id: &&u64| 2 * clusters.iter().filter(|other| other == id).count() > clusters.len();
        match clusters.iter().find(is_most) {
            Some(cluster_id) => self.voter_of(*cluster_id, urls).await,
            None if clusters.is_empty() => Err(most_telling(errors.into_iter().filter_map(Result::err))),
            None => Err(EtcdError::Unexpected("the members' names lead to different clusters".to_owned())),
        }
    }

    /// For a Job, which knows the members only by `ETCD_CLUSTER_DOMAIN`.
    pub async fn voter_in_domain(&self) -> Result<Voter, EtcdError> {
        let settings = &self.settings;
        let (Some(domain), Some(mut url)) = (&settings.init.cluster_domain, self.local_client_url()) else {
            return Err(EtcdError::unreachable("ETCD_CLUSTER_DOMAIN is not set"));
        };
        let has_tls_file = ["cert-file", "trusted-ca-file"].iter().any(|name| settings.options.get(name).is_some());
        if has_tls_file || settings.options.is_on("auto-tls") {
            url.scheme = Scheme::Https;
        }
        // Certificates name each member, and often not the domain itself.
        let count = dns::lookup(domain).await.map_or(0, |addresses| addresses.len());
        let mut urls = Vec::new();
        if let Some(set) = &settings.init.stateful_set {
            urls.extend((0..count).map(|ordinal| url.with_host(format!("{set}-{ordinal}.{domain}"))));
        }
        urls.push(url.with_host(domain));
        self.voter_at(&urls).await
    }

    pub async fn reach(&self, member: &Member) -> Result<Reached, EtcdError> {
        self.first_success(&client_urls(member), async |mut client| {
            let another_member = || EtcdError::unreachable("its client URL leads to another member");
            let check = |found| (found == member.id).then_some(()).ok_or_else(another_member);
            self.identity_if_needed(&mut client).await?.map_or(Ok(()), |found| check(found.member_id))?;
            let status = client.status().await?;
            check(status.member_id).map(|()| Reached { client, status })
        })
        .await
    }

    /// Removes a member through one of `stayers`, and returns the client of that one. A leader hands over first, or the
    /// cluster would stall for an election.
    pub async fn remove_gently(&self, departure: &Departure, stayers: &[&Member]) -> Result<EtcdClient, EtcdError> {
        let mut stayer = Err(EtcdError::unreachable("no voter would stay"));
        for member in stayers {
            stayer = self.reach(member).await;
            if stayer.is_ok() {
                break;
            }
        }
        let Reached { client, status } = stayer?;
        if status.leader_id == departure.leaver.id {
            self.reach(&departure.leaver).await?.client.move_leader(status.member_id).await?;
        }
        client.change_members(&departure.change).await?;
        Ok(client)
    }

    /// Tries `work` at all of `urls` at once. If it fails everywhere, the error is the most telling one.
    async fn first_success<T>(
        &self,
        urls: &[Url],
        work: impl AsyncFn(EtcdClient) -> Result<T, EtcdError>,
    ) -> Result<T, EtcdError> {
        let attempt = async |url| work(self.connect(url, Target::Other).await?).await;
        let mut attempts: FuturesUnordered<_> = urls.iter().map(attempt).collect();
        let mut errors = Vec::new();
        while let Some(result) = attempts.next().await {
            match result {
                Ok(found) => return Ok(found),
                Err(error) => errors.push(error),
            }
        }
        Err(most_telling(errors.into_iter()))
    }
}

fn another_cluster() -> EtcdError {
    EtcdError::unreachable("its client URL leads to another cluster")
}

/// The text breaks ties, so that a lasting state gives one log line whichever member answers first.
fn most_telling(errors: impl Iterator<Item = EtcdError>) -> EtcdError {
    let error = errors.min_by_key(|error| (vagueness(error), error.to_string()));
    error.unwrap_or_else(|| EtcdError::unreachable("no voter has a client URL"))
}

fn vagueness(error: &EtcdError) -> u8 {
    match error {
        EtcdError::PasswordMissing | EtcdError::PasswordWrong => 0,
        EtcdError::Refused { .. } | EtcdError::Unexpected(_) => 1,
        EtcdError::Net(NetError::Timeout) => 2,
        EtcdError::Net(NetError::Tls(_) | NetError::CertificateRefused(_)) => 3,
        EtcdError::Net(NetError::Unreachable(_)) => 4,
    }
}

/// The member's first client URL, and the same port on its peer host.
fn client_urls(member: &Member) -> Vec<Url> {
    let parse = |urls: &[String]| -> Vec<Url> {
        urls.iter().filter_map(|url| Url::parse(url).ok()).filter(|url| !url.is_socket()).collect()
    };
    let client_urls = parse(&member.client_urls);
    let peer_urls = parse(&member.peer_urls);
    let (Some(first), Some(peer)) = (client_urls.first(), peer_urls.first()) else { return Vec::new() };
    // etcd sorts the URLs, so a shared Service's may come first.
    if let Some(on_peer_host) = client_urls.iter().find(|url| url.host == peer.host) {
        return vec![on_peer_host.clone()];
    }
    if first.dialable().is_loopback() && !peer.is_loopback() {
        return vec![first.with_host(&peer.host)];
    }
    vec![first.dialable(), first.with_host(&peer.host)]
}
