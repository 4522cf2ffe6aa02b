//! Checks the datastore once it serves, and from then on: its alarms, its size and its free space.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{error, info, warn};

use super::{Restart, TaskContext, corruption, defrag};
use crate::context::Context;
use crate::etcd::{MemberStatus, Reached};
use crate::protocol::upkeep::{DatastoreObservation, DatastoreStep, datastore_step};
use crate::util::log_throttle::LogThrottle;
use crate::util::progress;
use crate::util::task::StopSignal;

/// The check also runs on each alarm and compaction that etcd logs.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// For work that reads or rewrites the whole db, while nothing has changed.
const HEAVY_RETRY_INTERVAL: Duration = Duration::from_secs(60);
const DEFRAGMENTATION_INTERVAL: Duration = Duration::from_secs(600);
const WARNING_INTERVAL: Duration = Duration::from_secs(600);
/// Work that has not advanced for this long hangs, and is no longer waited for.
const OTHER_WORK_PATIENCE: Duration = Duration::from_secs(60);
const OTHER_WORK_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Lets a thing be done at most once in an interval.
struct RateLimit {
    interval: Duration,
    last: Option<Instant>,
}

impl RateLimit {
    fn once_in(interval: Duration) -> Self {
        Self { interval, last: None }
    }

    /// Says whether it may be done now, and if so counts it as done.
    fn admit(&mut self) -> bool {
        let is_due = self.last.is_none_or(|at| at.elapsed() > self.interval);
        if is_due {
            self.last = Some(Instant::now());
        }
        is_due
    }
}

struct Checker<'a> {
    context: &'a Context,
    stop: &'a StopSignal,
    /// The last check only waited for other work, so the next one comes at once, and does not wait again.
    has_waited: bool,
    comparing: RateLimit,
    warning: RateLimit,
    defragmenting: RateLimit,
    freeing: RateLimit,
    /// The revision of the last compaction, when space was last freed.
    compacted_at: Option<u64>,
}

/// Ends when this member's own data turns out to be corrupt.
pub async fn watch(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    let identity = shared.once_serving_as_voter().await;
    let mut checker = Checker {
        context: &shared.context,
        stop,
        has_waited: false,
        comparing: RateLimit::once_in(HEAVY_RETRY_INTERVAL),
        warning: RateLimit::once_in(WARNING_INTERVAL),
        defragmenting: RateLimit::once_in(DEFRAGMENTATION_INTERVAL),
        freeing: RateLimit::once_in(HEAVY_RETRY_INTERVAL),
        compacted_at: None,
    };
    let mut log = LogThrottle::default();
    let mut events = shared.etcd.events.clone();
    loop {
        let may_wait = !std::mem::take(&mut checker.has_waited);
        if let Ok(own) = shared.etcd.status(identity.member_id).await {
            match checker.check(&own, may_wait).await {
                Ok(None) => {}
                Ok(restart) => return restart,
                Err(error) => log.warn(format!("The datastore check failed: {error:#}")),
            }
        }
        if !checker.has_waited {
            events.wait(POLL_INTERVAL).await;
        }
    }
}

