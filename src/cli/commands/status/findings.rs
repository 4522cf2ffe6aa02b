//! What in a status needs a person, and what that person does.

use serde::Serialize;

use super::{Authentication, InitStatus, MemberStatus, Role, Status, Time};
use crate::config::Settings;
use crate::util::clock;

const FULL_PERCENT: i64 = 80;
const EXPIRY_WARNING_SECONDS: i64 = 7 * 86_400;
/// A backup may be so late before it counts as missed.
const BACKUP_GRACE_SECONDS: u64 = 60;

/// The JSON form. Its fields are a promise to users.
#[derive(Serialize)]
pub struct Finding {
    pub problem: String,
    pub action: String,
    /// A heading in the manual's "Runbooks".
    pub runbook: &'static str,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

pub(super) fn of(status: &Status, init: &InitStatus, settings: &Settings) -> Vec<Finding> {
    let mut findings = Findings::default();
    findings.about_quorum(status, init);
    findings.about_data(status);
    findings.about_credentials(status, init);
    findings.about_backups(status, settings);
    findings.0
}

pub(super) fn percent_of_quota(status: &Status) -> Option<i64> {
    let largest = status.members.iter().filter_map(|member| member.db_bytes).max()?;
    Some(largest.saturating_mul(100) / status.quota_bytes?)
}

fn names<'a>(members: impl Iterator<Item = &'a MemberStatus>) -> Option<String> {
    let name = |member: &'a MemberStatus| if member.name.is_empty() { &*member.id } else { &*member.name };
    Some(members.map(name).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
}

impl Findings {
    fn add(&mut self, runbook: &'static str, problem: impl Into<String>, action: impl Into<String>) {
        self.0.push(Finding { problem: problem.into(), action: action.into(), runbook });
    }

    fn about_quorum(&mut self, status: &Status, init: &InitStatus) {
        let silent = names(status.members.iter().filter(|member| !member.answers && member.role != Role::Learner));
        if !status.quorum {
            let problem = silent.map_or("No member serves".to_owned(), |names| format!("No answer from {names}"));
            self.add("Lost quorum", problem, "Start the members that are down, even with empty volumes");
        } else if let Some(names) = silent {
            let action = "Start it again. If its volume is lost, start it with an empty one";
            self.add("A dead node", format!("No answer from {names}"), action);
        }
        if init.mode == "wait" && !init.reason.is_empty() {
            let runbook = if status.quorum { "A dead node" } else { "Lost quorum" };
            self.add(runbook, format!("This member waits: {}", init.reason), "Its log has more as the wait goes on");
        }
    }

    fn about_data(&mut self, status: &Status) {
        let with_alarm = |name| names(status.members.iter().filter(|member| member.alarms.contains(&name)));
        if let Some(names) = with_alarm("CORRUPT") {
            let action = "Once the log says that all hashes agree, run `etcd-init etcdctl alarm disarm`";
            self.add("A CORRUPT alarm", format!("A CORRUPT alarm about {names} stops writes"), action);
        }
        let make_room = "Compact it and run `etcd-init defrag`, or raise ETCD_QUOTA_BACKEND_BYTES";
        if with_alarm("NOSPACE").is_some() {
            self.add("A full database", "The database is full, and writes are refused", make_room);
        } else if let Some(percent) = percent_of_quota(status).filter(|percent| *percent >= FULL_PERCENT) {
            self.add("A full database", format!("The database has used {percent}% of its quota"), make_room);
        }
    }

    fn about_credentials(&mut self, status: &Status, init: &InitStatus) {
        if status.authentication == Some(Authentication::CannotLogIn) || init.root_password_problem.is_some() {
            let action = "Correct ETCD_ROOT_PASSWORD or, to make it the cluster's, run `etcd-init reset-password`";
            self.add("A lost root password", "Cannot log in with this member's ETCD_ROOT_PASSWORD", action);
        }
        if let Some(problem) = &init.users_problem {
            self.add("Rotations", problem, "The users stay as they are until that is mended");
        }
        if let Some(awaited) = &init.pending_restart {
            let problem = format!("A CA file has changed, and this member's etcd has yet to restart: {awaited}");
            self.add("Rotations", problem, "It restarts by itself. Change no other certificate until then");
        } else if let Some(names) = names(status.members.iter().filter(|member| member.awaits_restart)) {
            let problem = format!("A CA file has changed, and etcd has yet to restart on {names}");
            self.add("Rotations", problem, "Each restarts by itself. Change no other certificate until then");
        }
        let soon = Time(clock::now() + EXPIRY_WARNING_SECONDS);
        if let Some((option, end)) = status.certificates.iter().filter(|(_, end)| **end < soon).min_by_key(|it| it.1) {
            self.add("Rotations", format!("The certificate in {option} ends at {}", String::from(*end)), "Renew it");
        }
    }

    fn about_backups(&mut self, status: &Status, settings: &Settings) {
        let (backups, snapshots) = (&status.backups, &settings.init.snapshots);
        let age = |Time(time)| u64::try_from(clock::now().saturating_sub(time)).unwrap_or(0);
        let is_overdue = |interval: std::time::Duration| {
            backups
                .last_snapshot
                .is_none_or(|time| age(time) > interval.as_secs().saturating_mul(2) + BACKUP_GRACE_SECONDS)
        };
        let problem = match (&backups.error, backups.unshipped_seconds) {
            _ if !snapshots.are_automatic() && !settings.init.recovery => return,
            (Some(error), _) => format!("{} cannot be read: {error}", backups.store),
            (_, Some(seconds @ BACKUP_GRACE_SECONDS..)) => format!("Writes have not reached the store for {seconds} s"),
            _ if snapshots.window.is_some() && backups.first_restorable.is_none() => "The store has no base".to_owned(),
            _ if snapshots.interval.is_some_and(is_overdue) => "The store has no recent snapshot".to_owned(),
            _ => return,
        };
        self.add("Stale backups", problem, "Run `etcd-init snapshot save`, which says what fails");
    }
}
