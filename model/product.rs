//! Puts the model's state to the product's own functions, and reads their answers back.

use std::cell::{Cell, RefCell};

use ahash::AHashMap;

use crate::decide::shrink::{may_remove, next_to_remove};
use crate::decide::steer::{self, Oversight, Progress};
use crate::decide::{self as real, Action, Answer, Contents, Observation, Offer, Room};
use crate::steps::Scenario;
use crate::world::*;

thread_local! {
    /// Each scenario is checked on a thread of its own.
    pub static LEFT_OUT: Cell<Option<&'static str>> = Cell::default();
}

/// The switches that `build.rs` puts into `decide` ask this.
pub fn lacks(rule: &str) -> bool {
    LEFT_OUT.get() == Some(rule)
}

/// What a waiting member's log line tells the operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Retired,
    Parked,
    MeetsAnotherCluster,
    NeedsReset,
    Other,
}

#[derive(Clone, Copy)]
pub enum Decision {
    Wait(Reason),
    Start,
    Back(u8),
    Intend(Intent),
}

fn name(at: usize) -> String {
    format!("m{at}")
}

fn urls(at: usize) -> Vec<String> {
    vec![format!("http://m{at}")]
}

fn machine_at(urls: &[String]) -> usize {
    urls[0].trim_start_matches("http://m").parse().unwrap()
}

fn members(list: &List) -> Vec<real::Member> {
    let member = |at, entry: Entry| real::Member {
        id: entry.id.into(),
        name: if entry.started { name(at) } else { String::new() },
        peer_urls: urls(at),
        client_urls: if entry.started { urls(at) } else { Vec::new() },
        learner: entry.learner,
    };
    (0..MAX).filter_map(|at| Some(member(at, list[at]?))).collect()
}

fn retired(cluster: &Cluster) -> Vec<String> {
    (0..MAX).filter(|at| cluster.retired[*at]).map(name).collect()
}

/// A cluster's id is its place in the world's list, and stands for its members' ids too.
fn ids(mask: u8) -> Vec<u64> {
    (0..8).filter(|cluster| mask >> cluster & 1 == 1).collect()
}

fn offer(world: &World, replica: Option<Replica>, has_log: bool) -> Offer {
    let Some(Replica { generation, revision, cluster }) = replica else { return Offer::Nothing };
    let mask = cluster.map_or(0, |cluster| 1 << cluster | world.clusters[cluster].ancestors);
    let revision = revision.into();
    Offer::Source(real::Source {
        history: real::History { generation: generation.into(), revision, ids: ids(mask) },
        log: cluster.filter(|_| has_log).map(|id| real::Log {
            cluster_id: id as u64,
            last_index: revision,
            applied_revision: revision,
        }),
        ..real::Source::default()
    })
}

fn room(world: &World, at: usize, said: Said, recovery: bool, may_use_store: bool) -> Room {
    let snapshot = said.snapshot.filter(|_| may_use_store);
    let mut room = Room {
        name: name(at),
        peer_urls: urls(at),
        nonce: said.nonce.to_string(),
        empty: said.empty,
        backing: said.backing.map(|nonce| nonce.to_string()),
        earlier_cluster: said.set_aside.map(|_| String::new()),
        recovering: recovery || said.is_fenced || said.reset.is_some(),
        own_data: offer(world, said.set_aside, true),
        recovery: offer(world, snapshot, false),
        reset: said.reset.map(|Reset { without, is_agreed }| real::Reset {
            without: without.into_iter().map(name).collect(),
            is_agreed,
            ..Default::default()
        }),
        ..Room::default()
    };
    for source in [room.own_data.clone(), room.recovery.clone()].iter().filter_map(Offer::source) {
        room.past.cover(&source.history);
    }
    room
}

fn own_words(world: &World, at: usize) -> Said {
    let machine = &world.machines[at];
    match world.hear(at, at) {
        Some(Heard::Room(said)) => said,
        _ => Said { is_fenced: machine.is_fenced, reset: machine.reset, ..Said::default() },
    }
}

