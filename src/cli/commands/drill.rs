//! `snapshot drill`: proves the base, the log, the key and the binary together, and touches no member.
//!
//! It restores the store to its end. It also takes the base before that one up to the snapshot's revision, and compares
//! the two, since a checkpoint shows only that the revision is right.

use std::fs::File;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;
use tracing::warn;

use super::backup::check_version;
use super::snapshot::own_hints;
use super::{print, progress};
use crate::backup::{Catalog, Chooser, Entry, KeptCatalog, Listing, Moment, Route};
use crate::context::Context;
use crate::etcd::{Db, EtcdClient, capabilities};
use crate::protocol::checkpoints::Pass;
use crate::protocol::ownership::Standing;
use crate::protocol::retention::ClusterHints;
use crate::recovery::past;
use crate::recovery::shipped::{self, Reached};
use crate::util::clock;

/// A heartbeat may know of writes that are still on their way to the store.
const SHIPPING_GRACE_MS: i64 = 5000;

/// The JSON form. Its fields are a promise to users.
#[derive(Default, Serialize)]
struct Outcome {
    ok: bool,
    source: Option<String>,
    timeline: Option<String>,
    revision: Option<u64>,
    verified_revision: Option<u64>,
    time: Option<String>,
    keys: Option<u64>,
    /// What `etcdctl endpoint hashkv --rev` gives for that revision, until the next compaction.
    hash: Option<u32>,
    requests: u64,
    checkpoints: u64,
    /// The earlier base whose replay gave the same data as the snapshot.
    compared_with: Option<String>,
    /// Until the restored data served.
    restore_seconds: Option<f64>,
    seconds: f64,
    doubts: Vec<String>,
}

pub async fn drill(context: &Context, timeline: Option<String>, as_json: bool) -> Result<()> {
    let (began, mut outcome) = (Instant::now(), Outcome::default());
    let catalog = context.kept_catalog(&context.settings.init.snapshots.store);
    if let Err(error) = run(context, &catalog, timeline, &mut outcome).await {
        outcome.doubts.push(format!("{error:#}"));
    }
    (outcome.ok, outcome.seconds) = (outcome.doubts.is_empty(), began.elapsed().as_secs_f64());
    if let Some(timeline) = outcome.timeline.clone().filter(|_| outcome.ok)
        && let Err(error) = catalog.run(move |catalog| catalog.store.record_good_drill(&timeline)).await
    {
        warn!("The members' metric will not show this drill: {error:#}");
    }
    print(&if as_json { serde_json::to_string_pretty(&outcome)? } else { outcome.describe() })?;
    ensure!(outcome.ok, "the drill failed: {}", outcome.doubts.join("; "));
    Ok(())
}

async fn run(context: &Context, catalog: &KeptCatalog, timeline: Option<String>, outcome: &mut Outcome) -> Result<()> {
    let (began, began_at) = (Instant::now(), clock::now_ms());
    let hints = ClusterHints { timeline, ..own_hints(context).await };
    let find = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        catalog.learn_unknown()?;
        let listing = catalog.listing(hints.clone(), Chooser::Person)?;
        let (route, _) = catalog.route(&listing, Moment::End)?;
        // This one has the verdict on each file that was read.
        Ok((route, catalog.listing(hints, Chooser::Person)?))
    };
    let (route, listing) = catalog.run(find).await?;
    let route =
        route.with_context(|| format!("{} holds no snapshot of this cluster that verifies", catalog.location))?;
    outcome.doubts.extend(damaged_since(&listing, &route));
    (outcome.source, outcome.timeline) = (Some(route.label()), listing.ownership.tip.as_ref().map(|tip| tip.id()));
    check_version(context, &route.label(), route.base.metadata.version).await?;

    let Reached { db, point, shortfall } = shipped::follow(context, &route, Pass::THOROUGH).await?;
    outcome.doubts.extend(shortfall);
    (outcome.revision, outcome.verified_revision) = (Some(point.revision), Some(point.verified_revision));
    (outcome.time, outcome.requests, outcome.checkpoints) =
        (Some(clock::rfc3339_ms(point.time)), point.requests, point.checkpoints);
    if point.checkpoints == 0 && point.verified_revision < point.revision {
        outcome.doubts.push("the log has no checkpoint; the members need the root password to make them".to_owned());
    }
    let known = listing
        .ownership
        .tip
        .as_ref()
        .filter(|tip| tip.window_seconds.is_some())
        .map(|tip| (tip.history.revision, tip.seen_at));
    if let Some((revision, _)) =
        known.filter(|(revision, at)| *revision > point.revision && began_at - at > SHIPPING_GRACE_MS)
    {
        outcome
            .doubts
            .push(format!("the cluster had reached revision {revision}, and the log ends at {}", point.revision));
    }
    let inspect = async |client: &EtcdClient| {
        outcome.restore_seconds = Some(began.elapsed().as_secs_f64());
        Ok((Some(client.count_keys(point.revision).await?), Some(client.hash_at(point.revision).await?)))
    };
    (outcome.keys, outcome.hash) = past::read(context, &db, inspect).await?;
    drop(db);
    compare_with_earlier_base(context, catalog, listing, &route, outcome).await
}

