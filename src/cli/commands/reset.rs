//! `reset`: the manual form of a recovery. It leaves a request on the volume, and the inits do the rest.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::backup::{self, Backup, check_version};
use super::follow::follow_reset;
use super::manual::{become_owner, confirm};
use super::print;
use crate::context::Context;
use crate::protocol::reset::{ResetObservation, ResetRefusal, ResetRequest, ResetScope, ResetSource};
use crate::protocol::{Answer, Contents, Observation, SilentPeer, Source, SourceStatus, freshest};
use crate::recovery::create::loss_of_v2_keys;
use crate::supervisor::Observer;
use crate::util::blocking::off_thread;
use crate::util::clock;

const UNCHANGED: &str = "nothing was changed";

pub enum Origin {
    Freshest,
    Data,
    Nothing,
    Backup(Backup),
}

#[derive(Clone, Copy)]
pub struct Manner {
    pub is_confirmed: bool,
    pub is_dry_run: bool,
    pub waits: bool,
}

pub fn cancel_reset(context: &Context) -> Result<()> {
    ensure!(context.volume.has_reset_request(), "no reset was asked for on this member");
    context.volume.clear_reset_request()?;
    print("Cancelled. Members that have already stopped rejoin, or recover from the freshest copy.")
}

pub async fn reset(context: &Context, from: Origin, without: Vec<String>, manner: Manner) -> Result<()> {
    let name = &context.settings.name;
    ensure!(!without.contains(name), "--without names this member, {name}; name only those that are gone");
    context.volume.check()?;
    let (old_cluster, member_id) =
        context.volume.data_dir.identity().map(|own| (own.cluster_id, own.member_id)).unzip();
    let mut request = ResetRequest { without, member_id, ..ResetRequest::default() };
    let mut observer = Observer::dry_run(context, Some(request.clone()));
    let mut seen = observer.look_at_volume(false).await?;
    observer.survey(&mut seen).await;
    if let Some(stranger) = request.without.iter().find(|name| seen.peers.iter().all(|peer| peer.name != **name)) {
        let names: Vec<_> = seen.peers.iter().map(|peer| peer.name.as_str()).collect();
        bail!("--without names {stranger}, who is not in the roster ({}); {UNCHANGED}", names.join(", "));
    }
    let own_list = context.connector.local_peer_port().member_list().await.ok();
    let names_source = !matches!(from, Origin::Freshest);
    let scope = ResetObservation { seen: &seen, own_list: own_list.as_ref(), names_source }.check();
    let ResetScope { serving, replaces } = scope.map_err(explain_refusal)?;
    request.replaces = replaces;

    let ChosenSource { source, file, mut lines } = choose_source(context, from, &mut observer, &mut seen).await?;
    request.source = source;
    lines.extend(consequences(&seen, &request, serving));
    lines.extend(loss_of_v2_keys(&context.settings).map(|loss| loss + "."));
    print(&lines.join("\n"))?;
    if manner.is_dry_run {
        return print("This is a dry run, so nothing was changed.");
    }
    confirm(manner.is_confirmed).await?;

    become_owner(context)?;
    let volume = context.volume.clone();
    off_thread(move || volume.create().and_then(|()| volume.request_reset(request, file.as_deref()))).await?;
    // Whoever runs this may have to start the missing members next.
    if manner.waits && seen.silent_peers().is_empty() && context.volume.is_claimed() {
        print("Recorded. It goes on if this command is interrupted.")?;
        return follow_reset(context, old_cluster).await;
    }
    print("Recorded. This member's init acts on it now, or at its next start; `etcd-init status` shows the result.")
}

struct ChosenSource {
    source: ResetSource,
    /// The snapshot that goes to the volume with the request.
    file: Option<Arc<File>>,
    /// What the operator is told before the question.
    lines: Vec<String>,
}

async fn choose_source(
    context: &Context,
    from: Origin,
    observer: &mut Observer<'_>,
    seen: &mut Observation,
) -> Result<ChosenSource> {
    Ok(match from {
        Origin::Freshest => {
            observer.examine_sources(seen).await;
            check_own_copies(context, seen).await?;
            ChosenSource { source: ResetSource::Freshest, file: None, lines: describe_freshest(context, seen)? }
        }
        Origin::Data => {
            let name = &context.settings.name;
            let has_data =
                matches!(seen.volume.contents, Contents::Data(_)) || seen.me.set_aside != SourceStatus::Nothing;
            ensure!(has_data, "{name} has no data, in use or set aside; {UNCHANGED}");
            let newest_copy = context.volume.set_aside_copies()?.pop().map(|copy| copy.as_volume());
            if let Some(db) = [&context.volume].into_iter().chain(&newest_copy).find_map(|one| one.data_dir.db().ok()) {
                check_version(context, &format!("the data of {name}"), db.version()).await?;
            }
            let line = format!("A new cluster is founded from the data of {name}, even if a fresher copy exists.");
            ChosenSource { source: ResetSource::Data, file: None, lines: vec![line] }
        }
        Origin::Nothing => {
            let line = "A new, empty cluster is founded.".to_owned();
            ChosenSource { source: ResetSource::Empty, file: None, lines: vec![line] }
        }
        Origin::Backup(which) => {
            let restorable = backup::open(context, which).await?;
            let (route, written_at) = (&restorable.route, restorable.reached.point.time / 1000);
            let line = format!(
                "A new cluster is founded from {}, {}. Later writes are lost.",
                restorable.describe(),
                clock::age(written_at)
            );
            let source =
                ResetSource::File { label: route.label(), written_at, member_id: route.base.metadata.member_id };
            ChosenSource { source, file: Some(restorable.reached.db), lines: vec![line] }
        }
    })
}

