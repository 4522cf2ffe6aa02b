//! Asks one peer port who is there: a waiting room, an etcd, or nothing that counts.

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::future::{join_all, select_ok};
use http::StatusCode;

use super::vitals::Scope;
use super::{Announcement, Asker, Peers, wire};
use crate::config::Side;
use crate::etcd::{EtcdError, peer_port};
use crate::net::tls::{self, Target};
use crate::net::{HttpConnection, NetError};
use crate::protocol::roster::{Dialled, ListedMember};
use crate::protocol::turn::VoterState;
use crate::protocol::url::Url;
use crate::protocol::{Answer, LocalMemberList, Member, Peer, Version};
use crate::util::crypto::random_id;

const WRONG_ANSWERER: &str = "DNS may be stale, or the member list wrong";

pub(super) struct Heard {
    pub answer: Answer,
    /// The members that the answer names.
    pub names: Vec<ListedMember>,
}

impl Heard {
    fn silence(why: String) -> Self {
        Self { answer: Answer::Silent(why), names: Vec::new() }
    }
}

impl Peers {
    /// The member list of that member's etcd, if it answers as part of that cluster.
    pub async fn member_list_of(&self, member: &Member, cluster_id: u64) -> Option<LocalMemberList> {
        match self.ask(&ListedMember::from(member), &Asker::default()).await.answer {
            Answer::Running(list) if list.cluster_id == cluster_id => Some(list),
            _ => None,
        }
    }

    /// How that voter answers a new connection, which has this member's certificates as they are now.
    pub async fn state_of(&self, voter: &Member, cluster_id: u64) -> VoterState {
        let ask = async |url: &Url| match async { peer_port::member_list(&mut self.connect(url).await?).await }.await {
            Ok(list) if list.cluster_id == cluster_id => VoterState::Serves,
            Err(EtcdError::Net(NetError::CertificateRefused(_))) => VoterState::RefusesCertificate,
            Err(EtcdError::Net(NetError::Tls(_))) => VoterState::Untrusted,
            _ => VoterState::Down,
        };
        let states = join_all(ListedMember::from(voter).urls.iter().map(ask)).await;
        let state = states.into_iter().find(|state| *state != VoterState::Down).unwrap_or(VoterState::Down);
        let is_starting =
            async || self.vitals_of(voter, cluster_id, Scope::Etcd).await.is_some_and(|it| it.is_starting);
        if state == VoterState::Serves && is_starting().await { VoterState::Starting } else { state }
    }

    /// The version of that member's etcd, if one answers.
    pub async fn etcd_version_of(&self, member: &ListedMember) -> Option<Version> {
        let attempt = async |url: &Url| anyhow::Ok(peer_port::server_version(&mut self.connect(url).await?).await?);
        join_all(member.urls.iter().map(attempt)).await.into_iter().flatten().next()
    }

    pub async fn ask_alone(&self, member: &ListedMember) -> Peer {
        Peer::asked_alone(member, self.ask(member, &Asker::default()).await.answer)
    }

    /// Takes the first answer from any of the member's URLs.
    pub(super) async fn ask(&self, member: &ListedMember, asker: &Asker) -> Heard {
        if member.urls.is_empty() {
            return Heard::silence("it has no usable peer URL".to_owned());
        }
        let attempt = async |url: &Url| {
            self.ask_at(Dialled { name: &member.name, url }, asker).await.map_err(|error| format!("{url}: {error}"))
        };
        match select_ok(member.urls.iter().map(|url| Box::pin(attempt(url)))).await {
            Ok((heard, _other_attempts)) => heard,
            Err(why) => Heard::silence(why),
        }
    }

    pub(super) async fn connect(&self, url: &Url) -> Result<HttpConnection, NetError> {
        HttpConnection::open(url, &self.settings, Side::Peer, Target::Other).await
    }

    async fn ask_at(&self, dialled: Dialled<'_>, asker: &Asker) -> Result<Heard> {
        let mut port = self.connect(dialled.url).await?;
        if let Some(Announcement { report, members }) = self.announcement_at(&mut port, dialled.url, asker).await? {
            if !dialled.accepts_report(&report) {
                let urls = report.peer_urls.join(",");
                bail!("{} answers there, whose peer URL is {urls}; {WRONG_ANSWERER}", report.name);
            }
            return Ok(Heard { answer: Answer::Waiting(Box::new(report)), names: members });
        }

        let mut list = peer_port::member_list(&mut port).await?;
        let configured: Vec<_> = self.settings.members.iter().flat_map(ListedMember::url_strings).collect();
        if !dialled.accepts_list(&list, &configured) {
            let urls: Vec<_> = list.members.iter().flat_map(|member| member.peer_urls.clone()).collect();
            let urls = urls.join(",");
            bail!("cluster {:x} answers there, whose peer URLs are {urls}; {WRONG_ANSWERER}", list.cluster_id);
        }
        if let Some(identity) = asker.identity.filter(|identity| identity.cluster_id == list.cluster_id) {
            list.has_removed_asker = peer_port::has_removed(&mut port, identity).await;
        }
        let names = list.members.iter().map(ListedMember::from).collect();
        Ok(Heard { answer: Answer::Running(list), names })
    }

    /// `None` where etcd has the port.
    pub(super) async fn announcement_at(
        &self,
        port: &mut HttpConnection,
        url: &Url,
        asker: &Asker,
    ) -> Result<Option<Announcement>> {
        let question = wire::Question { dialled: url.to_string(), challenge: random_id() };
        let tls_proves_peer = url.is_tls() && tls::verifies(&self.settings, Side::Peer);
        let needs_hmac = self.hmac.has_key() && !tls_proves_peer;
        let headers = [
            (wire::CHALLENGE_HEADER, question.challenge.as_str()),
            (wire::DIALLED_HEADER, &question.dialled),
            (wire::ASKER_STATE_HEADER, &asker.state),
            (wire::WANT_HMAC_HEADER, if needs_hmac { "yes" } else { "" }),
        ];
        let reply = port.get(wire::ROUTE, &headers).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        peer_port::expect_ok(&reply)?;
        let answer = wire::Answer::parse(&reply.body).map_err(|why| anyhow!(why))?;
        ensure!(answer.is_reply_to(&question), "it repeats an old answer");
        ensure!(
            !needs_hmac || self.hmac.verify(&reply.body, reply.header(wire::HMAC_HEADER).unwrap_or_default()).await,
            "it has a different ETCD_ROOT_PASSWORD or ETCD_INITIAL_CLUSTER_TOKEN"
        );
        Ok(Some(answer.into_announcement()))
    }
}
