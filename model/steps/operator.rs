//! What clients, hooks and people do.

use super::{only_if, round, spend, tasks};
use crate::adapter::{self, Command};
use crate::properties::Property;
use crate::protocol::reset::ResetSource;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::{Change, ChangeRequest, Replica, Reset, World};

/// A client writes through a member that is ready, and is told that the write is safe.
pub fn write(world: &mut World, cluster: usize) -> Option<()> {
    let is_ready = |at| world.cluster_of(at) == Some(cluster) && world.votes(at) && !world.machines[at].is_founding();
    only_if(world.places().any(is_ready))?;
    let takes_entries = |at: usize| world.machines[at].is_listening() && world.live_replica(at).is_some();
    only_if(world.most_voters(cluster, takes_entries))?;
    spend(&mut world.left.writes)?;

    // The budget only falls, so no two writes get the same number.
    let number = world.left.writes.into();
    world.commit_write(cluster, number);
    world.clusters[cluster].is_open = true;
    world.promised = world.promised.with(number);
    Some(())
}

/// A member with a leader saves one. Before any cluster exists, one from before the scenario turns up.
pub fn snapshot(world: &mut World, at: usize) -> Option<()> {
    spend(&mut world.left.snapshots)?;
    let snapshot = if world.clusters.is_empty() {
        let revisions = world.machines.iter().filter_map(|machine| Some(machine.snapshot?.log.revision));
        Replica::from_before(revisions.max().unwrap_or(0) + 1)
    } else {
        only_if(world.is_in_touch(at))?;
        Replica { tail: 0, ..world.live_replica(at)? }
    };
    world.machines[at].snapshot = Some(snapshot);
    Some(())
}

pub fn prestop(world: &mut World, at: usize) -> Option<()> {
    let cluster = world.cluster_of(at).filter(|cluster| world.is_reachable(*cluster))?;
    only_if(world.is_in_touch(at))?;
    spend(&mut world.left.removals)?;
    if let Some(change) = adapter::prestop_change(world, cluster, at) {
        if world.machines[at].is_paused {
            world.note_broken(Property::PauseHolds);
        }
        tasks::send(world, ChangeRequest { cluster, change });
    }
    world.machines[at].stop();
    Some(())
}

pub fn preupgrade(world: &mut World, cluster: usize, keep: usize) -> Option<()> {
    only_if(world.is_reachable(cluster))?;
    spend(&mut world.left.removals)?;
    let at = adapter::preupgrade_removes(world, cluster, (0..keep).collect())?;
    let committed = &mut world.clusters[cluster];
    let entry = committed.list[at]?;
    // The mark is a name, and an entry has none until it has started.
    if entry.has_started {
        committed.retired = committed.retired.with(at);
    }
    tasks::send(world, ChangeRequest { cluster, change: Change::Remove { id: entry.id } });
    Some(())
}

/// `preupgrade` runs with a list that has every machine again.
pub fn readmit(world: &mut World, cluster: usize) -> Option<()> {
    let everyone = world.places().collect();
    let committed = &mut world.clusters[cluster];
    committed.retired = adapter::retired_after_readmitting(committed.retired, everyone);
    Some(())
}

pub fn reset(scenario: &Scenario, world: &mut World, at: usize, without: Option<usize>) -> Option<()> {
    if world.viable_clusters() == 0 {
        only_if(without.is_none_or(|gone| world.machines[gone].is_down()))?;
        spend(&mut world.left.resets)?;
    } else {
        only_if(without.is_none())?;
        spend(&mut world.left.hasty_resets)?;
    }
    record_reset(scenario, world, at, ResetSource::Freshest, without)
}

/// Nothing here asks whether the command is wise, so any harm that it does breaks a property.
pub fn follow_advice(
    scenario: &Scenario,
    world: &mut World,
    at: usize,
    silent: Set,
    reaches_client_port: bool,
) -> Option<()> {
    let round = round(scenario, world, at, silent, reaches_client_port)?;
    spend(&mut world.left.advice)?;
    match round.decision().command? {
        Command::Reset => record_reset(scenario, world, at, ResetSource::Freshest, None),
        Command::ResetEmpty => record_reset(scenario, world, at, ResetSource::Empty, None),
        Command::RemoveMember { id } => {
            tasks::send(world, ChangeRequest { cluster: round.confirmed?.cluster, change: Change::Remove { id } });
            Some(())
        }
    }
}

fn record_reset(
    scenario: &Scenario,
    world: &mut World,
    at: usize,
    source: ResetSource,
    without: Option<usize>,
) -> Option<()> {
    only_if(adapter::accepts_reset(&round(scenario, world, at, Set::EMPTY, false)?))?;
    let request = adapter::reset_request(&world.machines[at], source, without);
    world.machines[at].reset = Some(Reset { request, has_cause: world.cluster_with_quorum().is_none() });
    if without.is_some() {
        world.given_up = without;
        world.note_lost_disk();
    } else {
        // A join or a founding that is under way uses the request up, and may then call for another. So does a
        // member that an earlier reset gave up on, if it returns with data once the others have agreed.
        world.reset_must_succeed = world.machines[at].intent.is_none() && world.given_up.is_none();
    }
    Some(())
}

pub fn pause(world: &mut World, at: usize) -> Option<()> {
    only_if(!world.machines[at].is_paused)?;
    spend(&mut world.left.pauses)?;
    world.machines[at].is_paused = true;
    Some(())
}

pub fn resume(world: &mut World, at: usize) -> Option<()> {
    world.machines[at].is_paused = false;
    Some(())
}
