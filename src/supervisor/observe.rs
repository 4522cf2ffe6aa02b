//! Gathers the evidence that `decide` needs, the cheapest first.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::diagnose::ExitDiagnosis;
use super::upgrade::VersionReader;
use super::volume_reading::{ForReport, VolumeReading};
use crate::context::Context;
use crate::etcd::{EtcdClient, token};
use crate::peers::vitals::Scope;
use crate::peers::{self, Announcement, Asker, Ticket};
use crate::protocol::reset::ResetRequest;
use crate::protocol::roster::ListedMember;
use crate::protocol::{
    Action, Answer, Contents, Endorsement, FormerAddress, Leftovers, Member, Observation, OwnAddress, OwnState, Pause,
    PeerReport, Plan, Policy, Reason, Signs, Sources, VolumeState, admission, credentials, decide, moved, voters,
};
use crate::recovery::{Sharing, SourceFinder, Thoroughness};

/// Each join waits this long where no vitals are to be had, so it is far below their usual timeout.
const VITALS_TIMEOUT: Duration = Duration::from_millis(250);
const REFUSED_JOIN_DELAY: Duration = Duration::from_secs(30);

/// A plan, with what is needed to carry it out.
pub struct Decision {
    pub plan: Plan,
    /// The voter that showed a quorum, if one did.
    pub(super) voter: Option<EtcdClient>,
}

impl Decision {
    /// The decision, if no peer's answer could change it. A process that holds the data may need the ports too, so no
    /// waiting room opens beside one.
    pub(super) fn without_peers(seen: &Observation) -> Option<Self> {
        let plan = decide(seen);
        let is_final = plan.action.starts_etcd() || matches!(seen.volume.contents, Contents::InUse);
        is_final.then_some(Self { plan, voter: None })
    }
}

pub struct Observer<'a> {
    context: &'a Context,
    began: Instant,
    pub(super) last_exit: Option<ExitDiagnosis>,
    /// The nonce and the endorsement live only as long as this wait. A restart withdraws both, which is safe: until a
    /// founder's WAL exists it has served nobody.
    nonce: String,
    pub(super) ticket: Ticket,
    pub(super) endorsement: Option<Endorsement>,
    pub(super) sources: SourceFinder,
    pub(super) sharing: Sharing,
    pub(super) versions: VersionReader,
    reset: Option<ResetRequest>,
    /// As of the last look at the volume.
    for_report: ForReport,
    /// Hashes this member's report for its peers, who learn from that only when it changes.
    hasher: RandomState,
    /// A dry run changes nothing. It opens no waiting room, so it cannot meet itself.
    is_dry_run: bool,
}

impl<'a> Observer<'a> {
    pub(super) fn new(context: &'a Context, last_exit: Option<ExitDiagnosis>) -> Self {
        let ticket = Ticket::random();
        Self {
            context,
            began: Instant::now(),
            last_exit,
            nonce: ticket.nonce(),
            ticket,
            endorsement: None,
            sources: SourceFinder::default(),
            sharing: Sharing::default(),
            versions: VersionReader::default(),
            reset: None,
            for_report: ForReport::default(),
            hasher: RandomState::new(),
            is_dry_run: false,
        }
    }

    /// `reset` stands in for the request on the volume.
    pub fn dry_run(context: &'a Context, reset: Option<ResetRequest>) -> Self {
        Self { is_dry_run: true, reset, ..Self::new(context, None) }
    }

    /// The plan that a start would follow now.
    pub async fn plan(&mut self, is_in_use: bool) -> Result<Plan> {
        let mut seen = self.look_before_start(is_in_use).await?;
        Ok(match Decision::without_peers(&seen) {
            Some(decision) => decision.plan,
            None => self.ask_around(&mut seen).await.plan,
        })
    }

