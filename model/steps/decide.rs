//! A member asks its peers, and decides. What it then does to a volume or a cluster is a later step, in `act`.

use super::only_if;
use crate::adapter::{ConfirmedList, Next, Round, Settings, Survey};
use crate::properties::Property;
use crate::scenario::Scenario;
use crate::set::Set;
use crate::world::{Answer, EtcdExit, Intent, MAX, Process, Reset, World};

pub fn start(scenario: &Scenario, world: &mut World, at: usize) -> Option<()> {
    only_if(world.machines[at].is_down())?;
    world.machines[at].begin_waiting(None);
    // A member with data decides before it has asked anyone.
    if world.machines[at].data.is_some() {
        let everyone = world.places().collect();
        decide(scenario, world, at, everyone, false)?;
    }
    Some(())
}

/// What the machines answer at this moment, but for those in `silent`.
pub fn survey(scenario: &Scenario, world: &World, at: usize, silent: Set) -> Survey {
    let mut answers = [None; MAX];
    for peer in world.places().filter(|peer| *peer != at && !silent.contains(*peer)) {
        answers[peer] = world.answer(at, peer);
    }
    Survey { settings: Settings::of(scenario), at, me: world.own_facts(at), answers }
}

/// What a member would observe. `None` if it is to reach a client port, and there is none to reach.
pub fn round(scenario: &Scenario, world: &World, at: usize, silent: Set, reaches_client_port: bool) -> Option<Round> {
    let machine = &world.machines[at];
    let mut survey = survey(scenario, world, at, silent);
    if let Some(stale) = machine.stale {
        survey.answers[stale.peer] = Some(stale.answer);
    }
    let has_leader = world.votes(at);
    let mut confirmed = None;
    if reaches_client_port {
        let cluster = if has_leader { world.cluster_of(at)? } else { reachable_cluster(world, &survey)? };
        let committed = &world.clusters[cluster];
        confirmed = Some(ConfirmedList {
            cluster,
            list: committed.list,
            retired: committed.retired,
            ancestors: committed.ancestors,
        });
    }
    Some(Round { survey, data: machine.data, process: machine.process, has_leader, confirmed })
}

fn reachable_cluster(world: &World, survey: &Survey) -> Option<usize> {
    survey.answers.iter().find_map(|answer| match answer {
        Some(Answer::MemberList { cluster, .. }) if world.is_reachable(*cluster) => Some(*cluster),
        _ => None,
    })
}

pub fn decide(scenario: &Scenario, world: &mut World, at: usize, silent: Set, reaches_client_port: bool) -> Option<()> {
    let decision = round(scenario, world, at, silent, reaches_client_port)?.decision();
    judge(world, at, decision.next);

    let machine = &mut world.machines[at];
    machine.stale = None;
    if let Some(reset) = machine.reset {
        let has_cause = reset.has_cause && !decision.saw_outage_end;
        machine.reset = decision.reset.map(|request| Reset { request, has_cause });
        if decision.saw_outage_end {
            world.reset_must_succeed = false;
        }
    }
    if let Process::Waiting { exit, .. } = &mut machine.process {
        *exit = decision.exit;
    }
    match decision.next {
        Next::Wait(_) => {}
        Next::Start => machine.process = Process::Running { has_voted: false },
        Next::StopEtcd => {
            let had_voted = machine.process == Process::Running { has_voted: true };
            machine.begin_waiting(Some(EtcdExit { had_voted }));
        }
        Next::Endorse(endorsement) => {
            machine.process = Process::Waiting { endorsement: Some(endorsement), exit: decision.exit };
        }
        Next::Intend(intent) => machine.intent = Some(intent),
    }
    Some(())
}

/// Compares a decision with what is so at the moment that it is made.
fn judge(world: &mut World, at: usize, next: Next) {
    if world.machines[at].is_paused && matches!(next, Next::Endorse(_) | Next::Intend(_)) {
        world.note_broken(Property::PauseHolds);
    }
    // A stale answer can mislead these two. That costs an outage, and the other properties show that it costs no data.
    if world.machines[at].stale.is_some() {
        return;
    }
    match next {
        Next::Intend(Intent::Fence) => {
            let could_serve = world.cluster_of(at).is_some_and(|cluster| world.will_be_viable(cluster));
            let mut resets = world.machines.iter().filter_map(|machine| machine.reset);
            let was_asked = resets.any(|reset| reset.has_cause && !reset.request.agreed);
            if could_serve && !was_asked {
                world.note_broken(Property::NoNeedlessFence);
            }
        }
        Next::Intend(Intent::SetAside) => {
            let answers = |cluster| world.most_voters(cluster, |voter| world.machines[voter].runs_etcd());
            if !(0..world.clusters.len()).any(answers) {
                world.note_broken(Property::NothingOnSilence);
            }
        }
        _ => {}
    }
}