const MAX_REMEMBERED: usize = 400_000;

/// All that `ask` reads of the world.
type Question = (usize, Machine, [Option<Heard>; MAX], Option<(usize, Cluster)>, u64);

/// `quorum` is a cluster whose client port this member reached.
pub fn decide(
    scenario: &Scenario,
    world: &World,
    at: usize,
    heard: [Option<Heard>; MAX],
    quorum: Option<usize>,
) -> Decision {
    thread_local! {
        /// Most questions come up in many states.
        static ANSWERS: RefCell<AHashMap<Question, Decision>> = RefCell::default();
    }
    let ancestry = world.clusters.iter().rev().fold(0, |all, cluster| all << 8 | u64::from(cluster.ancestors));
    let question = (at, world.machines[at].clone(), heard, quorum.map(|id| (id, world.clusters[id].clone())), ancestry);
    ANSWERS.with_borrow_mut(|answers| {
        if answers.len() > MAX_REMEMBERED {
            answers.clear();
        }
        *answers.entry(question).or_insert_with(|| ask(scenario, world, at, &heard[..scenario.size], quorum))
    })
}

fn ask(scenario: &Scenario, world: &World, at: usize, heard: &[Option<Heard>], quorum: Option<usize>) -> Decision {
    let (machine, me) = (&world.machines[at], own_words(world, at));
    let is_reset = |heard: &Heard| matches!(heard, Heard::Room(Said { reset: Some(_), .. }));
    let may_use_store = scenario.recovery || me.reset.is_some() || heard.iter().flatten().any(is_reset);
    let room = |at, said| room(world, at, said, scenario.recovery, may_use_store);
    let peer = |peer: usize| real::Peer {
        name: name(peer),
        urls: urls(peer),
        answer: match heard[peer] {
            None => Answer::Silent(String::new()),
            Some(Heard::Room(said)) => Answer::Waiting(Box::new(room(peer, said))),
            Some(Heard::View { cluster, view, removed_asker }) => {
                Answer::Running(real::View { cluster_id: cluster as u64, members: members(&view), removed_asker })
            }
        },
    };
    let contents = machine.data.map_or(Contents::Empty, |data| {
        Contents::Data(real::Data {
            identity: Some(real::Identity { cluster_id: data.cluster as u64, member_id: data.id.into() }),
            members: members(&data.view),
            removed: false,
            ids: vec![data.cluster as u64],
            damage: data.is_damaged.then(String::new),
        })
    });
    let had_voted = if let Process::Waiting(waiting) = &machine.process { waiting.had_voted } else { None };
    let seen = Observation {
        me: room(at, me),
        policy: real::Policy::default(),
        volume: real::Volume { contents, rejoining: false, space_missing: 0, is_full: false },
        exit: had_voted.map(|had_voted| real::Exit { status: 0, had_voted, ran_out_of_room: false }),
        own_address: real::OwnAddress::Mine,
        peers: (0..heard.len()).filter(|peer| *peer != at).map(peer).collect(),
        quorum: quorum.ok_or(String::new()).map(|id| {
            let cluster = &world.clusters[id];
            let (members, retired, ancestors) = (members(&cluster.list), retired(cluster), ids(cluster.ancestors));
            real::Quorum { cluster_id: id as u64, members, retired, ancestors }
        }),
    };
    let plan = if machine.process == Process::Running { real::while_running(&seen) } else { real::decide(&seen) };
    Decision::Intend(match plan.action {
        Action::Wait | Action::Exit => return Decision::Wait(reason_in(&plan.reason)),
        Action::Start => return Decision::Start,
        Action::Back(nonce) => return Decision::Back(nonce.parse().unwrap()),
        Action::Found(founding) => {
            let from = founding.source.map(|source| Replica {
                generation: source.history.generation as u8,
                revision: source.history.revision as u8,
                cluster: None,
            });
            let past = founding.succeeds.as_ref();
            Intent::Found {
                generation: past.map_or(0, |past| past.generation as u8 + 1),
                revision: from.map_or(0, |from| from.revision),
                ancestors: past.iter().flat_map(|past| &past.ids).fold(0, |mask, id| mask | 1 << id),
                from,
            }
        }
        Action::SetAside => Intent::SetAside,
        Action::Fence => Intent::Fence,
        Action::RemoveEntry(id) => Intent::Change(quorum.unwrap(), Change::Remove(id as u8)),
        Action::AddLearner => Intent::Change(quorum.unwrap(), Change::AddLearner(at)),
        Action::Join(list) => {
            Intent::Join(std::array::from_fn(|at| list.iter().any(|member| member.peer_urls == urls(at))))
        }
        Action::Bootstrap => unreachable!("discovery is not set"),
    })
}