/// Fails if this etcd cannot restore what would be this member's offer: its freshest data, or snapshot.
async fn check_own_copies(context: &Context, seen: &Observation) -> Result<()> {
    let others = [&seen.me.set_aside, &seen.me.snapshot];
    let mut sources: Vec<_> = others.into_iter().filter_map(SourceStatus::source).cloned().collect();
    if let (Contents::Data(_), Ok(db)) = (&seen.volume.contents, context.volume.data_dir.db()) {
        check_version(context, &format!("the data of {}", seen.me.name), db.version()).await?;
        if sources.iter().any(|source| source.obstacle.is_some()) {
            sources.insert(0, Source { history: db.history()?, ..Source::default() });
        }
    }
    match freshest(sources.iter()).map(|place| &sources[place]) {
        Some(Source { label, obstacle: Some(why), .. }) => {
            bail!("cannot use {label}: {why}; {UNCHANGED}. Run an etcd that is as new, or name a copy with --from")
        }
        _ => Ok(()),
    }
}

fn explain_refusal(refusal: ResetRefusal) -> anyhow::Error {
    match refusal {
        ResetRefusal::Paused => anyhow!("this member is paused, so it would not act; run `etcd-init resume` first"),
        ResetRefusal::NothingToRecover { cluster_id } => anyhow!(
            "cluster {cluster_id:x} has quorum, so there is nothing to recover; {UNCHANGED}. To replace it, name a \
             source with --from"
        ),
        ResetRefusal::EtcdIsNotRunningHere { cluster_id } => {
            anyhow!(
                "cluster {cluster_id:x} has quorum, and can be replaced only from a member that runs; {UNCHANGED}. To \
                 roll back an upgrade, first give every member the earlier etcd"
            )
        }
        ResetRefusal::WouldWaitFor { cluster_id, silent } => anyhow!(
            "cluster {cluster_id:x} would stop and then wait for {}; start it, or add --without; {UNCHANGED}",
            silent.join(" and ")
        ),
    }
}

fn describe_freshest(context: &Context, seen: &Observation) -> Result<Vec<String>> {
    let copies = describe_copies(context, seen);
    let problems = [&seen.me.set_aside, &seen.me.snapshot].into_iter().filter_map(SourceStatus::problem);
    if copies.is_empty() {
        if let Some(sign) =
            problems.chain(seen.all_reports().filter_map(|report| report.earlier_cluster.as_ref())).next()
        {
            bail!(
                "there is no copy to recover from, and {sign}; {UNCHANGED}. Name one with --from, or start afresh with --empty"
            );
        }
        return Ok(vec!["No member has data, so a first cluster is founded.".to_owned()]);
    }
    let mut lines = vec!["A new cluster is founded from the freshest of:".to_owned()];
    lines.extend(copies.iter().map(|copy| format!("  {copy}")));
    lines.push("Writes that are in none of these are lost.".to_owned());
    lines.extend(problems.map(|why| format!("This goes ahead although {why}.")));
    Ok(lines)
}

fn describe_copies(context: &Context, seen: &Observation) -> Vec<String> {
    let describe = |status: &SourceStatus| {
        status.source().map(|source| {
            format!("{} (revision {}, {})", source.label, source.history.revision, clock::age(source.written_at))
        })
    };
    let mut copies: Vec<_> = [&seen.me.set_aside, &seen.me.snapshot].into_iter().filter_map(describe).collect();
    if matches!(seen.volume.contents, Contents::Data(_)) {
        let revision = context.volume.data_dir.db().and_then(|db| db.revision()).unwrap_or(1);
        copies
            .insert(0, format!("the data of {} (revision {revision} in its db, and what its log adds)", seen.me.name));
    }
    copies.extend(seen.peers.iter().filter_map(|peer| match &peer.answer {
        Answer::Silent(_) => None,
        Answer::Waiting(report) if report.is_empty && report.set_aside == SourceStatus::Nothing => {
            describe(&report.snapshot)
        }
        _ => Some(format!("the data of {}", peer.name)),
    }));
    copies.dedup();
    copies
}

fn consequences(seen: &Observation, request: &ResetRequest, serving: Option<u64>) -> Vec<String> {
    let mut lines = vec![match serving {
        Some(id) => {
            format!("Cluster {id:x} HAS QUORUM. Every member stops, sets its data aside and joins the new one.")
        }
        None => "Every member that has data sets it aside, and joins the new cluster.".to_owned(),
    }];
    if !request.without.is_empty() {
        lines.push(format!(
            "If {} still runs a cluster, there will be two, with different data.",
            request.without.join(" or ")
        ));
    }
    lines.extend(seen.silent_peers().into_iter().map(|SilentPeer { name, why }| {
        format!(
            "It first waits for {name} ({why}). If that member and its volume are gone for good, add --without {name}. \
             If it only cannot be reached, that can lose writes or make a second cluster."
        )
    }));
    lines
}
