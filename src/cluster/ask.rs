//! Asks one peer port who is there: a waiting room, an etcd, or nothing that counts.

use futures_util::future::select_ok;
use http::StatusCode;

use super::http::{Http, Reply};
use super::room::wire;
use super::tls;
use super::{Asker, Dialer, Failure};
use crate::crypto::random_id;
use crate::decide::{Answer, Identity, Member, Room, View, share_address};
use crate::settings::{Listed, Side, Url, url};
use crate::volume::StoredMember;

const CLUSTER_ID: &str = "x-etcd-cluster-id";

impl Dialer {
    /// The answer, and the members that it names.
    pub async fn ask(&self, peer: &Listed, asker: &Asker) -> (Answer, Vec<Listed>) {
        if peer.urls.is_empty() {
            return (Answer::Silent("it has no usable peer URL".to_owned()), Vec::new());
        }
        let attempts = peer.urls.iter().map(|url| {
            Box::pin(
                async move { self.ask_at(url, &peer.name, asker).await.map_err(|failure| format!("{url}: {failure}")) },
            )
        });
        select_ok(attempts).await.map_or_else(|why| (Answer::Silent(why), Vec::new()), |(answer, _)| answer)
    }

    async fn ask_at(&self, url: &Url, name: &str, asker: &Asker) -> Result<(Answer, Vec<Listed>), Failure> {
        let mut port = self.peer_port(url).await?;
        if let Some((room, members)) = self.room_at(&mut port, url, asker).await? {
            if !leads_to(url, name, &room.name, &room.peer_urls) {
                return Err(stray(format!(
                    "{} answers there, whose peer URL is {}",
                    room.name,
                    room.peer_urls.join(",")
                )));
            }
            return Ok((Answer::Waiting(Box::new(room)), members));
        }
        let mut view = view_in(&port.get("/members", &[]).await?)?;
        let listed: Vec<_> = self.settings.members.iter().flat_map(|member| url::strings(&member.urls)).collect();
        let is_ours = |member: &Member| {
            leads_to(url, name, &member.name, &member.peer_urls) || share_address(&member.peer_urls, &listed)
        };
        if !view.members.iter().any(is_ours) {
            let urls: Vec<_> = view.members.iter().flat_map(|member| member.peer_urls.clone()).collect();
            return Err(stray(format!(
                "cluster {:x} answers there, whose peer URLs are {}",
                view.cluster_id,
                urls.join(",")
            )));
        }
        if let Some(identity) = asker.identity.filter(|identity| identity.cluster_id == view.cluster_id) {
            view.removed_asker = refuses_as_removed(&mut port, identity).await;
        }
        let members = view.members.iter().map(Listed::from).collect();
        Ok((Answer::Running(view), members))
    }

    /// `None` where etcd has the port.
    pub(super) async fn room_at(
        &self,
        port: &mut Http,
        url: &Url,
        asker: &Asker,
    ) -> Result<Option<(Room, Vec<Listed>)>, Failure> {
        let (challenge, dialled) = (random_id(), url.to_string());
        let needs_seal = self.seal.exists() && !(url.is_tls() && tls::verifies(&self.settings, Side::Peer));
        let headers = [
            (wire::CHALLENGE, challenge.as_str()),
            (wire::DIALLED, &dialled),
            (wire::ASKER_STATE, &asker.state),
            (wire::WANT_SEAL, if needs_seal { "yes" } else { "" }),
        ];
        let reply = port.get(wire::ROUTE, &headers).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let answer = wire::Answer::parse(&expect_ok(&reply)?.body).map_err(Failure::Refused)?;
        if answer.challenge != challenge || answer.dialled != dialled {
            return Err(Failure::Refused("it repeats an old answer".to_owned()));
        }
        if needs_seal && !self.seal.matches(&reply.body, reply.header(wire::SEAL).unwrap_or_default()).await {
            return Err(Failure::Refused(
                "it has a different ETCD_ROOT_PASSWORD or ETCD_INITIAL_CLUSTER_TOKEN".to_owned(),
            ));
        }
        Ok(Some(answer.open()))
    }
}

pub(super) fn view_in(reply: &Reply) -> Result<View, Failure> {
    let cluster_id = expect_ok(reply)?.header(CLUSTER_ID).and_then(|id| u64::from_str_radix(id, 16).ok());
    match (cluster_id, serde_json::from_slice::<Vec<StoredMember>>(&reply.body)) {
        (Some(cluster_id), Ok(members)) => {
            Ok(View { cluster_id, members: members.into_iter().map(Member::from).collect(), removed_asker: false })
        }
        _ => Err(Failure::Refused("it is not an etcd peer port".to_owned())),
    }
}

/// etcd answers a removed member's raft stream with 410. A stream that names no recipient is
/// refused right after that check, so none is ever opened.
async fn refuses_as_removed(port: &mut Http, identity: Identity) -> bool {
    let cluster_id = format!("{:x}", identity.cluster_id);
    let version = port
        .get("/version", &[])
        .await
        .ok()
        .and_then(|reply| serde_json::from_slice::<serde_json::Value>(&reply.body).ok());
    let Some(version) = version.as_ref().and_then(|version| version["etcdserver"].as_str()) else { return false };
    let headers = [(CLUSTER_ID, cluster_id.as_str()), ("x-server-version", version)];
    let reply = port.get(&format!("/raft/stream/message/{:x}", identity.member_id), &headers).await;
    reply.is_ok_and(|reply| reply.status == StatusCode::GONE)
}

fn expect_ok(reply: &Reply) -> Result<&Reply, Failure> {
    if reply.status == StatusCode::OK {
        Ok(reply)
    } else {
        Err(Failure::Refused(format!("it answers HTTP {}", reply.status)))
    }
}

fn stray(what: String) -> Failure {
    Failure::Refused(format!("{what}; DNS may be stale, or the member list wrong"))
}

/// Whether dialling `dialled` for `expected` should reach the member with this name and these URLs.
/// Stale DNS can lead to a namesake in another cluster, so a name alone proves nothing.
fn leads_to(dialled: &Url, expected: &str, name: &str, urls: &[String]) -> bool {
    let is_literal = |url: &Url| url.ip().is_some() || url.is_loopback();
    let labels = |url: &Url| url.host.trim_end_matches('.').to_ascii_lowercase() + ".";
    urls.iter().filter_map(|url| Url::parse(url).ok()).filter(|url| url.port == dialled.port).any(|url| {
        let (theirs, ours) = (labels(&url), labels(dialled));
        let is_short_form = theirs.starts_with(&ours) || ours.starts_with(&theirs);
        theirs == ours || (name == expected && (is_short_form || is_literal(dialled) || is_literal(&url)))
    })
}

impl From<&Member> for Listed {
    fn from(member: &Member) -> Self {
        let name = if member.name.is_empty() { format!("{:x}", member.id) } else { member.name.clone() };
        Self::new(&name, &member.peer_urls)
    }
}
