//! Gets the db that a command names: one snapshot, or the store's data as of a moment.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use tracing::warn;

use super::progress;
use super::snapshot::{locate, own_hints};
use crate::backup::{Catalog, Chooser, Moment, Route};
use crate::cli::grammar::When;
use crate::context::Context;
use crate::protocol::DataVersion;
use crate::protocol::checkpoints::Pass;
use crate::protocol::retention::ClusterHints;
use crate::recovery::shipped::{self, Reached};
use crate::util::clock;

/// A write is in the store this long after it was made.
const SHIPPING_MILLISECONDS: i64 = 1500;

#[derive(Clone)]
pub enum Backup {
    /// A name, a path or a URL.
    Named(String),
    At(When),
}

pub(super) struct Restorable {
    pub route: Route,
    pub reached: Reached,
}

impl Restorable {
    /// As `db-1 and its log (revision 7, from 2026-01-02T03:04:05.678Z)`.
    pub fn describe(&self) -> String {
        format!("{} ({})", self.route.label(), self.reached.point.describe())
    }
}

/// A moment that was named is reached, or this fails. The end is whatever can be reached.
pub(super) async fn open(context: &Context, backup: Backup) -> Result<Restorable> {
    let (route, moment) = match backup {
        Backup::Named(text) => (route_to_named(context, &text).await?, Moment::End),
        Backup::At(when) => (route_to_moment(context, &when).await?, when.moment()),
    };
    check_version(context, &route.label(), route.base.metadata.version).await?;
    let reached =
        shipped::follow(context, &route, Pass::QUICK).await.with_context(|| format!("cannot use {}", route.label()))?;
    let (label, point) = (route.label(), reached.point);
    let why = reached.shortfall.as_deref();
    let missed = match moment {
        Moment::Revision(revision) if revision != point.revision => {
            why.or(Some("the store has no log up to that revision"))
        }
        Moment::Time(_) => why,
        Moment::Revision(_) | Moment::End => None,
    };
    if let Some(why) = missed {
        bail!(
            "{label} ends before that moment, at {}: {why}. To take that, use --to-revision {}",
            point.describe(),
            point.revision
        );
    }
    if let Some(why) = why.filter(|_| moment == Moment::End) {
        warn!("{label} ends early, at {}: {why}", point.describe());
    }
    Ok(Restorable { route, reached })
}

/// A command may run where there is no etcd. The member then checks, before it restores.
pub(super) async fn check_version(context: &Context, label: &str, version: DataVersion) -> Result<()> {
    if version.is_restored_by_any_etcd() {
        return Ok(());
    }
    let binary = context.ask_etcd_version().await.ok();
    let Some(why) = binary.and_then(|binary| version.obstacle_to_restore(binary)) else { return Ok(()) };
    bail!("cannot use {label}: {why}; nothing was changed. Run an etcd that is as new, or name an earlier copy")
}

async fn route_to_named(context: &Context, text: &str) -> Result<Route> {
    let (store, name) = locate(context, text)?;
    let open = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        let location = catalog.store.location.join(&name);
        catalog.open_snapshot_or_db(&name).map_err(|problem| anyhow!("cannot use {location}: {problem}"))
    };
    Ok(Route { base: context.with_catalog(&store, open).await?, store, log: None, hole: None })
}

async fn route_to_moment(context: &Context, when: &When) -> Result<Route> {
    let (store, moment) = (&context.settings.init.snapshots.store, when.moment());
    if let Moment::Time(time) = moment {
        let until_shipped = time.saturating_add(SHIPPING_MILLISECONDS).saturating_sub(clock::now_ms());
        tokio::time::sleep(Duration::from_millis(until_shipped.max(0).unsigned_abs())).await;
    }
    let hints = ClusterHints { timeline: when.timeline.clone(), ..own_hints(context).await };
    let find = move |catalog: &mut Catalog| {
        catalog.progress = progress::on_terminal("Verifying");
        catalog.learn_unknown()?;
        let listing = catalog.listing(hints, Chooser::Person)?;
        catalog.route(&listing, moment)
    };
    let (route, skipped) = context.with_catalog(store, find).await?;
    for line in skipped {
        warn!("Skipping the snapshot {line}");
    }
    route.with_context(|| match moment {
        Moment::End => format!("{store} holds no snapshot that verifies"),
        Moment::Time(time) => {
            format!(
                "{store} holds nothing from before {}; `etcd-init snapshot list` shows what it has",
                clock::rfc3339_ms(time)
            )
        }
        Moment::Revision(revision) => {
            format!(
                "{store} holds nothing from before revision {revision}; `etcd-init snapshot list` shows what it has"
            )
        }
    })
}
