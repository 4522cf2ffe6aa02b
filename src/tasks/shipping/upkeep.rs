//! The leader looks after the shipped log: it saves the bases, merges small segments, and prunes what has left the window.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{info, warn};

use super::is_worth_a_warning;
use crate::backup::{Catalog, Chooser, KeptCatalog, Naming};
use crate::etcd::Reached;
use crate::protocol::retention::ClusterHints;
use crate::protocol::segments::{BaseNeed, Window};
use crate::tasks::snapshots::{log_pruned, save_and_prune};
use crate::tasks::{Restart, TaskContext};
use crate::util::clock;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;

const MIN_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// The store of an idle cluster is looked at once in so many periods, and pruned as often.
const PERIODS_AT_REST: u32 = 60;
/// The last segments are merged only once their period is over.
const ROUNDS_AFTER_A_CHANGE: u32 = 2;

struct Upkeep<'a> {
    shared: &'a TaskContext,
    stop: &'a StopSignal,
    member_id: u64,
    catalog: KeptCatalog,
    window: Window,
    period: Duration,
    /// `None` until this member has had a round as leader, on this timeline.
    last_round: Option<Round>,
    /// Segments that did not verify. They count as missing.
    damaged: Vec<String>,
}

#[derive(Clone)]
struct Round {
    timeline: String,
    at: Instant,
    pruned_at: Instant,
    shipped: u64,
    rounds_left: u32,
}

pub async fn look_after_log(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let snapshots = &shared.context.settings.init.snapshots;
    let window = Window::of(snapshots.window?.as_secs());
    let period = Duration::from_millis(window.period().unsigned_abs());
    let member_id = shared.once_it_may_use_the_store().await.member_id;
    let catalog = shared.context.kept_catalog(&snapshots.store);
    let mut upkeep = Upkeep { shared, stop, member_id, catalog, window, period, last_round: None, damaged: Vec::new() };
    let (mut events, mut timelines) = (shared.etcd.events.clone(), shared.timeline.subscribe());
    let (mut log, mut retry_interval) = (LogThrottle::default(), MIN_RETRY_INTERVAL);
    let (mut is_failing, mut has_hole) = (false, false);
    loop {
        let timeline = timelines.borrow_and_update().clone();
        if let Some(timeline) = timeline
            && let Err(error) = upkeep.round_if_due(timeline, has_hole).await
        {
            if is_worth_a_warning(&error, std::mem::replace(&mut is_failing, true)) {
                log.warn(format!("Cannot look after the shipped log: {error:#}"));
            }
            tokio::time::sleep(retry_interval).await;
            retry_interval = period.min(2 * retry_interval);
            continue;
        }
        (is_failing, retry_interval) = (false, MIN_RETRY_INTERVAL);
        let pause = upkeep.last_round.as_ref().map_or(period, |round| period.saturating_sub(round.at.elapsed()));
        has_hole = tokio::select! {
            _ = events.wait(pause) => false,
            _ = timelines.changed() => false,
            () = shared.left_a_hole.notified() => true,
        };
    }
}

