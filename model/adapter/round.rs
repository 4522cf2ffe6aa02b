//! One round of the init's loop: it observes, and the product decides.

use super::names::{self, members, names, place_of_name, place_of_urls};
use super::report::{SET_ASIDE, Survey, identity};
use crate::memo::{Answers, Interned, remembered};
use crate::protocol::reset::{self, ResetRequest};
use crate::protocol::{self, Action, ConfirmedMemberList, Contents, Exit, NewCluster, Observation};
use crate::protocol::{FormerAddress, OwnAddress, Pause, PeerProblem, Plan, Policy, Reason, VolumeState, WayOut};
use crate::set::Set;
use crate::world::{ChangeRequest, Data, Endorsed, EtcdExit, Founding, Intent, MemberList, Process};

/// All that a decision can depend on.
#[derive(Clone, Copy, Hash)]
pub struct Round {
    pub survey: Survey,
    pub data: Option<Data>,
    pub process: Process,
    /// Its own etcd runs and has a leader, and so shows the quorum itself.
    pub has_leader: bool,
    /// What a cluster's client port would say. The member dials it only if a peer of its roster runs in that cluster.
    pub confirmed: Option<ConfirmedList>,
}

#[derive(Clone, Copy, Hash)]
pub struct ConfirmedList {
    pub cluster: usize,
    pub list: MemberList,
    pub retired: Set,
    pub ancestors: Set,
}

#[derive(Clone, Copy)]
pub struct Decision {
    pub next: Next,
    /// The command that its log suggests, at once or after some minutes.
    pub command: Option<Command>,
    /// The member's request after this round.
    pub reset: Option<Interned<ResetRequest>>,
    /// How etcd ended, as the member sees it after this round.
    pub exit: Option<EtcdExit>,
    /// The member saw a quorum, in a round in which it reviews its reset.
    pub saw_outage_end: bool,
}

#[derive(Clone, Copy)]
pub enum Next {
    Wait(Advice),
    Start,
    StopEtcd,
    Endorse(Endorsed),
    Intend(Intent),
}

/// What the reason for a wait tells the operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advice {
    Retired,
    Parked,
    DamagedAgain,
    MeetsAnotherCluster,
    NeedsReset,
    KeepWaiting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Reset,
    ResetEmpty,
    RemoveMember { id: u8 },
}

impl Round {
    pub fn decision(&self) -> Decision {
        thread_local!(static DECISIONS: Answers<Decision> = Answers::default());
        remembered(&DECISIONS, self, Self::decide)
    }

    fn decide(&self) -> Decision {
        let mut seen = self.observation();
        seen.exit = seen.exit.map(|exit| exit.after_observing(&seen));
        let runs_etcd = matches!(self.process, Process::Running { .. });
        let plan = if runs_etcd { protocol::while_running(&seen) } else { protocol::decide(&seen) };

        // A running member reviews its reset only while its own etcd has a leader.
        let reviews_reset = !runs_etcd || self.has_leader;
        let mut reset = self.survey.me.reset;
        if reviews_reset && reset::is_obsolete(&seen) {
            reset = None;
        }
        if let Action::EndorseFounder(endorsement) = &plan.action {
            reset = reset.map(|request| request.map(|request| request.after_endorsing(&endorsement.others)));
        }
        Decision {
            command: plan.reason.advice().map(command),
            next: self.next(plan),
            reset,
            exit: seen.exit.map(|exit| EtcdExit { had_voted: exit.had_voted }),
            saw_outage_end: reviews_reset && seen.quorum.is_ok(),
        }
    }

    pub(super) fn observation(&self) -> Observation {
        let me = &self.survey.me;
        let peers = self.survey.peers();
        let is_dialled = |confirmed: &ConfirmedList| {
            let mut lists = peers.iter().filter_map(|peer| peer.answer.member_list());
            self.has_leader || lists.any(|list| list.cluster_id == confirmed.cluster as u64)
        };
        let quorum = self.confirmed.filter(is_dialled).map(|confirmed| ConfirmedMemberList {
            cluster_id: confirmed.cluster as u64,
            members: members(&confirmed.list),
            retired: names(confirmed.retired),
            ancestors: names::ids(confirmed.ancestors),
            token_hash: None,
        });
        let exit = match self.process {
            Process::Waiting { exit, .. } => exit,
            _ => None,
        };
        Observation {
            me: self.survey.own_report(),
            policy: Policy { pause: Pause::new(me.is_paused), ..Policy::default() },
            volume: VolumeState {
                contents: self.data.as_ref().map_or(Contents::Empty, contents),
                is_rejoining: me.journal.data_is_a_replacement(),
                ..VolumeState::default()
            },
            exit: exit.map(|exit| Exit { status: 0, had_voted: exit.had_voted, disk_was_full: false }),
            own_address: OwnAddress::Mine,
            former_address: FormerAddress::Unasked,
            peers,
            quorum: quorum.ok_or_else(String::new),
        }
    }

