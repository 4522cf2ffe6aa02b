//! Takes the one step of a plan. The journal always goes to disk before the step that it tells of.

use anyhow::{Context as _, Result};
use tracing::{info, warn};

use super::launch::Launch;
use super::observe::{Decision, Observer};
use crate::context::Context;
use crate::protocol::{Action, Journal, Member, NewCluster, Observation, reset};
use crate::recovery::create;
use crate::util::blocking::off_thread;
use crate::volume::Volume;

pub enum Outcome {
    Launch(Box<Launch>),
    Exit,
    /// The step is taken, and the next can be decided at once.
    Done,
    Waiting,
}

impl From<Launch> for Outcome {
    fn from(launch: Launch) -> Self {
        Self::Launch(Box::new(launch))
    }
}

pub async fn take(context: &Context, decision: &Decision, observer: &mut Observer<'_>) -> Result<Outcome> {
    Ok(match &decision.plan.action {
        Action::Wait => Outcome::Waiting,
        Action::Exit => Outcome::Exit,
        Action::StopEtcd => Outcome::Done,
        Action::Start => {
            keep_copy_before_upgrade(context).await;
            Launch::restart(context).into()
        }
        Action::Bootstrap => Launch::as_configured(context).into(),
        Action::CreateCluster(cluster) => create_cluster(context, cluster, observer).await?.into(),
        Action::Join(members) => join(context, members, observer)?.into(),
        Action::NoteMove(moved) => {
            context.volume.update_journal(|journal| journal.after_finding(*moved))?;
            Outcome::Done
        }
        Action::SetAside => set_aside(context, Journal::before_setting_aside, observer)?,
        Action::Fence => set_aside(context, Journal::before_fencing, observer)?,
        Action::EndorseFounder(endorsement) => {
            context.volume.update_reset_request(|request| request.after_endorsing(&endorsement.others))?;
            observer.endorsement = Some(endorsement.clone());
            Outcome::Done
        }
        Action::ChangeMembers(change) => {
            decision.voter.as_ref().context("no voter is connected")?.change_members(change).await?;
            Outcome::Done
        }
    })
}

pub fn drop_obsolete_reset(volume: &Volume, seen: &Observation) -> Result<()> {
    if reset::is_obsolete(seen) {
        info!("Dropping the reset that was asked for here, as the cluster has quorum");
        volume.clear_reset_request()?;
    }
    Ok(())
}

async fn create_cluster(context: &Context, cluster: &NewCluster, observer: &Observer<'_>) -> Result<Launch> {
    let source =
        cluster.source.as_ref().map(|source| observer.sources.open_source(source).context("its source is gone"));
    let journal = context.volume.update_journal(|journal| journal.before_creating(cluster, force_is_set(context)))?;
    context.volume.remove_leftovers()?;
    let options = create::prepare(context, cluster, source.transpose()?).await?;
    Ok(Launch::founder(options, journal.founding_phase()))
}

fn join(context: &Context, members: &[Member], observer: &Observer<'_>) -> Result<Launch> {
    let endorsement = observer.endorsement.as_ref();
    let journal =
        context.volume.update_journal(|journal| journal.before_joining(members, endorsement, force_is_set(context)))?;
    context.volume.remove_leftovers()?;
    Ok(Launch::joiner(context, members, journal.founding_phase()))
}

fn force_is_set(context: &Context) -> bool {
    context.settings.options.is_on("force-new-cluster")
}

fn set_aside(context: &Context, transition: fn(Journal) -> Journal, observer: &mut Observer<'_>) -> Result<Outcome> {
    context.volume.update_journal(transition)?;
    let path = context.volume.set_aside()?;
    warn!("The old data is kept in {}", path.display());
    observer.last_exit = None;
    context.connector.forget_token();
    Ok(Outcome::Done)
}

/// A new minor version changes the db for good. A copy that cannot be made never stops the start.
async fn keep_copy_before_upgrade(context: &Context) {
    let volume = context.volume.clone();
    let Some(data_version) = volume.data_dir.db().ok().and_then(|db| db.cluster_version()) else { return };
    let Ok(version) = context.etcd_version().await else { return };
    // The data's version follows only once every member has been upgraded.
    if version.minor == data_version.minor || volume.last_version().is_some_and(|last| last.minor == version.minor) {
        return;
    }
    let Ok(fingerprint) = context.binary().map(|binary| binary.fingerprint()) else { return };
    let kept = off_thread(move || {
        let path = volume.keep_copy_of_db(data_version.minor)?;
        volume.remember_version(fingerprint, version)?;
        Ok(path)
    });
    match kept.await {
        Ok(path) => info!("Before etcd {version} runs, a copy of the db is kept in {}", path.display()),
        Err(error) => warn!("etcd {version} starts with no copy of the db of 3.{}: {error:#}", data_version.minor),
    }
}