impl Upkeep<'_> {
    /// A member that has left a hole closes it at once, whether it leads or not.
    async fn round_if_due(&mut self, timeline: String, has_hole: bool) -> Result<()> {
        let last = self.last_round.take().filter(|round| round.timeline == timeline);
        let Reached { client, status } = match self.shared.etcd.status(self.member_id).await {
            Ok(reached) if reached.status.is_leader() || has_hole => reached,
            Err(error) if has_hole => return Err(error.into()),
            _ => return Ok(()),
        };
        if !has_hole && last.as_ref().is_some_and(|round| round.at.elapsed() < self.period) {
            self.last_round = last;
            return Ok(());
        }
        let shipped = self.shared.shipper.borrow().as_ref().map_or(0, |shipper| shipper.shipped());
        let unchanged = last.as_ref().filter(|round| round.shipped == shipped);
        let rounds_left = unchanged.map_or(ROUNDS_AFTER_A_CHANGE, |round| round.rounds_left.saturating_sub(1));
        let pruned_at = last.map_or(Instant::now(), |round| round.pruned_at);
        let mut round = Round { timeline: timeline.clone(), at: Instant::now(), pruned_at, shipped, rounds_left };
        let prunes = pruned_at.elapsed() > self.period * PERIODS_AT_REST;
        if rounds_left > 0 || prunes || has_hole {
            let (window, mut damaged) = (self.window, self.damaged.clone());
            let inspect = move |catalog: &mut Catalog| {
                merge(catalog, &timeline, window, &mut damaged)?;
                Ok((need_for_base(catalog, &timeline, window, &status.version, &damaged)?, damaged))
            };
            let need;
            (need, self.damaged) = self.catalog.run(inspect).await?;
            if let Some(need) = need.or(has_hole.then_some(BaseNeed::Hole)) {
                self.announce(need, has_hole);
                self.stop
                    .finish(save_and_prune(&self.shared.context, &self.catalog, &client, Naming::Base, "the base"))
                    .await?;
                round.pruned_at = Instant::now();
            } else if prunes {
                self.prune(&round.timeline).await?;
                round.pruned_at = Instant::now();
            }
        }
        self.last_round = Some(round);
        Ok(())
    }

    fn announce(&self, need: BaseNeed, is_reported: bool) {
        match need {
            BaseNeed::Hole if !is_reported => {
                self.shared.context.status.backups.holes.update(|count| count + 1);
                warn!("The shipped log has a hole, which `etcd-init snapshot list` shows. A new base closes it");
            }
            BaseNeed::OtherEtcd => info!("Saving a base, as another release of etcd may replay the log differently"),
            _ => {}
        }
    }

    async fn prune(&self, timeline: &str) -> Result<()> {
        let context = &self.shared.context;
        let Ok(retention) = context.pause().await.permit(context.settings.init.snapshots.retention) else {
            return Ok(());
        };
        let hints = ClusterHints { timeline: Some(timeline.to_owned()), ..context.cluster_hints().await };
        let prune = move |catalog: &mut Catalog| {
            // To read a large snapshot through each hour would cost more than the files that this finds.
            let Some(good) = catalog.newest_good(&hints, &(i64::MIN..i64::MAX))? else { return Ok(Default::default()) };
            let plan = catalog.plan_pruning(retention, &hints, Some(&good.name))?;
            catalog.prune(&plan).map(|()| plan)
        };
        log_pruned(&self.catalog, &self.catalog.run(prune).await?);
        Ok(())
    }
}

fn merge(catalog: &Catalog, timeline: &str, window: Window, damaged: &mut Vec<String>) -> Result<()> {
    let mut segments = catalog.store.segments(timeline)?;
    damaged.retain(|name| segments.iter().any(|segment| segment.name == *name));
    segments.retain(|segment| !damaged.contains(&segment.name));
    for group in window.merges(&segments, clock::now_ms()) {
        if let Some((segment, problem)) = catalog.store.merge(timeline, &group)? {
            warn!("{} is damaged: {problem}", catalog.store.segment_location(timeline, &segment));
            damaged.push(segment.name);
        }
    }
    Ok(())
}

fn need_for_base(
    catalog: &mut Catalog,
    timeline: &str,
    window: Window,
    etcd: &str,
    damaged: &[String],
) -> Result<Option<BaseNeed>> {
    let listing = catalog
        .listing(ClusterHints { timeline: Some(timeline.to_owned()), ..ClusterHints::default() }, Chooser::Person)?;
    let bases = listing.entries.iter().filter(|entry| entry.is_base() && !entry.is_damaged());
    let newest = bases
        .filter(|entry| entry.tag().is_some_and(|tag| tag.timeline == timeline))
        .max_by_key(|it| it.as_base().index);
    let is_same_etcd = newest.and_then(|entry| entry.tag()).is_some_and(|tag| tag.etcd_release == etcd);
    let mut segments = catalog.store.segments(timeline)?;
    let newest = newest.map(|entry| entry.as_base());
    let needs_damaged =
        segments.iter().any(|one| damaged.contains(&one.name) && newest.is_some_and(|base| one.last > base.index));
    segments.retain(|segment| !damaged.contains(&segment.name));
    Ok(window
        .need_for_base(newest, is_same_etcd, &segments, clock::now_ms())
        .or(needs_damaged.then_some(BaseNeed::Hole)))
}
