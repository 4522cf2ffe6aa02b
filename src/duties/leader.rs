//! Watches the member list. While this member leads, it admits, promotes and evicts learners.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tracing::{info, warn};

use super::{FORMING_URL, Run};
use crate::cluster::{Asker, Failure};
use crate::decide::steer::{Change, Oversight, Progress, steer};
use crate::decide::{Answer, Identity, Member, voters};
use crate::logging::Repeats;
use crate::pace::Pace;
use crate::settings::{Listed, Settings, Version, url};

/// Bounds how late a learner is noticed where etcd's log is not heard.
const LOOK: Duration = Duration::from_millis(500);
/// Dials the whole roster. A reset, and a joiner that cannot use the client ports, depend on it.
const ROSTER_LOOK: Duration = Duration::from_secs(5);
/// While the whole roster runs, and etcd would log it if one stopped.
const IDLE_ROSTER_LOOK: Duration = Duration::from_secs(60);
/// Each failed login costs etcd a bcrypt run and a log line.
const AFTER_BAD_PASSWORD: Duration = Duration::from_secs(60);
/// A founder whose joiner has vanished stops hiding from clients.
const FORMING_PATIENCE: Duration = Duration::from_secs(20);

/// Ends only on a founder, once it should restart with the user's settings.
pub async fn watch(run: &Run, identity: Identity) -> &'static str {
    let (node, is_forming) = (&run.node, run.is_forming);
    let mut is_founding = !run.founding.is_empty();

    let mut leader =
        Leader { run, identity, learners: HashMap::new(), last_progress: Instant::now(), misses_someone: false };
    let (mut pace, mut log, mut news) = (Pace::up_to(LOOK), Repeats::default(), run.etcd.news.clone());
    let (mut members, mut roster_due) = (Vec::new(), Instant::now() + ROSTER_LOOK);
    loop {
        if let Some(view) =
            run.etcd.view().await.ok().filter(|view| view.cluster_id == identity.cluster_id && view.members != members)
        {
            warn_if_outgrown(&node.settings, &members, &view.members);
            (members, leader.last_progress) = (view.members, Instant::now());
            pace.reset();
            node.vitals.members_changed.notify_one();
        }
        if is_founding && let Some(why) = end_of_forming(run, identity, &members, leader.last_progress).await {
            match node.volume.update_journal(|journal| (journal.founding, journal.is_founder) = Default::default()) {
                Ok(()) if is_forming => return why,
                Ok(()) => is_founding = false,
                Err(error) => log.warn(format!("{error:#}")),
            }
        }
        let ask_roster = is_forming || Instant::now() >= roster_due;
        if ask_roster {
            roster_due = Instant::now() + ROSTER_LOOK;
        }
        let is_voter = voters(&members).any(|voter| voter.id == identity.member_id);
        if is_voter && (ask_roster || members.iter().any(|member| member.learner)) && !node.is_paused() {
            match leader.lead(ask_roster).await {
                Ok(false) if ask_roster && !leader.misses_someone && news.is_heard() => {
                    roster_due = Instant::now() + IDLE_ROSTER_LOOK;
                }
                Ok(false) => {}
                Ok(true) => {
                    roster_due = Instant::now();
                    continue;
                }
                Err(failure) if failure.says("ETCD_ROOT_PASSWORD") => tokio::time::sleep(AFTER_BAD_PASSWORD).await,
                Err(Failure::Refused(why)) => log.warn(format!("Waiting: {why}")),
                Err(_) => {}
            }
        }
        let is_settled =
            is_voter && !is_founding && members.iter().all(|member| member.has_started() && !member.learner);
        let is_news = match is_settled && news.is_heard() {
            true => news.wait(roster_due.saturating_duration_since(Instant::now())).await,
            false => tokio::select! { () = pace.pause() => false, is_news = news.wait(LOOK) => is_news },
        };
        if is_news || !is_settled {
            roster_due = roster_due.min(Instant::now() + ROSTER_LOOK);
        }
    }
}

async fn end_of_forming(
    run: &Run,
    identity: Identity,
    members: &[Member],
    last_progress: Instant,
) -> Option<&'static str> {
    let votes = |name: &String| voters(members).any(|voter| voter.name == *name);
    let is_hiding = |member: &Member| member.client_urls.iter().any(|url| url == FORMING_URL);
    let is_over = async || match run.is_forming {
        true => all_can_take_over(run, identity, members).await,
        // The founder still has to restart, and a write that meets that can time out.
        false => !members.iter().any(is_hiding),
    };
    if run.founding.iter().all(votes) && is_over().await {
        Some("every founding member votes, so it opens to clients")
    } else {
        // Without quorum the founding is not over: it may have to be recovered.
        let has_quorum = async { run.api().await?.read_through_quorum().await };
        (last_progress.elapsed() > FORMING_PATIENCE && has_quorum.await.is_ok())
            .then_some("a founding member has not joined, so it opens to clients without it")
    }
}

/// A leader that stops hands over. One that has yet to apply a promotion declines, which costs 7 s.
async fn all_can_take_over(run: &Run, identity: Identity, members: &[Member]) -> bool {
    let others = voters(members).filter(|voter| voter.id != identity.member_id);
    let views = join_all(others.map(|voter| run.node.dialer.view_of(voter, identity.cluster_id))).await;
    views.iter().flatten().all(|view| view.members == members)
}

