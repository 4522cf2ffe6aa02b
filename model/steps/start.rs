//! The state that a scenario starts from.

use crate::scenario::{Scenario, Start};
use crate::world::{Cluster, Data, Entry, MemberList, Process, World};

pub fn world(scenario: &Scenario) -> World {
    let mut world = World::new(scenario.size, scenario.faults);
    match scenario.start {
        Start::Empty => {}
        Start::Formed(voters) => form_cluster(&mut world, voters, true),
        Start::Bootstrapped => form_cluster(&mut world, scenario.size, false),
    }
    world
}

fn form_cluster(world: &mut World, voters: usize, has_started: bool) {
    let mut list = MemberList::default();
    for (at, entry) in list.iter_mut().enumerate().take(voters) {
        *entry = Some(Entry { id: world.new_id(at), has_started, ..Entry::default() });
    }
    for (machine, entry) in world.machines.iter_mut().zip(list.iter().flatten()) {
        machine.data = Some(Data { id: entry.id, list, ..Data::default() });
        machine.process = Process::Running { has_voted: has_started };
    }
    world.clusters.push(Cluster { list, is_open: true, ..Cluster::default() });
}
