//! The ways to run a scenario.

use stateright::{Checker, Expectation, HasDiscoveries, Model, Path};

use crate::calm;
use crate::properties::ALL_CAN_VOTE;
use crate::steps::{Scenario, Start, Step};
use crate::world::{Faults, World};

pub const NONE: Faults = Faults {
    crashes: 0,
    wipes: 0,
    partitions: 0,
    stale_answers: 0,
    new_snapshots: 0,
    removals: 0,
    writes: 0,
    damages: 0,
    resets: 0,
};

/// Long enough for every fault of a walk, and the calm between them.
const STEPS_PER_WALK: usize = 300;
/// Chosen evenly, the faults would all be spent before anything else had happened.
const STEPS_PER_FAULT: u8 = 12;

pub fn without_recovery(size: usize, start: Start, faults: Faults) -> Scenario {
    Scenario { size, start, faults, recovery: false, without: None }
}

pub fn with_recovery(size: usize, start: Start, faults: Faults) -> Scenario {
    Scenario { recovery: true, ..without_recovery(size, start, faults) }
}

/// In every interleaving. Says whether some run ends with every fault spent and all voting.
#[track_caller]
pub fn never_fails(scenario: Scenario) -> bool {
    let checked = scenario.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    if let Some(name) = checked.discoveries().into_keys().find(|name| *name != ALL_CAN_VOTE) {
        let path = shortest_way_to_break(name, scenario).unwrap();
        let calm = calm::describe(&scenario, path.last_state());
        panic!("{name:?} fails after {:?}. {calm}", path.into_actions());
    }
    println!("{scenario:?}: {} states", checked.unique_state_count());
    checked.discovery(ALL_CAN_VOTE).is_some()
}

#[track_caller]
pub fn holds(scenario: Scenario) {
    assert!(never_fails(scenario), "its faults cannot all happen, or nothing mends them");
}

pub fn shortest_way_to_break(property: &'static str, scenario: Scenario) -> Option<Path<World, Step>> {
    let checked = scenario.checker().finish_when(HasDiscoveries::AllOf([property].into())).spawn_bfs().join();
    checked.discovery(property)
}

/// In random interleavings, for more faults than a full search can take. Each walk's number is its seed.
pub fn holds_in_walks(walks: u64, scenario: Scenario) {
    let (properties, mut states) = (scenario.properties(), 0);
    for seed in 0..walks {
        let (mut random, mut world, mut taken) =
            (fastrand::Rng::with_seed(seed), scenario.init_states().remove(0), Vec::new());
        for _ in 0..STEPS_PER_WALK {
            let (mut steps, may_fault) = (Vec::new(), random.u8(..STEPS_PER_FAULT) == 0);
            scenario.actions(&world, &mut steps);
            random.shuffle(&mut steps);
            let mut next = steps.into_iter().filter_map(|step| Some((step, scenario.next_state(&world, step)?)));
            let Some((step, next)) = next.find(|(_, next)| may_fault == (next.left != world.left)) else { continue };
            taken.push(step);
            (world, states) = (next, states + 1);
            for property in properties.iter().filter(|property| property.expectation == Expectation::Always) {
                assert!(
                    (property.condition)(&scenario, &world),
                    "walk {seed}: {:?} fails after {taken:?}. {}",
                    property.name,
                    calm::describe(&scenario, &world)
                );
            }
        }
    }
    println!("{scenario:?}: {walks} walks, {states} steps");
}
