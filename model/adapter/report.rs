//! Makes the product's reports and sources, and asks a roster for them.

use std::time::Duration;

use super::names::{self, listed, local_list, name, peer_urls, place_of_urls};
use crate::memo::{Interned, fingerprint};
use crate::protocol::reset::ResetRequest;
use crate::protocol::roster::{ListedMember, Roster};
use crate::protocol::side_by_side::{HeldDb, Restorer};
use crate::protocol::{self, History, Identity, Leftovers, LocalMemberList, OwnState, Pause, Peer, PeerReport};
use crate::protocol::{Signs, Source, SourceStatus, Sources};
use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::{Answer, Data, MAX, OwnFacts, Replica, machines_in};

pub const SET_ASIDE: &str = "set-aside data";
pub const SNAPSHOT: &str = "snapshot";

/// Every member's settings.
#[derive(Clone, Copy, Hash)]
pub struct Settings {
    recovery_is_on: bool,
    lists: [Set; MAX],
    recipes: &'static [u8],
}

impl Settings {
    pub fn of(scenario: &Scenario) -> Self {
        let mut lists = [Set::EMPTY; MAX];
        for (at, list) in lists.iter_mut().enumerate().take(scenario.size) {
            *list = scenario.listed_by(at);
        }
        Self { recovery_is_on: scenario.recovery_is_on, lists, recipes: scenario.recipes }
    }
}

/// One member's questions to its roster, and what each machine would answer.
#[derive(Clone, Copy, Hash)]
pub struct Survey {
    pub settings: Settings,
    pub at: usize,
    pub me: OwnFacts,
    pub answers: [Option<Answer>; MAX],
}

impl Survey {
    pub fn own_report(&self) -> PeerReport {
        self.report(self.at, &self.me)
    }

    /// The answers of those machines that the product takes to be in the roster.
    pub fn peers(&self) -> Vec<Peer> {
        let named = self.named_by(self.at, &self.me);
        let mut roster = Roster::new(&name(self.at), peer_urls(self.at), listed(named), Vec::new());
        loop {
            let batch = roster.next_to_ask();
            if batch.is_empty() {
                return roster.into_peers();
            }
            for member in batch {
                self.ask(&mut roster, member);
            }
        }
    }

    fn ask(&self, roster: &mut Roster, member: ListedMember) {
        let peer = place_of_urls(&member.url_strings());
        match &self.answers[peer] {
            None => roster.record(member, protocol::Answer::Silent(String::new()), Vec::new()),
            Some(Answer::Report(facts)) => {
                let answer = protocol::Answer::Waiting(Box::new(self.report(peer, facts)));
                roster.record(member, answer, listed(self.named_by(peer, facts)));
            }
            Some(Answer::MemberList { cluster, list, has_removed_asker }) => {
                let answer = LocalMemberList { has_removed_asker: *has_removed_asker, ..local_list(*cluster, list) };
                roster.record(member, protocol::Answer::Running(answer), listed(machines_in(list)));
            }
        }
    }

    fn named_by(&self, at: usize, facts: &OwnFacts) -> Set {
        self.settings.lists[at].union(facts.known)
    }

    fn report(&self, at: usize, facts: &OwnFacts) -> PeerReport {
        let own = OwnState {
            name: name(at),
            peer_urls: peer_urls(at),
            nonce: facts.nonce.to_string(),
            endorses: facts.endorses.map(Interned::to_value),
            recovery_is_on: self.settings.recovery_is_on,
            pause: Pause::new(facts.is_paused),
            journal: &facts.journal,
            reset: facts.reset.as_deref(),
            leftovers: (!facts.has_data).then(|| self.leftovers(at, facts)),
        };
        own.report()
    }

