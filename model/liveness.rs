//! Liveness: what follows once faults stop, and nobody steps in but to lift a pause.
//!
//! From every state some run must come to rest, and every rest must be a good one. The states are finite, so any
//! schedule that gives each step its turn ends there.

use std::cell::RefCell;

use ahash::AHashSet;
use stateright::Model;

use crate::adapter::{self, Advice, Next};
use crate::memo::fingerprint;
use crate::mutants;
use crate::scenario::{Faults, Gap, NONE, Scenario};
use crate::set::Set;
use crate::steps::{self, Step};
use crate::world::{EtcdExit, Machine, Process, World};

/// Longer than any calm run that comes to rest.
const STEPS_TO_DESCRIBE: usize = 60;

thread_local! {
    static KNOWN_TO_SETTLE: RefCell<AHashSet<u64>> = RefCell::default();
}

struct Search<'a> {
    scenario: &'a Scenario,
    known_to_settle: &'a mut AHashSet<u64>,
    tried: AHashSet<u64>,
}

struct Transition {
    step: Step,
    world: World,
}

pub fn settles(scenario: &Scenario, world: &World) -> bool {
    mutants::switch_off(scenario.rule_off);
    KNOWN_TO_SETTLE.with_borrow_mut(|known_to_settle| {
        Search { scenario, known_to_settle, tried: AHashSet::new() }.comes_to_rest(&world.in_calm())
    })
}

impl Search<'_> {
    fn comes_to_rest(&mut self, world: &World) -> bool {
        let key = fingerprint((self.scenario, world));
        if self.known_to_settle.contains(&key) {
            return true;
        }
        if world.is_running_away() || self.tried.contains(&key) {
            return false;
        }
        self.tried.insert(key);
        let settles = self.goes_on_to_rest(world);
        if settles {
            self.known_to_settle.insert(key);
        }
        settles
    }

    fn goes_on_to_rest(&mut self, world: &World) -> bool {
        let mut is_at_rest = true;
        for next in calm_steps(self.scenario, world) {
            if self.comes_to_rest(&next.world) {
                return true;
            }
            is_at_rest = false;
        }
        if !is_at_rest {
            return false;
        }
        is_good_rest(self.scenario, world)
            || timeout(self.scenario, world).is_some_and(|next| self.comes_to_rest(&next.world))
    }
}

/// One way on from a state, to explain a failure.
pub fn describe(scenario: &Scenario, world: &World) -> String {
    let mut world = world.in_calm();
    let mut taken = Vec::new();
    for _ in 0..STEPS_TO_DESCRIBE {
        let Some(next) = calm_steps(scenario, &world).next().or_else(|| timeout(scenario, &world)) else { break };
        taken.push(next.step);
        world = next.world;
    }
    let advice: Vec<_> = world.places().map(|at| advice(scenario, &world, at)).collect();
    format!("In calm, {taken:?} leads to {world:?}, where the members say {advice:?}")
}

fn calm_steps(scenario: &Scenario, world: &World) -> impl Iterator<Item = Transition> {
    let mut steps = Vec::new();
    scenario.actions(world, &mut steps);
    steps.retain(|step| urgency(step).is_some());
    steps.sort_by_key(urgency);
    steps.into_iter().filter_map(|step| Some(Transition { step, world: scenario.next_state(world, step)? }))
}

/// `None` for a fault, or an operator's step. The order only makes the search short.
fn urgency(step: &Step) -> Option<u8> {
    match step {
        Step::Heal(_) | Step::Resume(_) | Step::Start(_) => Some(0),
        Step::Raft(_) | Step::EndFounding { is_stalled: false, .. } => Some(1),
        Step::Act { .. } | Step::ChangeArrives => Some(2),
        Step::LeaderDecides { is_impatient: false, .. } | Step::LearnerAsksForPromotion(_) => Some(3),
        Step::Decide { silent: Set::EMPTY, .. } => Some(4),
        _ => None,
    }
}

