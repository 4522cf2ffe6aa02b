//! The one source of live, started and ready. No probe logs in.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Health;
use crate::context::{Context, PeerUrlCheck, RunningEtcd};
use crate::etcd::{EtcdError, Refusal};
use crate::net::{NetError, within};
use crate::protocol::upkeep::AlarmKind;

const STOPPED: &str = "etcd is stopped by a signal";
const LOADING: &str = "etcd is loading its data";
/// Until etcd has had a quorum once, its client port accepts a call and holds it.
const NO_QUORUM: &str = "no quorum: a read got no answer in time";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Probe {
    /// The init responds, and so does its etcd unless that is still loading. Quorum plays no part
    Live,
    /// This member is a voter with no CORRUPT alarm, and a read gets through quorum
    Ready,
    /// etcd has loaded its data, or the init waits on purpose
    Startup,
}

/// A pass, perhaps with a note, or the cause of a failure.
pub type Verdict = Result<Option<String>, String>;

impl Probe {
    pub const ALL: [Self; 3] = [Self::Live, Self::Ready, Self::Startup];

    pub fn route(self) -> &'static str {
        match self {
            Self::Live => "/livez",
            Self::Ready => "/readyz",
            Self::Startup => "/startupz",
        }
    }

    pub fn adjective(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Ready => "ready",
            Self::Startup => "started",
        }
    }

    pub(super) async fn assess(self, health: &Health, limit: Duration) -> Verdict {
        let context = &health.context;
        let Some(etcd) = context.status.etcd() else {
            let waiting = format!("the init waits: {}", context.status.reason());
            return if self == Self::Ready { Err(waiting) } else { Ok(Some(waiting)) };
        };
        if self == Self::Ready {
            return assess_readiness(health, &etcd, limit).await;
        }
        match within(limit, etcd.responds()).await {
            Ok(()) => Ok(None),
            Err(_) if etcd.is_stopped_by_signal() => Err(STOPPED.to_owned()),
            Err(_) if self == Self::Live && !etcd.has_loaded() => Ok(Some(LOADING.to_owned())),
            Err(error) => Err(explain_peer_port(&etcd, &error)),
        }
    }
}

async fn assess_readiness(health: &Health, etcd: &Rc<RunningEtcd>, limit: Duration) -> Verdict {
    let context = &health.context;
    if etcd.is_retired.get() {
        return Err("`preupgrade` has retired this member, and is about to remove it".to_owned());
    }
    if etcd.private_root.is_some() {
        return Err("root's password is being set".to_owned());
    }
    let has_version =
        async { if etcd.has_cluster_version() { Ok(true) } else { etcd.ask_for_cluster_version().await } };
    let (has_version, serves) = tokio::join!(within(limit, has_version), serves(health, etcd, limit));
    if (has_version.is_err() || serves.is_err()) && etcd.is_stopped_by_signal() {
        return Err(STOPPED.to_owned());
    }
    // An etcd that is stopping still answers what it was asked before.
    if !context.status.still_runs(etcd) {
        return Err("etcd is stopping".to_owned());
    }
    let has_version = has_version.map_err(|error| explain_peer_port(etcd, &error))?;
    let note = serves?;
    check_peer_url(context, etcd, limit).await?;
    if !has_version {
        return Err("the cluster's version is not decided yet".to_owned());
    }
    // A dial to an address that is gone gets no answer, and the probe must still give its own in time.
    health.reach.check(context, etcd, limit / 2).await.map(|()| note)
}

/// A member whose new peer URL leads elsewhere is not ready, so that a roll of that mistake stops at its first member.
async fn check_peer_url(context: &Context, etcd: &RunningEtcd, limit: Duration) -> Result<(), String> {
    match etcd.peer_url_check() {
        PeerUrlCheck::Settled => Ok(()),
        PeerUrlCheck::Failed(reason) => Err(reason.to_string()),
        // The usual start has nothing to prove, and must not wait for a task to say so.
        PeerUrlCheck::Pending => {
            let list = within(limit, etcd.member_list()).await.map_err(|error| explain_peer_port(etcd, &error))?;
            let is_listed = list.members.iter().any(|member| member.has_exactly(&context.peer_urls()));
            if is_listed { Ok(()) } else { Err("this member's new peer URL is being checked".to_owned()) }
        }
    }
}

/// An etcd that has never answered is taken to be loading, unless the cause is one that loading does not explain.
fn explain_peer_port(etcd: &RunningEtcd, error: &EtcdError) -> String {
    if etcd.has_loaded() || matches!(error, EtcdError::Net(NetError::Tls(_) | NetError::CertificateRefused(_))) {
        format!("etcd does not respond on its peer port: {error}")
    } else {
        LOADING.to_owned()
    }
}

async fn serves(health: &Health, etcd: &Rc<RunningEtcd>, limit: Duration) -> Verdict {
    let began = Instant::now();
    match health.disk.founding_is_over(&health.context, etcd, limit).await {
        Some(true) => {}
        Some(false) => return Err("the cluster is being created".to_owned()),
        None => return Err("the data volume does not answer".to_owned()),
    }
    let limit = limit.saturating_sub(began.elapsed());
    match within(limit, etcd.alarms_through_quorum()).await {
        Ok(alarms) if alarms.contains(&AlarmKind::Corrupt) => Err("a CORRUPT alarm is raised".to_owned()),
        // Clients must reach it to free space.
        Ok(alarms) if alarms.contains(&AlarmKind::NoSpace) => Ok(Some("a NOSPACE alarm stops writes".to_owned())),
        Ok(_) => Ok(None),
        Err(EtcdError::Net(NetError::Timeout)) => Err(NO_QUORUM.to_owned()),
        Err(error) if error.is(Refusal::AskedALearner) => Err("this member is a learner".to_owned()),
        Err(error) if error.is(Refusal::NoLeader) || error.is(Refusal::LeaderChanged) => {
            Err(format!("no quorum: {error}"))
        }
        Err(error) => Err(format!("etcd does not serve: {error}")),
    }
}
