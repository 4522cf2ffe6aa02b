//! A member with no data that sees no running cluster.
//!
//! The whole roster must answer: an empty volume cannot know whether it lost anything, so a
//! majority of empty members proves nothing.

use std::cmp::Reverse;

use super::*;

pub fn with_roster(seen: &Observation) -> Plan {
    let mut rooms: Vec<_> = seen.rooms().chain([&seen.me]).collect();
    // Every member must come to the same choice from the same answers.
    rooms.sort_by_key(|room| &room.name);
    if let Some(plan) = incomplete(seen, &rooms) {
        return plan;
    }
    let Choice { founder, mode, source } = match choose(&rooms) {
        Ok(choice) => choice,
        Err(plan) => return plan,
    };

    let names: Vec<_> = rooms.iter().map(|room| room.name.as_str()).collect();
    let from = match source {
        Some(snapshot) => format!("from {} at revision {}", snapshot.path, snapshot.revision),
        None => "an empty cluster".to_owned(),
    };
    let evidence = format!("no data on {}, so {} founds {from}", names.join(", "), founder.name);
    let undecided: Vec<_> = rooms
        .iter()
        .filter(|room| room.backing.as_ref() != Some(&founder.nonce))
        .map(|room| room.name.as_str())
        .collect();
    let found = || {
        let joiners = rooms.iter().filter(|room| room.name != founder.name).map(|room| room.name.clone()).collect();
        Plan::new(mode, Action::Found(Founding { source: source.cloned(), joiners }), &evidence)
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
    let is_given_up =
        |name: &String| rooms.iter().any(|room| room.reset.as_ref().is_some_and(|names| names.contains(name)));
    let silent: Vec<_> = (seen.peers.iter())
        .filter_map(|peer| match &peer.answer {
            Answer::Silent(why) if !is_given_up(&peer.name) => Some((peer.name.as_str(), why)),
            _ => None,
        })
        .collect();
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
        return Some(Plan::wait(format!("{} holds data or is paused, and runs no etcd. Its log says why", room.name)));
    }
    if let Some(pair) = rooms.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Some(Plan::wait(format!("two members are named {}. Give each its own ETCD_NAME", pair[0].name)));
    }
    seen.policy.unlisted.then(|| {
        Plan::wait("no cluster runs, and only listed members found one. Add this member to ETCD_INITIAL_CLUSTER")
    })
}

struct Choice<'a> {
    founder: &'a Room,
    mode: Mode,
    source: Option<&'a Snapshot>,
}

fn choose<'a>(rooms: &[&'a Room]) -> Result<Choice<'a>, Plan> {
    if let Some(room) = rooms.iter().find(|room| room.recovery == Offer::Pending || room.startup == Offer::Pending) {
        return Err(Plan::wait(format!("{} is checking its snapshots", room.name)));
    }
    let was_reset = rooms.iter().any(|room| room.reset.is_some());
    if let Some((founder, snapshot)) = freshest(rooms, |room| &room.recovery) {
        let unknown = rooms.iter().find_map(|room| match &room.recovery {
            Offer::Unknown(why) if !was_reset => Some((&room.name, why)),
            _ => None,
        });
        if let Some((name, why)) = unknown {
            return Err(Plan::wait(format!(
                "on {name}, {why}, and may hide a fresher snapshot than {}. To restore that one, run `etcd-init reset`",
                snapshot.path
            )));
        }
        return Ok(Choice { founder, mode: Mode::DisasterRecovery, source: Some(snapshot) });
    }
    let sign =
        rooms.iter().find_map(|room| Some((&room.name, room.earlier_cluster.as_ref().or(unusable(&room.recovery))?)));
    if let Some((name, sign)) = sign.filter(|_| !was_reset) {
        return Err(Plan::wait(format!(
            "no member has data, but a cluster existed before: on {name}, {sign}. To restore, provide a snapshot \
             and set ETCD_DISASTER_RECOVERY=yes. To start afresh, run `etcd-init reset`"
        )));
    }
    if let Some((founder, snapshot)) = freshest(rooms, |room| &room.startup) {
        return Ok(Choice { founder, mode: Mode::New, source: Some(snapshot) });
    }
    match rooms.iter().find_map(|room| Some((&room.name, unusable(&room.startup)?))) {
        Some((name, why)) => {
            Err(Plan::wait(format!("on {name}, {why}. Provide the file, or unset ETCD_START_FROM_SNAPSHOT")))
        }
        None => Ok(Choice { founder: rooms[0], mode: Mode::New, source: None }),
    }
}

/// Of equal offers, the first name's.
fn freshest<'a>(rooms: &[&'a Room], offer: fn(&Room) -> &Offer) -> Option<(&'a Room, &'a Snapshot)> {
    let offers = rooms.iter().filter_map(|room| match offer(room) {
        Offer::Snapshot(snapshot) => Some((*room, snapshot)),
        _ => None,
    });
    offers.min_by_key(|(_, snapshot)| Reverse(snapshot.revision))
}

fn unusable(offer: &Offer) -> Option<&String> {
    match offer {
        Offer::Invalid(why) | Offer::Unknown(why) => Some(why),
        _ => None,
    }
}
