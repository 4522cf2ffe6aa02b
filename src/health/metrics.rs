//! The init's own figures, in Prometheus's text format. etcd has its own `/metrics`.

use std::rc::Rc;
use std::time::Duration;

use prometheus::{Gauge, GaugeVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder};

use super::Health;
use super::disk::{Expiries, Usage};
use super::store::{self, StoreFacts};
use crate::context::Context;
use crate::protocol::Mode;
use crate::protocol::upkeep::AlarmKind;
use crate::util::clock;

/// A store that is slower than this shows in the next scrape.
const LISTING_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn render(health: &Rc<Health>) -> prometheus::Result<String> {
    let listing = tokio::task::spawn_local(store::refresh(health.clone()));
    let Health { context, disk, .. } = &**health;
    let (_may_go_on, set_aside, expiries, usage) = tokio::join!(
        tokio::time::timeout(LISTING_TIMEOUT, listing),
        disk.bytes_out_of_use(context),
        disk.expiries(context),
        disk.usage(context)
    );
    let metrics = Metrics(Registry::new_custom(Some("etcd_init".to_owned()), None)?);
    metrics.add_member(context, set_aside, &expiries)?;
    usage.map_or(Ok(()), |usage| metrics.add_volume(&usage))?;
    metrics.add_store(&health.store.facts.borrow())?;
    metrics.add_backups(context)?;
    metrics.add_credentials(context)?;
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
        if let Some(time) = status.recovered_at.get() {
            let help =
                "When this init restored a copy in place of an earlier cluster, which may have had later writes.";
            self.gauge("recovery_timestamp_seconds", help, time as f64)?;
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
        let panics = self.counters("task_panics_total", help, "task")?;
        for (task, count) in status.task_panics.borrow().iter() {
            panics.with_label_values(&[task]).inc_by(*count);
        }
        Ok(())
    }

    fn add_volume(&self, usage: &Usage) -> prometheus::Result<()> {
        self.gauge("volume_free_bytes", "The room that is left on the data volume.", usage.free_bytes as f64)?;
        self.gauge("volume_size_bytes", "The size of the data volume.", usage.size_bytes as f64)?;
        let alarms = self.gauges("alarm", "1 while the cluster has an alarm of that kind.", "kind")?;
        for kind in AlarmKind::ALL {
            alarms.with_label_values(&[kind.name()]).set(u8::from(usage.alarms.contains(&kind)).into());
        }
        Ok(())
    }

    fn add_store(&self, facts: &StoreFacts) -> prometheus::Result<()> {
        if let Some(item) = &facts.last_snapshot {
            let help = "When this cluster's newest whole snapshot in the store was saved.";
            self.gauge("last_snapshot_timestamp_seconds", help, item.time() as f64)?;
            self.gauge("last_snapshot_size_bytes", "Its size as stored.", item.bytes as f64)?;
        }
        if let Some(time) = facts.first_restorable {
            self.gauge("first_restorable_timestamp_seconds", "Where the shipped log's oldest base is.", time as f64)?;
        }
        if let Some(time) = facts.last_good_drill {
            self.gauge("last_good_drill_timestamp_seconds", "When `snapshot drill` last passed.", time as f64)?;
        }
        Ok(())
    }

    fn add_backups(&self, context: &Context) -> prometheus::Result<()> {
        let (snapshots, status) = (&context.settings.init.snapshots, &context.status.backups);
        if snapshots.are_automatic() {
            let failures =
                self.counters("failed_saves_total", "How often this member could not save to the store.", "kind")?;
            failures.with_label_values(&["snapshot"]).inc_by(status.failed_snapshots.get());
            failures.with_label_values(&["log"]).inc_by(status.failed_shipments.get());
        }
        if snapshots.window.is_some() {
            let age = status.oldest_unshipped.get().map_or(0, |time| (clock::now_ms() - time).max(0));
            self.gauge(
                "unshipped_age_seconds",
                "The age of the oldest write that the store lacks, or 0.",
                age as f64 / 1e3,
            )?;
            let holes = IntCounter::new("log_holes_total", "How many holes this member has found in the shipped log.")?;
            holes.inc_by(status.holes.get());
            self.0.register(Box::new(holes))?;
        }
        Ok(())
    }

    fn add_credentials(&self, context: &Context) -> prometheus::Result<()> {
        let status = &context.status.credentials;
        let help = "1 while the files hold something that the cluster does not have yet.";
        let pending = self.gauges("credentials_pending", help, "kind")?;
        for (kind, is_pending) in [
            ("root-password", status.password_problem.borrow().is_some()),
            ("users", status.problem_with_users().is_some()),
            ("ca", status.pending_restart.borrow().is_some()),
        ] {
            pending.with_label_values(&[kind]).set(u8::from(is_pending).into());
        }
        Ok(())
    }

    fn counters(&self, name: &str, help: &str, label: &str) -> prometheus::Result<IntCounterVec> {
        let counters = IntCounterVec::new(Opts::new(name, help), &[label])?;
        self.0.register(Box::new(counters.clone()))?;
        Ok(counters)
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
