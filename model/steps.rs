//! Everything that can happen next.

use stateright::{Model, Property};

use crate::product::{self, Decision};
use crate::world::*;

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub size: usize,
    pub start: Start,
    pub faults: Faults,
    pub recovery: bool,
    /// A rule of `build.rs` to switch off.
    pub without: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub enum Start {
    Empty,
    /// So many members already vote.
    Formed(usize),
    /// All have just been started by etcd's static bootstrap, and none has announced itself.
    Bootstrapped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Start(usize),
    /// One round of questions, in which the peers in the mask stay silent.
    Decide {
        at: usize,
        silent: u8,
        reaches_client_port: bool,
    },
    Act {
        at: usize,
        through: usize,
    },
    /// etcd catches up and announces itself, or learns of its removal.
    Raft(usize),
    LeaderDecides {
        cluster: usize,
        is_impatient: bool,
    },
    LeaderActs,
    Crash(usize),
    Wipe(usize),
    Cut(usize),
    Heal(usize),
    HearEarly {
        at: usize,
        peer: usize,
    },
    NewSnapshot(usize),
    Prestop(usize),
    Preupgrade {
        cluster: usize,
        keep: usize,
    },
    Readmit(usize),
    Write(usize),
    Damage(usize),
    /// Giving up on a machine that is down, or on none.
    Reset {
        at: usize,
        without: Option<usize>,
    },
}

pub struct Round {
    pub decision: Decision,
    heard: [Option<Heard>; MAX],
}

impl Model for Scenario {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        let mut world = World { left: self.faults, ..World::default() };
        let (formed, started) = match self.start {
            Start::Empty => (0, false),
            Start::Formed(formed) => (formed, true),
            Start::Bootstrapped => (self.size, false),
        };
        if formed > 0 {
            let list: List = std::array::from_fn(|at| {
                (at < formed).then(|| Entry { id: world.new_id(at), learner: false, started })
            });
            for (machine, entry) in world.machines.iter_mut().zip(list.iter().flatten()) {
                machine.has_voted = started;
                (machine.data, machine.process) = (
                    Some(Data { cluster: 0, id: entry.id, view: list, revision: 0, is_damaged: false }),
                    Process::Running,
                );
            }
            world.clusters.push(Cluster { list, ..Cluster::default() });
        }
        vec![world]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        for at in 0..self.size {
            steps.extend([Step::Start, Step::Raft, Step::Heal].map(|step| step(at)));
            let Faults { crashes, wipes, partitions, new_snapshots, removals, damages, .. } = world.left;
            let faults = [
                (crashes, Step::Crash(at)),
                (wipes, Step::Wipe(at)),
                (partitions, Step::Cut(at)),
                (new_snapshots, Step::NewSnapshot(at)),
                (removals, Step::Prestop(at)),
                (damages, Step::Damage(at)),
            ];
            steps.extend(faults.into_iter().filter(|(left, _)| *left > 0).map(|(_, step)| step));
            let machine = &world.machines[at];
            let withouts = (0..self.size).filter(|peer| *peer != at).map(Some).chain([None]);
            steps.extend(withouts.filter(|_| world.left.resets > 0).map(|without| Step::Reset { at, without }));
            // A running member looks around only while it has no leader.
            let may_act = self.recovery || self.faults.resets > 0;
            match &machine.process {
                _ if machine.intent.is_some() => steps.extend((0..self.size).map(|through| Step::Act { at, through })),
                Process::Down => {}
                Process::Running if !may_act || world.is_in_touch(at) => {}
                _ => {
                    let can_answer = |peer: usize| peer != at && world.machines[peer].process != Process::Down;
                    for silent in (0..1 << self.size)
                        .filter(|mask| (0..MAX).all(|peer| mask >> peer & 1 == 0 || can_answer(peer)))
                    {
                        steps.extend([true, false].map(|reaches_client_port| Step::Decide {
                            at,
                            silent,
                            reaches_client_port,
                        }));
                    }
                    let may_be_stale = |peer: &usize| *peer != at && world.left.stale_answers > 0;
                    steps.extend((0..self.size).filter(may_be_stale).map(|peer| Step::HearEarly { at, peer }));
                }
            }
        }
        for cluster in (0..world.clusters.len()).filter(|cluster| world.has_quorum(*cluster)) {
            steps.extend([true, false].map(|is_impatient| Step::LeaderDecides { cluster, is_impatient }));
            steps.extend((1..self.size).map(|keep| Step::Preupgrade { cluster, keep }));
            steps.extend([Step::Readmit(cluster), Step::Write(cluster)]);
        }
        steps.push(Step::LeaderActs);
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        product::LEFT_OUT.set(self.without);
        let mut world = before.clone();
        self.apply(&mut world, step)?;
        (world != *before).then_some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        crate::properties::all()
    }
}

