//! A member does what it has decided, however much has happened since.

use super::decide::survey;
use super::{spend, tasks};
use crate::adapter;
use crate::memo::Interned;
use crate::properties::Property;
use crate::protocol::Journal;
use crate::protocol::side_by_side::is_awaited;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::{Cluster, Data, Entry, Founding, Intent, JointRestore, Log, MemberList, Process, Reset, SetAside};
use crate::world::{World, machines_in};

pub fn act(scenario: &Scenario, world: &mut World, at: usize, through: usize) -> Option<()> {
    let intent = world.machines[at].intent?;
    world.machines[at].intent = None;
    write_journal(scenario, world, at, intent);
    match intent {
        Intent::Create { founding, .. } => match founding.terms {
            None => create(scenario, world, at, founding),
            Some(terms) => {
                wait_for_peers_to_begin(scenario, world, at, &terms)?;
                restore_side_by_side(scenario, world, at, founding, terms);
            }
        },
        Intent::Join { listed, .. } => join(world, at, listed, through),
        Intent::Fence => {
            set_aside(world, at);
            world.machines[at].is_owed_recovery = true;
        }
        Intent::SetAside => {
            let is_needed = world.cluster_of(at).is_some_and(|cluster| world.is_viable(cluster));
            if is_needed && !world.machines[at].is_damaged() {
                world.note_broken(Property::SoundDataStays);
            }
            set_aside(world, at);
        }
        Intent::ChangeMembers(request) => tasks::send(world, request),
    }
    Some(())
}

/// The first half of a step.
pub fn write_journal(scenario: &Scenario, world: &mut World, at: usize, intent: Intent) {
    let with_phase = |journal: Interned<Journal>| {
        if scenario.has_founding_phase { journal } else { journal.map(Journal::after_founding) }
    };
    let machine = &mut world.machines[at];
    match intent {
        Intent::Create { founding, journal } => {
            machine.journal = with_phase(journal);
            machine.is_owed_recovery = scenario.has_founding_phase && !founding.joiners.is_empty();
        }
        Intent::Join { journal, .. } => {
            machine.journal = with_phase(journal);
            machine.is_owed_recovery = false;
        }
        Intent::SetAside => machine.journal = machine.journal.map(Journal::before_setting_aside),
        Intent::Fence => machine.journal = machine.journal.map(Journal::before_fencing),
        Intent::ChangeMembers(_) => {}
    }
}

fn create(scenario: &Scenario, world: &mut World, at: usize, founding: Founding) {
    judge_founding(scenario, world, founding);
    let awaited = if scenario.has_founding_phase { founding.joiners } else { Set::EMPTY };
    let id = world.new_id(at);
    let mut list = MemberList::default();
    list[at] = Some(Entry { id, is_learner: false, has_started: true, is_hiding: world.machines[at].is_hiding() });
    let log = founding.source.map_or(Log::default(), |source| source.restored());
    run_on_new_data(world, at, Data { cluster: world.clusters.len(), id, list, log, ..Data::default() });
    world.clusters.push(Cluster {
        list,
        log,
        generation: founding.generation,
        ancestors: founding.ancestors,
        awaited,
        is_open: awaited.is_empty(),
        ..Cluster::default()
    });
}

/// To go on while a peer is still awaited is a timeout.
fn wait_for_peers_to_begin(scenario: &Scenario, world: &mut World, at: usize, terms: &str) -> Option<()> {
    let peers = survey(scenario, world, at, Set::EMPTY).peers();
    if peers.iter().filter_map(|peer| peer.answer.report()).any(|report| is_awaited(report, terms)) {
        spend(&mut world.left.stalls)?;
    }
    Some(())
}

