//! The init's own figures, in Prometheus's text format. etcd has its own `/metrics`.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Health;
use crate::cluster::tls;
use crate::decide::Mode;
use crate::snapshot::Item;

/// S3 charges for each listing.
const S3_LISTING_LIFETIME: Duration = Duration::from_secs(60);
/// A store that is slower than this shows in the next scrape.
const LISTING_PATIENCE: Duration = Duration::from_secs(1);

/// Read from the store, so that it counts a CronJob's snapshots and outlives a restart.
#[derive(Default)]
pub(super) struct LastSnapshot {
    item: RefCell<Option<Item>>,
    listed_at: Cell<Option<Instant>>,
    is_listing: Cell<bool>,
}

async fn refresh_last_snapshot(health: Rc<Health>) {
    let (store, last) = (&health.node.settings.own.snapshots.store, &health.last_snapshot);
    let is_fresh = store.is_s3() && last.listed_at.get().is_some_and(|at| at.elapsed() < S3_LISTING_LIFETIME);
    if is_fresh || last.is_listing.replace(true) {
        return;
    }
    if let Ok(items) = health.node.with_catalog(store, |catalog| catalog.store.list()).await {
        // A file from a fast clock would hide that saving has stopped.
        let is_past = |item: &Item| item.time() <= crate::clock::now() + 60;
        last.item.replace(items.into_iter().filter(is_past).max_by_key(Item::time));
    }
    last.listed_at.set(Some(Instant::now()));
    last.is_listing.set(false);
}

pub(super) async fn render(health: &Rc<Health>) -> String {
    let _may_go_on =
        tokio::time::timeout(LISTING_PATIENCE, tokio::task::spawn_local(refresh_last_snapshot(health.clone()))).await;
    let (node, last) = (&health.node, health.last_snapshot.item.borrow().clone());
    let (vitals, volume) = (&node.vitals, &node.volume);
    let mode = vitals.plan.borrow().0;
    let modes = Mode::ALL.map(|one| (label("mode", one.name()), u8::from(one == mode)));
    let waiting = vitals.waiting_since.get().map_or(0.0, |since| since.elapsed().as_secs_f64());
    let lags = vitals.learner_lag.borrow().clone().into_iter().map(|(name, lag)| (label("member", &name), lag));
    let set_aside: u64 = volume.set_aside_copies().unwrap_or_default().iter().map(|copy| copy.bytes()).sum();
    let before_upgrade: u64 = volume
        .upgrade_copies()
        .unwrap_or_default()
        .iter()
        .flat_map(|path| path.metadata())
        .map(|file| file.len())
        .sum();
    let expiries = tls::expiries(&node.settings).into_iter().map(|(option, at)| (label("option", &option), at));
    [
        gauge("mode", "1 for how this member last started, or for wait while it cannot.", modes),
        gauge("waiting_seconds", "How long no etcd has run; 0 while one does.", unlabelled([waiting])),
        gauge("learner_lag_entries", "Raft entries that a learner has yet to apply. Only on the leader.", lags),
        gauge(
            "last_snapshot_timestamp_seconds",
            "When the newest snapshot in the store was saved.",
            unlabelled(last.iter().map(Item::time)),
        ),
        gauge("last_snapshot_size_bytes", "Its size as stored.", unlabelled(last.iter().map(|item| item.bytes))),
        gauge(
            "set_aside_bytes",
            "Data that is kept out of use on this volume.",
            unlabelled([set_aside + before_upgrade]),
        ),
        gauge(
            "certificate_expiry_timestamp_seconds",
            "The earliest expiry among the certificates in that option's file.",
            expiries,
        ),
    ]
    .join("\n")
}

fn unlabelled<T>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = (String, T)> {
    values.into_iter().map(|value| (String::new(), value))
}

fn label(name: &str, value: &str) -> String {
    format!("{{{name}=\"{}\"}}", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) -> String {
    let head = [format!("# HELP etcd_init_{name} {help}"), format!("# TYPE etcd_init_{name} gauge")];
    let samples = samples.into_iter().map(|(labels, value)| format!("etcd_init_{name}{labels} {value}"));
    head.into_iter().chain(samples).collect::<Vec<_>>().join("\n")
}