fn spend(budget: &mut u8) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    Some(())
}

fn waiting(world: &mut World, at: usize) -> Option<&mut Waiting> {
    match &mut world.machines[at].process {
        Process::Waiting(waiting) => Some(waiting),
        _ => None,
    }
}

fn stop(machine: &mut Machine) {
    (machine.process, machine.has_voted, machine.stale, machine.intent) = Default::default();
}

fn only_if(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Scenario {
    /// `None` where the step cannot happen.
    fn apply(&self, world: &mut World, step: Step) -> Option<()> {
        match step {
            Step::Start(at) => {
                only_if(world.machines[at].process == Process::Down)?;
                self.open_room(world, at, None);
                if world.machines[at].data.is_some() {
                    self.decide(world, at, u8::MAX, false)?;
                }
            }
            Step::Decide { at, silent, reaches_client_port } => self.decide(world, at, silent, reaches_client_port)?,
            Step::Act { at, through } => act(world, at, through, self.recovery)?,
            Step::Raft(at) => self.raft(world, at)?,
            Step::LeaderDecides { cluster, is_impatient } => {
                only_if(world.leader_intent.is_none())?;
                let change = product::steer(world, cluster, is_impatient)?;
                if is_impatient {
                    only_if(Some(change) != product::steer(world, cluster, false))?;
                    spend(&mut world.left.removals)?;
                }
                let Cluster { list, retired, .. } = &world.clusters[cluster];
                if (0..MAX).any(|at| retired[at] && list[at].is_some_and(|entry| change == Change::Promote(entry.id))) {
                    world.broken = Some(Invariant::RetiredMemberRejoined);
                }
                let mut at_once = world.clone();
                at_once.change(cluster, change);
                if !at_once.is_viable(cluster) {
                    world.broken = Some(Invariant::ChangeCostQuorum);
                }
                world.leader_intent = Some((cluster, change));
            }
            Step::LeaderActs => world.leader_intent.take().map(|(cluster, change)| world.change(cluster, change))?,
            Step::Crash(at) => {
                only_if(world.machines[at].process != Process::Down)?;
                spend(&mut world.left.crashes)?;
                stop(&mut world.machines[at]);
            }
            Step::Wipe(at) => {
                let machine = &mut world.machines[at];
                only_if(machine.data.is_some() || machine.set_aside.is_some())?;
                spend(&mut world.left.wipes)?;
                *machine = Machine {
                    snapshot: machine.snapshot,
                    ids: machine.ids,
                    nonces: machine.nonces,
                    ..Machine::default()
                };
                world.note_lost_disk();
            }
            Step::Cut(at) => {
                only_if(world.machines[at].process == Process::Running && !world.machines[at].is_cut_off)?;
                spend(&mut world.left.partitions)?;
                world.machines[at].is_cut_off = true;
            }
            Step::Heal(at) => world.machines[at].is_cut_off = false,
            Step::HearEarly { at, peer } => {
                spend(&mut world.left.stale_answers)?;
                let heard = world.hear(at, peer)?;
                only_if(world.machines[at].stale.replace((peer, heard)).is_none())?;
            }
            Step::NewSnapshot(at) => {
                spend(&mut world.left.new_snapshots)?;
                // One from before the scenario turns up, or a voter with quorum saves one.
                let newest = world.machines.iter().filter_map(|machine| machine.snapshot).max();
                let found =
                    Replica { generation: 0, revision: newest.map_or(1, |newest| newest.revision + 1), cluster: None };
                let saved = world.replicas_on(at).next().filter(|_| world.is_in_touch(at));
                world.machines[at].snapshot = Some(if world.clusters.is_empty() { found } else { saved? });
            }
            Step::Prestop(at) => {
                let (cluster, entry) = world.membership(at).filter(|_| world.is_in_touch(at))?;
                spend(&mut world.left.removals)?;
                if product::prestop_leaves(world, cluster, at) {
                    world.change(cluster, Change::Remove(entry.id));
                }
                stop(&mut world.machines[at]);
            }
            Step::Preupgrade { cluster, keep } => {
                let at = product::preupgrade_removes(world, cluster, keep)?;
                spend(&mut world.left.removals)?;
                let entry = world.clusters[cluster].list[at]?;
                world.clusters[cluster].retired[at] = entry.started;
                world.change(cluster, Change::Remove(entry.id));
            }
            Step::Readmit(cluster) => world.clusters[cluster].retired = Default::default(),
            Step::Write(cluster) => {
                spend(&mut world.left.writes)?;
                world.clusters[cluster].revision += 1;
                world.commit(cluster, world.clusters[cluster].list);
            }
            Step::Damage(at) => {
                spend(&mut world.left.damages)?;
                world.machines[at].data.as_mut().filter(|data| !data.is_damaged)?.is_damaged = true;
                world.note_lost_disk();
                stop(&mut world.machines[at]);
            }
            Step::Reset { at, without } => {
                // An operator who gives up on a cluster that could serve has waived the invariants.
                only_if(world.viable_clusters() == 0)?;
                only_if(without.is_none_or(|gone| world.machines[gone].process == Process::Down))?;
                spend(&mut world.left.resets)?;
                // Otherwise a member that returns, or a join that is under way, may call for another.
                world.is_reset_current = without.is_none() && world.machines[at].intent.is_none();
                (world.machines[at].reset, world.given_up) = (Some(Reset { without, is_agreed: false }), without);
            }
        }
        Some(())
    }

    fn open_room(&self, world: &mut World, at: usize, had_voted: Option<bool>) {
        // Nobody backs a member that has data, so its nonce does not matter.
        world.machines[at].nonces += u8::from(world.machines[at].data.is_none());
        stop(&mut world.machines[at]);
        world.machines[at].process = Process::Waiting(Waiting { had_voted, ..Waiting::default() });
    }

    /// What a member would do after one round of questions.
    pub fn ask(&self, world: &World, at: usize, silent: u8, reaches_client_port: bool) -> Option<Round> {
        let mut heard: [_; MAX] =
            std::array::from_fn(|peer| world.hear(at, peer).filter(|_| peer != at && silent >> peer & 1 == 0));
        if let Some((peer, stale)) = world.machines[at].stale {
            heard[peer] = Some(stale);
        }
        let quorum = heard.iter().find_map(|heard| match heard {
            Some(Heard::View { cluster, .. }) if reaches_client_port && world.has_quorum(*cluster) => Some(*cluster),
            _ => None,
        });
        only_if(quorum.is_some() == reaches_client_port)?;
        Some(Round { decision: product::decide(self, world, at, heard, quorum), heard })
    }

    fn decide(&self, world: &mut World, at: usize, silent: u8, reaches_client_port: bool) -> Option<()> {
        let Round { decision, heard } = self.ask(world, at, silent, reaches_client_port)?;
        let stale = world.machines[at].stale.take();
        // A member that sees a quorum drops its reset.
        world.is_reset_current &= world.machines[at].reset.take_if(|_| reaches_client_port).is_none();
        match decision {
            Decision::Wait(_) => {}
            Decision::Start => world.machines[at].process = Process::Running,
            Decision::Back(nonce) => {
                waiting(world, at)?.backing = Some(nonce);
                if let Some(reset) = &mut world.machines[at].reset {
                    *reset = Reset { without: reset.without.filter(|gone| heard[*gone].is_none()), is_agreed: true };
                }
            }
            Decision::Intend(intent) => {
                let could_serve = world.membership(at).is_some_and(|(cluster, _)| world.is_viable(cluster));
                let was_asked =
                    world.machines.iter().any(|machine| machine.reset.is_some_and(|reset| !reset.is_agreed));
                if intent == Intent::Fence && could_serve && !was_asked && stale.is_none() {
                    world.broken = Some(Invariant::NeedlessFence);
                }
                let some_cluster_answers = (0..world.clusters.len()).any(|cluster| world.answers(cluster));
                if intent == Intent::SetAside && !some_cluster_answers && stale.is_none() {
                    world.broken = Some(Invariant::SetAsideOnSilence);
                }
                world.machines[at].intent = Some(intent);
            }
        }
        Some(())
    }

    fn raft(&self, world: &mut World, at: usize) -> Option<()> {
        let data = world.machines[at].data.filter(|_| world.machines[at].process == Process::Running)?;
        if world.membership(at).is_none() {
            self.open_room(world, at, Some(world.machines[at].has_voted));
            return Some(());
        }
        only_if(world.is_in_touch(at))?;
        let mut list = world.clusters[data.cluster].list;
        list[at].as_mut()?.started = true;
        world.commit(data.cluster, list);
        Some(())
    }
}

fn act(world: &mut World, at: usize, through: usize, uses_snapshots: bool) -> Option<()> {
    let intent = world.machines[at].intent.take()?;
    only_if(through == at || matches!(intent, Intent::Join(_)))?;
    match intent {
        Intent::Found { generation, revision, ancestors, from } => {
            let counted: Vec<_> = (0..MAX).filter(|at| world.given_up != Some(*at)).collect();
            let is_fresher =
                |one: Replica| Some((one.generation, one.revision)) > from.map(|from| (from.generation, from.revision));
            // One from before the scenario may have turned up since the decision.
            let saved = |at: &usize| world.machines[*at].snapshot.filter(|one| uses_snapshots && one.cluster.is_some());
            if counted.iter().any(|at| world.machines[*at].data.is_some()) {
                world.broken = Some(Invariant::FoundedOverData);
            } else if counted.iter().flat_map(|at| world.replicas_on(*at).chain(saved(at))).any(is_fresher) {
                world.broken = Some(Invariant::FresherCopyIgnored);
            } else if !world.lost_majority && world.clusters.iter().any(|earlier| earlier.revision > revision) {
                world.broken = Some(Invariant::WriteLost);
            }
            world.found(at, Cluster { generation, revision, ancestors, ..Cluster::default() });
        }
        Intent::SetAside | Intent::Fence => {
            let is_needed = world.membership(at).is_some_and(|(cluster, _)| world.is_viable(cluster));
            if intent == Intent::SetAside && is_needed && !world.machines[at].data?.is_damaged {
                world.broken = Some(Invariant::MembersDataSetAside);
            }
            let set_aside = world.replicas_on(at).max();
            let machine = &mut world.machines[at];
            (machine.data, machine.set_aside, machine.is_cut_off) = (None, set_aside, false);
            machine.is_fenced |= intent == Intent::Fence;
            machine.has_voted = false;
            machine.nonces += 1;
            machine.process = Process::Waiting(Waiting::default());
        }
        Intent::Change(cluster, change) => world.change(cluster, change),
        Intent::Join(named) => world.join(at, named, through),
    }
    Some(())
}