/// The first member to finish brings the cluster into being. Each entry starts with the founder's mark.
fn restore_side_by_side(
    scenario: &Scenario,
    world: &mut World,
    at: usize,
    founding: Founding,
    terms: Interned<String>,
) {
    let log = founding.source.map_or(Log::default(), |source| source.restored());
    let recipe = scenario.recipes[at];
    let has_these_terms = |cluster: &Cluster| cluster.joint_restore.is_some_and(|restore| restore.terms == terms);
    let cluster = world.clusters.iter().position(has_these_terms).unwrap_or_else(|| {
        judge_founding(scenario, world, founding);
        let mut list = MemberList::default();
        for voter in founding.joiners.with(at).iter() {
            list[voter] =
                Some(Entry { id: world.new_id(voter), is_learner: false, has_started: true, is_hiding: true });
        }
        world.clusters.push(Cluster {
            list,
            log,
            generation: founding.generation,
            ancestors: founding.ancestors,
            joint_restore: Some(JointRestore { terms, first_list: list, restored: Set::EMPTY, recipe }),
            ..Cluster::default()
        });
        world.clusters.len() - 1
    });

    let restore = world.clusters[cluster].joint_restore.expect("it has these terms");
    if restore.restored.contains(at) {
        world.note_broken(Property::NoIdReused);
    }
    if restore.recipe != recipe {
        world.note_broken(Property::EqualReplicas);
    }
    world.clusters[cluster].joint_restore = Some(JointRestore { restored: restore.restored.with(at), ..restore });
    let list = restore.first_list;
    let id = list[at].expect("the terms name this member").id;
    run_on_new_data(world, at, Data { cluster, id, list, log, ..Data::default() });
}

fn judge_founding(scenario: &Scenario, world: &mut World, founding: Founding) {
    let counted: Set = world.places().filter(|at| world.given_up != Some(*at)).collect();
    if counted.iter().any(|at| world.machines[at].data.is_some()) {
        world.note_broken(Property::NoFoundingOverData);
    }
    // A snapshot from before the scenario may have turned up since the decision, so only saved ones count.
    let saved = |at: usize| world.machines[at].snapshot.filter(|one| scenario.recovery_is_on && one.cluster.is_some());
    let copies = counted.iter().flat_map(|at| world.replicas_on(at).chain(saved(at)));
    let freshest = copies.filter_map(|copy| copy.freshness()).max();
    if freshest > founding.source.and_then(|source| source.freshness()) {
        world.note_broken(Property::FreshestWins);
    }
}

/// etcd takes its id from whichever peer answers, if that peer lists the same URLs. Otherwise the attempt fails.
fn join(world: &mut World, at: usize, listed: Set, through: usize) {
    let is_asked = listed.contains(through) && world.machines[through].runs_etcd();
    let Some(peer) = world.machines[through].data.filter(|peer| is_asked && machines_in(&peer.list) == listed) else {
        return;
    };
    let Some(entry) = peer.list[at] else { return };
    if let Some(current) = world.clusters[peer.cluster].list[at] {
        if current.id == entry.id && current.has_started {
            world.note_broken(Property::NoIdReused);
        }
        // A join under an old id ends in a removal and another try, so a peer that stays stale counts as a fault.
        if current.id != entry.id && spend(&mut world.left.stale_answers).is_none() {
            return;
        }
    }
    // Until it applies anything, a joiner lists everyone as a voter that never started.
    let list = peer.list.map(|entry| entry.map(|entry| Entry { id: entry.id, ..Entry::default() }));
    run_on_new_data(world, at, Data { cluster: peer.cluster, id: entry.id, list, ..Data::default() });
}

fn run_on_new_data(world: &mut World, at: usize, data: Data) {
    let machine = &mut world.machines[at];
    machine.data = Some(data);
    machine.process = Process::Running { has_voted: false };
    let request = machine.reset.and_then(|reset| adapter::reset_in_force(reset.request, &data));
    machine.reset = request.map(|request| Reset { request, has_cause: false });
}

fn set_aside(world: &mut World, at: usize) {
    let live = world.live_replica(at);
    let machine = &mut world.machines[at];
    if let Some(replica) = live
        && machine.set_aside.is_none_or(|older| adapter::fresher_set_aside(replica, older.replica) == replica)
    {
        let disk_of = machine.data.filter(|data| !data.is_damaged).map(|data| data.id);
        machine.set_aside = Some(SetAside { replica, disk_of });
    }
    machine.data = None;
    machine.is_starting_over = true;
    machine.is_cut_off = false;
    machine.begin_waiting(None);
}
