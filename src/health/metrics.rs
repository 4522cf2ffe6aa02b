//! The init's own figures, in Prometheus's text format. etcd has its own `/metrics`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use prometheus::{Gauge, GaugeVec, IntCounterVec, Opts, Registry, TextEncoder};

use super::Health;
use super::disk::Expiries;
use crate::backup::Item;
use crate::context::Context;
use crate::protocol::Mode;

/// S3 charges for each listing.
const S3_LISTING_INTERVAL: Duration = Duration::from_secs(60);
/// A store that is slower than this shows in the next scrape.
const LISTING_TIMEOUT: Duration = Duration::from_secs(1);

/// This is read from the store, so that it counts a CronJob's snapshots and outlives a restart.
#[derive(Default)]
pub(super) struct LastSnapshot {
    item: RefCell<Option<Item>>,
    listed_at: Cell<Option<Instant>>,
    is_listing: Cell<bool>,
}

async fn refresh_last_snapshot(health: Rc<Health>) {
    let store = &health.context.settings.init.snapshots.store;
    let last = &health.last_snapshot;
    let is_fresh = store.is_s3() && last.listed_at.get().is_some_and(|at| at.elapsed() < S3_LISTING_INTERVAL);
    if is_fresh || last.is_listing.get() {
        return;
    }
    last.is_listing.set(true);
    if let Ok(items) = health.context.with_catalog(store, |catalog| catalog.store.list()).await {
        // A file from a fast clock would hide that saving has stopped.
        let is_past = |item: &Item| item.time() <= crate::util::clock::now() + 60;
        last.item.replace(items.into_iter().filter(is_past).max_by_key(Item::time));
    }
    last.listed_at.set(Some(Instant::now()));
    last.is_listing.set(false);
}

pub(super) async fn render(health: &Rc<Health>) -> prometheus::Result<String> {
    let listing = tokio::task::spawn_local(refresh_last_snapshot(health.clone()));
    let Health { context, disk, .. } = &**health;
    let (_may_go_on, set_aside, expiries) = tokio::join!(
        tokio::time::timeout(LISTING_TIMEOUT, listing),
        disk.bytes_out_of_use(context),
        disk.expiries(context)
    );
    let metrics = Metrics(Registry::new_custom(Some("etcd_init".to_owned()), None)?);
    metrics.add_member(context, set_aside, &expiries)?;
    if let Some(item) = &*health.last_snapshot.item.borrow() {
        let saved_at = item.time() as f64;
        metrics.gauge(
            "last_snapshot_timestamp_seconds",
            "When the newest snapshot in the store was saved.",
            saved_at,
        )?;
        metrics.gauge("last_snapshot_size_bytes", "Its size as stored.", item.bytes as f64)?;
    }
    TextEncoder::new().encode_to_string(&metrics.0.gather())
}

/// Filled anew for each scrape, so that a series goes when its subject does.
struct Metrics(Registry);

impl Metrics {
    fn add_member(&self, context: &Context, set_aside: Option<u64>, expiries: &Expiries) -> prometheus::Result<()> {
        let status = &context.status;
        let modes = self.gauges("mode", "1 for how this member last started, or for wait while it cannot.", "mode")?;
        for mode in Mode::ALL {
            modes.with_label_values(&[mode.name()]).set(u8::from(mode == status.mode()).into());
        }
        let waiting = status.waiting_since.get().map_or(0.0, |since| since.elapsed().as_secs_f64());
        self.gauge("waiting_seconds", "How long no etcd has run; 0 while one does.", waiting)?;

        let help = "Raft entries that a learner has yet to apply. Only on the leader.";
        let lags = self.gauges("learner_lag_entries", help, "member")?;
        for lag in status.learner_lags.borrow().iter() {
            lags.with_label_values(&[&lag.name]).set(lag.entries as f64);
        }
        if let Some(bytes) = set_aside {
            self.gauge("set_aside_bytes", "Data that is kept out of use on this volume.", bytes as f64)?;
        }

        let help = "The earliest expiry among the certificates in that option's file.";
        let gauges = self.gauges("certificate_expiry_timestamp_seconds", help, "option")?;
        for (option, unix_seconds) in expiries {
            gauges.with_label_values(&[option]).set(*unix_seconds as f64);
        }
        let help = "How often that task of the init has panicked, and was started again.";
        let panics = IntCounterVec::new(Opts::new("task_panics_total", help), &["task"])?;
        for (task, count) in status.task_panics.borrow().iter() {
            panics.with_label_values(&[task]).inc_by(*count);
        }
        self.0.register(Box::new(panics))
    }

    fn gauge(&self, name: &str, help: &str, value: f64) -> prometheus::Result<()> {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value);
        self.0.register(Box::new(gauge))
    }

    fn gauges(&self, name: &str, help: &str, label: &str) -> prometheus::Result<GaugeVec> {
        let gauges = GaugeVec::new(Opts::new(name, help), &[label])?;
        self.0.register(Box::new(gauges.clone()))?;
        Ok(gauges)
    }
}
