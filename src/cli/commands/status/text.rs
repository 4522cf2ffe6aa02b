//! A status for people: the verdict first, then what to do, then the facts.

use super::findings::{Finding, percent_of_quota};
use super::{Authentication, MemberStatus, Role, Status, Time};
use crate::cli::commands::{human_size, table};
use crate::config::Settings;
use crate::health::conditions::Condition;
use crate::util::clock;
use crate::util::progress::Summary;

pub(super) fn render(status: &Status, settings: &Settings) -> String {
    let mut lines = vec![verdict(status)];
    for Finding { problem, action, runbook } in &status.findings {
        lines.push(format!("\n! {problem}.\n  {action}. Runbook: \"{runbook}\"."));
    }
    lines.push(String::new());
    let facts = [
        ("Members", members(status)),
        ("Revision", status.revision.map(|revision| revision.to_string())),
        ("Database", database(status)),
        ("Backups", Some(backups(status, settings))),
        ("Certificates", Some(certificates(status))),
        ("Authentication", status.authentication.map(|state| authentication(state).to_owned())),
    ];
    lines.extend(facts.into_iter().filter_map(|(name, fact)| Some(format!("{name:16}{}", fact?))));
    lines.extend(status.work.iter().map(Summary::to_string));
    lines.extend(status.paused.then(|| "Automatic changes are paused on this member".to_owned()));
    lines.extend(status.set_aside.iter().map(|copy| format!("Set aside: {} ({})", copy.path, human_size(copy.bytes))));
    if status.cluster_id.is_some() {
        let header = ["NAME", "ID", "ROLE", "VERSION", "LAG", "DB", "IN USE", "ALARMS", "NOTE"];
        lines.push(format!("\n{}", table(header, status.members.iter().map(member_cells))));
        let header = ["NAME", "EtcdIsVoter", "REASON", "SINCE"];
        lines.push(format!("\n{}", table(header, status.conditions.iter().map(condition_cells))));
    }
    lines.join("\n")
}

fn verdict(status: &Status) -> String {
    let Some(id) = &status.cluster_id else { return "No member's etcd answers.".to_owned() };
    match (status.quorum, status.findings.is_empty()) {
        (false, _) => format!("Cluster {id} has no quorum that this member can see."),
        (true, true) => format!("Cluster {id} has quorum, and nothing needs attention."),
        (true, false) => format!("Cluster {id} has quorum, but needs attention."),
    }
}

fn members(status: &Status) -> Option<String> {
    let (learners, voters): (Vec<_>, Vec<_>) = status.members.iter().partition(|member| member.role == Role::Learner);
    let mut parts =
        vec![format!("{} of {} voters answer", voters.iter().filter(|it| it.answers).count(), voters.len())];
    parts.extend(learners.iter().map(|learner| format!("{} is a learner", learner.name)));
    parts.extend(status.leader.iter().map(|leader| format!("{leader} leads")));
    status.cluster_id.as_ref().map(|_| parts.join("; "))
}

fn database(status: &Status) -> Option<String> {
    let size = human_size(status.members.iter().filter_map(|member| member.db_bytes).max()?.unsigned_abs());
    Some(match status.quota_bytes.zip(percent_of_quota(status)) {
        Some((quota, percent)) => format!("{size}, {percent}% of the quota of {}", human_size(quota.unsigned_abs())),
        None => format!("{size}, with no quota"),
    })
}

fn backups(status: &Status, settings: &Settings) -> String {
    let backups = &status.backups;
    let mut parts =
        Vec::from_iter(backups.last_snapshot.map(|Time(at)| format!("the last snapshot is {}", clock::age(at))));
    if settings.init.snapshots.window.is_some() {
        parts.extend(backups.first_restorable.map(|at| format!("any moment since {}", String::from(at))));
    }
    parts.extend(backups.last_good_drill.map(|Time(at)| format!("the last good drill is {}", clock::age(at))));
    match (parts.is_empty(), &backups.error) {
        (true, Some(_)) => format!("unknown, as {} cannot be read", backups.store),
        (true, None) => format!("none in {}", backups.store),
        (false, _) => format!("{}: {}", backups.store, parts.join("; ")),
    }
}

fn certificates(status: &Status) -> String {
    let first = status.certificates.iter().min_by_key(|(_, end)| **end);
    first.map_or("none".to_owned(), |(option, end)| format!("the first to end is {option}, at {}", String::from(*end)))
}

fn authentication(state: Authentication) -> &'static str {
    match state {
        Authentication::Off => "off",
        Authentication::On => "on",
        Authentication::CannotLogIn => "on, and this member cannot log in",
    }
}

fn member_cells(member: &MemberStatus) -> [String; 9] {
    let size = |bytes: Option<i64>| bytes.map(|bytes| human_size(bytes.unsigned_abs()));
    [
        Some(member.name.clone()),
        Some(member.id.clone()),
        Some(<&str>::from(member.role).to_owned()),
        member.version.clone(),
        member.lag.map(|lag| lag.to_string()),
        size(member.db_bytes),
        size(member.db_bytes_in_use),
        Some(member.alarms.join(",")),
        member.error.clone().or(member.awaits_restart.then(|| "awaits a restart for a new CA".to_owned())),
    ]
    .map(Option::unwrap_or_default)
}

fn condition_cells((name, condition): (&String, &Condition)) -> [String; 4] {
    [
        name.clone(),
        condition.status.clone(),
        condition.reason.clone(),
        condition.last_transition_time.clone().unwrap_or_default(),
    ]
}
