//! A member with no data that sees no running cluster.
//!
//! The whole roster must answer: an empty volume cannot know whether it lost anything, so a
//! majority of empty members proves nothing.

use super::choose::{Choice, choose};
use super::*;

pub fn with_roster(seen: &Observation) -> Plan {
    let mut rooms: Vec<_> = seen.all_rooms().collect();
    rooms.sort_by_key(|room| &room.name);
    if let Some(plan) = incomplete(seen, &rooms) {
        return plan;
    }
    let Choice { founder, mode, source, succeeds } = match choose(&rooms) {
        Ok(choice) => choice,
        Err(awaited) => return Plan::wait(awaited),
    };

    let names: Vec<_> = rooms.iter().map(|room| room.name.as_str()).collect();
    let from = match source {
        Some(source) => format!("from {} at revision {}", source.label, source.history.revision),
        None => "an empty cluster".to_owned(),
    };
    let evidence = format!("no data is in use on {}, so {} founds {from}", names.join(", "), founder.name);
    let undecided: Vec<_> = rooms
        .iter()
        .filter(|room| room.backing.as_ref() != Some(&founder.nonce))
        .map(|room| room.name.as_str())
        .collect();
    let found = || {
        let joiners = rooms.iter().filter(|room| room.name != founder.name).map(|room| room.name.clone()).collect();
        let founding = Founding { source: source.cloned(), succeeds: succeeds.clone(), joiners };
        Plan::new(mode, Action::Found(Box::new(founding)), &evidence)
    };
    if seen.peers.is_empty() {
        found()
    } else if seen.me.backing.as_ref() != Some(&founder.nonce) {
        Plan::new(mode, Action::Back(founder.nonce.clone()), &evidence)
    } else if founder.nonce != seen.me.nonce {
        Plan::new(mode, Action::Wait, format!("{evidence}; this member joins it next"))
    } else if !undecided.is_empty() {
        let awaited = undecided.join(", ");
        Plan::new(
            mode,
            Action::Wait,
            format!("{evidence} once it is backed by {awaited}; if this lasts, see their logs"),
        )
    } else {
        found()
    }
}

fn incomplete(seen: &Observation, rooms: &[&Room]) -> Option<Plan> {
    let silent: Vec<_> = seen.silent().collect();
    if !silent.is_empty() {
        let who: Vec<_> = silent.iter().map(|(name, why)| format!("{name} ({why})")).collect();
        let names: Vec<_> = silent.iter().map(|(name, _)| *name).collect();
        return Some(Plan::wait(format!(
            "no answer from {}, which may hold data. Members must start in parallel (podManagementPolicy: Parallel; \
             no depends_on chain), with DNS for unready pods (publishNotReadyAddresses). \
             To give up on what is there, run `etcd-init reset --without {}`",
            who.join(", "),
            names.join(" ")
        )));
    }
    if let Some(room) = rooms.iter().find(|room| !room.empty) {
        return Some(Plan::wait(format!(
            "{} holds data or is paused, and runs no etcd. Its log says why, and what to run",
            room.name
        )));
    }
    if let Some(pair) = rooms.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Some(Plan::wait(format!("two members are named {}. Give each its own ETCD_NAME", pair[0].name)));
    }
    (seen.policy.unlisted && seen.me.own_data == Offer::Nothing).then(|| {
        Plan::wait("no cluster runs, and only listed members found one. Add this member to ETCD_INITIAL_CLUSTER")
    })
}
