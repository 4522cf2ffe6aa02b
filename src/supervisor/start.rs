//! The start loop: observes, decides and acts until there is an etcd to run.

use std::time::Duration;

use anyhow::Result;
use tracing::{error, warn};

use super::act::{self, Outcome};
use super::diagnose::ExitDiagnosis;
use super::launch::Launch;
use super::observe::{Decision, Observer};
use super::plan_logger::{self, PlanLogger};
use super::standby::StandbyListeners;
use crate::context::Context;
use crate::protocol::{Action, Contents, Plan};
use crate::util::backoff::Backoff;
use crate::volume::{Claim, Volume};

/// Each try at a founding costs a whole restore, so the delay between tries doubles.
const MIN_FOUNDING_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_FOUNDING_RETRY_DELAY: Duration = Duration::from_secs(60);
/// A member that has the db hears of one that wants it within this.
const FETCH_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The delay between tries, where free bytes do not show why etcd ran out of disk.
const DISK_FULL_RETRY_DELAY: Duration = Duration::from_secs(2);

/// `None` means that the init should exit as etcd did.
pub async fn next_launch(
    context: &Context,
    claim: &mut Option<Claim>,
    last_exit: Option<ExitDiagnosis>,
) -> Result<Option<Launch>> {
    if last_exit.as_ref().is_some_and(|diagnosis| diagnosis.exit.disk_was_full)
        && !context.on_volume(Volume::is_full).await
    {
        warn!("etcd ran out of disk, and the volume has room. If this repeats, check its inodes and quota");
        tokio::time::sleep(DISK_FULL_RETRY_DELAY).await;
    }
    let mut observer = Observer::new(context, last_exit);
    let mut listeners = StandbyListeners::default();
    let mut logger = PlanLogger::default();
    let mut backoff = Backoff::default();
    let mut founding_retry_delay = MIN_FOUNDING_RETRY_DELAY;
    loop {
        if claim.is_none() {
            *claim = context.on_volume(claim_and_tidy).await?;
        }
        let mut seen = observer.look_before_start(claim.is_none() || is_open_in_etcd(context).await).await?;
        let decision = match Decision::without_peers(&seen) {
            Some(decision) => decision,
            None => {
                // The report is published before any peer is asked. A founding depends on that order.
                let published = seen.me.clone();
                listeners.announce(context, observer.announcement(&seen));
                let decision = observer.ask_around(&mut seen).await;
                act::drop_obsolete_reset(context, &seen).await?;
                listeners.offer(observer.sharing.offers(&seen));
                seen.me = seen.me.before_taking(&decision.plan.action);
                if seen.me != published {
                    listeners.announce(context, observer.announcement(&seen));
                    backoff.reset();
                }
                decision
            }
        };

        let plan = &decision.plan;
        context.status.note_plan(plan.mode, plan.reason.clone());
        logger.log_step(plan);
        let error = match act::take(context, &decision, &mut observer).await {
            Ok(Outcome::Exit) => return Ok(None),
            Ok(Outcome::Launch(launch)) => {
                listeners.close().await;
                return Ok(Some(*launch));
            }
            Ok(Outcome::Done) => {
                backoff.reset();
                continue;
            }
            Ok(Outcome::Waiting) => None,
            Err(error) => Some(error),
        };
        let is_new_wait = logger.log_wait(plan, error.as_ref());
        if matches!(&plan.action, Action::CreateCluster(cluster) if cluster.side_by_side.is_none()) {
            tokio::time::sleep(founding_retry_delay).await;
            founding_retry_delay = (founding_retry_delay * 2).min(MAX_FOUNDING_RETRY_DELAY);
            continue;
        }
        if error.is_some() && matches!(plan.action, Action::FetchSource(_)) {
            tokio::time::sleep(FETCH_RETRY_DELAY).await;
        }
        if is_new_wait {
            backoff.reset();
        }
        tokio::select! {
            () = backoff.wait() => {}
            () = listeners.a_peer_changed() => {}
        }
    }
}

fn claim_and_tidy(volume: &Volume) -> Result<Option<Claim>> {
    Ok(volume.claim()?.inspect(|_| {
        volume.set_aside_damaged_files();
        volume.end_pause_until_restart();
    }))
}

async fn is_open_in_etcd(context: &Context) -> bool {
    context.on_volume(|volume| volume.data_dir.is_open_in_etcd()).await
}

/// Takes the step that etcd was stopped for, and says whether that worked. If not, etcd starts again and the step comes up
/// again.
pub async fn follow(context: &Context, plan: &Plan) -> bool {
    plan_logger::log_step(plan);
    let decision = Decision { plan: plan.clone(), voter: None };
    let taken = act::take(context, &decision, &mut Observer::new(context, None)).await;
    taken.inspect_err(|error| error!("{error:#}")).is_ok()
}

/// Founds a lone member's cluster without serving it, so that even a plain etcd finds authentication on. With peers, a
/// founding needs them all running, and is left to the start.
pub async fn found_if_alone(context: &Context) -> Result<()> {
    let claim = context.volume.claim()?;
    let mut observer = Observer::new(context, None);
    let mut seen = observer.look_at_volume(claim.is_none() || is_open_in_etcd(context).await).await?;
    if matches!(seen.volume.contents, Contents::Empty) && context.settings.others().next().is_none() {
        let decision = observer.ask_around(&mut seen).await;
        if matches!(decision.plan.action, Action::CreateCluster(_)) {
            plan_logger::log_step(&decision.plan);
            act::take(context, &decision, &mut observer).await?;
        }
    }
    Ok(())
}
