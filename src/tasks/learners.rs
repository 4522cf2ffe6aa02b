//! How far each learner has come, as its leader's init sees it.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::TaskContext;
use crate::context::{Context, LearnerLag};
use crate::etcd::EtcdError;
use crate::peers::vitals::Scope;
use crate::protocol::leader::{LearnerProgress, Progress};
use crate::protocol::roster::ListedMember;
use crate::protocol::{ConfirmedMemberList, Member, member_with_id, voters};

/// A slow learner under steady writes is always somewhat behind. It may vote once it is no later than this.
pub const MAX_LAG: Duration = Duration::from_secs(5);
/// Every joiner is silent for a moment, and a question that nobody answers would delay its promotion.
const SILENCE_BEFORE_VITALS: Duration = Duration::from_secs(5);
const MAX_TIMEOUT_DOUBLINGS: u32 = 6;

#[derive(Default)]
pub struct LearnerTracker {
    by_id: HashMap<u64, Tracked>,
    /// By peer URL, since a learner was last promoted there.
    evictions: HashMap<String, u32>,
}

struct Tracked {
    last_heard: Instant,
    goals: Goals,
    /// As of the learner's last answer on its client port.
    applied_index: u64,
}

/// The leader's applied index at each recent look. Under writes, nobody ever has the current one.
#[derive(Default)]
struct Goals {
    oldest_first: VecDeque<(Instant, u64)>,
    first_compared: Option<Instant>,
}

impl LearnerTracker {
    /// Asks each learner in `list`, and publishes how far behind it is.
    pub async fn observe(
        &mut self,
        shared: &TaskContext,
        list: &ConfirmedMemberList,
        leaders_index: u64,
    ) -> Vec<LearnerProgress> {
        let context = &shared.context;
        self.by_id.retain(|id, _| member_with_id(&list.members, *id).is_some());
        self.evictions.retain(|url, _| !voters(&list.members).any(|voter| voter.peer_urls.contains(url)));
        let mut learners = Vec::new();
        let mut lags = Vec::new();
        for learner in list.members.iter().filter(|member| member.is_learner) {
            let evictions = learner.peer_urls.iter().filter_map(|url| self.evictions.get(url).copied()).max();
            let new = Tracked { last_heard: Instant::now(), goals: Goals::default(), applied_index: 0 };
            let tracked = self.by_id.entry(learner.id).or_insert(new);
            tracked.goals.add(Instant::now(), leaders_index);
            let answer = tracked.ask(context, learner, list.cluster_id).await;
            let progress = match answer {
                Some(progress) => {
                    tracked.last_heard = Instant::now();
                    progress
                }
                None => tracked.judge_silence(context, learner, list.cluster_id, evictions.unwrap_or(0)).await,
            };
            let is_url_proven =
                progress == Progress::CaughtUp && context.peers.is_entry_proven(learner, list.cluster_id).await;
            // A learner that has caught up and still cannot vote must not keep a founder hidden.
            if answer == Some(Progress::Joining) || is_url_proven {
                shared.last_progress.set(Instant::now());
            }
            learners.push(LearnerProgress { id: learner.id, progress, is_url_proven });
            let entries = leaders_index.saturating_sub(tracked.applied_index);
            lags.push(LearnerLag { name: ListedMember::from(learner).name, entries });
        }
        context.status.learner_lags.replace(lags);
        learners
    }

    pub fn note_eviction(&mut self, learner: &Member) {
        for url in &learner.peer_urls {
            *self.evictions.entry(url.clone()).or_default() += 1;
        }
    }

    /// Silence counts only while this member leads, and so listens.
    pub fn forget_silence(&mut self) {
        self.by_id.clear();
    }
}

impl Tracked {
    /// `None` if the learner answers on neither port.
    async fn ask(&mut self, context: &Context, learner: &Member, cluster_id: u64) -> Option<Progress> {
        let has_caught_up = match context.connector.reach(learner).await {
            Ok(reached) => {
                self.applied_index = reached.status.applied_index;
                self.goals.is_met_by(self.applied_index, Instant::now())
            }
            // With its client port out of reach, the newest entry that it can be seen to apply is its own announcement.
            // A port that holds the call is not out of reach: it has yet to open.
            Err(error) => {
                let list = context.peers.member_list_of(learner, cluster_id).await?;
                error != EtcdError::TIMEOUT
                    && member_with_id(&list.members, learner.id).is_some_and(Member::has_started)
            }
        };
        Some(if has_caught_up { Progress::CaughtUp } else { Progress::Joining })
    }

    /// etcd is mute while it loads, and only its init can tell that from a hang. With no word from that init, a learner
    /// gets twice as long after each eviction, so that any load fits in the end.
    async fn judge_silence(
        &mut self,
        context: &Context,
        learner: &Member,
        cluster_id: u64,
        evictions: u32,
    ) -> Progress {
        let timeout = context.settings.init.learner_timeout;
        let silence = self.last_heard.elapsed();
        if silence <= SILENCE_BEFORE_VITALS.min(timeout / 2) {
            return Progress::Joining;
        }
        let is_gone = match context.peers.vitals_of(learner, cluster_id, Scope::Etcd).await {
            Some(vitals) if vitals.is_busy => {
                self.last_heard = Instant::now();
                false
            }
            Some(_) => silence > timeout,
            None => silence > timeout.saturating_mul(1 << evictions.min(MAX_TIMEOUT_DOUBLINGS)),
        };
        if is_gone { Progress::Gone } else { Progress::Joining }
    }
}

impl Goals {
    fn add(&mut self, at: Instant, leaders_index: u64) {
        while self.oldest_first.get(1).is_some_and(|(next, _)| at - *next >= MAX_LAG) {
            self.oldest_first.pop_front();
        }
        self.oldest_first.push_back((at, leaders_index));
    }

    /// The goal is at first the index of the look before this one. It falls back as the learner keeps missing it, so one
    /// that can catch up closely does.
    fn is_met_by(&mut self, applied_index: u64, now: Instant) -> bool {
        let allowed_lag = ((now - *self.first_compared.get_or_insert(now)) / 2).min(MAX_LAG);
        let mut earlier = self.oldest_first.iter().rev().skip(1);
        let goal = earlier.find(|(at, _)| now - *at >= allowed_lag).or(self.oldest_first.front());
        goal.is_some_and(|(_, index)| applied_index >= *index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The leader applies an entry each millisecond, and looks twice a second.
    fn millis_until_caught_up(lag_millis: u64) -> Option<u64> {
        const FIRST_INDEX: u64 = 100_000;
        let start = Instant::now();
        let mut goals = Goals::default();
        (0..60_000).step_by(500).find(|millis| {
            let now = start + Duration::from_millis(*millis);
            goals.add(now, FIRST_INDEX + millis);
            goals.is_met_by(FIRST_INDEX + millis - lag_millis, now)
        })
    }

    #[test]
    fn a_learner_that_keeps_pace_reaches_the_goal_unless_it_is_far_behind() {
        assert_eq!([0, 100, 3000, 6000].map(millis_until_caught_up), [Some(0), Some(500), Some(5500), None]);
    }
}
