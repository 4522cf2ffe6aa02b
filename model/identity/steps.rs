//! What the inits and a person do. A step's function returns `None` where the step cannot happen.

use std::time::Duration;

use super::Property;
use super::observe::{address_of, identity, members, urls};
use super::world::{Cluster, Data, Deployment, Entry, State, World};
use crate::protocol::leader::{self, LeaderObservation, LearnerProgress, Progress};
use crate::protocol::reset::{self, ResetObservation, ResetRequest, ResetSource};
use crate::protocol::roster::ListedMember;
use crate::protocol::{self, Action, Advice, MemberChange, NewCluster, Observation, Pause, Plan, own_entry};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Start(usize),
    Stop(usize),
    /// One round of the init's loop, or of the task that watches a running etcd.
    Decide(usize),
    /// One round of the leader's task. Any voter may be the leader.
    Lead(usize),
    UpdatePeerUrl(usize),
    FollowAdvice(usize),
    Correct(usize),
}

impl Step {
    pub fn all_of(at: usize) -> [Self; 7] {
        [Self::Start, Self::Stop, Self::Decide, Self::Lead, Self::UpdatePeerUrl, Self::FollowAdvice, Self::Correct]
            .map(|step| step(at))
    }

    pub fn take(self, world: &mut World) -> Option<()> {
        match self {
            Self::Start(at) => world.start(at),
            Self::Stop(at) => world.stop(at),
            Self::Decide(at) => world.decide(at),
            Self::Lead(at) => world.lead(at),
            Self::UpdatePeerUrl(at) => world.update_peer_url(at),
            Self::FollowAdvice(at) => world.follow_advice(at),
            Self::Correct(at) => {
                let process = &mut world.processes[at];
                process.settings = process.correction.take()?;
                process.state = State::Down;
                Some(())
            }
        }
    }
}

impl World {
    fn start(&mut self, at: usize) -> Option<()> {
        (self.processes[at].state == State::Down).then_some(())?;
        self.is_past_the_limit(at).then(|| self.begin_waiting(at))
    }

    fn stop(&mut self, at: usize) -> Option<()> {
        let process = &self.processes[at];
        let is_idle_stranger = process.deployment == Deployment::Strangers;
        (process.state != State::Down && !is_idle_stranger && self.is_past_the_limit(at)).then_some(())?;
        self.stops_left = self.stops_left.checked_sub(1)?;
        self.processes[at].state = State::Down;
        Some(())
    }

    /// The stated limit: a copy that takes its first look while its original alone is down cannot be told from a move.
    /// So an original neither starts nor stops until each copy has looked, and a copy stays up until it knows.
    fn is_past_the_limit(&self, at: usize) -> bool {
        let is_down = self.processes[at].state == State::Down;
        let copies = self.processes.iter().filter(|process| process.deployment == Deployment::Copies);
        let mut notes = copies
            .filter(|copy| copy.data.as_ref().is_some_and(|data| data.cluster == 0))
            .map(|copy| copy.journal.moved);
        match self.processes[at].deployment {
            Deployment::Copies if is_down => true,
            Deployment::Ours if is_down => notes.all(|note| note.is_some()),
            _ => notes.all(|note| note.is_some_and(|moved| moved.is_copy)),
        }
    }

    fn begin_waiting(&mut self, at: usize) {
        let process = &mut self.processes[at];
        process.state = State::Waiting(None);
        process.waits += u8::from(process.data.is_none());
    }

    /// `None` for a member that has a leader, which does not look around.
    fn plan(&self, at: usize) -> Option<(Observation, Plan)> {
        (self.processes[at].state != State::Down && self.entry_in_touch(at).is_none()).then_some(())?;
        let seen = self.observe(at);
        let runs_etcd = self.processes[at].state == State::Running;
        let plan = if runs_etcd { protocol::while_running(&seen) } else { protocol::decide(&seen) };
        Some((seen, plan))
    }