    /// As `look_at_volume`, and with how the binary stands to the data.
    pub async fn look_before_start(&mut self, is_in_use: bool) -> Result<Observation> {
        let mut seen = self.look_at_volume(is_in_use).await?;
        let contents = &seen.volume.contents;
        // A cluster that has refused a joiner's version may have changed its own since.
        let refusal = self.last_exit.as_ref().and_then(|diagnosis| diagnosis.refusal.clone());
        let refusal = refusal.filter(|_| contents.data().is_some() || self.began.elapsed() < REFUSED_JOIN_DELAY);
        seen.volume.versions = self.versions.read(self.context, contents, refusal).await;
        Ok(seen)
    }

    /// For when the data has changed, or left.
    pub(super) fn forget_data(&mut self) {
        self.last_exit = None;
        self.versions = VersionReader::default();
    }

    /// An observation in which every peer is silent.
    pub async fn look_at_volume(&mut self, is_in_use: bool) -> Result<Observation> {
        let settings = &self.context.settings;
        let VolumeReading { mut contents, reset, has_pause_file, bytes_missing, is_full, for_report } =
            self.context.on_volume(move |volume| VolumeReading::of(volume, is_in_use)).await?;
        self.for_report = for_report;
        if !self.is_dry_run || self.reset.is_none() {
            self.reset = match reset {
                // A request that cannot be read must not keep a member with data from starting.
                Err(_) if contents.data().is_some() => None,
                request => request?,
            };
        }
        if let Contents::Data(data) = &mut contents
            && data.damage.is_none()
        {
            data.damage = self.last_exit.as_ref().and_then(|diagnosis| diagnosis.damage.clone());
        }
        let journal = &self.for_report.journal;
        let policy = Policy {
            pause: Pause::new(settings.init.paused || has_pause_file),
            uses_etcd_discovery: settings.etcd_discovery_option().is_some(),
            is_unlisted: settings.own_listing().is_none(),
            token_hash: token::hash(settings),
            standby_learners: settings.init.standby_learners.clone(),
        };
        Ok(Observation {
            me: self.own_report(&contents, &policy),
            policy,
            volume: VolumeState {
                contents,
                is_rejoining: journal.data_is_a_replacement(),
                confirmed_peer_urls: journal.confirmed_peer_urls.clone(),
                bytes_missing,
                is_full,
                ..VolumeState::default()
            },
            exit: self.last_exit.as_ref().map(|diagnosis| diagnosis.exit),
            own_address: OwnAddress::Silent,
            former_address: FormerAddress::Unasked,
            peers: peers::unasked(settings),
            quorum: Err("not asked yet".to_owned()),
        })
    }

    /// `None` while data is in use.
    fn known_sources(&self) -> Option<Sources> {
        Some(self.sources.known(self.context, self.for_report.holdings.as_ref()?, self.reset.as_ref()))
    }

    fn own_report(&self, contents: &Contents, policy: &Policy) -> PeerReport {
        let leftovers = self.known_sources().map(|mut sources| {
            // A dry run names the copy that would win, and leaves open who restores it.
            sources.restorer = self.sharing.restorer(self.context, &sources).filter(|_| !self.is_dry_run);
            Leftovers { signs: self.signs_of_earlier_cluster(contents), sources }
        });
        let state = OwnState {
            name: self.context.settings.name.clone(),
            peer_urls: self.context.peer_urls(),
            nonce: self.nonce.clone(),
            endorses: self.endorsement.as_ref().map(|endorsement| endorsement.founding.clone()),
            recovery_is_on: self.context.settings.init.recovery,
            pause: policy.pause,
            journal: &self.for_report.journal,
            reset: self.reset.as_ref(),
            leftovers,
        };
        state.report()
    }

    fn signs_of_earlier_cluster(&self, contents: &Contents) -> Signs {
        let Context { settings, volume, .. } = self.context;
        let data_dir = &volume.data_dir;
        let newest_copy = self.for_report.newest_copy.as_ref();
        Signs {
            db_without_wal: matches!(contents, Contents::DbWithoutWal)
                .then(|| format!("{} has no WAL in {}", data_dir.db_path().display(), data_dir.wal_dir().display())),
            set_aside_data: newest_copy.map(|copy| format!("data is set aside in {}", copy.display())),
            declared_existing: settings
                .declared_existing
                .then(|| format!("{} is existing", settings.options.origin("initial-cluster-state"))),
            store_marker: self.sources.marker_location().map(|place| format!("{place} shows that one used this store")),
        }
    }

