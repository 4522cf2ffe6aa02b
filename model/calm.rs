//! Liveness: what follows once faults stop, and nobody steps in.
//!
//! From every state some run must come to rest, and every rest must be a good one. The states are
//! finite, so any schedule that gives each step its turn ends there.

use std::cell::RefCell;

use ahash::{AHashSet, RandomState};
use stateright::Model;

use crate::product::{Decision, Reason};
use crate::steps::{Scenario, Step};
use crate::world::*;

thread_local! {
    static KNOWN_TO_SETTLE: RefCell<AHashSet<u64>> = RefCell::default();
}

pub fn settles(scenario: &Scenario, world: &World) -> bool {
    let world = without_faults(world);
    KNOWN_TO_SETTLE.with_borrow_mut(|known| comes_to_rest(scenario, &world, known, &mut AHashSet::new()))
}

fn comes_to_rest(scenario: &Scenario, world: &World, known: &mut AHashSet<u64>, tried: &mut AHashSet<u64>) -> bool {
    let fingerprint = RandomState::with_seeds(1, 2, 3, 4).hash_one(world);
    if known.contains(&fingerprint) {
        return true;
    }
    if world.is_running_away() || !tried.insert(fingerprint) {
        return false;
    }
    let mut next = calm_steps(scenario, world).map(|(_, next)| next).peekable();
    let settles = match next.peek() {
        None => is_good_rest(scenario, world),
        Some(_) => next.any(|next| comes_to_rest(scenario, &next, known, tried)),
    };
    if settles {
        known.insert(fingerprint);
    }
    settles
}

/// One way on from there, to explain a failure.
pub fn describe(scenario: &Scenario, world: &World) -> String {
    let (mut world, mut taken) = (without_faults(world), Vec::new());
    for _ in 0..60 {
        let Some((step, next)) = calm_steps(scenario, &world).next() else { break };
        taken.push(step);
        world = next;
    }
    format!("In calm, {taken:?} leads to {world:?}")
}

fn without_faults(world: &World) -> World {
    World { left: Faults::default(), lost_majority: false, broken: None, ..world.clone() }
}

fn calm_steps(scenario: &Scenario, world: &World) -> impl Iterator<Item = (Step, World)> {
    let mut steps = Vec::new();
    scenario.actions(world, &mut steps);
    steps.retain(|step| urgency(step).is_some());
    steps.sort_by_key(urgency);
    steps.into_iter().filter_map(|step| Some((step, scenario.next_state(world, step)?)))
}

/// `None` for a fault, or an operator's step. The order only makes the search short.
fn urgency(step: &Step) -> Option<u8> {
    Some(match step {
        Step::Heal(_) | Step::Start(_) => 0,
        Step::Raft(_) => 1,
        Step::Act { .. } | Step::LeaderActs => 2,
        Step::LeaderDecides { is_impatient: false, .. } => 3,
        Step::Decide { silent: 0, .. } => 4,
        _ => return None,
    })
}

/// Compares what each member that does not vote would log with what is so.
fn is_good_rest(scenario: &Scenario, world: &World) -> bool {
    let reason = |at| match scenario.ask(world, at, 0, true).or(scenario.ask(world, at, 0, false))?.decision {
        Decision::Wait(reason) => Some(reason),
        _ => None,
    };
    let mut waiting = (0..scenario.size).filter(|at| !world.votes(*at));
    match (0..world.clusters.len()).find(|cluster| world.has_quorum(*cluster)) {
        Some(cluster) => waiting.all(|at| match (reason(at), &world.machines[at].process) {
            (Some(Reason::Retired), _) => world.clusters[cluster].retired[at],
            (Some(Reason::Parked), Process::Waiting(waiting)) => waiting.had_voted == Some(true),
            // A member that a reset gave up on has returned, and nothing was kept of its cluster.
            (Some(Reason::MeetsAnotherCluster), _) => (world.machines.iter().filter_map(|machine| machine.data))
                .any(|data| data.cluster != cluster && world.clusters[cluster].ancestors >> data.cluster & 1 == 0),
            _ => false,
        }),
        None => {
            let is_damaged = |machine: &Machine| machine.data.is_some_and(|data| data.is_damaged);
            let needs_a_person = !scenario.recovery || world.machines.iter().any(is_damaged);
            let is_told = |at| matches!(reason(at), Some(Reason::NeedsReset | Reason::Parked));
            world.viable_clusters() == 0 && !world.is_reset_current && needs_a_person && waiting.any(is_told)
        }
    }
}
