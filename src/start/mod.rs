//! Observes, decides and acts until there is an etcd to run.

mod act;
mod diagnose;
mod doors;
pub mod found;
mod launch;
mod narrator;
mod observe;
mod offers;
pub mod preflight;
mod private;
mod salvage;
mod temporary;
mod watch;

use std::time::Duration;

use anyhow::Result;

pub use diagnose::{Ending, diagnose, ran_out_of_room};
pub use launch::Launch;
pub use observe::Observer;
pub use watch::Watch;

use self::act::Outcome;
use self::doors::Doors;
use self::narrator::Narrator;
use crate::decide::{Action, Contents, Plan, decide};
use crate::node::Node;
use crate::pace::Pace;
use crate::volume::Claim;

const LONGEST_FOUNDING_PAUSE: Duration = Duration::from_secs(60);
/// Between tries, where free bytes do not show what is missing.
const NO_ROOM_PAUSE: Duration = Duration::from_secs(2);

/// A request that lay in wait would act on some later outage.
fn drop_reset(node: &Node) -> Result<()> {
    tracing::info!("Dropping the reset that was asked for here, as the cluster has quorum");
    node.volume.clear_reset_request()
}

/// Takes the step that etcd was stopped for. If that fails, etcd starts again and the step comes up again.
pub async fn follow(node: &Node, plan: &Plan) {
    Narrator::default().begins(plan);
    if let Err(error) = act::take(node, &plan.action, &mut Observer::new(node, None), None).await {
        tracing::error!("{error:#}");
    }
}

/// Founds a lone member's cluster without serving it, so that even a plain etcd finds authentication
/// on. With peers, a founding needs them all running, and is left to the start.
pub async fn prepare_alone(node: &Node) -> Result<()> {
    let (claim, mut observer) = (node.volume.claim()?, Observer::new(node, None));
    let mut seen = observer.look_at_volume(claim.is_none() || node.volume.is_open_in_etcd())?;
    if matches!(seen.volume.contents, Contents::Empty) && node.settings.others().next().is_none() {
        let (plan, _) = observer.ask_around(&mut seen).await?;
        if matches!(plan.action, Action::Found(_)) {
            Narrator::default().begins(&plan);
            act::take(node, &plan.action, &mut observer, None).await?;
        }
    }
    Ok(())
}

/// `None` means that the init should exit as etcd did.
pub async fn next_launch(node: &Node, claim: &mut Option<Claim>, ending: Option<Ending>) -> Result<Option<Launch>> {
    if ending.as_ref().is_some_and(|ending| ending.exit.ran_out_of_room) && !node.volume.is_full() {
        tracing::warn!("etcd ran out of disk, and the volume has room. If this repeats, check its inodes and quota");
        tokio::time::sleep(NO_ROOM_PAUSE).await;
    }
    let mut observer = Observer::new(node, ending);
    let (mut doors, mut narrator, mut pace) = (Doors::default(), Narrator::default(), Pace::default());
    let mut founding_pause = Duration::from_secs(1);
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
            doors.open(node, (told.clone(), observer.roster()));
            (plan, cluster) = observer.ask_around(&mut seen).await?;
            if let Some((reset, quorum)) = seen.me.reset.as_ref().zip(seen.quorum.as_ref().ok())
                && reset.replaces != Some(quorum.cluster_id)
            {
                drop_reset(node)?;
            }
            if seen.me != told {
                doors.open(node, (seen.me, observer.roster()));
                pace.reset();
            }
        }

        node.vitals.plan.replace((plan.mode, plan.reason.clone()));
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
        if error.is_some() && matches!(plan.action, Action::Found(_)) {
            narrator.waits(&plan, error);
            // Each try costs a whole restore.
            tokio::time::sleep(founding_pause).await;
            founding_pause = (founding_pause * 2).min(LONGEST_FOUNDING_PAUSE);
            continue;
        }
        if narrator.waits(&plan, error) {
            pace.reset();
        }
        doors.pause(&pace).await;
    }
}
