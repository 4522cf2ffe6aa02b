//! The one source of live, started and ready. No probe logs in.

use std::time::Duration;

use tokio::time::timeout;

use crate::cluster::{AlarmKind, Api, Failure};
use crate::node::Node;
use crate::vitals::Etcd;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Probe {
    /// The init responds, and so does its etcd unless that is still loading. Quorum plays no part
    Live,
    /// This member is a voter with no CORRUPT alarm, and a read gets through quorum
    Ready,
    /// etcd has loaded its data, or the init waits on purpose
    Startup,
}

/// A note on success, or the cause of a failure.
pub type Verdict = Result<String, String>;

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

    pub(super) async fn assess(self, node: &Node, limit: Duration) -> Verdict {
        let Some(etcd) = node.vitals.etcd() else {
            let waiting = format!("the init waits: {}", node.vitals.plan.borrow().1);
            return if matches!(self, Self::Ready) { Err(waiting) } else { Ok(waiting) };
        };
        let version = timeout(limit, async {
            if !(matches!(self, Self::Ready) && etcd.has_version.get()) {
                etcd.has_version.set(etcd.on_peer_port(async |port| port.has_cluster_version().await).await?);
            }
            Ok(etcd.has_version.get())
        });
        let serves = async {
            match self {
                Self::Ready => timeout(limit, serves(node, &etcd)).await.unwrap_or(Err(NO_QUORUM.to_owned())),
                _ => Ok(String::new()),
            }
        };
        let (version, serves) = tokio::join!(version, serves);
        let version = version.unwrap_or(Err(Failure::Timeout));
        match (self, &version) {
            _ if (version.is_err() || serves.is_err()) && etcd.is_frozen() => {
                Err("etcd is stopped by a signal".to_owned())
            }
            // An etcd that is stopping still answers what it was asked before.
            (Self::Ready, _) if !node.vitals.runs(&etcd) => Err("etcd is stopping".to_owned()),
            (Self::Live, Err(_)) if !etcd.has_loaded() => Ok(LOADING.to_owned()),
            (_, Err(failure)) if !etcd.has_loaded() && !failure.to_string().contains("TLS") => Err(LOADING.to_owned()),
            (_, Err(failure)) => Err(format!("etcd does not respond on its peer port: {failure}")),
            (Self::Ready, Ok(has_version)) => {
                let note = serves?;
                has_version.then_some(note).ok_or("the cluster's version is not decided yet".to_owned())
            }
            (_, Ok(_)) => Ok(String::new()),
        }
    }
}

const LOADING: &str = "etcd is loading its data";
/// Until etcd has had a quorum once, its client port accepts a call and holds it.
const NO_QUORUM: &str = "no quorum: a read got no answer in time";

async fn serves(node: &Node, etcd: &Etcd) -> Verdict {
    if node.volume.is_founding() {
        return Err("the cluster is being founded".to_owned());
    }
    let ask = async |api: &Api| {
        let (asked_for_login, alarms) = tokio::join!(api.read_through_quorum(), alarms(etcd, api));
        // Authentication may have been turned off again.
        etcd.hides_alarms.set(asked_for_login? && etcd.hides_alarms.get());
        alarms
    };
    match etcd.call(ask).await {
        Ok(alarms) if alarms.contains(&AlarmKind::Corrupt) => Err("a CORRUPT alarm is raised".to_owned()),
        // Clients must reach it to free space.
        Ok(alarms) if alarms.contains(&AlarmKind::NoSpace) => Ok("a NOSPACE alarm stops writes".to_owned()),
        Ok(_) => Ok(String::new()),
        Err(Failure::Timeout) => Err(NO_QUORUM.to_owned()),
        Err(failure) if failure.says("learner") => Err("this member is a learner".to_owned()),
        Err(failure) if failure.says("leader") => Err(format!("no quorum: {failure}")),
        Err(failure) => Err(format!("etcd does not serve: {failure}")),
    }
}

async fn alarms(etcd: &Etcd, api: &Api) -> Result<Vec<AlarmKind>, Failure> {
    if !etcd.hides_alarms.get()
        && let Some(alarms) = api.alarms_if_public().await?
    {
        return Ok(alarms.iter().map(|alarm| alarm.kind).collect());
    }
    etcd.hides_alarms.set(true);
    // Where `/health` is out of reach, the read still stands.
    Ok(Vec::from_iter(etcd.names_corruption().await.unwrap_or(false).then_some(AlarmKind::Corrupt)))
}
