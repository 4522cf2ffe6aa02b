//! Takes the one step of a plan.

use anyhow::{Context, Result};
use tracing::{info, warn};

use super::{Launch, Observer, found};
use crate::cluster::Api;
use crate::decide::Action;
use crate::node::Node;
use crate::snapshot::off_thread;
use crate::volume::Db;

pub enum Outcome {
    Launch(Box<Launch>),
    Exit,
    Done,
    Waiting,
}

impl From<Launch> for Outcome {
    fn from(launch: Launch) -> Self {
        Self::Launch(Box::new(launch))
    }
}

/// `cluster` is the voter that showed a quorum.
pub async fn take(node: &Node, action: &Action, observer: &mut Observer<'_>, cluster: Option<Api>) -> Result<Outcome> {
    let cluster = || cluster.context("no voter is connected");
    match action {
        Action::Wait => return Ok(Outcome::Waiting),
        Action::Exit => return Ok(Outcome::Exit),
        Action::Start => {
            keep_copy_before_upgrade(node).await;
            return Ok(Launch::restart(node).into());
        }
        Action::Bootstrap => return Ok(Launch::as_configured(node).into()),
        Action::Found(founding) => {
            let held =
                founding.source.as_ref().map(|source| observer.offers.held(source).context("its source is gone"));
            let is_recovery = founding.source.is_some() && founding.succeeds.is_some();
            before_first_data(node, &founding.joiners, is_recovery, !founding.joiners.is_empty())?;
            return found::prepare(node, founding, held.transpose()?).await.map(Outcome::from);
        }
        Action::Join(members) => {
            let (founding, is_recovery) = observer.agreement();
            before_first_data(node, &founding, is_recovery, false)?;
            return Ok(Launch::join(node, members, founding).into());
        }
        Action::SetAside | Action::Fence => {
            let is_fence = *action == Action::Fence;
            node.volume.update_journal(|journal| {
                journal.rejoining = true;
                // A first founding that fails may start from nothing again. A recovery may not.
                journal.recovering |= is_fence && journal.founding.is_empty();
            })?;
            warn!("The old data is kept in {}", node.volume.set_aside()?.display());
            observer.ending = None;
            node.dialer.forget_token();
        }
        Action::Back(nonce) => observer.back(nonce)?,
        Action::RemoveEntry(id) => cluster()?.remove(*id).await?,
        Action::AddLearner => cluster()?.add_learner(&node.peer_urls()).await?,
    }
    Ok(Outcome::Done)
}

/// The journal is written before the volume gets its WAL, for every start after that.
fn before_first_data(node: &Node, founding: &[String], is_recovery: bool, is_founder: bool) -> Result<()> {
    node.volume.update_journal(|journal| {
        (journal.founding, journal.is_founder) = (founding.to_vec(), is_founder);
        journal.recovering |= is_recovery;
        journal.forced = node.settings.options.is_on("force-new-cluster");
    })?;
    node.volume.remove_leftovers()
}

/// A new minor version changes the db for good. A copy that cannot be made never stops the start.
async fn keep_copy_before_upgrade(node: &Node) {
    let volume = node.volume.clone();
    let Some(data) = Db::open(&volume.db_path()).ok().and_then(|db| db.cluster_version()) else { return };
    let (Ok(version), Ok(binary)) = (node.etcd_version().await, node.binary()) else { return };
    // The data's version follows only once every member has been upgraded.
    if version.minor == data.minor || volume.last_version().is_some_and(|last| last.minor == version.minor) {
        return;
    }
    let fingerprint = binary.fingerprint();
    let kept = off_thread(move || {
        let path = volume.keep_copy_of_db(data.minor)?;
        volume.remember_version(fingerprint, version).map(|()| path)
    });
    match kept.await {
        Ok(path) => info!("Before etcd {version} runs, a copy of the db is kept in {}", path.display()),
        Err(error) => warn!("etcd {version} starts with no copy of the db of 3.{}: {error:#}", data.minor),
    }
}
