//! The decisions of the commands that an operator or a hook runs.

use super::Round;
use super::names::{self, listed, local_list, member, members, name, names, place_of_name, place_of_urls};
use crate::memo::{Answers, Interned, remembered};
use crate::protocol::Pause;
use crate::protocol::reset::{ResetObservation, ResetRequest, ResetSource};
use crate::protocol::shrink::{self, ShrinkObservation};
use crate::set::Set;
use crate::world::{Change, Machine, Process, World};

/// The ids of the members of `cluster` whose etcd runs.
fn answering(world: &World, cluster: usize) -> Vec<u64> {
    let running = world.places().filter(|at| world.machines[*at].runs_etcd() && world.cluster_of(*at) == Some(cluster));
    running.filter_map(|at| world.entry_of(at)).map(|entry| entry.id.into()).collect()
}

/// The removal that `prestop` asks for on a member, unless the member has to stay.
pub fn prestop_change(world: &World, cluster: usize, at: usize) -> Option<Change> {
    let seen = ShrinkObservation {
        members: &members(&world.clusters[cluster].list),
        answering: &answering(world, cluster),
        pause: Pause::new(world.machines[at].is_paused),
    };
    let departure = seen.departure_of(&member(at, world.entry_of(at)?)).ok()?;
    Some(names::change(&departure.change))
}

/// The machine that `preupgrade` removes next. It runs in a Job of its own, which nobody has paused.
pub fn preupgrade_removes(world: &World, cluster: usize, staying: Set) -> Option<usize> {
    let seen = ShrinkObservation {
        members: &members(&world.clusters[cluster].list),
        answering: &answering(world, cluster),
        pause: Pause::default(),
    };
    let departure = seen.next_departure(&listed(staying)).ok()??;
    Some(place_of_urls(&departure.leaver.peer_urls))
}

/// Who is still retired after a `preupgrade` whose list has `staying`.
pub fn retired_after_readmitting(retired: Set, staying: Set) -> Set {
    let retired_names = names(retired);
    let readmitted = shrink::names_to_readmit(&retired_names, &listed(staying));
    readmitted.into_iter().map(|name| place_of_name(name)).fold(retired, Set::without)
}

pub fn reset_request(machine: &Machine, source: ResetSource, without: Option<usize>) -> Interned<ResetRequest> {
    Interned::new(ResetRequest {
        without: without.into_iter().map(name).collect(),
        source,
        member_id: machine.data.map(|data| data.id.into()),
        ..ResetRequest::default()
    })
}

/// Whether `reset`, with no source named, records its request after this round of questions.
pub fn accepts_reset(round: &Round) -> bool {
    thread_local!(static VERDICTS: Answers<bool> = Answers::default());
    remembered(&VERDICTS, round, |round| {
        let running = round.data.filter(|_| matches!(round.process, Process::Running { .. }));
        let own_list = running.map(|data| local_list(data.cluster, &data.list));
        let seen = ResetObservation { seen: &round.observation(), own_list: own_list.as_ref(), names_source: false };
        seen.check().is_ok()
    })
}
