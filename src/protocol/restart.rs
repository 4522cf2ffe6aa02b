//! A member that has data, and whose etcd is not running.

use super::fence::{give_up, replaced_by_reset, set_aside};
use super::*;

/// The exit status of a Go program that panics.
const PANIC_STATUS: i32 = 2;

pub fn with_data(seen: &Observation, data: &Data) -> Plan {
    if seen.exit.is_some_and(|exit| exit.disk_was_full) {
        return start(Reason::DiskHasSpace);
    }
    if seen.exit.is_none()
        && let Some(plan) = moved::hold_back(seen, data)
    {
        return plan;
    }
    if let Some(plan) = data.identity.and_then(|identity| no_longer_a_member(seen, data, identity)) {
        return plan;
    }
    if let Some(damage) = &data.damage {
        return give_up(seen, data, None).unwrap_or_else(|| damaged(seen, data, damage));
    }
    match seen.exit {
        Some(exit) if exit.status != 0 => {
            upgrade::hold_back(seen, data).unwrap_or_else(|| after_exit(seen, data, exit))
        }
        Some(exit) => after_exit(seen, data, exit),
        None => replaced_by_reset(seen, data)
            .or_else(|| swapped(seen, data))
            .or_else(|| upgrade::hold_back(seen, data))
            .unwrap_or_else(|| start(Reason::HasData { identity: data.identity })),
    }
}

fn start(reason: Reason) -> Plan {
    Plan::new(Mode::JoinBySelf, Action::Start, reason)
}

/// The plan for a member that was removed, or that must be. `None` while its entry stands.
fn no_longer_a_member(seen: &Observation, data: &Data, identity: Identity) -> Option<Plan> {
    if data.is_removed || seen.shows_removal_of(identity) {
        return Some(give_up(seen, data, None).unwrap_or_else(|| removed(seen, identity)));
    }

    // The leader remembers entries that a wiped learner acknowledged, and etcd panics on the gap. A learner's removal
    // costs no quorum. It is tried once, so that a panic with another cause ends the init.
    let learner = confirmed_entry(seen, identity).filter(|entry| entry.is_learner)?;
    let has_panicked =
        seen.exit.is_some_and(|exit| exit.status == PANIC_STATUS) && seen.volume.versions.refusal.is_none();
    if !has_panicked || seen.volume.is_rejoining {
        return None;
    }
    let removal = Action::ChangeMembers(MemberChange::Remove { id: learner.id });
    seen.policy.pause.permit(Plan::new(Mode::Existing, removal, Reason::LearnerFailed { entry: learner.clone() })).ok()
}

fn confirmed_entry(seen: &Observation, identity: Identity) -> Option<&Member> {
    member_with_id(&seen.quorum_of(identity.cluster_id)?.members, identity.member_id)
}

/// etcd ended by itself, on data that is sound and that nobody has called removed.
fn after_exit(seen: &Observation, data: &Data, exit: Exit) -> Plan {
    // Unasked, etcd exits 0 only when it learns of its removal.
    if let Some(identity) = data.identity
        && exit.status == 0
        && !seen.peers.is_empty()
        && confirmed_entry(seen, identity).is_none()
    {
        let reason = Reason::RemovalUnconfirmed { cluster_id: identity.cluster_id, other_cluster: other_cluster(seen) };
        return give_up(seen, data, None).unwrap_or(Plan::wait(reason));
    }
    Plan::new(Mode::Wait, Action::Exit, Reason::EtcdFailed)
}

/// For a caller that knows that the data's own cluster shows no quorum.
fn other_cluster(seen: &Observation) -> Option<u64> {
    seen.quorum.as_ref().ok().map(|quorum| quorum.cluster_id)
}

/// Whether that cluster goes on without this member. Where the client ports are out of reach, most of the voters
/// answering stands for a quorum.
///
/// Hazard: any one list may be stale, and a fresh joiner's has learners as voters, so it can show a false majority.
/// Rule: every list that was heard must show one.
/// Enough: the newest of the lists is among them, and its majority would know of any newer one.
fn runs_on(seen: &Observation, cluster_id: u64) -> bool {
    let lists: Vec<_> = seen.member_lists().filter(|list| list.cluster_id == cluster_id).collect();
    let answers = |voter: &Member| seen.list_from(voter, cluster_id).is_some();
    let with_majority = lists.iter().filter(|list| most_voters(&list.members, answers)).count();
    let needed = rule!(every_list_must_show_the_majority, lists.len(), without: 1);
    seen.quorum_of(cluster_id).is_some() || (!lists.is_empty() && with_majority >= needed)
}

/// Hazard: a removed member's data may be the last copy, if the others were lost after its removal.
/// Rule: it stays in use until its cluster is seen to run on.
/// Enough: a majority that runs holds every write that this member has.
fn removed(seen: &Observation, identity: Identity) -> Plan {
    let cluster_id = identity.cluster_id;
    if seen.quorum_of(cluster_id).is_some_and(|quorum| quorum.retired.contains(&seen.me.name)) {
        Plan::wait(Reason::Retired { name: seen.me.name.clone() })
    } else if seen.exit.is_some_and(|exit| exit.had_voted) {
        Plan::wait(Reason::Parked { identity })
    } else if rule!(a_removed_member_keeps_its_data_until_its_cluster_runs, !runs_on(seen, cluster_id), without: false)
    {
        Plan::wait(Reason::RemovedAwaitingQuorum { identity, other_cluster: other_cluster(seen) })
    } else {
        set_aside(seen, Reason::Removed { identity })
    }
}

/// Hazard: damaged data may hold writes that no other copy has, and a person may be able to repair it.
/// Rule: it is set aside only while its cluster is seen to run on, and only once until this member votes again.
/// Enough: a majority that runs holds every committed write.
fn damaged(seen: &Observation, data: &Data, damage: &str) -> Plan {
    let damage = damage.to_owned();
    // A WAL too broken to name its cluster belongs to the one that lists this member.
    let listing = seen.member_lists().find(|list| list.members.iter().any(|member| member.is_at(&seen.me.peer_urls)));
    let cluster_id = data.identity.map(|identity| identity.cluster_id).or(listing.map(|list| list.cluster_id));
    match cluster_id.filter(|id| rule!(damaged_data_stays_until_its_cluster_runs, runs_on(seen, *id), without: true)) {
        None => Plan::wait(Reason::DamagedAwaitingQuorum { damage, other_cluster: other_cluster(seen) }),
        Some(_) if seen.volume.is_rejoining => Plan::wait(Reason::DamagedAgain { damage }),
        Some(cluster_id) => set_aside(seen, Reason::Damaged { damage, cluster_id }),
    }
}

/// Plain etcd would start on another member's volume and report healthy. Holding it back is the init's own doing, so a
/// pause lifts that too.
fn swapped(seen: &Observation, data: &Data) -> Option<Plan> {
    let peer_urls = &seen.me.peer_urls;
    let owner = member_with_id(&data.members, data.identity?.member_id).filter(|owner| !owner.is_at(peer_urls))?;
    let expected = data.members.iter().find(|member| member.is_at(peer_urls))?;
    let reason = Reason::VolumeSwapped {
        owner: Box::new(owner.clone()),
        expected: Box::new(expected.clone()),
        peer_urls: peer_urls.clone(),
    };
    seen.policy.pause.permit(Plan::wait(reason)).ok()
}