    /// This member's report, with every member that it can name.
    pub(super) fn announcement(&self, seen: &Observation) -> Announcement {
        let settings = &self.context.settings;
        let mut members = settings.members.clone();
        // Its peers must dial the URLs that it advertises before they add it, however the list spells them.
        if settings.own_listing().is_none_or(|listed| listed.urls != settings.peer_urls) {
            members.push(ListedMember { name: settings.name.clone(), urls: settings.peer_urls.clone() });
        }
        if moved::announces_stored_members(seen) {
            members.extend(others_in(&seen.volume.contents));
        }
        Announcement { report: seen.me.clone(), members }
    }

    /// Completes `seen`, as far as the decision needs.
    pub(super) async fn ask_around(&mut self, seen: &mut Observation) -> Decision {
        if let Some(found) = self.ask_former_address(seen).await {
            seen.former_address = found;
            if let Some(decision) = Decision::without_peers(seen) {
                return decision;
            }
        }
        self.survey(seen).await;
        if seen.running_peers().next().is_none() {
            if seen.all_are_empty() {
                self.examine_sources(seen).await;
                if seen.me.peer_urls.len() > 1 {
                    self.ask_own_address(seen).await;
                }
            }
            return Decision { plan: decide(seen), voter: None };
        }
        self.ask_own_address(seen).await;
        if let Some(decision) = self.without_quorum(seen).await {
            return decision;
        }
        let sought = self.seek_quorum(seen).await;
        if let Ok(quorum) = &seen.quorum
            && seen.me.is_empty
            && let Some(namesake) = admission::namesake_among(&quorum.members, &seen.me)
        {
            seen.peers.push(self.context.peers.ask_alone(&ListedMember::from(namesake)).await);
        }
        if let Some(diagnosis) = &mut self.last_exit {
            diagnosis.exit = diagnosis.exit.after_observing(seen);
        }
        let mut plan = decide(seen);
        if let Err(Some(shut_out)) = &sought
            && plan.reason.awaits_quorum()
        {
            plan.reason = shut_out.clone();
        }
        Decision { plan, voter: sought.ok() }
    }

    /// The decision, if it needs no quorum. To take an entry on the peers' word needs their inits' word too.
    async fn without_quorum(&self, seen: &mut Observation) -> Option<Decision> {
        let decision = Decision::without_peers(seen)?;
        let Plan { action: Action::Join(members), reason: Reason::EntryNeverStarted { cluster_id, .. }, .. } =
            &decision.plan
        else {
            return Some(decision);
        };
        let all_gave_vitals = self.survey_after_vitals(seen, members, *cluster_id).await;
        Decision::without_peers(seen).filter(|_| all_gave_vitals)
    }

    /// Reads the lists again, after asking each voter's init whether its etcd is still starting. Says whether all
    /// answered that.
    async fn survey_after_vitals(&self, seen: &mut Observation, members: &[Member], cluster_id: u64) -> bool {
        let ask = async |voter| {
            let vitals = timeout(VITALS_TIMEOUT, self.context.peers.vitals_of(voter, cluster_id, Scope::Etcd)).await;
            (voter, vitals.ok().flatten().map(|vitals| vitals.is_starting))
        };
        let others = voters(members).filter(|voter| !voter.is_at(&seen.me.peer_urls));
        let answers: Vec<(&Member, _)> = join_all(others.map(ask)).await;
        self.survey(seen).await;
        for peer in &mut seen.peers {
            if let Answer::Running(list) = &mut peer.answer {
                list.may_be_replaying =
                    answers.iter().any(|(voter, is_starting)| *is_starting == Some(true) && voter.is_at(&peer.urls));
            }
        }
        answers.iter().all(|(_, is_starting)| is_starting.is_some())
    }

