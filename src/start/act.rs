//! Takes the one step of a plan.

use anyhow::{Context, Result};

use super::{Launch, Observer, found};
use crate::cluster::Api;
use crate::decide::Action;
use crate::node::Node;

pub enum Outcome {
    Launch(Launch),
    Done,
    Waiting,
}

/// `cluster` is the voter that showed a quorum.
pub async fn take(node: &Node, action: &Action, observer: &mut Observer<'_>, cluster: Option<Api>) -> Result<Outcome> {
    let cluster = || cluster.context("no voter is connected");
    match action {
        Action::Wait | Action::Exit => return Ok(Outcome::Waiting),
        Action::Start => return Ok(Outcome::Launch(Launch::restart(node))),
        Action::Bootstrap => return Ok(Outcome::Launch(Launch::as_configured(node))),
        Action::Found(founding) => return found::prepare(node, founding).await.map(Outcome::Launch),
        Action::Join(members) => {
            node.volume.update_journal(|journal| journal.founding.clear())?;
            node.volume.remove_leftovers()?;
            return Ok(Outcome::Launch(Launch::join(node, members)));
        }
        Action::SetAside => {
            node.volume.update_journal(|journal| journal.rejoining = true)?;
            tracing::warn!("The old data is kept in {}", node.volume.set_aside()?.display());
            observer.exit = None;
        }
        Action::Back(nonce) => observer.backing = Some(nonce.clone()),
        Action::RemoveEntry(id) => cluster()?.remove(*id).await?,
        Action::AddLearner => cluster()?.add_learner(&node.peer_urls()).await?,
    }
    Ok(Outcome::Done)
}
