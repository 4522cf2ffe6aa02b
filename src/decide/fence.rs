//! When a member gives up data that its cluster has not rejected: for a recovery, or after one.
//!
//! A fence alone loses nothing. The data stays a source, and nobody founds before the whole roster
//! has fenced too and compared what it holds.

use super::*;

/// For a member whose etcd runs. `Wait` leaves it running.
pub fn while_running(seen: &Observation) -> Plan {
    let Contents::Data(data @ Data { identity: Some(identity), .. }) = &seen.volume.contents else {
        return Plan::wait("");
    };
    give_up(seen, data, Some(&data.members)).unwrap_or_else(|| Plan::wait(obstacles(seen, data, identity.cluster_id)))
}

/// `own_view` is left out where it says nothing about the cluster, as a removed member's does not.
pub fn give_up(seen: &Observation, data: &Data, own_view: Option<&[Member]>) -> Option<Plan> {
    let cluster_id = data.identity.map(|identity| identity.cluster_id);
    if seen.policy.paused {
        return None;
    }
    if let Some(plan) = replaced(seen, data) {
        return Some(plan);
    }
    if let Ok(quorum) = &seen.quorum {
        let is_descendant =
            Some(quorum.cluster_id) != cluster_id && data.ids.iter().any(|id| quorum.ancestors.contains(id));
        let reason = format!("cluster {:x} was recovered from this member's, and has quorum", quorum.cluster_id);
        return is_descendant.then(|| set_aside(seen, &reason));
    }
    if seen.silent().next().is_some() || seen.views().any(|(_, view)| Some(view.cluster_id) != cluster_id) {
        return None;
    }
    if let Some((room, _)) = seen.resets().find(|(_, reset)| !reset.is_agreed) {
        return fence(format!("there is no quorum, and `etcd-init reset` was run on {}", room.name));
    }
    // Damaged data may hold writes that no other copy has, and a person may be able to repair it.
    if !seen.is_recovering() || data.damage.is_some() {
        return None;
    }
    fence(format!("the whole roster answers, and {}", lost_majority(seen, own_view)?))
}

pub fn replaced(seen: &Observation, data: &Data) -> Option<Plan> {
    let room = seen.replacer_of(data.identity?.cluster_id).filter(|_| !seen.policy.paused)?;
    fence(format!("`etcd-init reset` on {} replaces this cluster", room.name))
}

fn fence(reason: String) -> Option<Plan> {
    Some(Plan::new(Mode::DisasterRecovery, Action::Fence, reason))
}

/// Says so if the voters that still have their data can never be a quorum.
fn lost_majority(seen: &Observation, own_view: Option<&[Member]>) -> Option<String> {
    let is_wiped = |voter: &Member| seen.rooms().any(|room| room.empty && voter.is_at(&room.peer_urls));
    // A peer that missed this member's removal still counts on it.
    let is_removed = |voter: &Member| own_view.is_none() && voter.is_at(&seen.me.peer_urls);
    let is_viable = |members: &[Member]| most_voters(members, |voter| !is_wiped(voter) && !is_removed(voter));
    let votes_here = |voter: &Member| own_view.is_some_and(|own| voters(own).any(|known| known.id == voter.id));
    // Any later change would have reached most of its voters.
    let is_current = |view: &View| {
        most_voters(&view.members, |voter| {
            seen.view_of(voter, view.cluster_id).is_some_and(|theirs| theirs.members == view.members)
        })
    };
    // A view with other voters may be newer than this member's. A joiner that has applied nothing has none.
    let may_be_newer = |(peer, view): &(&Peer, &View)| {
        view.members.iter().any(|member| member.is_at(&peer.urls) && member.has_started())
            && (!voters(&view.members).all(votes_here) || is_current(view))
    };
    let mut views = seen.views().filter(may_be_newer).map(|(_, view)| view.members.as_slice()).chain(own_view);
    if views.any(is_viable) || own_view.is_some_and(<[_]>::is_empty) {
        return None;
    }
    let wiped: Vec<_> = seen.rooms().filter(|room| room.empty).map(|room| room.name.as_str()).collect();
    (!wiped.is_empty()).then(|| format!("with no data on {}, no quorum is left", wiped.join(", ")))
}

/// For data that a cluster with quorum has no use for.
pub fn set_aside(seen: &Observation, fact: &str) -> Plan {
    if seen.policy.paused {
        Plan::wait(format!("{fact}, and {PAUSED}"))
    } else if seen.volume.space_missing > 0 {
        Plan::wait(format!(
            "{fact}, and the volume is too full for a second copy of the data: {} MiB more are needed. \
             Grow the volume, or run `etcd-init set-aside clear`",
            seen.volume.space_missing.div_ceil(1 << 20)
        ))
    } else {
        Plan::new(Mode::Existing, Action::SetAside, fact)
    }
}

/// Empty when the peers show nothing wrong, as during an election.
fn obstacles(seen: &Observation, data: &Data, cluster_id: u64) -> String {
    let states = seen.peers.iter().filter_map(|peer| match &peer.answer {
        Answer::Running(view) if view.cluster_id == cluster_id => None,
        Answer::Running(view) => Some(format!(
            "{} belongs to another cluster, {:x} (to join that one, move this member's data away)",
            peer.name, view.cluster_id
        )),
        Answer::Waiting(room) if room.empty => Some(format!("{} has no data", peer.name)),
        Answer::Waiting(_) => Some(format!("{} runs no etcd", peer.name)),
        Answer::Silent(why) => Some(format!("no answer from {} ({why})", peer.name)),
    });
    let states: Vec<_> = states.collect();
    if states.is_empty() || seen.quorum.as_ref().is_ok_and(|quorum| quorum.cluster_id == cluster_id) {
        return String::new();
    }
    let silent: Vec<_> = seen.silent().map(|(name, _)| name).collect();
    let way_out = if seen.policy.paused {
        format!(". Also, {PAUSED}")
    } else if !silent.is_empty() {
        format!(". Start them or, if they are gone for good, run `etcd-init reset --without {}`", silent.join(" "))
    } else if lost_majority(seen, Some(&data.members)).is_some() {
        format!(". {RECOVER}")
    } else {
        String::new()
    };
    format!("etcd has no quorum in cluster {cluster_id:x}: {}{way_out}", states.join("; "))
}