    /// Looking takes no time here, so no source is ever pending.
    fn leftovers(&self, at: usize, facts: &OwnFacts) -> Leftovers {
        let set_aside = facts.set_aside.map(set_aside_source);
        let snapshot = facts.snapshot.filter(|_| self.reads_stores()).map(snapshot_source);
        let mut past = History::default();
        for source in set_aside.iter().chain(&snapshot) {
            past.cover(&source.history);
        }
        Leftovers {
            signs: Signs { set_aside_data: facts.set_aside.map(|_| SET_ASIDE.to_owned()), ..Signs::default() },
            sources: Sources {
                set_aside: set_aside.map_or(SourceStatus::Nothing, SourceStatus::Ready),
                snapshot: snapshot.map_or(SourceStatus::Nothing, SourceStatus::Ready),
                past,
                restorer: self.settings.recipes.get(at).map(|recipe| self.restorer(*recipe, facts)),
                ..Sources::default()
            },
        }
    }

    /// A fetch takes no time either, so a member holds its own copies and every other in sight.
    fn restorer(&self, recipe: u8, facts: &OwnFacts) -> Restorer {
        let own = [(SET_ASIDE, facts.set_aside), (SNAPSHOT, facts.snapshot)];
        let own = own.into_iter().filter_map(|(label, replica)| Some((label, replica?)));
        let held = |(label, replica): (&str, _)| HeldDb { label: label.to_owned(), digest: digest(replica), bytes: 0 };
        Restorer {
            recipe: Some(recipe.to_string()),
            holds: own.chain(self.copies().map(|replica| ("fetched", replica))).map(held).collect(),
            is_restoring: facts.is_restoring,
        }
    }

    fn copies(&self) -> impl Iterator<Item = Replica> {
        let peers = self.answers.iter().filter_map(|answer| match answer {
            Some(Answer::Report(facts)) => Some(facts),
            _ => None,
        });
        peers.chain([&self.me]).flat_map(|facts| [facts.set_aside, facts.snapshot]).flatten()
    }

    pub fn copy_with_digest(&self, wanted: &str) -> Replica {
        self.copies().find(|replica| digest(*replica) == wanted).expect("some member holds it")
    }

    /// With recovery off, members look in their stores only for a reset.
    fn reads_stores(&self) -> bool {
        let has_reset = |answer: &Answer| matches!(answer, Answer::Report(OwnFacts { reset: Some(_), .. }));
        self.settings.recovery_is_on || self.me.reset.is_some() || self.answers.iter().flatten().any(has_reset)
    }
}

fn digest(replica: Replica) -> String {
    fingerprint(replica).to_string()
}

fn snapshot_source(replica: Replica) -> Source {
    let history = History {
        generation: replica.generation.into(),
        revision: replica.log.revision.into(),
        ids: names::ids(replica.lineage),
    };
    // Raft's first term is 1, and the product takes 0 for unknown.
    Source { label: SNAPSHOT.to_owned(), history, term: u64::from(replica.log.term) + 1, ..Source::default() }
}

fn set_aside_source(replica: Replica) -> Source {
    let mut source = Source { label: SET_ASIDE.to_owned(), ..snapshot_source(replica) };
    source.history.revision = replica.replayed_revision().into();
    source.log = replica.cluster.map(|cluster| protocol::Log {
        cluster_id: cluster as u64,
        last_index: (replica.log.index + replica.tail).into(),
        applied_revision: replica.log.revision.into(),
    });
    source
}

/// Which of two copies on one volume the product would report. Of equals, this is `newer`.
pub fn fresher_set_aside(newer: Replica, older: Replica) -> Replica {
    let replicas = [newer, older];
    let best = protocol::freshest(replicas.map(set_aside_source).iter());
    replicas[best.expect("there are two")]
}

pub fn identity(data: &Data) -> Identity {
    Identity { cluster_id: data.cluster as u64, member_id: data.id.into() }
}

/// What is left of a request once etcd has written `data`. No time passes in the model.
pub fn reset_in_force(request: Interned<ResetRequest>, data: &Data) -> Option<Interned<ResetRequest>> {
    request.to_value().in_force(Duration::ZERO, Some(identity(data))).map(Interned::new)
}
