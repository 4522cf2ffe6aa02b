//! A member with no data that sees a running cluster.

use super::*;

pub fn running_cluster(seen: &Observation) -> Plan {
    let mut ids =
        seen.views().map(|(_, view)| view.cluster_id).chain(seen.quorum.iter().map(|quorum| quorum.cluster_id));
    let first = ids.next();
    if ids.any(|id| Some(id) != first) {
        let who: Vec<_> =
            seen.views().map(|(peer, view)| format!("{} is in {:x}", peer.name, view.cluster_id)).collect();
        return Plan::wait(format!(
            "the peers belong to different clusters: {}. Stop the one that is out of place, or correct the member list",
            who.join(", ")
        ));
    }
    if let Some(room) = first.and_then(|id| seen.replacer_of(id)) {
        let who: Vec<_> = seen.views().map(|(peer, _)| peer.name.as_str()).collect();
        return Plan::wait(format!(
            "the reset on {} awaits {}, whose init must stop etcd. To call it off, run `etcd-init reset --cancel` on {0}",
            room.name,
            who.join(" and ")
        ));
    }
    let url = seen.me.peer_urls.join(",");
    if seen.own_address == OwnAddress::Other {
        return Plan::wait(format!(
            "something else answers on this member's peer URL {url}. Stop the duplicate, or wait for DNS to catch up"
        ));
    }
    if let Some((view, entry)) = entry_that_never_started(seen) {
        let reason = format!("every other voter of cluster {:x} lists {entry} as never started", view.cluster_id);
        return join(seen, &view.members, entry, reason);
    }
    let Quorum { cluster_id, members, retired: retired_names, .. } = match &seen.quorum {
        Ok(quorum) => quorum,
        Err(why) => return without_quorum(seen, why),
    };
    if retired_names.contains(&seen.me.name) {
        return retired(&seen.me.name);
    }
    let step =
        |action, why: String| Plan::new(Mode::Existing, action, format!("cluster {cluster_id:x} has quorum, {why}"));
    match members.iter().find(|member| member.is_at(&seen.me.peer_urls)) {
        Some(entry) if entry.learner && can_take(seen, entry) => join(
            seen,
            members,
            entry,
            format!("cluster {cluster_id:x} has quorum, and lists {entry} as a learner that has not started"),
        ),
        // Under its old id, a wiped member could vote twice in one term.
        Some(entry) if seen.own_address == OwnAddress::Mine => {
            step(Action::RemoveEntry(entry.id), format!("and still lists {entry}, whose data is gone"))
        }
        Some(entry) => Plan::wait(format!(
            "{entry} must be replaced, but this member does not reach itself on {url}, so it may be a duplicate. \
             Wait for DNS, or run `etcdctl member remove {:x}`",
            entry.id
        )),
        None => match members.iter().find(|member| member.learner) {
            Some(learner) => Plan::wait(format!(
                "queued behind the learner {learner}, as etcd admits one at a time. \
                 If it is gone for good, run `etcdctl member remove {:x}`",
                learner.id
            )),
            None => {
                step(Action::AddLearner, format!("and does not list this member{}", absent(seen, members, *cluster_id)))
            }
        },
    }
}

/// etcd takes its id from the first member that answers, and would take a removed one from a stale list.
fn join(seen: &Observation, members: &[Member], entry: &Member, reason: String) -> Plan {
    let misleads = |(peer, view): &(&Peer, &View)| {
        members.iter().any(|member| member.is_at(&peer.urls))
            && view.members.iter().any(|member| member.is_at(&entry.peer_urls) && member.id != entry.id)
    };
    match seen.views().find(misleads) {
        Some((peer, _)) => {
            Plan::wait(format!("{} still lists this member's old id. Let it catch up, or stop it", peer.name))
        }
        None => Plan::new(Mode::Existing, Action::Join(members.to_vec()), reason),
    }
}

fn can_take(seen: &Observation, entry: &Member) -> bool {
    !entry.has_started() && entry.has_exactly(&seen.me.peer_urls)
}

/// One view may be stale. But a member that had started would be known to some other voter.
fn entry_that_never_started(seen: &Observation) -> Option<(&View, &Member)> {
    seen.views().find_map(|(_, view)| {
        let entry = view.members.iter().find(|member| can_take(seen, member))?;
        let confirms = |voter: &Member| {
            let listed = |id| seen.view_of(voter, view.cluster_id)?.members.iter().find(|member| member.id == id);
            // A joiner that has applied nothing lists everyone, itself too, as never started.
            listed(voter.id).is_some_and(Member::has_started)
                && listed(entry.id).is_some_and(|entry| !entry.has_started())
        };
        let mut others = voters(&view.members).filter(|voter| voter.id != entry.id).peekable();
        (others.peek().is_some() && others.all(confirms)).then_some((view, entry))
    })
}

fn without_quorum(seen: &Observation, why: &str) -> Plan {
    let Some((peer, view)) = seen.views().next() else {
        return Plan::wait("no peer answers");
    };
    Plan::wait(format!(
        "{} runs cluster {:x}, which has not admitted this member or shown it a quorum ({why}){}. \
         A member with no data founds nothing while a peer uses some. Start the other voters. {}",
        peer.name,
        view.cluster_id,
        absent(seen, &view.members, view.cluster_id),
        if seen.is_recovering() { "If most have lost their data, a recovery follows once all answer" } else { RECOVER }
    ))
}

/// Names the voters that etcd will want to see before it adds a member.
fn absent(seen: &Observation, members: &[Member], cluster_id: u64) -> String {
    let is_absent = |voter: &&Member| !voter.is_at(&seen.me.peer_urls) && seen.view_of(voter, cluster_id).is_none();
    let names: Vec<_> = voters(members).filter(is_absent).map(Member::to_string).collect();
    match names.is_empty() {
        true => String::new(),
        false => format!("; awaiting the voter {}", names.join(" and ")),
    }
}
