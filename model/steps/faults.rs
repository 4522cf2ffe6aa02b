//! What goes wrong with processes, disks, networks and stores.

use super::{act, only_if, spend};
use crate::scenario::Scenario;
use crate::world::{Intent, Machine, Replica, StaleAnswer, World};

/// Enough to pass a later term that has one write, in both index and revision.
const TAIL_LENGTH: u8 = 3;

pub fn crash(world: &mut World, at: usize) -> Option<()> {
    only_if(!world.machines[at].is_down())?;
    spend(&mut world.left.crashes)?;
    world.machines[at].stop();
    Some(())
}

pub fn crash_after_journal(scenario: &Scenario, world: &mut World, at: usize) -> Option<()> {
    let intent = world.machines[at].intent.filter(|intent| !matches!(intent, Intent::ChangeMembers(_)))?;
    act::write_journal(scenario, world, at, intent);
    crash(world, at)
}

pub fn wipe(world: &mut World, at: usize) -> Option<()> {
    let before = world.machines[at];
    only_if(before.data.is_some() || before.set_aside.is_some() || before.reset.is_some())?;
    spend(&mut world.left.wipes)?;
    world.machines[at] =
        Machine { snapshot: before.snapshot, ids: before.ids, nonces: before.nonces, ..Machine::default() };
    world.note_lost_disk();
    Some(())
}

pub fn damage(world: &mut World, at: usize) -> Option<()> {
    spend(&mut world.left.damages)?;
    let data = world.machines[at].data.as_mut().filter(|data| !data.is_damaged)?;
    data.is_damaged = true;
    world.machines[at].stop();
    world.note_lost_disk();
    Some(())
}

pub fn cut(world: &mut World, at: usize) -> Option<()> {
    only_if(world.machines[at].is_listening())?;
    spend(&mut world.left.partitions)?;
    world.machines[at].is_cut_off = true;
    Some(())
}

/// Any voter that has the whole log may be the leader. A lone voter commits by itself, so it never has a tail.
pub fn cut_leader(world: &mut World, at: usize) -> Option<()> {
    only_if(world.votes(at))?;
    spend(&mut world.left.tails)?;
    let machine = &mut world.machines[at];
    let data = machine.data.as_mut()?;
    let cluster = &mut world.clusters[data.cluster];
    only_if(data.log == cluster.log && data.list == cluster.list && !cluster.needs_election)?;
    only_if(cluster.voters().len() > 1)?;
    data.tail = TAIL_LENGTH;
    machine.is_cut_off = true;
    cluster.needs_election = true;
    Some(())
}

pub fn heal(world: &mut World, at: usize) -> Option<()> {
    world.machines[at].is_cut_off = false;
    Some(())
}

pub fn hear_early(world: &mut World, at: usize, peer: usize) -> Option<()> {
    only_if(world.machines[at].stale.is_none())?;
    spend(&mut world.left.stale_answers)?;
    world.machines[at].stale = Some(StaleAnswer { peer, answer: world.answer(at, peer)? });
    Some(())
}

pub fn stranger_saves(world: &mut World, at: usize) -> Option<()> {
    only_if(world.machines[at].snapshot.is_none())?;
    spend(&mut world.left.strangers_snapshots)?;
    world.machines[at].snapshot = Some(Replica::strangers());
    Some(())
}
