//! What a process would observe, gathered as the product's supervisor gathers it.

use super::world::{Address, Data, Entry, Name, State, World};
use crate::protocol::roster::{Dialled, ListedMember, Roster};
use crate::protocol::{self, *};

pub fn urls(address: Address) -> Vec<String> {
    vec![format!("http://192.0.2.{address}:2380")]
}

pub fn address_of(urls: &[String]) -> Address {
    urls[0].trim_start_matches("http://192.0.2.").trim_end_matches(":2380").parse().unwrap()
}

fn listed(&(name, address): &(Name, Address)) -> ListedMember {
    ListedMember::new(&format!("m{name}"), &urls(address))
}

pub fn members(entries: &[Entry]) -> Vec<Member> {
    let member = |entry: &Entry| Member {
        id: entry.id,
        name: entry.name.map_or(String::new(), |name| format!("m{name}")),
        peer_urls: urls(entry.address),
        client_urls: entry.name.iter().map(|_| "a client URL".to_owned()).collect(),
        is_learner: entry.is_learner,
    };
    entries.iter().map(member).collect()
}

pub fn identity(data: &Data) -> Identity {
    Identity { cluster_id: data.cluster as u64, member_id: data.id }
}

fn others_in(data: Option<&Data>) -> Vec<ListedMember> {
    let others =
        |data: &Data| members(&data.entries).into_iter().filter(|member| member.id != data.id).collect::<Vec<_>>();
    data.map(others).iter().flatten().map(ListedMember::from).collect()
}

impl World {
    /// The whole round of questions.
    pub fn observe(&self, at: usize) -> Observation {
        let mut seen = self.look_at_volume(at);
        let process = &self.processes[at];
        if let Some(entry) = moved::address_to_ask(&seen) {
            seen.former_address = self.former_address(at, &entry);
        }
        let stored = others_in(process.data.as_ref().filter(|_| moved::asks_stored_members(&seen)));
        seen.peers = self.survey(at, stored);
        seen.own_address = match self.listener_at(process.settings.advertises) {
            Some(listener) if listener == at => OwnAddress::Mine,
            Some(_) => OwnAddress::Other,
            None => OwnAddress::Silent,
        };

        let own_cluster = process.data.as_ref().map(|data| data.cluster);
        let mut heard: Vec<_> = seen.member_lists().map(|list| list.cluster_id as usize).collect();
        heard.sort_by_key(|cluster| (Some(*cluster) != own_cluster, *cluster));
        if let Some(cluster) = heard.into_iter().find(|cluster| self.has_quorum(*cluster)) {
            let list = self.confirmed_list(cluster);
            let namesake = admission::namesake_among(&list.members, &seen.me).filter(|_| seen.me.is_empty);
            if let Some(namesake) = namesake.map(ListedMember::from) {
                seen.peers.push(Peer::asked_alone(&namesake, self.ask(at, &namesake).0));
            }
            seen.quorum = Ok(list);
        }
        seen
    }

    pub fn confirmed_list(&self, cluster: usize) -> ConfirmedMemberList {
        let committed = &self.clusters[cluster];
        ConfirmedMemberList {
            cluster_id: cluster as u64,
            members: members(&committed.entries),
            retired: Vec::new(),
            ancestors: committed.ancestors.clone(),
            token_hash: committed.token,
        }
    }

    pub fn local_list(&self, at: usize) -> Option<LocalMemberList> {
        let data = self.running_data(at)?;
        Some(LocalMemberList {
            cluster_id: data.cluster as u64,
            members: members(&data.entries),
            has_removed_asker: false,
            may_be_replaying: false,
        })
    }

    pub fn survey(&self, at: usize, stored: Vec<ListedMember>) -> Vec<Peer> {
        let settings = &self.processes[at].settings;
        let others = settings.list.iter().filter(|(name, _)| *name != settings.name);
        let named = others.map(listed).chain(stored).collect();
        let mut roster = Roster::new(&format!("m{}", settings.name), urls(settings.advertises), named, Vec::new());
        loop {
            let batch = roster.next_to_ask();
            if batch.is_empty() {
                return roster.into_peers();
            }
            for member in batch {
                let (answer, names) = self.ask(at, &member);
                roster.record(member, answer, names);
            }
        }
    }