impl Checker<'_> {
    async fn check(&mut self, own: &Reached, may_wait: bool) -> Result<Option<Restart>> {
        let context = self.context;
        let Reached { client, status } = own;
        if status.alarms.is_empty() {
            self.warn_of_growth(status).await;
        }
        let threshold = context.settings.init.upkeep.defrag_threshold;
        let is_fragmented =
            |status: &MemberStatus| threshold.is_some_and(|percent| defrag::is_fragmented(status, percent));
        let seen = DatastoreObservation {
            alarms: &status.alarms,
            is_leader: status.is_leader(),
            is_fragmented: is_fragmented(status),
            pause: context.pause().await,
        };
        match datastore_step(seen) {
            Some(DatastoreStep::CompareHashes) if self.comparing.admit() => {
                return corruption::compare_hashes(context, self.stop, client, status.member_id).await;
            }
            Some(DatastoreStep::Defragment | DatastoreStep::FreeSpace)
                if may_wait && !progress::under_way().is_empty() =>
            {
                other_work_ends().await;
                self.has_waited = true;
            }
            Some(DatastoreStep::Defragment) if self.defragmenting.admit() => {
                defrag::each_voter(context, client, is_fragmented).await?;
            }
            Some(DatastoreStep::FreeSpace) => self.free_space(own).await?,
            _ => {}
        }
        Ok(None)
    }

    async fn free_space(&mut self, Reached { client, status }: &Reached) -> Result<()> {
        let context = self.context;
        let is_too_large = |status: &MemberStatus| !context.settings.fits_quota(status.db_bytes);
        // With no writes, the size in use does not yet show what the last compaction freed.
        let compacted_at = last_compaction(context).await;
        let was_compacted = self.compacted_at != compacted_at;
        self.compacted_at = compacted_at;
        if !self.freeing.admit() && !was_compacted {
            return Ok(());
        }
        if was_compacted || context.settings.fits_quota(status.db_bytes_in_use) {
            defrag::each_voter(context, client, is_too_large).await?;
        }

        if let Some(full) =
            defrag::reach_voters(context, client).await?.iter().find(|voter| is_too_large(&voter.status))
        {
            error!(
                "A NOSPACE alarm stops writes: {} has {} bytes of a quota of {}, and a defragmentation cannot help. \
                 Compact the history{}, delete keys, or raise ETCD_QUOTA_BACKEND_BYTES. The alarm then clears by itself",
                full.member,
                full.status.db_bytes,
                context.settings.quota_bytes().unwrap_or_default(),
                if compacts_by_itself(context) { "" } else { " (ETCD_AUTO_COMPACTION_RETENTION is not set)" }
            );
            return Ok(());
        }
        for alarm in &status.alarms {
            client.disarm(*alarm).await?;
        }
        self.freeing.last = None;
        info!("Cleared the NOSPACE alarm, as every voter has room");
        Ok(())
    }

    async fn warn_of_growth(&mut self, status: &MemberStatus) {
        let Some(quota) = self.context.settings.quota_bytes() else { return };
        let percent = status.db_bytes_in_use.saturating_mul(100) / quota;
        // Some clients compact, as Kubernetes does, so the setting alone proves nothing.
        let fix = if percent >= 50 && !compacts_by_itself(self.context) && last_compaction(self.context).await.is_none()
        {
            "Nothing has ever compacted it, so a defragmentation cannot help. Set ETCD_AUTO_COMPACTION_RETENTION"
        } else if percent >= 80 {
            "Keep less history (ETCD_AUTO_COMPACTION_RETENTION), or raise ETCD_QUOTA_BACKEND_BYTES"
        } else {
            return;
        };
        if self.warning.admit() {
            warn!("The db uses {percent}% of its quota, at which writes stop. {fix}");
        }
    }
}

/// etcd holds a defragmentation until a snapshot has been read from it, and serves nobody meanwhile. Work that begins
/// later is not awaited, or saves in a row would put it off for ever.
async fn other_work_ends() {
    let asked_at = Instant::now();
    let mut last_seen = Vec::new();
    let mut changed_at = asked_at;
    while changed_at.elapsed() < OTHER_WORK_PATIENCE {
        let earlier = progress::under_way().into_iter().filter(|work| work.began <= asked_at);
        let bytes_done: Vec<_> = earlier.map(|work| work.bytes_done).collect();
        if bytes_done.is_empty() {
            return;
        }
        if bytes_done != last_seen {
            (last_seen, changed_at) = (bytes_done, Instant::now());
        }
        tokio::time::sleep(OTHER_WORK_POLL_INTERVAL).await;
    }
}

async fn last_compaction(context: &Context) -> Option<u64> {
    context.on_volume(|volume| volume.data_dir.db()?.compacted_at()).await.ok()?
}

fn compacts_by_itself(context: &Context) -> bool {
    let retention = context.settings.options.text("auto-compaction-retention");
    retention.is_some_and(|text| text.contains(|digit| ('1'..='9').contains(&digit)))
}