/// The damaged snapshots that may be fresher than the one that was taken.
fn damaged_since(listing: &Listing, route: &Route) -> Vec<String> {
    let is_suspect = |entry: &&Entry| {
        entry.standing == Standing::Live && entry.is_damaged() && entry.item.time() >= route.base.item.time()
    };
    let describe = |entry: &Entry| Some(format!("{}: {}", route.store.join(&entry.item.name), entry.problem.as_ref()?));
    listing.entries.iter().filter(is_suspect).filter_map(describe).collect()
}

async fn compare_with_earlier_base(
    context: &Context,
    catalog: &KeptCatalog,
    listing: Listing,
    route: &Route,
    outcome: &mut Outcome,
) -> Result<()> {
    let newest = route.base.metadata.clone();
    let find = move |catalog: &mut Catalog| {
        let timeline = newest.tag.as_ref().map(|tag| &tag.timeline);
        let is_earlier = |entry: &&Entry| {
            entry.is_base() && entry.tag().map(|tag| &tag.timeline) == timeline && entry.as_base().index < newest.index
        };
        let Some(entry) = listing.entries.iter().find(is_earlier) else { return Ok(None) };
        let base = catalog.open(entry).map_err(|problem| anyhow::anyhow!("{}: {problem}", entry.item.name))?;
        catalog.route_from(&listing, base, Moment::End).map(Some)
    };
    let Some(earlier) = catalog.run(find).await? else { return Ok(()) };
    let (label, newest) = (earlier.label(), &route.base.metadata);
    let Reached { db, point, shortfall } =
        shipped::follow(context, &earlier, Pass { ends_at: newest.index, ..Pass::THOROUGH }).await?;
    (outcome.requests, outcome.checkpoints) =
        (outcome.requests + point.requests, outcome.checkpoints + point.checkpoints);
    let revision = newest.history.revision;
    if let Some(why) = shortfall.filter(|_| point.index < newest.index) {
        outcome.doubts.push(format!("{label} ends early, at {}: {why}", point.describe()));
        return Ok(());
    }
    // The snapshot may be newer than the last shipment.
    if point.index < newest.index && point.revision < revision {
        return Ok(());
    }
    // A snapshot of 3.4 may hold changes past the index that it names.
    let is_exact =
        point.index == newest.index && newest.version.cluster.is_some_and(capabilities::stores_index_of_each_entry);
    let fingerprint = async |db: &File| {
        let names = Db::new(db.try_clone()?)?.users_roles_and_leases()?;
        let hash = past::read(context, db, async |client| Ok(client.hash_at(revision).await?)).await?;
        anyhow::Ok((hash, is_exact.then_some(names)))
    };
    if point.revision == revision && fingerprint(&db).await? == fingerprint(&route.base.file).await? {
        outcome.compared_with = Some(label);
    } else {
        outcome.doubts.push(format!("at revision {revision}, {label} gives other data than {}", route.base.item.name));
    }
    Ok(())
}

impl Outcome {
    fn describe(&self) -> String {
        let mut lines = Vec::new();
        if let Self {
            source: Some(source),
            revision: Some(revision),
            time: Some(time),
            keys: Some(keys),
            hash: Some(hash),
            ..
        } = self
        {
            lines.push(format!("Restored {source} to revision {revision}, from {time}: {keys} keys, hash {hash}"));
            lines.push(format!("Replayed {} requests, and {} checkpoints held", self.requests, self.checkpoints));
        }
        lines.extend(self.compared_with.iter().map(|earlier| format!("The snapshot matches {earlier}")));
        lines.extend(
            self.restore_seconds.map(|it| format!("The restore took {it:.1} s, and the drill {:.1} s", self.seconds)),
        );
        lines.push(if self.ok { "Passed" } else { "FAILED" }.to_owned());
        lines.join("\n")
    }
}
