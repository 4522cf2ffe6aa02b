//! A member that has data.

use super::*;

const GO_PANIC: i32 = 2;

pub fn with_data(seen: &Observation, data: &Data) -> Plan {
    let Some(identity) = data.identity else {
        return match seen.exit {
            None => start("the volume has a WAL"),
            Some(_) => exit(),
        };
    };
    let Identity { cluster_id, member_id } = identity;
    let quorum = seen.quorum.as_ref().ok().filter(|quorum| quorum.cluster_id == cluster_id);
    let entry = quorum.and_then(|quorum| quorum.members.iter().find(|member| member.id == member_id));
    let told_removed = seen.views().any(|(_, view)| view.cluster_id == cluster_id && view.removed_asker);
    if data.removed || told_removed || (quorum.is_some() && entry.is_none()) {
        return removed(seen, identity, quorum);
    }
    match (seen.exit, entry) {
        (None, _) => swapped(seen, data, member_id).unwrap_or_else(|| {
            start(format!("the volume has the WAL of member {member_id:x} of cluster {cluster_id:x}"))
        }),
        // The leader remembers entries that a wiped learner acknowledged, and etcd panics on the gap.
        (Some(Exit { status: GO_PANIC, .. }), Some(entry))
            if entry.learner && !seen.volume.rejoining && !seen.policy.paused =>
        {
            let reason = format!("etcd failed while {entry} was still a learner, so the join starts over");
            Plan::new(Mode::Existing, Action::RemoveEntry(member_id), reason)
        }
        // Unasked, etcd exits 0 only when it learns of its removal.
        (Some(Exit { status: 0, .. }), None) if !seen.peers.is_empty() => Plan::wait(format!(
            "etcd stopped as a removed member does, and no member of cluster {cluster_id:x} confirms that yet. \
             Start the other members, or restart this one to try again"
        )),
        (Some(_), _) => exit(),
    }
}

fn start(reason: impl Into<String>) -> Plan {
    Plan::new(Mode::JoinBySelf, Action::Start, reason)
}

fn exit() -> Plan {
    Plan::new(Mode::Wait, Action::Exit, "etcd ended for a cause that the init cannot mend")
}

fn removed(seen: &Observation, identity: Identity, quorum: Option<&Quorum>) -> Plan {
    let Identity { cluster_id, member_id } = identity;
    let fact = format!("member {member_id:x} was removed from cluster {cluster_id:x}");
    let most_voters_answer = seen.views().any(|(_, view)| {
        let answering = voters(&view.members).filter(|voter| seen.view_of(voter, cluster_id).is_some());
        view.cluster_id == cluster_id && answering.count() >= majority_of(voters(&view.members).count())
    });
    if quorum.is_some_and(|quorum| quorum.retired.contains(&seen.me.name)) {
        retired(&seen.me.name)
    } else if seen.exit.is_some_and(|exit| exit.had_voted) {
        Plan::wait(format!("{fact} while it ran, so it is parked. Restart it to rejoin with its data set aside"))
    } else if seen.policy.paused {
        Plan::wait(format!("{fact}, and {PAUSED}"))
    } else if quorum.is_none() && !most_voters_answer {
        Plan::wait(format!("{fact}, and keeps its data until that cluster has quorum. Start the other members"))
    } else if seen.volume.space_missing > 0 {
        Plan::wait(format!(
            "{fact}, and the volume is too full for a second copy of the data: {} MiB more are needed. \
             Grow the volume, or run `etcd-init set-aside clear`",
            seen.volume.space_missing.div_ceil(1 << 20)
        ))
    } else {
        Plan::new(Mode::Existing, Action::SetAside, format!("{fact}, which runs on without it"))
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