    async fn ask_own_address(&self, seen: &mut Observation) {
        seen.own_address =
            if self.is_dry_run { OwnAddress::Mine } else { self.context.peers.own_address(&self.nonce).await };
    }

    async fn ask_former_address(&self, seen: &Observation) -> Option<FormerAddress> {
        let entry = moved::address_to_ask(seen)?;
        let identity = seen.volume.contents.data()?.identity?;
        // A dry run beside this member's own etcd would take that for an original.
        if self.is_dry_run && self.context.volume.data_dir.is_open_in_etcd() {
            return Some(FormerAddress::Mine);
        }
        Some(self.context.peers.former_address(&entry, identity, &self.nonce).await)
    }

    pub async fn survey(&self, seen: &mut Observation) {
        let identity = seen.volume.contents.data().and_then(|data| data.identity);
        // Only a member that waits with no data has changes that should wake its peers.
        let wakes_peers = !self.is_dry_run && identity.is_none();
        let state = if wakes_peers { format!("{:x}", self.hasher.hash_one(&seen.me)) } else { String::new() };
        let stored = if moved::asks_stored_members(seen) { others_in(&seen.volume.contents) } else { Vec::new() };
        seen.peers = self.context.peers.survey(stored, &Asker { state, identity }).await;
    }

    /// Looks at what this member could found from, and says so in its report.
    pub async fn examine_sources(&mut self, seen: &mut Observation) {
        let thoroughness = if self.is_dry_run { Thoroughness::DryRun } else { Thoroughness::Full };
        self.sources.examine(self.context, seen, self.reset.as_ref(), thoroughness).await;
        if let Some(sources) = self.known_sources().filter(|_| !self.is_dry_run) {
            self.sharing.assess(self.context, seen, &sources, &self.sources).await;
        }
        seen.me = self.own_report(&seen.volume.contents, &seen.policy);
    }

    /// Tries each cluster that answered: this member's own first, then any that may have taken its place.
    /// An error has a reason if a cluster does have quorum, and wants a login that this member did not give.
    pub(super) async fn seek_quorum(&self, seen: &mut Observation) -> Result<EtcdClient, Option<Reason>> {
        let own_cluster = seen.volume.contents.data().and_then(|data| data.identity).map(|own| own.cluster_id);
        let mut lists: Vec<_> = seen.member_lists().cloned().collect();
        // Of each cluster the fullest list is kept: a joiner that has applied nothing knows nobody's client URLs.
        lists.sort_by_key(|list| {
            let started = list.members.iter().filter(|member| member.has_started()).count();
            (Some(list.cluster_id) != own_cluster, list.cluster_id, Reverse(started))
        });
        lists.dedup_by_key(|list| list.cluster_id);
        let mut shut_out = None;
        for list in &lists {
            let (cluster_id, may_be_own) = (list.cluster_id, credentials::may_be_own(seen, list));
            let connector = &self.context.connector;
            let connector = if may_be_own { connector } else { &connector.without_password() };
            let error = match connector.voter_among(list).await {
                Ok(voter) => {
                    seen.quorum = Ok(voter.list);
                    return Ok(voter.client);
                }
                Err(error) => error,
            };
            if error.is_bad_password() && may_be_own {
                shut_out = Some(Reason::CannotLogIn { cluster_id, why: error.to_string() });
            } else if error.is_bad_password() && seen.me.is_empty {
                let voters = voters(&list.members).cloned().collect();
                shut_out.get_or_insert(Reason::ClusterDoesNotFitList { cluster_id, voters });
            }
            seen.quorum = Err(error.to_string());
        }
        Err(shut_out)
    }
}

/// The other members that this member's data names.
pub(super) fn others_in(contents: &Contents) -> Vec<ListedMember> {
    let Some(data) = contents.data() else { return Vec::new() };
    let own_id = data.identity.map(|identity| identity.member_id);
    data.members.iter().filter(|member| Some(member.id) != own_id).map(ListedMember::from).collect()
}
