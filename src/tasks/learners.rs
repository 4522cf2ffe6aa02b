//! How far each learner has come, as its leader's init sees it.

use std::collections::HashMap;
use std::time::Instant;

use super::TaskContext;
use crate::context::{Context, LearnerLag};
use crate::etcd::EtcdError;
use crate::protocol::leader::{LearnerProgress, Progress};
use crate::protocol::roster::ListedMember;
use crate::protocol::{ConfirmedMemberList, Member, member_with_id};

#[derive(Default)]
pub struct LearnerTracker {
    by_id: HashMap<u64, Tracked>,
}

struct Tracked {
    last_heard: Instant,
    /// The leader's applied index at the last look. Under writes, nobody ever has the current one.
    goal: u64,
    /// As of the learner's last answer on its client port.
    applied_index: u64,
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
        let mut learners = Vec::new();
        let mut lags = Vec::new();
        for learner in list.members.iter().filter(|member| member.is_learner) {
            let new = Tracked { last_heard: Instant::now(), goal: leaders_index, applied_index: 0 };
            let tracked = self.by_id.entry(learner.id).or_insert(new);
            let answer = tracked.ask(context, learner, list.cluster_id).await;
            let progress = match answer {
                Some(progress) => {
                    tracked.last_heard = Instant::now();
                    progress
                }
                None if tracked.last_heard.elapsed() > context.settings.init.learner_timeout => Progress::Gone,
                None => Progress::Joining,
            };
            tracked.goal = leaders_index;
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
}

impl Tracked {
    /// `None` if the learner answers on neither port.
    async fn ask(&mut self, context: &Context, learner: &Member, cluster_id: u64) -> Option<Progress> {
        let has_caught_up = match context.connector.reach(learner).await {
            Ok(reached) => {
                self.applied_index = reached.status.applied_index;
                self.applied_index >= self.goal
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
}