    fn decide(&mut self, at: usize) -> Option<()> {
        let (seen, plan) = self.plan(at)?;
        let process = &mut self.processes[at];
        if reset::is_obsolete(&seen) {
            process.reset = None;
        }
        let journal = process.journal.clone();
        match plan.action {
            Action::Wait | Action::Exit => {}
            Action::Start => process.state = State::Running,
            Action::StopEtcd => self.begin_waiting(at),
            Action::NoteMove(moved) => process.journal = journal.after_finding(moved),
            Action::EndorseFounder(endorsement) => {
                process.reset = process.reset.take().map(|request| request.after_endorsing(&endorsement.others));
                process.state = State::Waiting(Some(endorsement));
            }
            Action::SetAside => {
                process.journal = journal.before_setting_aside();
                self.set_aside(at);
            }
            Action::Fence => {
                self.judge_fence(at);
                self.processes[at].journal = journal.before_fencing();
                self.set_aside(at);
            }
            Action::FetchSource(_) => unreachable!("nobody restores side by side"),
            Action::CreateCluster(cluster) => self.create(at, &cluster),
            Action::Join(_) => self.join(at, &seen)?,
            Action::ChangeMembers(change) => self.change_members(at, seen.quorum.ok()?.cluster_id as usize, &change),
            Action::MarkSnapshot(_) | Action::TranslateLog => unreachable!("every etcd is of one version"),
            Action::Bootstrap => unreachable!("etcd's discovery is not set"),
        }
        Some(())
    }

    fn judge_fence(&mut self, at: usize) {
        let deployment = self.processes[at].deployment;
        let entries = self.processes[at].data.iter().flat_map(|data| data.entries.clone()).collect::<Vec<_>>();
        let own = || self.processes.iter().filter(|process| process.deployment == deployment);
        let have_all_left =
            own().all(|process| entries.iter().all(|entry| entry.address != process.settings.listens_at));
        let has_cause = own().any(|process| process.reset.is_some() || process.journal.recovering);
        self.demand(Property::NoNeedlessFence, have_all_left || has_cause);
    }

    fn set_aside(&mut self, at: usize) {
        let process = &mut self.processes[at];
        // A joiner that has applied nothing holds no copy.
        process.set_aside = process.data.take().filter(|data| !data.entries.is_empty()).or(process.set_aside.take());
        self.begin_waiting(at);
    }

    fn create(&mut self, at: usize, new: &NewCluster) {
        let founder = &self.processes[at];
        let deployment = founder.deployment;
        let source = founder.set_aside.as_ref().filter(|_| new.source.is_some());
        let has_last_write = source.is_some_and(|data| data.has_last_write);
        let had_cluster =
            self.clusters.iter().any(|cluster| cluster.deployment != Deployment::Strangers && cluster.has_last_write);
        let cluster = self.clusters.len();
        self.clusters.push(Cluster {
            deployment,
            token: Some(founder.settings.token),
            generation: new.succeeds.as_ref().map_or(0, |past| past.generation + 1),
            ancestors: new.succeeds.iter().flat_map(|past| past.ids.clone()).collect(),
            has_last_write,
            ..Cluster::default()
        });
        self.demand(Property::NoWriteLost, has_last_write || !had_cluster);
        let entry =
            Entry { id: self.new_id(cluster), address: self.processes[at].settings.advertises, ..Entry::default() };
        self.clusters[cluster].entries.push(entry);
        self.run_as(at, cluster, entry.id);
    }

    fn join(&mut self, at: usize, seen: &Observation) -> Option<()> {
        let cluster = seen.member_lists().next()?.cluster_id as usize;
        let advertised = self.processes[at].settings.advertises;
        let entry = self.clusters[cluster].entries.iter().find(|entry| entry.address == advertised)?;
        self.run_as(at, cluster, entry.id);
        Some(())
    }

    fn run_as(&mut self, at: usize, cluster: usize, id: u64) {
        let process = &mut self.processes[at];
        let data = Data { cluster, id, ..Data::default() };
        process.reset =
            process.reset.take().and_then(|request| request.in_force(Duration::ZERO, Some(identity(&data))));
        process.data = Some(data);
        process.state = State::Running;
    }