fn reason_in(line: &str) -> Reason {
    [
        ("was retired", Reason::Retired),
        ("it is parked", Reason::Parked),
        ("another cluster", Reason::MeetsAnotherCluster),
        ("different clusters", Reason::MeetsAnotherCluster),
        ("run `etcd-init reset`", Reason::NeedsReset),
        ("run `etcd-init reset --empty`", Reason::NeedsReset),
    ]
    .into_iter()
    .find_map(|(words, reason)| line.contains(words).then_some(reason))
    .unwrap_or(Reason::Other)
}

/// With `is_impatient`, a learner that does not run has used up its time.
pub fn steer(world: &World, cluster: usize, is_impatient: bool) -> Option<Change> {
    let list = &world.clusters[cluster].list;
    let progress = |at: usize, entry: Entry| match world.is_in_touch(at) {
        true if entry.started && world.membership(at).is_some_and(|(of, _)| of == cluster) => Progress::CaughtUp,
        false if is_impatient => Progress::Gone,
        _ => Progress::Joining,
    };
    let room = |at| match world.hear(at, at) {
        Some(Heard::Room(said)) => Some(room(world, at, said, false, false)),
        _ => None,
    };
    let learner =
        |at: usize| list[at].filter(|entry| entry.learner).map(|entry| (entry.id.into(), progress(at, entry)));
    let seen = Oversight {
        cluster_id: cluster as u64,
        members: members(list),
        learners: (0..MAX).filter_map(learner).collect(),
        rooms: (0..MAX).filter_map(room).collect(),
        retired: retired(&world.clusters[cluster]),
    };
    Some(match steer::steer(&seen)?.0 {
        steer::Change::Promote(id) => Change::Promote(id as u8),
        steer::Change::Remove(id) => Change::Remove(id as u8),
        steer::Change::AddLearner(urls) => Change::AddLearner(machine_at(&urls)),
    })
}

fn answering(world: &World, cluster: usize) -> Vec<u64> {
    let running = (0..MAX).filter(|at| world.machines[*at].process == Process::Running);
    running
        .filter_map(|at| world.membership(at))
        .filter(|(of, _)| *of == cluster)
        .map(|(_, entry)| entry.id.into())
        .collect()
}

pub fn prestop_leaves(world: &World, cluster: usize, at: usize) -> bool {
    let members = members(&world.clusters[cluster].list);
    let me = members.iter().find(|member| member.peer_urls == urls(at));
    me.is_some_and(|me| may_remove(&members, &answering(world, cluster), me).is_ok())
}

/// The machine that `preupgrade` removes next, when its list keeps the first `keep`.
pub fn preupgrade_removes(world: &World, cluster: usize, keep: usize) -> Option<usize> {
    let members = members(&world.clusters[cluster].list);
    let leavers: Vec<_> = members.iter().filter(|member| machine_at(&member.peer_urls) >= keep).collect();
    next_to_remove(&members, &answering(world, cluster), &leavers).ok()?.map(|leaver| machine_at(&leaver.peer_urls))
}
