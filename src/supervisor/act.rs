//! Takes the one step of a plan. The journal always goes to disk before the step that it tells of.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use tracing::{info, warn};

use super::launch::Launch;
use super::observe::{Decision, Observer};
use super::upgrade;
use crate::config::{Report, first_start};
use crate::context::Context;
use crate::peers::Asker;
use crate::protocol::reset::{self, ResetRequest};
use crate::protocol::retention::expired_set_aside;
use crate::protocol::side_by_side::{JointRestore, is_awaited};
use crate::protocol::{Action, Journal, Member, NewCluster, Observation, Peer};
use crate::recovery::create;
use crate::util::backoff::Backoff;
use crate::volume::Volume;

/// A peer that has endorsed is woken at once, and needs one round of questions.
const PEERS_BEGIN_TIMEOUT: Duration = Duration::from_secs(10);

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
            upgrade::keep_copy(context, observer.versions.last_read()).await;
            Launch::restart(context).await.into()
        }
        Action::MarkSnapshot(index) => {
            let index = *index;
            context.on_volume(move |volume| volume.data_dir.mark_snapshot(index)).await?;
            observer.forget_data();
            Outcome::Done
        }
        Action::TranslateLog => {
            context.on_volume(|volume| volume.data_dir.translate_v2_requests()).await?;
            observer.forget_data();
            Outcome::Done
        }
        Action::Bootstrap => bootstrap(context).await?.into(),
        Action::FetchSource(fetch) => {
            observer.sharing.fetch(context, fetch, &observer.ticket).await?;
            Outcome::Done
        }
        Action::CreateCluster(cluster) => match &cluster.side_by_side {
            None => create_cluster(context, cluster, observer).await?.into(),
            Some(restore) => {
                let restored = restore_side_by_side(context, cluster, restore, observer).await;
                restored.inspect_err(|error| observer.sharing.withdraw(error))?.into()
            }
        },
        Action::Join(members) => join(context, members, observer).await?.into(),
        Action::NoteMove(moved) => {
            let moved = *moved;
            context.on_volume(move |volume| volume.update_journal(|journal| journal.after_finding(moved))).await?;
            Outcome::Done
        }
        Action::SetAside => {
            let journal = set_aside(context, Journal::before_setting_aside, observer).await?;
            if journal.joining {
                keep_one_learners_copy(context).await;
            }
            Outcome::Done
        }
        Action::Fence => set_aside(context, Journal::before_fencing, observer).await.map(|_| Outcome::Done)?,
        Action::EndorseFounder(endorsement) => {
            let others = endorsement.others.clone();
            let agree = move |request: ResetRequest| request.after_endorsing(&others);
            context.on_volume(|volume| volume.update_reset_request(agree)).await?;
            observer.endorsement = Some(endorsement.clone());
            Outcome::Done
        }
        Action::ChangeMembers(change) => {
            decision.voter.as_ref().context("no voter is connected")?.change_members(change).await?;
            Outcome::Done
        }
    })
}

pub async fn drop_obsolete_reset(context: &Context, seen: &Observation) -> Result<()> {
    if reset::is_obsolete(seen) {
        info!("Dropping the reset that was asked for here, as the cluster has quorum");
        context.on_volume(Volume::clear_reset_request).await?;
    }
    Ok(())
}

/// A member that started with data was not checked for this, and may have set its data aside since.
async fn bootstrap(context: &Context) -> Result<Launch> {
    let mut report = Report::default();
    first_start::check_discovery(&context.settings, context.config_version().await?, &mut report);
    ensure!(report.errors.is_empty(), "{}", report.errors.join(". "));
    Ok(Launch::as_configured(context))
}

async fn create_cluster(context: &Context, cluster: &NewCluster, observer: &Observer<'_>) -> Result<Launch> {
    let source =
        cluster.source.as_ref().map(|source| observer.sources.open_source(source).context("its source is gone"));
    let journal = note_creation(context, cluster).await?;
    let options = create::prepare(context, cluster, source.transpose()?, observer.sharing.tool()).await?;
    Ok(Launch::founder(options, journal.founding_phase()))
}

