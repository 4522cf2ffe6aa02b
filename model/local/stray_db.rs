//! A db with no WAL. The hazard is an etcd that starts while that db is in its place.

use super::{BOTH, Verdict, demand, observation, peer, report, sequences};
use crate::adapter::member;
use crate::protocol::reset::{ResetRequest, ResetSource};
use crate::protocol::{Action, Answer, ConfirmedMemberList, Contents, Leftovers, LocalMemberList, Member};
use crate::protocol::{Observation, PeerReport, Signs, Source, SourceStatus, Sources, decide};
use crate::world::Entry;

/// More than a start needs: an endorsement, a setting aside, and the launch.
const MAX_ROUNDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum PeerState {
    Silent,
    Waits,
    EndorsesMe,
    Runs,
}

#[derive(Debug)]
struct Case {
    peers: Vec<PeerState>,
    /// This member's entry in the cluster that the running peers are voters of.
    own_entry: Option<Entry>,
    has_quorum: bool,
    reset: Option<ResetSource>,
    uses_etcd_discovery: bool,
}

pub fn search() -> Verdict {
    let mut launches = 0;
    for case in cases() {
        let mut is_db_in_place = true;
        let mut endorses = None;
        for _ in 0..MAX_ROUNDS {
            let mut seen = case.observation(is_db_in_place);
            seen.me.endorses.clone_from(&endorses);
            match decide(&seen).action {
                Action::SetAside | Action::Fence => is_db_in_place = false,
                Action::EndorseFounder(endorsement) => endorses = Some(endorsement.founding),
                Action::Wait | Action::Exit | Action::StopEtcd | Action::NoteMove(_) | Action::ChangeMembers(_) => {
                    break;
                }
                Action::MarkSnapshot(_) | Action::TranslateLog => unreachable!("there is no WAL"),
                Action::FetchSource(_) => unreachable!("nobody restores side by side"),
                Action::Start | Action::Bootstrap | Action::CreateCluster(_) | Action::Join(_) => {
                    demand!(!is_db_in_place, "etcd starts over the db: {case:?}");
                    launches += 1;
                    break;
                }
            }
        }
    }
    demand!(launches > 0, "etcd never starts");
    Ok(())
}

fn cases() -> Vec<Case> {
    let states = [PeerState::Silent, PeerState::Waits, PeerState::EndorsesMe, PeerState::Runs];
    let mut entries = vec![None];
    for is_learner in BOTH {
        entries.extend(BOTH.map(|has_started| Some(Entry { is_learner, has_started, ..Entry::default() })));
    }
    let mut cases = Vec::new();
    for peers in (0..=2).flat_map(|count| sequences(&states, count)) {
        for &own_entry in &entries {
            for reset in [None, Some(ResetSource::Freshest), Some(ResetSource::Data), Some(ResetSource::Empty)] {
                for has_quorum in BOTH {
                    cases.extend(BOTH.map(|uses_etcd_discovery| Case {
                        peers: peers.clone(),
                        own_entry,
                        has_quorum: has_quorum && peers.contains(&PeerState::Runs),
                        reset: reset.clone(),
                        uses_etcd_discovery,
                    }));
                }
            }
        }
    }
    cases
}

impl Case {
    fn observation(&self, is_db_in_place: bool) -> Observation {
        // The db is a sign and a source, whether it is in place or set aside.
        let leftovers = Leftovers {
            signs: Signs {
                db_without_wal: is_db_in_place.then(String::new),
                set_aside_data: (!is_db_in_place).then(String::new),
                ..Signs::default()
            },
            sources: Sources { set_aside: SourceStatus::Ready(Source::default()), ..Sources::default() },
        };
        let request = self.reset.clone().map(|source| ResetRequest { source, ..ResetRequest::default() });
        let me = report(0, request.as_ref(), Some(leftovers));
        let peers = (1..=self.peers.len()).map(|at| peer(at, self.answer(at, &me))).collect();
        let contents = if is_db_in_place { Contents::DbWithoutWal } else { Contents::Empty };
        let mut seen = observation(me, contents, peers);
        seen.policy.uses_etcd_discovery = self.uses_etcd_discovery;
        if self.has_quorum {
            seen.quorum = Ok(ConfirmedMemberList { members: self.members(), ..ConfirmedMemberList::default() });
        }
        seen
    }

    fn answer(&self, at: usize, me: &PeerReport) -> Answer {
        let waiting = report(at, None, Some(Leftovers::default()));
        match self.peers[at - 1] {
            PeerState::Silent => Answer::Silent(String::new()),
            PeerState::Waits => Answer::Waiting(Box::new(waiting)),
            PeerState::EndorsesMe => {
                Answer::Waiting(Box::new(PeerReport { endorses: Some(me.nonce.clone()), ..waiting }))
            }
            PeerState::Runs => {
                Answer::Running(LocalMemberList { members: self.members(), ..LocalMemberList::default() })
            }
        }
    }

    fn members(&self) -> Vec<Member> {
        let running = (1..=self.peers.len()).filter(|at| self.peers[at - 1] == PeerState::Runs);
        let voters = running.map(|at| member(at, Entry { id: at as u8, has_started: true, ..Entry::default() }));
        self.own_entry.map(|entry| member(0, entry)).into_iter().chain(voters).collect()
    }
}
