//! A member that has data, and whose etcd is not running.

use super::fence::{give_up, replaced, set_aside};
use super::*;

const GO_PANIC: i32 = 2;

pub fn with_data(seen: &Observation, data: &Data) -> Plan {
    if seen.exit.is_some_and(|exit| exit.ran_out_of_room) {
        return start("the volume has room again");
    }
    let Some(identity) = data.identity else {
        return match (&data.damage, seen.exit) {
            (Some(damage), _) => damaged(seen, data, damage),
            (None, None) => start("the volume has a WAL"),
            (None, Some(_)) => exit(),
        };
    };
    let Identity { cluster_id, member_id } = identity;
    let quorum = seen.quorum.as_ref().ok().filter(|quorum| quorum.cluster_id == cluster_id);
    let entry = quorum.and_then(|quorum| quorum.members.iter().find(|member| member.id == member_id));
    let told_removed = seen.views().any(|(_, view)| view.cluster_id == cluster_id && view.removed_asker);
    if data.removed || told_removed || (quorum.is_some() && entry.is_none()) {
        return give_up(seen, data, None).unwrap_or_else(|| removed(seen, identity, quorum));
    }
    match (seen.exit, entry, &data.damage) {
        // The leader remembers entries that a wiped learner acknowledged, and etcd panics on the gap.
        (Some(Exit { status: GO_PANIC, .. }), Some(entry), _)
            if entry.learner && !seen.volume.rejoining && !seen.policy.paused =>
        {
            let reason = format!("etcd failed while {entry} was still a learner, so the join starts over");
            Plan::new(Mode::Existing, Action::RemoveEntry(member_id), reason)
        }
        (_, _, Some(damage)) => damaged(seen, data, damage),
        (None, _, None) => replaced(seen, data).or_else(|| swapped(seen, data, member_id)).unwrap_or_else(|| {
            start(format!("the volume has the WAL of member {member_id:x} of cluster {cluster_id:x}"))
        }),
        // Unasked, etcd exits 0 only when it learns of its removal.
        (Some(Exit { status: 0, .. }), None, None) if !seen.peers.is_empty() => give_up(seen, data, None)
            .unwrap_or_else(|| {
                let fact = "etcd stopped as a removed member does";
                let way_out = way_out(seen, "Start the other members, or restart this one to try again");
                Plan::wait(format!("{fact}, and no member of cluster {cluster_id:x} confirms that yet. {way_out}"))
            }),
        (Some(_), _, None) => exit(),
    }
}

fn start(reason: impl Into<String>) -> Plan {
    Plan::new(Mode::JoinBySelf, Action::Start, reason)
}

fn exit() -> Plan {
    Plan::new(Mode::Wait, Action::Exit, "etcd ended for a cause that the init cannot mend")
}

/// For data whose own cluster shows no quorum. `reset` refuses while another has one.
fn way_out(seen: &Observation, usual: &str) -> String {
    match &seen.quorum {
        Ok(Quorum { cluster_id, .. }) => {
            format!("Its peers run another cluster, {cluster_id:x}; to join that one, move this member's data away")
        }
        Err(_) => format!("{usual}. To recover from what is left, run `etcd-init reset`"),
    }
}

/// Where the client ports are out of reach, most of the voters answering stands for a quorum.
fn runs_on(seen: &Observation, cluster_id: u64) -> bool {
    let has_majority = |view: &View| most_voters(&view.members, |voter| seen.view_of(voter, cluster_id).is_some());
    // Any one list may be stale, and a fresh joiner's has learners as voters.
    let views: Vec<_> = seen.views().map(|(_, view)| view).filter(|view| view.cluster_id == cluster_id).collect();
    seen.quorum.as_ref().is_ok_and(|quorum| quorum.cluster_id == cluster_id)
        || (!views.is_empty() && views.into_iter().all(has_majority))
}

fn removed(seen: &Observation, identity: Identity, quorum: Option<&Quorum>) -> Plan {
    let Identity { cluster_id, member_id } = identity;
    let fact = format!("member {member_id:x} was removed from cluster {cluster_id:x}");
    if quorum.is_some_and(|quorum| quorum.retired.contains(&seen.me.name)) {
        retired(&seen.me.name)
    } else if seen.exit.is_some_and(|exit| exit.had_voted) {
        Plan::wait(format!("{fact} while it ran, so it is parked. Restart it to rejoin with its data set aside"))
    } else if !runs_on(seen, cluster_id) {
        let way_out = way_out(seen, "Start the other members");
        Plan::wait(format!("{fact}, and keeps its data until that cluster has quorum. {way_out}"))
    } else {
        set_aside(seen, &format!("{fact}, which runs on without it"))
    }
}

fn damaged(seen: &Observation, data: &Data, damage: &str) -> Plan {
    if let Some(plan) = give_up(seen, data, None) {
        return plan;
    }
    let fact = format!("this member's data is damaged: {damage}");
    // A WAL too broken to name its cluster belongs to the one that lists this member.
    let lists_me = |view: &&View| view.members.iter().any(|member| member.is_at(&seen.me.peer_urls));
    let listing = seen.views().map(|(_, view)| view).find(lists_me).map(|view| view.cluster_id);
    match data.identity.map(|identity| identity.cluster_id).or(listing).filter(|id| runs_on(seen, *id)) {
        None => {
            let way_out = way_out(seen, "Start the other members, or repair it and restart");
            Plan::wait(format!("{fact}. No cluster with quorum can replace it. {way_out}"))
        }
        Some(_) if seen.volume.rejoining => {
            Plan::wait(format!("{fact}. It was replaced once already, so the disk may be at fault. Replace the volume"))
        }
        Some(id) => set_aside(seen, &format!("{fact}. Cluster {id:x} runs on without it")),
    }
}

/// Plain etcd would start on another member's volume and report healthy.
fn swapped(seen: &Observation, data: &Data, member_id: u64) -> Option<Plan> {
    let urls = &seen.me.peer_urls;
    let owner = data.members.iter().find(|member| member.id == member_id && !member.is_at(urls))?;
    let expected = data.members.iter().find(|member| member.is_at(urls))?;
    (!seen.policy.paused).then(|| {
        Plan::wait(format!(
            "this volume belongs to {owner} at {}, but this member's peer URL {} belongs to {expected}. \
             Swap the volumes back, or set ETCD_INIT_PAUSE=yes to start as it is",
            owner.peer_urls.join(","),
            urls.join(",")
        ))
    })
}
