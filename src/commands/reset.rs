//! `reset`: the manual form of a recovery. It leaves a request on the volume, and the inits do the rest.

use anyhow::{Result, bail, ensure};

use super::manual::{become_owner, confirm};
use super::print;
use super::snapshot::open_one;
use crate::clock;
use crate::decide::{Answer, Contents, Observation, Offer, View, most_voters};
use crate::node::Node;
use crate::snapshot::{Opened, off_thread};
use crate::start::Observer;
use crate::volume::{Db, ResetRequest, ResetSource};

const UNCHANGED: &str = "nothing was changed";

pub enum Origin {
    Freshest,
    Data,
    Nothing,
    /// A name, a path or a URL; or else the freshest in the store.
    Snapshot(Option<String>),
}

pub fn cancel_reset(node: &Node) -> Result<()> {
    ensure!(node.volume.has_reset_request(), "no reset was asked for on this member");
    node.volume.clear_reset_request()?;
    print("Cancelled. Members that have already stopped rejoin, or recover from the freshest copy.")
}

pub async fn reset(node: &Node, from: Origin, without: Vec<String>, is_confirmed: bool) -> Result<()> {
    let name = &node.settings.name;
    ensure!(!without.contains(name), "--without names this member, {name}; name only those that are gone");
    ensure!(!node.is_paused(), "this member is paused, so it would not act; run `etcd-init resume` first");
    node.volume.check()?;
    let member_id = node.volume.identity().map(|identity| identity.member_id);
    let mut request = ResetRequest { without, member_id, ..ResetRequest::default() };
    let mut observer = Observer::dry_run(node, Some(request.clone()));
    let mut seen = observer.look_at_volume(false)?;
    observer.survey(&mut seen).await;
    if let Some(stranger) = request.without.iter().find(|name| seen.peers.iter().all(|peer| peer.name != **name)) {
        let names: Vec<_> = seen.peers.iter().map(|peer| peer.name.as_str()).collect();
        bail!("--without names {stranger}, who is not in the roster ({}); {UNCHANGED}", names.join(", "));
    }
    let serving = serving_cluster(node, &seen).await;
    if let Some(id) = serving {
        may_replace(node, &seen, id, &from).await?;
    }
    // A source that is named holds even if the old cluster has quorum again, as when all its members start.
    let old_cluster = node
        .volume
        .identity()
        .map(|identity| identity.cluster_id)
        .or(seen.views().next().map(|(_, view)| view.cluster_id));
    request.replaces = serving.or(old_cluster).filter(|_| !matches!(from, Origin::Freshest));

    let (source, file, mut lines) = match from {
        Origin::Freshest => {
            observer.examine(&mut seen).await?;
            (ResetSource::Freshest, None, describe_freshest(node, &seen)?)
        }
        Origin::Data => {
            let has_data = matches!(seen.volume.contents, Contents::Data(_)) || seen.me.own_data != Offer::Nothing;
            ensure!(has_data, "{name} has no data, in use or set aside; {UNCHANGED}");
            (
                ResetSource::Data,
                None,
                vec![format!("A new cluster is founded from the data of {name}, even if a fresher copy exists.")],
            )
        }
        Origin::Nothing => (ResetSource::Empty, None, vec!["A new, empty cluster is founded.".to_owned()]),
        Origin::Snapshot(which) => {
            let (label, Opened { item, file, facts }) = open_one(node, which).await?;
            let (revision, age) = (facts.history.revision, clock::age(item.time()));
            let line =
                format!("A new cluster is founded from {label} (revision {revision}, {age}). Later writes are lost.");
            (ResetSource::File { label, written_at: item.time(), member_id: facts.member_id }, Some(file), vec![line])
        }
    };
    request.source = source;
    lines.extend(consequences(&seen, &request, serving));
    print(&lines.join("\n"))?;
    confirm(is_confirmed).await?;

    become_owner(node)?;
    let volume = node.volume.clone();
    off_thread(move || volume.create().and_then(|()| volume.request_reset(request, file.as_deref()))).await?;
    print("Recorded. This member's init acts on it now, or at its next start; `etcd-init status` shows the result.")
}

/// One in which most voters run. This needs no login, and errs towards refusing.
async fn serving_cluster(node: &Node, seen: &Observation) -> Option<u64> {
    let own = node.dialer.own_peer_port().view().await.ok();
    let serves = |view: &&View| {
        let runs_here = own.as_ref().is_some_and(|own| own.cluster_id == view.cluster_id);
        most_voters(&view.members, |voter| {
            seen.view_of(voter, view.cluster_id).is_some() || (runs_here && voter.is_at(&seen.me.peer_urls))
        })
    };
    own.iter().chain(seen.views().map(|(_, view)| view)).find(serves).map(|view| view.cluster_id)
}

async fn may_replace(node: &Node, seen: &Observation, id: u64, from: &Origin) -> Result<()> {
    ensure!(
        !matches!(from, Origin::Freshest),
        "cluster {id:x} has quorum, so there is nothing to recover; {UNCHANGED}. To replace it, name a source with --from"
    );
    ensure!(
        node.dialer.own_peer_port().get("/version").await.is_ok(),
        "cluster {id:x} has quorum, and can be replaced only from a member that runs; {UNCHANGED}"
    );
    let silent: Vec<_> = seen.silent().map(|(name, _)| name).collect();
    ensure!(
        silent.is_empty(),
        "cluster {id:x} would stop and then wait for {}; start it, or add --without; {UNCHANGED}",
        silent.join(" and ")
    );
    Ok(())
}

fn describe_freshest(node: &Node, seen: &Observation) -> Result<Vec<String>> {
    let describe = |offer: &Offer| {
        offer.source().map(|source| {
            format!("{} (revision {}, {})", source.label, source.history.revision, clock::age(source.written_at))
        })
    };
    let mut copies: Vec<_> = [&seen.me.own_data, &seen.me.recovery].into_iter().filter_map(describe).collect();
    if matches!(seen.volume.contents, Contents::Data(_)) {
        let revision = Db::open(&node.volume.db_path()).and_then(|db| db.revision()).unwrap_or(1);
        copies
            .insert(0, format!("the data of {} (revision {revision} in its db, and what its log adds)", seen.me.name));
    }
    copies.extend(seen.peers.iter().filter_map(|peer| match &peer.answer {
        Answer::Silent(_) => None,
        Answer::Waiting(room) if room.empty && room.own_data == Offer::Nothing => describe(&room.recovery),
        _ => Some(format!("the data of {}", peer.name)),
    }));
    copies.dedup();
    let problems = [&seen.me.own_data, &seen.me.recovery].into_iter().filter_map(Offer::problem);
    if copies.is_empty() {
        if let Some(sign) = problems.chain(seen.all_rooms().filter_map(|room| room.earlier_cluster.as_ref())).next() {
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
    lines.extend(
        seen.silent()
            .map(|(name, why)| format!("It first waits for {name} ({why}). To give up on it, add --without {name}.")),
    );
    lines
}
