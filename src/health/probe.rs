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
        let version = timeout(limit, etcd.on_peer_port(async |port| port.has_cluster_version().await));
        let serves = async {
            match self {
                Self::Ready => timeout(limit, serves(node, &etcd)).await.unwrap_or(Err(NO_QUORUM.to_owned())),
                _ => Ok(String::new()),
            }
        };
        let (version, serves) = tokio::join!(version, serves);
        match (self, version.unwrap_or(Err(Failure::Timeout))) {
            (_, Err(_)) if etcd.is_frozen() => Err("etcd is stopped by a signal".to_owned()),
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
    if node.volume.journal().is_ok_and(|journal| !journal.founding.is_empty()) {
        return Err("the cluster is being founded".to_owned());
    }
    let ask = async |api: &Api| {
        api.read_through_quorum().await?;
        match api.alarms_if_public().await? {
            Some(alarms) => Ok(alarms.iter().map(|alarm| alarm.kind).collect()),
            None => {
                // Where `/health` is out of reach, the read still stands.
                let is_corrupt = node.dialer.own_health_names_corruption(etcd.socket_dir.as_deref()).await;
                Ok(Vec::from_iter(is_corrupt.unwrap_or(false).then_some(AlarmKind::Corrupt)))
            }
        }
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