struct Leader<'a> {
    run: &'a Run,
    identity: Identity,
    learners: HashMap<u64, Watched>,
    last_progress: Instant,
    /// Its last look at the roster, as leader, did not find every etcd running.
    misses_someone: bool,
}

struct Watched {
    last_heard: Instant,
    /// The leader's applied index at the last look. Under writes, nobody ever has the current one.
    goal: u64,
    /// As of its last answer on its client port.
    applied: Option<u64>,
}

impl Leader<'_> {
    /// Makes at most one change, and says whether it did.
    async fn lead(&mut self, ask_roster: bool) -> Result<bool, Failure> {
        let (api, status) = self.run.status(self.identity).await?;
        let lags = &self.run.node.vitals.learner_lag;
        self.misses_someone = status.leader() == self.identity.member_id;
        if status.leader() != self.identity.member_id {
            lags.take();
            self.learners.clear();
            return Ok(false);
        }
        let quorum = api.quorum().await?;
        let mut seen = Oversight {
            cluster_id: quorum.cluster_id,
            members: quorum.members,
            retired: quorum.retired,
            ..Oversight::default()
        };
        self.learners.retain(|id, _| seen.members.iter().any(|member| member.id == *id));
        for learner in seen.members.iter().filter(|member| member.learner) {
            seen.learners.push((learner.id, self.progress(learner, status.raft_applied_index()).await));
        }
        let lag_of = |member: &Member| {
            Some((
                Listed::from(member).name,
                status.raft_applied_index().saturating_sub(self.learners.get(&member.id)?.applied.unwrap_or(0)),
            ))
        };
        lags.replace(seen.members.iter().filter(|member| member.learner).filter_map(lag_of).collect());
        if ask_roster && seen.learners.is_empty() {
            let known = seen.members.iter().map(Listed::from).collect();
            let peers = self.run.node.dialer.survey(known, &Asker::default()).await;
            self.misses_someone = peers.iter().any(|peer| !matches!(peer.answer, Answer::Running(_)));
            seen.rooms = peers.iter().filter_map(|peer| peer.answer.room().cloned()).collect();
        }
        if seen.is_being_replaced() {
            self.run.node.vitals.reset_seen.notify_one();
        }
        let Some((change, why)) = steer(&seen) else { return Ok(false) };
        let changed = match &change {
            Change::Promote(id) => api.promote(*id).await,
            Change::Remove(id) => api.remove(*id).await,
            Change::AddLearner(urls) => api.add_learner(urls).await,
        };
        changed.map_err(|failure| match failure {
            Failure::Refused(refusal) => Failure::Refused(format!("{why}; {refusal}")),
            other => other,
        })?;
        info!("As leader, {why}");
        if matches!(change, Change::Promote(_)) {
            warn_of_unsaved_promotion(status.version());
        }
        Ok(true)
    }

    /// etcd itself would promote a learner that has stopped, or is a tenth of the log behind.
    async fn progress(&mut self, learner: &Member, applied: u64) -> Progress {
        let node = &self.run.node;
        let watched = self.learners.entry(learner.id).or_insert(Watched {
            last_heard: Instant::now(),
            goal: applied,
            applied: None,
        });
        let goal = std::mem::replace(&mut watched.goal, applied);
        let has_caught_up = match node.dialer.status_of(learner).await {
            Ok((_, status)) => Some(*watched.applied.insert(status.raft_applied_index()) >= goal),
            Err(failure) => node.dialer.view_of(learner, self.identity.cluster_id).await.map(|view| {
                // With its client port out of our reach, the newest entry that we can see it
                // apply is its own announcement.
                failure != Failure::Timeout
                    && view.members.iter().any(|member| member.id == learner.id && member.has_started())
            }),
        };
        if has_caught_up.is_some() {
            (watched.last_heard, self.last_progress) = (Instant::now(), Instant::now());
        }
        match has_caught_up {
            Some(true) => Progress::CaughtUp,
            None if watched.last_heard.elapsed() > node.settings.own.learner_timeout => Progress::Gone,
            _ => Progress::Joining,
        }
    }
}

pub fn warn_of_unsaved_promotion(version: &str) {
    if Version::parse(version).is_some_and(|version| version.minor == 5 && (1..20).contains(&version.patch)) {
        warn!("etcd {version} does not fully store a promotion. Before moving to 3.6, go through 3.5.26 or later");
    }
}

/// Once wiped, a member asks only those that it can name.
fn warn_if_outgrown(settings: &Settings, before: &[Member], now: &[Member]) {
    let is_listed = |voter: &Member| {
        voter.name == settings.name || settings.members.iter().any(|listed| voter.is_at(&url::strings(&listed.urls)))
    };
    let unlisted = |members| {
        voters(members)
            .filter(|voter| voter.has_started() && !is_listed(voter))
            .map(|voter| voter.name.as_str())
            .collect::<Vec<_>>()
    };
    let names = unlisted(now);
    if names.len() > unlisted(before).len()
        && settings.own.cluster_domain.is_none()
        && settings.own_bootstrap().is_none()
    {
        let risk =
            if settings.others().next().is_none() { "found a second cluster" } else { "fail to find its cluster" };
        warn!(
            "ETCD_INITIAL_CLUSTER does not list {}. Add them: if this volume is lost, the member could {risk}",
            names.join(", ")
        );
    }
}
