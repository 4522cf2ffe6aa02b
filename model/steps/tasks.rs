//! What a running etcd does, and the tasks of the init beside it.

use super::decide::survey;
use super::{only_if, spend};
use crate::adapter;
use crate::properties::Property;
use crate::protocol::Journal;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::{Change, ChangeRequest, EtcdExit, Process, World};

pub fn raft(world: &mut World, at: usize) -> Option<()> {
    let Process::Running { has_voted } = world.machines[at].process else { return None };
    match world.cluster_of(at) {
        None => {
            // etcd hears of its removal from the peers that it dials, and one that has applied nothing knows of none.
            world.live_replica(at)?;
            world.machines[at].begin_waiting(Some(EtcdExit { had_voted: has_voted }));
        }
        Some(cluster) => {
            only_if(world.is_in_touch(at))?;
            world.announce(cluster, at);
        }
    }
    Some(())
}

pub fn leader_decides(scenario: &Scenario, world: &mut World, at: usize, is_impatient: bool) -> Option<()> {
    let cluster = world.cluster_of(at)?;
    let survey = survey(scenario, world, at, Set::EMPTY);
    let change = adapter::leaders_change(world, cluster, survey, is_impatient)?;
    // Only an eviction is a fault. Any other change needs no impatience.
    if is_impatient {
        only_if(Some(change) != adapter::leaders_change(world, cluster, survey, false))?;
        spend(&mut world.left.removals)?;
    }
    request(world, at, ChangeRequest { cluster, change })
}

pub fn learner_asks(world: &mut World, at: usize) -> Option<()> {
    only_if(world.entry_of(at)?.is_learner)?;
    let cluster = world.cluster_of(at).filter(|cluster| world.is_reachable(*cluster))?;
    let change = adapter::own_promotion(world, at)?;
    request(world, at, ChangeRequest { cluster, change })
}

/// Puts a change in flight, and judges it by what it would do if it arrived at once.
fn request(world: &mut World, by: usize, request: ChangeRequest) -> Option<()> {
    only_if(world.change_in_flight.is_none())?;
    let cluster = request.cluster;
    let mut after = world.clone();
    after.change_members(request);

    if world.machines[by].is_paused {
        world.note_broken(Property::PauseHolds);
    }
    let promoted = after.clusters[cluster].voters().iter().find(|at| !world.clusters[cluster].voters().contains(*at));
    if promoted.is_some_and(|at| world.clusters[cluster].retired.contains(at)) {
        world.note_broken(Property::RetiredStayOut);
    }
    // A voter that has applied nothing cannot acknowledge a write until it has been sent the whole db.
    let can_commit = |world: &World| world.most_voters(cluster, |at| world.live_replica(at).is_some());
    let stalls_writes = promoted.is_some() && can_commit(world) && !can_commit(&after);
    if stalls_writes || !after.is_viable(cluster) {
        world.note_broken(Property::QuorumKept);
    }
    world.change_in_flight = Some(request);
    Some(())
}

pub fn change_arrives(world: &mut World) -> Option<()> {
    let request = world.change_in_flight?;
    world.change_in_flight = None;
    send(world, request);
    Some(())
}

/// Hands a change to etcd.
pub fn send(world: &mut World, request: ChangeRequest) {
    let was_viable = world.is_viable(request.cluster);
    world.change_members(request);
    // A learner may be wiped while its promotion is in flight, which nobody can prevent. A removal has no such excuse.
    if matches!(request.change, Change::Remove { .. }) && was_viable && !world.is_viable(request.cluster) {
        world.note_broken(Property::QuorumKept);
    }
}

pub fn end_founding(world: &mut World, at: usize, is_stalled: bool) -> Option<()> {
    only_if(adapter::founding_ends(world, at, is_stalled))?;
    // A stall counts only where the founding would not have ended without it.
    only_if(!is_stalled || !adapter::founding_ends(world, at, false))?;
    let cluster = world.machines[at].data?.cluster;
    let has_quorum = world.has_quorum(cluster);
    let committed = &mut world.clusters[cluster];
    committed.is_open = true;
    if is_stalled {
        spend(&mut world.left.stalls)?;
        committed.awaited = Set::EMPTY;
    }
    let machine = &mut world.machines[at];
    machine.journal = machine.journal.map(Journal::after_founding);
    // A founding that is given up while it has no quorum leaves a cluster that never served, and never will.
    if has_quorum || !is_stalled {
        machine.is_owed_recovery = false;
    }
    Some(())
}