    fn next(&self, plan: Plan) -> Next {
        let journal = self.survey.me.journal;
        match plan.action {
            Action::Wait | Action::Exit => Next::Wait(advice(&plan.reason)),
            Action::Start => Next::Start,
            Action::StopEtcd => Next::StopEtcd,
            Action::EndorseFounder(endorsement) => Next::Endorse(Endorsed {
                founding: Interned::new(endorsement.founding.clone()),
                whole: Interned::new(endorsement),
            }),
            Action::SetAside => Next::Intend(Intent::SetAside),
            Action::Fence => Next::Intend(Intent::Fence),
            Action::CreateCluster(cluster) => Next::Intend(Intent::Create {
                founding: self.founding(&cluster),
                journal: journal.map(|journal| journal.before_creating(&cluster, false)),
            }),
            Action::Join(members) => {
                let Process::Waiting { endorsement, .. } = self.process else { unreachable!("etcd already runs") };
                let endorsement = endorsement.map(|endorsed| endorsed.whole);
                Next::Intend(Intent::Join {
                    listed: members.iter().map(|member| place_of_urls(&member.peer_urls)).collect(),
                    journal: journal.map(|journal| journal.before_joining(&members, endorsement.as_deref(), false)),
                })
            }
            Action::ChangeMembers(change) => {
                let cluster = self.confirmed.expect("a change is sent to the voter that showed a quorum").cluster;
                Next::Intend(Intent::ChangeMembers(ChangeRequest { cluster, change: names::change(&change) }))
            }
            Action::FetchSource(_) => unreachable!("a fetch takes no time"),
            Action::NoteMove(_) => unreachable!("no machine changes its URL"),
            Action::MarkSnapshot(_) | Action::TranslateLog => unreachable!("every etcd is of one version"),
            Action::Bootstrap => unreachable!("etcd's discovery is not set"),
        }
    }

    fn founding(&self, cluster: &NewCluster) -> Founding {
        let me = &self.survey.me;
        let source = cluster.source.as_ref().map(|source| {
            if let Some(restore) = &cluster.side_by_side {
                return self.survey.copy_with_digest(&restore.digest);
            }
            let replica = if source.label == SET_ASIDE { me.set_aside } else { me.snapshot };
            replica.expect("a founder holds its own source")
        });
        let past = cluster.succeeds.as_ref();
        Founding {
            source,
            generation: past.map_or(0, |past| past.generation as u8 + 1),
            ancestors: past.iter().flat_map(|past| &past.ids).map(|id| *id as usize).collect(),
            joiners: cluster.joiners.iter().map(|name| place_of_name(name)).collect(),
            terms: cluster.side_by_side.as_ref().map(|restore| Interned::new(restore.terms.clone())),
        }
    }
}

fn contents(data: &Data) -> Contents {
    Contents::Data(protocol::Data {
        identity: Some(identity(data)),
        members: members(&data.list),
        is_removed: false,
        ids: vec![data.cluster as u64],
        damage: data.is_damaged.then(String::new),
    })
}

fn command(advice: protocol::Advice) -> Command {
    match advice {
        protocol::Advice::Reset => Command::Reset,
        protocol::Advice::ResetEmpty => Command::ResetEmpty,
        protocol::Advice::RemoveMember(removal) => Command::RemoveMember { id: removal.id as u8 },
    }
}

fn advice(reason: &Reason) -> Advice {
    let is_in_another_cluster = |peer: &PeerProblem| matches!(peer, PeerProblem::InAnotherCluster(_));
    match reason {
        Reason::Retired { .. } => Advice::Retired,
        Reason::Parked { .. } => Advice::Parked,
        Reason::DamagedAgain { .. } => Advice::DamagedAgain,
        Reason::PeersInDifferentClusters { .. } => Advice::MeetsAnotherCluster,
        Reason::NoQuorum { peers, .. } if peers.iter().any(is_in_another_cluster) => Advice::MeetsAnotherCluster,
        Reason::RemovalUnconfirmed { other_cluster, .. }
        | Reason::RemovedAwaitingQuorum { other_cluster, .. }
        | Reason::DamagedAwaitingQuorum { other_cluster, .. } => match other_cluster {
            Some(_) => Advice::MeetsAnotherCluster,
            None => Advice::NeedsReset,
        },
        Reason::NoQuorum { way_out: Some(WayOut::Recover), .. }
        | Reason::NotAdmitted { wants_recovery: false, .. }
        | Reason::EarlierCluster { .. } => Advice::NeedsReset,
        _ => Advice::KeepWaiting,
    }
}