/// When nothing else can happen, a silent learner is gone indeed, a founding has stalled and a peer will never begin its
/// restore, so a timeout is no fault.
fn timeout(scenario: &Scenario, world: &World) -> Option<Transition> {
    let mut with_time_up = world.clone();
    with_time_up.left = Faults { stalls: 1, removals: 1, ..NONE };
    let mut steps = Vec::new();
    scenario.actions(&with_time_up, &mut steps);
    steps.retain(|step| {
        matches!(
            step,
            Step::EndFounding { is_stalled: true, .. }
                | Step::LeaderDecides { is_impatient: true, .. }
                | Step::Act { .. }
        )
    });
    let after = |step| Some(Transition { step, world: scenario.next_state(&with_time_up, step)?.in_calm() });
    steps.into_iter().find_map(after)
}

/// What a member's reason tells the operator, once every peer answers it.
fn advice(scenario: &Scenario, world: &World, at: usize) -> Option<Advice> {
    let round = |reaches_client_port| steps::round(scenario, world, at, Set::EMPTY, reaches_client_port);
    match round(true).or_else(|| round(false))?.decision().next {
        Next::Wait(advice) => Some(advice),
        _ => None,
    }
}

/// Compares what each member that does not serve would say with what is so.
fn is_good_rest(scenario: &Scenario, world: &World) -> bool {
    let Some(cluster) = world.cluster_with_quorum() else { return rightly_awaits_a_person(scenario, world) };
    world.places().all(|at| {
        if world.votes(at) {
            !world.machines[at].is_founding()
        } else {
            rightly_stays_out(scenario, world, cluster, at)
        }
    })
}

fn rightly_stays_out(scenario: &Scenario, world: &World, cluster: usize, at: usize) -> bool {
    let committed = &world.clusters[cluster];
    match advice(scenario, world, at) {
        Some(Advice::Retired) => committed.retired.contains(at),
        Some(Advice::Parked) => {
            matches!(world.machines[at].process, Process::Waiting { exit: Some(EtcdExit { had_voted: true }), .. })
        }
        Some(Advice::DamagedAgain) => world.machines[at].is_damaged() && world.machines[at].is_starting_over,
        // A member that a reset gave up on has returned, and nothing was kept of its cluster.
        Some(Advice::MeetsAnotherCluster) => {
            let mut in_use = world.machines.iter().filter_map(|machine| machine.data);
            in_use.any(|data| data.cluster != cluster && !committed.ancestors.contains(data.cluster))
        }
        _ => false,
    }
}

/// No cluster could serve, nothing permits a recovery, and some member says what to do, which would be accepted there.
fn rightly_awaits_a_person(scenario: &Scenario, world: &World) -> bool {
    let may_recover = scenario.recovery_is_on || world.machines.iter().any(|machine| machine.is_owed_recovery);
    let needs_a_person = !may_recover || world.machines.iter().any(Machine::is_damaged);
    let says_what_to_do = |at| match advice(scenario, world, at) {
        Some(Advice::Parked) => true,
        Some(Advice::NeedsReset) => accepts_reset(scenario, world, at),
        _ => false,
    };
    world.viable_clusters() == 0 && !world.reset_must_succeed && needs_a_person && world.places().any(says_what_to_do)
}

fn accepts_reset(scenario: &Scenario, world: &World, at: usize) -> bool {
    let mut running = world.machines.iter().filter(|machine| machine.runs_etcd()).filter_map(|machine| machine.data);
    let shows_wrong_list = running.any(|data| data.list != world.clusters[data.cluster].list);
    let is_known_gap = shows_wrong_list && scenario.gap != Some(Gap::ResetBesideWrongList);
    is_known_gap
        || steps::round(scenario, world, at, Set::EMPTY, false).is_some_and(|round| adapter::accepts_reset(&round))
}
