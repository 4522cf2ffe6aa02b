//! Finds a way to a member. Advertised client URLs may be shared, loopback or unresolvable, so
//! members are known by their peer URLs.

use etcd_client::StatusResponse;
use futures_util::future::{join_all, select_ok};

use super::tls::Target;
use super::{Api, Asker, Dialer, Failure};
use crate::decide::{Answer, Member, Quorum, View, voters};
use crate::settings::url::Scheme;
use crate::settings::{Listed, Url};

impl Dialer {
    /// The first success of `work` on any way to any of `members`, else the most telling failure.
    async fn on_any<'a, T, F>(
        &self,
        members: impl Iterator<Item = &'a Member>,
        work: impl Fn(Api) -> F,
    ) -> Result<(Api, T), Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.at_any(members.flat_map(client_urls).collect(), work).await
    }

    async fn at_any<T, F>(&self, urls: Vec<Url>, work: impl Fn(Api) -> F) -> Result<(Api, T), Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let failures = std::sync::Mutex::new(Vec::new());
        let attempt = async |url: &Url| {
            let api = self.api(url, Target::Other).await?;
            Ok((api.clone(), work(api).await?))
        };
        let attempts = urls.iter().map(|url| {
            Box::pin(async {
                attempt(url).await.map_err(|failure| failures.lock().map(|mut all| all.push(failure)).is_ok())
            })
        });
        if !urls.is_empty()
            && let Ok((found, _)) = select_ok(attempts).await
        {
            return Ok(found);
        }
        let rank = |failure: &Failure| match failure {
            Failure::Refused(why) => (0, why.clone()),
            Failure::Timeout => (1, String::new()),
            Failure::Unreachable(why) => (2, why.clone()),
        };
        let telling = failures.into_inner().unwrap_or_default().into_iter().min_by_key(rank);
        Err(telling.unwrap_or_else(|| Failure::Unreachable("no voter has a client URL".to_owned())))
    }

    /// A voter of that cluster that has quorum, and the member list as it then stands.
    pub async fn quorum_among(&self, view: &View) -> Result<(Api, Quorum), Failure> {
        self.on_any(voters(&view.members), async |api: Api| match api.quorum().await? {
            quorum if quorum.cluster_id == view.cluster_id => Ok(quorum),
            _ => Err(Failure::Unreachable("its client URL leads to another cluster".to_owned())),
        })
        .await
    }

    pub async fn quorum_at(&self, urls: Vec<Url>) -> Result<(Api, Quorum), Failure> {
        self.at_any(urls, async |api: Api| api.quorum().await).await
    }

    /// For a Job, which knows the members only by `ETCD_CLUSTER_DOMAIN`.
    pub async fn quorum_in_domain(&self) -> Result<(Api, Quorum), Failure> {
        let own = &self.settings.own;
        let (Some(domain), Some(url)) = (&own.cluster_domain, self.own_client_url()) else {
            return Err(Failure::Unreachable("ETCD_CLUSTER_DOMAIN is not set".to_owned()));
        };
        let has_tls = ["cert-file", "trusted-ca-file"].iter().any(|name| self.settings.options.get(name).is_some());
        let url = Url {
            scheme: if has_tls || self.settings.options.is_on("auto-tls") { Scheme::Https } else { url.scheme },
            ..url
        };
        // Certificates name each member, and often not the domain itself.
        let count = super::dns::lookup(domain).await.map_or(0, |addresses| addresses.len());
        let members =
            own.stateful_set.iter().flat_map(|set| (0..count).map(move |ordinal| format!("{set}-{ordinal}.{domain}")));
        self.quorum_at(members.chain([domain.clone()]).map(|host| url.with_host(host)).collect()).await
    }

    /// A connection to that very member.
    pub async fn status_of(&self, member: &Member) -> Result<(Api, StatusResponse), Failure> {
        self.on_any([member].into_iter(), async |api: Api| match api.status().await? {
            status if status.header().is_some_and(|header| header.member_id() == member.id) => Ok(status),
            _ => Err(Failure::Unreachable("its client URL leads to another member".to_owned())),
        })
        .await
    }

    pub async fn view_of(&self, member: &Member, cluster_id: u64) -> Option<View> {
        match self.ask(&Listed::from(member), &Asker::default()).await {
            (Answer::Running(view), _) if view.cluster_id == cluster_id => Some(view),
            _ => None,
        }
    }

    /// The ids of the members whose etcd answers on either port. A Job has no peer certificate.
    pub async fn answering(&self, members: &[Member], cluster_id: u64) -> Vec<u64> {
        let answers = async |member: &Member| {
            (self.view_of(member, cluster_id).await.is_some() || self.status_of(member).await.is_ok())
                .then_some(member.id)
        };
        join_all(members.iter().map(answers)).await.into_iter().flatten().collect()
    }
}

/// Its first client URL, and the same port on its peer host.
fn client_urls(member: &Member) -> Vec<Url> {
    let parsed = |urls: &[String]| {
        urls.iter().filter_map(|url| Url::parse(url).ok()).filter(|url| !url.is_socket()).collect::<Vec<_>>()
    };
    let (clients, peers) = (parsed(&member.client_urls), parsed(&member.peer_urls));
    let (Some(first), Some(peer)) = (clients.first(), peers.first()) else { return Vec::new() };
    // etcd sorts the URLs, so a shared Service's may come first.
    if let Some(own) = clients.iter().find(|url| url.host == peer.host) {
        return vec![own.clone()];
    }
    let is_local = first.dialable().is_loopback() && !peer.is_loopback();
    [(!is_local).then(|| first.dialable()), Some(first.with_host(&peer.host))].into_iter().flatten().collect()
}
