//! The steps that are worth trying in a state. Each step's own function has the last word.

use super::Step;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::{Intent, World};

pub fn list(scenario: &Scenario, world: &World, steps: &mut Vec<Step>) {
    for at in world.places() {
        of_init(scenario, world, at, steps);
        of_etcd(scenario, world, at, steps);
        from_outside(scenario, world, at, steps);
    }
    for cluster in (0..world.clusters.len()).filter(|cluster| world.has_quorum(*cluster)) {
        of_cluster(scenario, world, cluster, steps);
    }
    if world.change_in_flight.is_some() {
        steps.push(Step::ChangeArrives);
    }
}

fn of_init(scenario: &Scenario, world: &World, at: usize, steps: &mut Vec<Step>) {
    let machine = &world.machines[at];
    match machine.intent {
        Some(Intent::Join { .. }) => {
            // A join through this member itself stands for every attempt that reaches nobody.
            let ways = world.places().filter(|through| *through == at || world.machines[*through].runs_etcd());
            steps.extend(ways.map(|through| Step::Act { at, through }));
        }
        Some(_) => steps.push(Step::Act { at, through: at }),
        None if machine.is_down() => steps.push(Step::Start(at)),
        None if !machine.runs_etcd() => rounds(world, at, steps),
        None if !world.is_in_touch(at) && scenario.may_recover() => rounds(world, at, steps),
        None if world.cluster_of(at).is_none() && world.live_replica(at).is_none() => rounds(world, at, steps),
        // With a leader, a member looks around only to review a reset. Its own etcd shows the quorum.
        None if machine.reset.is_some() => {
            steps.push(Step::Decide { at, silent: Set::EMPTY, reaches_client_port: true });
        }
        None => {}
    }
}

fn rounds(world: &World, at: usize, steps: &mut Vec<Step>) {
    let can_answer: Set = world.places().filter(|peer| *peer != at && !world.machines[*peer].is_down()).collect();
    let has_quorum = world.cluster_with_quorum().is_some();
    for silent in can_answer.subsets() {
        if has_quorum {
            steps.push(Step::Decide { at, silent, reaches_client_port: true });
        }
        steps.push(Step::Decide { at, silent, reaches_client_port: false });
    }
    if world.left.stale_answers > 0 {
        steps.extend(can_answer.iter().map(|peer| Step::HearEarly { at, peer }));
    }
}

fn of_etcd(scenario: &Scenario, world: &World, at: usize, steps: &mut Vec<Step>) {
    let machine = &world.machines[at];
    if !machine.runs_etcd() {
        return;
    }
    steps.push(Step::Raft(at));
    if scenario.has_self_promotion {
        steps.push(Step::LearnerAsksForPromotion(at));
    }
    if machine.is_founding() {
        steps.push(Step::EndFounding { at, is_stalled: false });
        if world.left.stalls > 0 {
            steps.push(Step::EndFounding { at, is_stalled: true });
        }
    }
}

fn from_outside(scenario: &Scenario, world: &World, at: usize, steps: &mut Vec<Step>) {
    let machine = &world.machines[at];
    let left = &world.left;
    let mut offer = |is_possible: bool, step: Step| {
        if is_possible {
            steps.push(step);
        }
    };
    offer(machine.is_cut_off, Step::Heal(at));
    offer(machine.is_paused, Step::Resume(at));
    offer(left.crashes > 0, Step::Crash(at));
    offer(left.crashes > 0 && scenario.has_founding_phase, Step::CrashAfterJournal(at));
    offer(left.wipes > 0, Step::Wipe(at));
    offer(left.damages > 0, Step::Damage(at));
    offer(left.partitions > 0, Step::Cut(at));
    offer(left.tails > 0, Step::CutLeader(at));
    offer(left.snapshots > 0, Step::Snapshot(at));
    offer(left.strangers_snapshots > 0, Step::StrangerSaves(at));
    offer(left.removals > 0, Step::Prestop(at));
    offer(left.pauses > 0, Step::Pause(at));
    offer(left.resets > 0 || left.hasty_resets > 0, Step::Reset { at, without: None });
    // A line stays in the log, so it may have been written while any of the peers was silent.
    if left.advice > 0 && !machine.is_down() && !world.is_in_touch(at) {
        for silent in world.places().filter(|peer| *peer != at).collect::<Set>().subsets() {
            for reaches_client_port in [false, true] {
                offer(true, Step::FollowAdvice { at, silent, reaches_client_port });
            }
        }
    }
    for peer in world.places() {
        offer(left.resets > 0 && peer != at, Step::Reset { at, without: Some(peer) });
    }
}

fn of_cluster(scenario: &Scenario, world: &World, cluster: usize, steps: &mut Vec<Step>) {
    if world.change_in_flight.is_none() {
        for at in distinct_leaders(scenario, world, cluster).iter() {
            steps.push(Step::LeaderDecides { at, is_impatient: false });
            if world.left.removals > 0 {
                steps.push(Step::LeaderDecides { at, is_impatient: true });
            }
        }
    }
    if world.left.removals > 0 {
        steps.extend((1..scenario.size).map(|keep| Step::Preupgrade { cluster, keep }));
    }
    if world.left.writes > 0 {
        steps.push(Step::Write { cluster });
    }
    if !world.clusters[cluster].retired.is_empty() {
        steps.push(Step::Readmit { cluster });
    }
}

/// Any voter may be the leader. Those with the same list and the same pause would decide the same, so one stands for
/// all.
fn distinct_leaders(scenario: &Scenario, world: &World, cluster: usize) -> Set {
    let mut leaders = Set::EMPTY;
    for at in world.places().filter(|at| world.cluster_of(*at) == Some(cluster) && world.votes(*at)) {
        let is_alike = |other: usize| {
            scenario.listed_by(other) == scenario.listed_by(at)
                && world.machines[other].is_paused == world.machines[at].is_paused
        };
        if !leaders.iter().any(is_alike) {
            leaders = leaders.with(at);
        }
    }
    leaders
}
