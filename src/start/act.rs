//! Takes the one step of a plan.

use anyhow::{Context, Result};

use super::{Launch, Observer, found};
use crate::cluster::Api;
use crate::decide::Action;
use crate::node::Node;
use crate::volume::Journal;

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
        Action::Start => return Ok(Launch::restart(node).into()),
        Action::Bootstrap => return Ok(Launch::as_configured(node).into()),
        Action::Found(founding) => {
            node.volume.update_journal(|journal| first_data(node, journal, founding.joiners.clone(), true))?;
            node.volume.remove_leftovers()?;
            return found::prepare(node, founding).await.map(Outcome::from);
        }
        Action::Join(members) => {
            let founding = observer.fellow_founders();
            node.volume.update_journal(|journal| first_data(node, journal, founding.clone(), false))?;
            node.volume.remove_leftovers()?;
            return Ok(Launch::join(node, members, founding).into());
        }
        Action::SetAside => {
            node.volume.update_journal(|journal| journal.rejoining = true)?;
            tracing::warn!("The old data is kept in {}", node.volume.set_aside()?.display());
            observer.exit = None;
        }
        Action::Back(nonce) => observer.back(nonce),
        Action::RemoveEntry(id) => cluster()?.remove(*id).await?,
        Action::AddLearner => cluster()?.add_learner(&node.peer_urls()).await?,
    }
    Ok(Outcome::Done)
}

/// Written before the volume gets its WAL, for every start after that.
fn first_data(node: &Node, journal: &mut Journal, founding: Vec<String>, is_founder: bool) {
    journal.is_founder = is_founder && !founding.is_empty();
    journal.founding = founding;
    journal.forced = node.settings.options.is_on("force-new-cluster");
}
