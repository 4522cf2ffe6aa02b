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

/// The other long work of this process. A defragmentation waits for a snapshot that is being saved, and its member serves
/// nobody meanwhile.
struct OtherWork {
    /// When each piece began, and its bytes so far.
    last_seen: Vec<(Instant, u64)>,
    changed_at: Instant,
}

impl OtherWork {
    fn is_under_way(&mut self) -> bool {
        let seen: Vec<_> = progress::under_way().iter().map(|work| (work.began, work.bytes_done)).collect();
        if seen != self.last_seen {
            *self = Self { last_seen: seen, changed_at: Instant::now() };
        }
        !self.last_seen.is_empty() && self.changed_at.elapsed() < OTHER_WORK_PATIENCE
    }
}

struct Checker<'a> {
    context: &'a Context,
    stop: &'a StopSignal,
    other_work: OtherWork,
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
        other_work: OtherWork { last_seen: Vec::new(), changed_at: Instant::now() },
        comparing: RateLimit::once_in(HEAVY_RETRY_INTERVAL),
        warning: RateLimit::once_in(WARNING_INTERVAL),
        defragmenting: RateLimit::once_in(DEFRAGMENTATION_INTERVAL),
        freeing: RateLimit::once_in(HEAVY_RETRY_INTERVAL),
        compacted_at: None,
    };
    let mut log = LogThrottle::default();
    let mut events = shared.etcd.events.clone();
    loop {
        if let Ok(own) = shared.etcd.status(identity.member_id).await {
            match checker.check(&own).await {
                Ok(None) => {}
                Ok(restart) => return restart,
                Err(error) => log.warn(format!("The datastore check failed: {error:#}")),
            }
        }
        events.wait(POLL_INTERVAL).await;
    }
}

impl Checker<'_> {
    async fn check(&mut self, own: &Reached) -> Result<Option<Restart>> {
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
            Some(DatastoreStep::Defragment | DatastoreStep::FreeSpace) if self.other_work.is_under_way() => {}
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

async fn last_compaction(context: &Context) -> Option<u64> {
    context.on_volume(|volume| volume.data_dir.db()?.compacted_at()).await.ok()?
}

fn compacts_by_itself(context: &Context) -> bool {
    let retention = context.settings.options.text("auto-compaction-retention");
    retention.is_some_and(|text| text.contains(|digit| ('1'..='9').contains(&digit)))
}
