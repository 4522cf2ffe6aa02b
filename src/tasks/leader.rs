//! Watches the member list. While this member leads, it admits, promotes and evicts learners.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::learners::LearnerTracker;
use super::list_check::warn_if_outgrown;
use super::{Restart, TaskContext};
use crate::context::WaitLog;
use crate::etcd::{EtcdError, LogEvents, Reached, capabilities};
use crate::peers::Asker;
use crate::protocol::leader::{LeaderObservation, LeaderPlan, next_membership_change, should_observe};
use crate::protocol::roster::ListedMember;
use crate::protocol::{Identity, Member, MemberChange, Mode, Reason, is_only_voter, member_with_id, voters};
use crate::util::backoff::Backoff;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;

/// Bounds how late a learner is noticed where etcd's log is not heard.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A survey dials the whole roster. A reset, and a joiner that cannot use the client ports, depend on it.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// The interval while the whole roster runs, and etcd would log it if one stopped.
const IDLE_SURVEY_INTERVAL: Duration = Duration::from_secs(60);
/// Each refused call costs etcd a log line.
const BAD_PASSWORD_DELAY: Duration = Duration::from_secs(5);

struct Leader<'a> {
    shared: &'a TaskContext,
    stop: &'a StopSignal,
    identity: Identity,
    /// As this member's etcd last gave them.
    members: Vec<Member>,
    learners: LearnerTracker,
    next_survey: Instant,
    backoff: Backoff,
    events: LogEvents,
    log: LogThrottle,
    failed_changes: WaitLog,
}

enum Round {
    MadeChange,
    /// This member does not lead, or its survey found every etcd of the roster running.
    NothingToWatch,
    NoChange,
}

/// A call that failed, and the change that it was to make.
struct FailedRound {
    reason: Option<Box<Reason>>,
    error: EtcdError,
}

impl From<EtcdError> for FailedRound {
    fn from(error: EtcdError) -> Self {
        Self { reason: None, error }
    }
}

pub async fn watch(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let identity = shared.once_client_port_opens().await;
    let mut leader = Leader {
        shared,
        stop,
        identity,
        members: Vec::new(),
        learners: LearnerTracker::default(),
        next_survey: Instant::now() + SURVEY_INTERVAL,
        backoff: Backoff::up_to(POLL_INTERVAL),
        events: shared.etcd.events.clone(),
        log: LogThrottle::default(),
        failed_changes: WaitLog::default(),
    };
    loop {
        leader.refresh_members().await;
        // One change often makes way for the next, so there is no wait after one.
        let made_change = leader.lead_if_due().await;
        if !made_change {
            leader.wait().await;
        }
    }
}

impl Leader<'_> {
    async fn refresh_members(&mut self) {
        let Ok(list) = self.shared.etcd.member_list().await else { return };
        if list.cluster_id != self.identity.cluster_id || list.members == self.members {
            return;
        }
        warn_if_outgrown(&self.shared.context.settings, &self.members, &list.members);
        let is_left_alone = voters(&self.members).count() > 1 && is_only_voter(&list.members, self.identity.member_id);
        if is_left_alone && let Ok(client) = self.shared.etcd.client().await {
            client.flush_commit_index(self.identity.member_id).await;
            info!("This member is now the only voter");
        }
        self.members = list.members;
        self.failed_changes = WaitLog::default();
        self.backoff.reset();
        self.shared.last_progress.set(Instant::now());
        self.shared.members_changed.send_replace(());
        self.shared.context.status.members_changed.notify_one();
    }

    fn has_joiner(&self, members: &[Member]) -> bool {
        self.shared.context.settings.init.standby_learners.joiners(members).next().is_some()
    }

    /// Says whether it made a change.
    async fn lead_if_due(&mut self) -> bool {
        let is_survey_due = self.shared.founding.is_founder() || Instant::now() >= self.next_survey;
        if is_survey_due {
            self.next_survey = Instant::now() + SURVEY_INTERVAL;
        }
        let has_work = is_survey_due || self.has_joiner(&self.members);
        if !should_observe(&self.members, self.identity.member_id, has_work, self.shared.context.pause().await) {
            return false;
        }
        match self.lead(is_survey_due).await {
            Ok(Round::MadeChange) => {
                self.next_survey = Instant::now();
                return true;
            }
            Ok(Round::NothingToWatch) if is_survey_due && self.events.are_delivered() => {
                self.next_survey = Instant::now() + IDLE_SURVEY_INTERVAL;
            }
            Ok(_) => {}
            Err(FailedRound { error, .. }) if error.is_bad_password() => tokio::time::sleep(BAD_PASSWORD_DELAY).await,
            Err(FailedRound { error, .. }) if error.is_unanswered() => {}
            Err(FailedRound { reason: Some(reason), error }) => {
                self.failed_changes.log(Mode::Wait, &reason, Some(&error.into()))
            }
            Err(FailedRound { reason: None, error }) => self.log.warn(format!("Waiting: {error}")),
        }
        false
    }

    /// Makes at most one change.
    async fn lead(&mut self, is_survey_due: bool) -> Result<Round, FailedRound> {
        let context = &self.shared.context;
        let Reached { client, status } = self.shared.etcd.status(self.identity.member_id).await?;
        if !status.is_leader() {
            context.status.learner_lags.take();
            self.learners.forget_silence();
            return Ok(Round::NothingToWatch);
        }
        let list = client.confirmed_members().await?;
        let learners = self.learners.observe(self.shared, &list, status.applied_index).await;
        let mut peers = Vec::new();
        let mut round = Round::NoChange;
        if is_survey_due && !self.has_joiner(&list.members) {
            let known = list.members.iter().map(ListedMember::from).collect();
            peers = context.peers.survey(known, &Asker::default()).await;
            if peers.iter().all(|peer| peer.answer.member_list().is_some()) {
                round = Round::NothingToWatch;
            }
        }
        let standby_learners = context.settings.init.standby_learners.clone();
        let founding = self.shared.founding.clone();
        let seen =
            LeaderObservation { list, learners, peers, founding, standby_learners, pause: context.pause().await };
        if seen.is_being_replaced() {
            context.status.reset_seen.notify_one();
        }

        let Some(LeaderPlan { change, reason }) = next_membership_change(&seen) else { return Ok(round) };
        if let Err(error) = self.stop.finish(client.change_members(&change)).await {
            return Err(FailedRound { reason: Some(Box::new(reason)), error });
        }
        info!(code = reason.code(), "As leader, {reason}");
        if let Reason::LearnerSilent { learner } = &reason {
            self.learners.note_eviction(learner);
        }
        if let MemberChange::Promote { .. } = change
            && let Some(warning) = capabilities::promotion_warning(&status.version)
        {
            warn!("{warning}");
        }
        Ok(Round::MadeChange)
    }

    /// A settled cluster is looked at again when etcd logs a change. Any other is polled too.
    async fn wait(&mut self) {
        let is_settled = self.shared.founding_is_over.initialized()
            && member_with_id(&self.members, self.identity.member_id).is_some()
            && self.members.iter().all(Member::has_started)
            && !self.has_joiner(&self.members);
        let has_event = if is_settled && self.events.are_delivered() {
            self.events.wait(self.next_survey.saturating_duration_since(Instant::now())).await
        } else {
            tokio::select! {
                () = self.backoff.wait() => false,
                has_event = self.events.wait(POLL_INTERVAL) => has_event,
            }
        };
        if has_event || !is_settled {
            self.next_survey = self.next_survey.min(Instant::now() + SURVEY_INTERVAL);
        }
    }
}
