//! Everything that can happen next. A step's function returns `None` where the step cannot happen.

mod act;
mod candidates;
mod decide;
mod faults;
mod operator;
mod start;
mod tasks;

use stateright::Model;

pub use decide::round;

use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::World;
use crate::{mutants, properties};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    // The init's loop.
    Start(usize),
    /// One round of questions, and the decision that follows.
    Decide {
        at: usize,
        silent: Set,
        reaches_client_port: bool,
    },
    /// The member does what it has decided. A joiner's etcd takes its id from the peer `through`.
    Act {
        at: usize,
        through: usize,
    },

    // etcd, and the init's tasks beside it.
    /// etcd catches up and announces itself, or learns of its removal.
    Raft(usize),
    LeaderDecides {
        at: usize,
        is_impatient: bool,
    },
    LearnerAsksForPromotion(usize),
    ChangeArrives,
    EndFounding {
        at: usize,
        is_stalled: bool,
    },

    // Faults.
    Crash(usize),
    /// A crash that falls between the journal and the step that it was written for.
    CrashAfterJournal(usize),
    Wipe(usize),
    Damage(usize),
    Cut(usize),
    /// The member leads, is cut off, and appends writes that it cannot commit.
    CutLeader(usize),
    Heal(usize),
    HearEarly {
        at: usize,
        peer: usize,
    },
    StrangerSaves(usize),

    // Clients, hooks and people.
    Write {
        cluster: usize,
    },
    Snapshot(usize),
    Prestop(usize),
    /// Its list has the first `keep` machines.
    Preupgrade {
        cluster: usize,
        keep: usize,
    },
    Readmit {
        cluster: usize,
    },
    Reset {
        at: usize,
        without: Option<usize>,
    },
    /// A person runs the command that the member logs after such a round.
    FollowAdvice {
        at: usize,
        silent: Set,
        reaches_client_port: bool,
    },
    Pause(usize),
    Resume(usize),
}

impl Model for Scenario {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![start::world(self)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        candidates::list(self, world, steps);
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        mutants::switch_off(self.rule_off);
        let mut world = before.clone();
        take(self, &mut world, step)?;
        (world != *before).then_some(world)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        properties::selected(self.checks)
    }
}

fn take(scenario: &Scenario, world: &mut World, step: Step) -> Option<()> {
    match step {
        Step::Start(at) => decide::start(scenario, world, at),
        Step::Decide { at, silent, reaches_client_port } => {
            decide::decide(scenario, world, at, silent, reaches_client_port)
        }
        Step::Act { at, through } => act::act(scenario, world, at, through),

        Step::Raft(at) => tasks::raft(world, at),
        Step::LeaderDecides { at, is_impatient } => tasks::leader_decides(scenario, world, at, is_impatient),
        Step::LearnerAsksForPromotion(at) => tasks::learner_asks(world, at),
        Step::ChangeArrives => tasks::change_arrives(world),
        Step::EndFounding { at, is_stalled } => tasks::end_founding(world, at, is_stalled),

        Step::Crash(at) => faults::crash(world, at),
        Step::CrashAfterJournal(at) => faults::crash_after_journal(scenario, world, at),
        Step::Wipe(at) => faults::wipe(world, at),
        Step::Damage(at) => faults::damage(world, at),
        Step::Cut(at) => faults::cut(world, at),
        Step::CutLeader(at) => faults::cut_leader(world, at),
        Step::Heal(at) => faults::heal(world, at),
        Step::HearEarly { at, peer } => faults::hear_early(world, at, peer),
        Step::StrangerSaves(at) => faults::stranger_saves(world, at),

        Step::Write { cluster } => operator::write(world, cluster),
        Step::Snapshot(at) => operator::snapshot(world, at),
        Step::Prestop(at) => operator::prestop(world, at),
        Step::Preupgrade { cluster, keep } => operator::preupgrade(world, cluster, keep),
        Step::Readmit { cluster } => operator::readmit(world, cluster),
        Step::Reset { at, without } => operator::reset(scenario, world, at, without),
        Step::FollowAdvice { at, silent, reaches_client_port } => {
            operator::follow_advice(scenario, world, at, silent, reaches_client_port)
        }
        Step::Pause(at) => operator::pause(world, at),
        Step::Resume(at) => operator::resume(world, at),
    }
}

fn spend(budget: &mut u8) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    Some(())
}

fn only_if(condition: bool) -> Option<()> {
    condition.then_some(())
}