    fn lead(&mut self, at: usize) -> Option<()> {
        let cluster = self.running_data(at).filter(|_| self.votes(at))?.cluster;
        let list = self.confirmed_list(cluster);
        let progress = |entry: &Entry| LearnerProgress {
            id: entry.id,
            progress: if self.runner_of(entry).is_some() { Progress::CaughtUp } else { Progress::Joining },
            is_url_proven: self.is_proven(entry),
        };
        let seen = LeaderObservation {
            learners: self.clusters[cluster].entries.iter().filter(|entry| entry.is_learner).map(progress).collect(),
            peers: self.survey(at, list.members.iter().map(ListedMember::from).collect()),
            list,
            ..LeaderObservation::default()
        };
        self.change_members(at, cluster, &leader::next_membership_change(&seen)?.change);
        Some(())
    }

    fn update_peer_url(&mut self, at: usize) -> Option<()> {
        let data = self.running_data(at).filter(|_| self.votes(at))?;
        let advertised = self.processes[at].settings.advertises;
        let proven = if self.listener_at(advertised) == Some(at) { urls(advertised) } else { Vec::new() };
        let update =
            own_entry::peer_url_update(&members(&data.entries), data.id, &urls(advertised), &proven, Pause::default());
        self.change_members(at, data.cluster, &update.ok()??);
        Some(())
    }

    /// Does what the init at `by` asks of a cluster that has quorum.
    fn change_members(&mut self, by: usize, cluster: usize, change: &MemberChange) {
        let deployment = self.clusters[cluster].deployment;
        self.demand(Property::StrangersStayApart, self.processes[by].deployment == deployment);
        let mut entries = self.clusters[cluster].entries.clone();
        match change {
            MemberChange::Remove { id } => entries.retain(|entry| entry.id != *id),
            MemberChange::AddLearner { peer_urls } => {
                let address = address_of(peer_urls);
                let listener = self.listener_at(address).map(|at| self.processes[at].deployment);
                self.demand(Property::UrlsLeadToTheirMembers, listener.is_some());
                self.demand(Property::StrangersStayApart, listener.is_none_or(|theirs| theirs == deployment));
                entries.push(Entry { id: self.new_id(cluster), address, name: None, is_learner: true });
            }
            MemberChange::Promote { id } | MemberChange::UpdatePeerUrls { id, .. } => {
                let entry = entries.iter_mut().find(|entry| entry.id == *id).unwrap();
                entry.is_learner = false;
                if let MemberChange::UpdatePeerUrls { peer_urls, .. } = change {
                    entry.address = address_of(peer_urls);
                }
                self.demand(Property::UrlsLeadToTheirMembers, self.is_proven(entry));
            }
        }
        self.clusters[cluster].entries = entries;
    }

    /// Nothing here asks whether the command is wise, so any harm that it does breaks a property.
    fn follow_advice(&mut self, at: usize) -> Option<()> {
        // An original's own recovery would multiply the states, and the main model has it.
        let has_copies = self.processes.iter().any(|process| process.deployment == Deployment::Copies);
        (!has_copies || self.processes[at].deployment == Deployment::Copies).then_some(())?;
        self.advice_left = self.advice_left.checked_sub(1)?;
        let (seen, plan) = self.plan(at)?;
        let source = match plan.reason.advice()? {
            Advice::Reset => ResetSource::Freshest,
            Advice::ResetEmpty => ResetSource::Empty,
            Advice::RemoveMember(removal) => {
                let cluster = seen.quorum.ok()?.cluster_id as usize;
                let runs = (0..self.processes.len())
                    .any(|at| self.votes(at) && self.running_data(at).is_some_and(|data| data.id == removal.id));
                self.change_members(at, cluster, &MemberChange::Remove { id: removal.id });
                self.demand(Property::AdviceIsSafe, !runs && self.has_quorum(cluster));
                return Some(());
            }
        };
        let own_list = self.local_list(at);
        let names_source = source != ResetSource::Freshest;
        let scope = ResetObservation { seen: &seen, own_list: own_list.as_ref(), names_source }.check().ok()?;
        let process = &mut self.processes[at];
        let member_id = process.data.as_ref().map(|data| data.id);
        process.reset = Some(ResetRequest { source, replaces: scope.replaces, member_id, ..ResetRequest::default() });
        Some(())
    }
}
