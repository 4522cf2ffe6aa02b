//! Asks the whole roster.

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::{Asker, Peers, domain};
use crate::config::Settings;
use crate::protocol::roster::{ListedMember, Roster};
use crate::protocol::{Identity, Peer, url};

/// The roster before anyone was asked.
pub fn unasked(settings: &Settings) -> Vec<Peer> {
    let names = settings.others().map(|member| &member.name).chain(&settings.init.cluster_domain);
    names.map(|name| Peer::unreachable(name, "not asked yet")).collect()
}

impl Peers {
    /// `known` adds members to those in the settings and in DNS, such as the ones in this member's db.
    pub async fn survey(&self, known: Vec<ListedMember>, asker: &Asker) -> Vec<Peer> {
        let settings = &self.settings;
        let in_dns = domain::unlisted_members(settings).await;
        let named = settings.others().cloned().chain(known).chain(in_dns.named).collect();
        let mut roster = Roster::new(&settings.name, url::strings(&settings.peer_urls), named, in_dns.unnamed);
        loop {
            let members = roster.next_to_ask();
            if members.is_empty() {
                return roster.into_peers();
            }
            let answers = join_all(members.iter().map(|member| self.ask(member, asker))).await;
            for (member, heard) in members.into_iter().zip(answers) {
                roster.record(member, heard.answer, heard.names);
            }
        }
    }

    /// Whether a member in the settings or in `known` refuses this id as removed. The first that does settles it, so a
    /// silent one delays only a no.
    pub async fn has_any_removed(&self, identity: Identity, known: Vec<ListedMember>) -> bool {
        let asker = Asker { identity: Some(identity), ..Asker::default() };
        let settings = &self.settings;
        let named = settings.others().cloned().chain(known).collect();
        let members = Roster::new(&settings.name, url::strings(&settings.peer_urls), named, Vec::new()).next_to_ask();
        let answers: FuturesUnordered<_> = members.iter().map(|member| self.ask(member, &asker)).collect();
        answers.any(async |heard| heard.answer.member_list().is_some_and(|list| list.has_removed_asker)).await
    }
}