async fn restore_side_by_side(
    context: &Context,
    cluster: &NewCluster,
    restore: &JointRestore,
    observer: &Observer<'_>,
) -> Result<Launch> {
    let source = cluster.source.as_ref().and_then(|source| observer.sharing.open_source(source, &restore.digest));
    let source = source.context("its source is gone")?;
    let journal = note_creation(context, cluster).await?;
    let prepared = create::prepare(context, cluster, Some(&source), observer.sharing.tool());
    let (options, ()) = tokio::join!(prepared, until_peers_have_begun(context, restore));
    let mut launch = Launch::founder(options?, journal.founding_phase());
    launch.creates_cluster = restore.is_founder;
    Ok(launch)
}

async fn until_peers_have_begun(context: &Context, restore: &JointRestore) {
    let backoff = Backoff::default();
    let has_yet_to_begin = |peer: &Peer| peer.answer.report().is_some_and(|report| is_awaited(report, &restore.terms));
    let all_have_begun = async {
        while context.peers.survey(Vec::new(), &Asker::default()).await.iter().any(has_yet_to_begin) {
            backoff.wait().await;
        }
    };
    let _the_rest_join_later = tokio::time::timeout(PEERS_BEGIN_TIMEOUT, all_have_begun).await;
}

async fn note_creation(context: &Context, cluster: &NewCluster) -> Result<Journal> {
    let (cluster, force_is_set) = (cluster.clone(), force_is_set(context));
    make_way_for_data(context, move |journal| journal.before_creating(&cluster, force_is_set)).await
}

async fn join(context: &Context, members: &[Member], observer: &Observer<'_>) -> Result<Launch> {
    let (list, endorsement, force_is_set) = (members.to_vec(), observer.endorsement.clone(), force_is_set(context));
    let transition = move |journal: Journal| journal.before_joining(&list, endorsement.as_ref(), force_is_set);
    Ok(Launch::joiner(context, members, make_way_for_data(context, transition).await?.founding_phase()))
}

async fn make_way_for_data(
    context: &Context,
    transition: impl FnOnce(Journal) -> Journal + Send + 'static,
) -> Result<Journal> {
    let step = |volume: &Volume| {
        let journal = volume.update_journal(transition)?;
        volume.remove_leftovers()?;
        Ok(journal)
    };
    context.on_volume(step).await
}

fn force_is_set(context: &Context) -> bool {
    context.settings.options.is_on("force-new-cluster")
}

async fn set_aside(
    context: &Context,
    transition: fn(Journal) -> Journal,
    observer: &mut Observer<'_>,
) -> Result<Journal> {
    let step = move |volume: &Volume| anyhow::Ok((volume.update_journal(transition)?, volume.set_aside()?));
    let (journal, path) = context.on_volume(step).await?;
    info!("The old data is kept in {}", path.display());
    observer.forget_data();
    context.connector.forget_token();
    Ok(journal)
}

/// For when a learner's data has just been set aside. A join that fails again and again would otherwise fill the volume.
async fn keep_one_learners_copy(context: &Context) {
    let pause = context.pause().await;
    let step = move |volume: &Volume| {
        let copies = volume.set_aside_copies()?;
        let Some((newest, cluster_id)) = copies.last().and_then(|copy| Some((copy, copy.cluster_id?))) else {
            return Ok(());
        };
        newest.note_that_it_never_voted()?;
        let clusters: Vec<_> = copies.iter().map(|copy| copy.cluster_id.filter(|_| copy.never_voted())).collect();
        for place in expired_set_aside(&clusters, cluster_id, pause) {
            copies[place].delete()?;
            info!("Deleted {}, the data of an earlier join that did not finish", copies[place].path.display());
        }
        anyhow::Ok(())
    };
    if let Err(error) = context.on_volume(step).await {
        warn!("{error:#}");
    }
}
