//! The ways to run a scenario.

use stateright::{Checker, HasDiscoveries, Model, Path};

use crate::liveness;
use crate::properties::{ALL_CAN_VOTE, Property};
use crate::scenario::{Checks, Scenario};
use crate::steps::Step;
use crate::world::World;

/// Long enough for every fault of a walk, and the calm between them.
const STEPS_PER_WALK: usize = 300;
/// Chosen evenly, the faults would all be spent before anything else had happened.
const STEPS_PER_FAULT: u8 = 12;

/// Checks every interleaving, and says whether some run ends with every fault spent and all voting.
#[track_caller]
pub fn never_fails(scenario: Scenario) -> bool {
    let checked = scenario.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    if let Some(property) = scenario.checks.properties().find(|one| checked.discovery(one.sentence()).is_some()) {
        let path = shortest_way_to_break(property, scenario).expect("one way was just found");
        let calm = liveness::describe(&scenario, path.last_state());
        panic!("{scenario}: {:?} fails after {:?}. {calm}", property.sentence(), path.into_actions());
    }
    println!("{scenario}: {} states", checked.unique_state_count());
    checked.discovery(ALL_CAN_VOTE).is_some()
}

#[track_caller]
pub fn holds(scenario: Scenario) {
    assert!(never_fails(scenario), "{scenario}: its faults cannot all happen, or nothing mends them");
}

/// Finds a counterexample, and prints it.
#[track_caller]
pub fn breaks(property: Property, scenario: Scenario) {
    let Some(path) = shortest_way_to_break(property, scenario) else {
        panic!("{scenario}: {:?} holds", property.sentence())
    };
    println!("{scenario}: {:?} fails after {:?}", property.sentence(), path.into_actions());
}

fn shortest_way_to_break(property: Property, scenario: Scenario) -> Option<Path<World, Step>> {
    let scenario = Scenario { checks: Checks::Only(property), ..scenario };
    scenario.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join().discovery(property.sentence())
}

/// Checks random interleavings, for more faults than a full search can take. Each walk's number is its seed.
pub fn holds_in_walks(walks: u64, scenario: Scenario) {
    let steps: usize = (0..walks).map(|seed| walk(&scenario, seed)).sum();
    println!("{scenario}: {walks} walks, {steps} steps");
}

/// Returns how many steps it took.
fn walk(scenario: &Scenario, seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = scenario.init_states().remove(0);
    let mut taken = Vec::new();
    for _ in 0..STEPS_PER_WALK {
        let wants_fault = random.u8(..STEPS_PER_FAULT) == 0;
        let mut steps = Vec::new();
        scenario.actions(&world, &mut steps);
        random.shuffle(&mut steps);
        for step in steps {
            let Some(next) = scenario.next_state(&world, step) else { continue };
            let is_fault = next.left != world.left;
            if is_fault != wants_fault {
                continue;
            }
            taken.push(step);
            world = next;
            if let Some(property) = scenario.checks.properties().find(|property| !property.holds(scenario, &world)) {
                let calm = liveness::describe(scenario, &world);
                panic!("{scenario}, walk {seed}: {:?} fails after {taken:?}. {calm}", property.sentence());
            }
            break;
        }
    }
    taken.len()
}
