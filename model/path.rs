//! Counterexamples that are given step by step, because a search for them would be long.

use stateright::Model;

use crate::properties::Property;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::steps::Step;
use crate::world::World;

pub const FIRST_MACHINE_LEADS: [Step; 2] = [Step::LeaderDecides { at: 0, is_impatient: false }, Step::ChangeArrives];

pub fn decide(at: usize) -> Step {
    Step::Decide { at, silent: Set::EMPTY, reaches_client_port: false }
}

pub fn act(at: usize) -> Step {
    Step::Act { at, through: 0 }
}

/// The error is the first step that cannot happen.
pub fn follow(scenario: Scenario, steps: &[Step]) -> Result<World, Step> {
    let start = scenario.init_states().remove(0);
    steps.iter().try_fold(start, |world, step| scenario.next_state(&world, *step).ok_or(*step))
}

#[track_caller]
pub fn breaks_after(property: Property, scenario: Scenario, steps: &[Step]) {
    let world = follow(scenario, steps).expect("every step can happen");
    assert!(!property.holds(&scenario, &world), "{scenario}: {:?} holds", property.sentence());
}
