//! Observes, decides and acts until there is an etcd to run.

mod act;
mod doors;
mod found;
mod launch;
mod narrator;
mod observe;
pub mod preflight;
mod private;

use anyhow::Result;

pub use launch::Launch;
pub use observe::Observer;

use self::act::Outcome;
use self::doors::Doors;
use self::narrator::Narrator;
use crate::decide::{Action, Contents, Exit, decide};
use crate::node::Node;
use crate::pace::Pace;
use crate::volume::Claim;

/// `None` means that the init should exit as etcd did.
pub async fn next_launch(node: &Node, claim: &mut Option<Claim>, exit: Option<Exit>) -> Result<Option<Launch>> {
    let mut observer = Observer::new(node, exit);
    let (mut doors, mut narrator, mut pace) = (Doors::default(), Narrator::default(), Pace::default());
    loop {
        if claim.is_none() {
            *claim = node.volume.claim()?;
        }
        let mut seen = observer.look_at_volume(claim.is_none() || node.volume.is_open_in_etcd())?;
        let mut plan = decide(&seen);
        let mut cluster = None;
        // The process that holds the data may need the ports too.
        if !plan.action.starts_etcd() && !matches!(seen.volume.contents, Contents::InUse) {
            let told = seen.me.clone();
            doors.open(node, &seen);
            (plan, cluster) = observer.ask_around(&mut seen).await;
            if seen.me != told {
                doors.open(node, &seen);
                pace.reset();
            }
        }

        narrator.begins(&plan);
        let error = match act::take(node, &plan.action, &mut observer, cluster).await {
            Ok(Outcome::Exit) => return Ok(None),
            Ok(Outcome::Launch(launch)) => {
                doors.close().await;
                return Ok(Some(*launch));
            }
            Ok(Outcome::Done) => {
                pace.reset();
                continue;
            }
            Ok(Outcome::Waiting) => None,
            Err(error) => Some(error),
        };
        // A founding that failed costs a whole restore to try again, so it only ever slows down.
        if narrator.waits(&plan, error) && !matches!(plan.action, Action::Found(_)) {
            pace.reset();
        }
        doors.pause(&pace).await;
    }
}
