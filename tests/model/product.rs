//! Puts the model's state to the product's own functions, and reads their answers back.

use etcd_init::decide::shrink::{may_remove, next_to_remove};
use etcd_init::decide::steer::{self, Oversight, Progress};
use etcd_init::decide::{self as real, Action, Answer, Contents, Observation, Offer, Room};

use crate::world::*;

/// A wrong rule, put in by bending the evidence, to show that the model can fail.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    SilenceMeansEmpty,
    OneViewIsEnough,
    NoBacking,
}

pub enum Decision {
    Wait,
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

fn answer(at: usize, heard: Option<Heard>) -> Answer {
    match heard {
        None => Answer::Silent(String::new()),
        Some(Heard::View { cluster, view, removed_asker }) => {
            Answer::Running(real::View { cluster_id: cluster as u64, members: members(&view), removed_asker })
        }
        Some(Heard::Room { nonce, empty, backing, snapshot, has_set_aside }) => Answer::Waiting(Room {
            name: name(at),
            peer_urls: urls(at),
            nonce: nonce.to_string(),
            empty,
            backing: backing.map(|nonce| nonce.to_string()),
            earlier_cluster: has_set_aside.then(String::new),
            recovery: match snapshot {
                0 => Offer::Nothing,
                revision => Offer::Snapshot(real::Snapshot { path: String::new(), revision: revision.into() }),
            },
            ..Room::default()
        }),
    }
}

/// `quorum` is a cluster whose client port this member reached.
pub fn decide(
    world: &World,
    at: usize,
    heard: &[Option<Heard>],
    quorum: Option<usize>,
    flaw: Option<Flaw>,
) -> Decision {
    let machine = &world.machines[at];
    let (Process::Waiting(waiting), Answer::Waiting(me)) = (&machine.process, answer(at, world.hear(at, at))) else {
        unreachable!("only a waiting member decides")
    };
    let peer = |peer: usize| {
        let nobody = Heard::Room {
            nonce: peer as u8 * 16,
            empty: true,
            backing: waiting.backing,
            snapshot: 0,
            has_set_aside: false,
        };
        let heard = match (flaw, heard[peer]) {
            (Some(Flaw::SilenceMeansEmpty), None) => Some(nobody),
            (Some(Flaw::OneViewIsEnough), None) => {
                heard.iter().flatten().find(|heard| matches!(heard, Heard::View { .. })).copied()
            }
            (Some(Flaw::NoBacking), Some(Heard::Room { nonce, empty, snapshot, has_set_aside, .. })) => {
                Some(Heard::Room { nonce, empty, snapshot, has_set_aside, backing: waiting.backing })
            }
            (_, heard) => heard,
        };
        real::Peer { name: name(peer), urls: urls(peer), answer: answer(peer, heard) }
    };
    let contents = machine.data.map_or(Contents::Empty, |data| {
        let identity = real::Identity { cluster_id: data.cluster as u64, member_id: data.id.into() };
        Contents::Data(real::Data { identity: Some(identity), members: members(&data.view), removed: false })
    });
    let seen = Observation {
        me,
        policy: real::Policy::default(),
        volume: real::Volume { contents, rejoining: false, space_missing: 0 },
        exit: waiting.had_voted.map(|had_voted| real::Exit { status: 0, had_voted }),
        own_address: real::OwnAddress::Mine,
        peers: (0..heard.len()).filter(|peer| *peer != at).map(peer).collect(),
        quorum: quorum.ok_or(String::new()).map(|id| {
            let cluster = &world.clusters[id];
            real::Quorum { cluster_id: id as u64, members: members(&cluster.list), retired: retired(cluster) }
        }),
    };
    Decision::Intend(match real::decide(&seen).action {
        Action::Wait | Action::Exit => return Decision::Wait,
        Action::Start => return Decision::Start,
        Action::Back(nonce) => return Decision::Back(nonce.parse().unwrap()),
        Action::Found(_) => Intent::Found,
        Action::SetAside => Intent::SetAside,
        Action::RemoveEntry(id) => Intent::Change(quorum.unwrap(), Change::Remove(id as u8)),
        Action::AddLearner => Intent::Change(quorum.unwrap(), Change::AddLearner(at)),
        Action::Join(list) => {
            Intent::Join(std::array::from_fn(|at| list.iter().any(|member| member.peer_urls == urls(at))))
        }
        Action::Bootstrap => unreachable!("discovery is not set"),
    })
}

/// With `is_impatient`, a learner that does not run has used up its time.
pub fn steer(world: &World, cluster: usize, is_impatient: bool) -> Option<Change> {
    let list = &world.clusters[cluster].list;
    let progress = |at: usize, entry: Entry| match world.is_in_touch(at) {
        true if entry.started && world.membership(at).is_some_and(|(of, _)| of == cluster) => Progress::CaughtUp,
        false if is_impatient => Progress::Gone,
        _ => Progress::Joining,
    };
    let room = |at| match answer(at, world.hear(at, at)) {
        Answer::Waiting(room) => Some(room),
        _ => None,
    };
    let learner =
        |at: usize| list[at].filter(|entry| entry.learner).map(|entry| (entry.id.into(), progress(at, entry)));
    let seen = Oversight {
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
