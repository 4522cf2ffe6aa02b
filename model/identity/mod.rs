//! People's slips: volumes that are copied or moved, and addresses, names and lists that are wrong.
//!
//! The main model knows a machine by its place, so it cannot say any of that. This one gives each process its own
//! address and settings. In return it is coarse: a member acts at the moment that it decides, every process that is up
//! answers, and raft takes no time. The main model covers what happens in between.
//!
//! - `world` is the processes and clusters, and `slips` is the states that a search starts from.
//! - `observe` puts a state to the product, and `steps` does what it says.

mod observe;
mod slips;
mod steps;
mod world;

use stateright::{Checker, Model};

pub use self::slips::Slip;
use self::steps::Step;
use self::world::World;
use crate::mutants::{self, Rule};

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub slip: Slip,
    pub recovery_is_on: bool,
    pub rule_off: Option<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Property {
    /// No member id runs in two places, nor anywhere but in its own deployment.
    OneProcessPerId,
    /// No cluster gains or loses a member by the doing of another deployment.
    StrangersStayApart,
    /// No URL is added, updated or promoted that does not lead to its member.
    UrlsLeadToTheirMembers,
    NamesAreUnique,
    /// No deployment has two clusters that could serve.
    OneCluster,
    /// Every cluster that is founded has the last write of the one before it.
    NoWriteLost,
    /// A member fences itself only for a reset, or once all have left their addresses.
    NoNeedlessFence,
    /// A removal that the log suggests takes out no member that runs, and costs no quorum.
    AdviceIsSafe,
    /// Some run ends with every member voting, with no help but the logged advice and corrected settings.
    CanEndWell,
}

const SAFETY: &str = "no property is broken";
const GOOD_END: &str = "every member votes";

impl Trial {
    pub fn of(slip: Slip) -> Self {
        Self { slip, recovery_is_on: false, rule_off: None }
    }

    pub fn with_recovery(self) -> Self {
        Self { recovery_is_on: true, ..self }
    }
}

/// A search for one property, or for all.
struct Search {
    trial: Trial,
    only: Option<Property>,
}

impl Model for Search {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![self.trial.slip.world(self.trial.recovery_is_on)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend((0..world.processes.len()).flat_map(Step::all_of));
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        mutants::switch_off(self.trial.rule_off);
        let mut world = before.clone();
        step.take(&mut world)?;
        world.replicate();
        world.judge();
        (world != *before).then_some(world)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        let is_safe = |search: &Self, world: &World| match search.only {
            Some(property) => !world.broken.contains(&property),
            None => world.broken.is_empty(),
        };
        vec![
            stateright::Property::always(SAFETY, is_safe),
            stateright::Property::sometimes(GOOD_END, |_, world: &World| world.has_ended_well()),
        ]
    }
}

/// Finds a counterexample, and prints it.
#[track_caller]
pub fn breaks(property: Property, trial: Trial) {
    let checked = Search { trial, only: Some(property) }.checker();
    if property == Property::CanEndWell {
        return assert!(checked.spawn_bfs().join().discovery(GOOD_END).is_none(), "{trial:?} can end well");
    }
    let checked = checked.finish_when(stateright::HasDiscoveries::AnyFailures).spawn_bfs().join();
    let path = checked.discovery(SAFETY).unwrap_or_else(|| panic!("{trial:?}: {property:?} holds"));
    println!("{trial:?}: {property:?} fails after {:?}", path.into_actions());
}

#[test]
fn no_slip_breaks_a_property() {
    for trial in Slip::ALL.map(Trial::of).into_iter().flat_map(|trial| [trial, trial.with_recovery()]) {
        let checked = Search { trial, only: None }.checker();
        let checked = checked.finish_when(stateright::HasDiscoveries::AnyFailures).spawn_bfs().join();
        if let Some(path) = checked.discovery(SAFETY) {
            let broken = path.last_state().broken.clone();
            panic!("{trial:?}: {broken:?} fails after {:?}", path.into_actions());
        }
        assert!(checked.discovery(GOOD_END).is_some(), "{trial:?} never ends well");
        println!("{trial:?}: {} states", checked.unique_state_count());
    }
}