    /// The answer, and the members that it names.
    fn ask(&self, asker: usize, member: &ListedMember) -> (Answer, Vec<ListedMember>) {
        let silence = (Answer::Silent(String::new()), Vec::new());
        let Some(peer) = self.listener_at(address_of(&member.url_strings())) else { return silence };
        let dialled = Dialled { name: &member.name, url: &member.urls[0] };
        if let Some(list) = self.local_list(peer) {
            let configured: Vec<_> = self.processes[asker].settings.list.iter().flat_map(|(_, at)| urls(*at)).collect();
            let names = list.members.iter().map(ListedMember::from).collect();
            return if dialled.accepts_list(&list, &configured) { (Answer::Running(list), names) } else { silence };
        }
        let theirs = self.look_at_volume(peer);
        let process = &self.processes[peer];
        let own_entry = (process.settings.name, process.settings.advertises);
        let mut names: Vec<_> = process.settings.list.iter().chain([&own_entry]).map(listed).collect();
        names.extend(others_in(process.data.as_ref().filter(|_| moved::announces_stored_members(&theirs))));
        if dialled.accepts_report(&theirs.me) { (Answer::Waiting(Box::new(theirs.me)), names) } else { silence }
    }

    fn former_address(&self, at: usize, entry: &Member) -> FormerAddress {
        let Some(listener) = self.listener_at(address_of(&entry.peer_urls)) else { return FormerAddress::Vacant };
        if listener == at {
            return FormerAddress::Mine;
        }
        let is_original = match self.running_data(listener) {
            Some(data) => data.id == entry.id,
            None => moved::is_original(&self.report(listener), entry, &self.report(at).name),
        };
        if is_original { FormerAddress::Original } else { FormerAddress::Vacant }
    }

    fn look_at_volume(&self, at: usize) -> Observation {
        let process = &self.processes[at];
        let contents = |data: &Data| {
            let ids = vec![data.cluster as u64];
            let members = members(&data.entries);
            Contents::Data(protocol::Data { identity: Some(identity(data)), members, ids, ..Default::default() })
        };
        Observation {
            me: self.report(at),
            policy: Policy { token_hash: process.settings.token, ..Policy::default() },
            volume: VolumeState {
                contents: process.data.as_ref().map_or(Contents::Empty, contents),
                is_rejoining: process.journal.data_is_a_replacement(),
                ..VolumeState::default()
            },
            exit: None,
            own_address: OwnAddress::Silent,
            former_address: FormerAddress::Unasked,
            peers: Vec::new(),
            quorum: Err(String::new()),
        }
    }

    fn report(&self, at: usize) -> PeerReport {
        let process = &self.processes[at];
        let endorses = match &process.state {
            State::Waiting(Some(endorsement)) => Some(endorsement.founding.clone()),
            _ => None,
        };
        let own = OwnState {
            name: format!("m{}", process.settings.name),
            peer_urls: urls(process.settings.advertises),
            nonce: format!("{at}.{}", process.waits),
            endorses,
            recovery_is_on: self.recovery_is_on,
            pause: Pause::default(),
            journal: &process.journal,
            reset: process.reset.as_ref(),
            leftovers: process.data.is_none().then(|| self.leftovers(process.set_aside.as_ref())),
        };
        own.report()
    }

    fn leftovers(&self, set_aside: Option<&Data>) -> Leftovers {
        let Some(data) = set_aside else { return Leftovers::default() };
        let cluster = &self.clusters[data.cluster];
        let revision = 1 + u64::from(data.has_last_write);
        let ids = cluster.ancestors.iter().copied().chain([data.cluster as u64]).collect();
        let history = History { generation: cluster.generation, revision, ids };
        let log = Log { cluster_id: data.cluster as u64, last_index: revision, applied_revision: revision };
        let source = Source { history: history.clone(), term: 1, log: Some(log), ..Source::default() };
        Leftovers {
            signs: Signs { set_aside_data: Some(String::new()), ..Signs::default() },
            sources: Sources { set_aside: SourceStatus::Ready(source), past: history, ..Sources::default() },
        }
    }
}
