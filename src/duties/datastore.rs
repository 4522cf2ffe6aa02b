//! Checks the datastore once it serves, and from then on: its alarms, its size and its free space.

use std::time::{Duration, Instant};

use anyhow::Result;
use etcd_client::StatusResponse;
use tracing::{error, info, warn};

use super::{Run, corruption};
use crate::cluster::{Alarm, AlarmKind, Api};
use crate::decide::Identity;
use crate::defrag;
use crate::logging::Repeats;
use crate::volume::Db;

/// Besides on each alarm and compaction that etcd logs.
const LOOK: Duration = Duration::from_secs(10);
/// For work that reads or rewrites the whole db, while nothing has changed.
const HEAVY_RETRY: Duration = Duration::from_secs(60);
const BETWEEN_DEFRAGMENTATIONS: Duration = Duration::from_secs(600);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(600);

/// Lets a thing be done once in a while.
#[derive(Default)]
struct Last(Option<Instant>);

impl Last {
    fn take_if_older(&mut self, than: Duration) -> bool {
        self.0.is_none_or(|at| at.elapsed() > than).then(|| self.0 = Some(Instant::now())).is_some()
    }
}

#[derive(Default)]
struct Check {
    compared: Last,
    warned: Last,
    defragmented: Last,
    freed: Last,
    /// The last compaction when space was last freed.
    freed_at: Option<u64>,
}

/// Ends when this member's own data turns out to be corrupt.
pub async fn watch(run: &Run, identity: Identity) -> &'static str {
    let (mut check, mut log, mut news) = (Check::default(), Repeats::default(), run.etcd.news.clone());
    loop {
        if let Ok((api, status)) = run.status(identity).await {
            match check.once(run, &api, &status, identity).await {
                Ok(true) => return "its data differs from most voters'",
                Ok(false) => {}
                Err(error) => log.warn(format!("The datastore check failed: {error:#}")),
            }
        }
        news.wait(LOOK).await;
    }
}

impl Check {
    async fn once(&mut self, run: &Run, api: &Api, status: &StatusResponse, identity: Identity) -> Result<bool> {
        let (node, alarms) = (&run.node, Alarm::in_status(status));
        let has = |kind| alarms.iter().any(|alarm| alarm.kind == kind);
        if has(AlarmKind::Corrupt) {
            return Ok(
                self.compared.take_if_older(HEAVY_RETRY) && corruption::is_the_odd_one_out(run, api, identity).await?
            );
        }
        let may_act = status.leader() == identity.member_id && !node.is_paused();
        if has(AlarmKind::NoSpace) {
            return if may_act { self.free_space(run, api, status, &alarms).await.map(|()| false) } else { Ok(false) };
        }
        self.warn_of_growth(run, status);
        if let Some(percent) = node.settings.own.upkeep.defrag_threshold
            && may_act
            && defrag::is_fragmented(status, percent)
            && self.defragmented.take_if_older(BETWEEN_DEFRAGMENTATIONS)
        {
            defrag::each(node, api, |status| defrag::is_fragmented(status, percent)).await?;
        }
        Ok(false)
    }

    async fn free_space(&mut self, run: &Run, api: &Api, status: &StatusResponse, alarms: &[Alarm]) -> Result<()> {
        let (node, has_room) = (&run.node, |bytes| run.node.settings.has_room(bytes));
        // With no writes, the size in use does not yet show what the last compaction freed.
        let compacted_at = compacted_at(run);
        let was_compacted = std::mem::replace(&mut self.freed_at, compacted_at) != compacted_at;
        if !self.freed.take_if_older(HEAVY_RETRY) && !was_compacted {
            return Ok(());
        }
        if was_compacted || has_room(status.raft_used_db_size()) {
            defrag::each(node, api, |status| !has_room(status.db_size())).await?;
        }
        match defrag::voters_of(node, api).await?.iter().find(|(.., status)| !has_room(status.db_size())) {
            Some((voter, _, status)) => error!(
                "A NOSPACE alarm stops writes: {voter} has {} bytes of a quota of {}, and a defragmentation cannot help. \
                 Compact the history{}, delete keys, or raise ETCD_QUOTA_BACKEND_BYTES. The alarm then clears by itself",
                status.db_size(),
                node.settings.quota_bytes().unwrap_or_default(),
                if compacts_by_itself(run) { "" } else { " (ETCD_AUTO_COMPACTION_RETENTION is not set)" }
            ),
            None => {
                for alarm in alarms {
                    api.disarm(*alarm).await?;
                }
                self.freed = Last::default();
                info!("Cleared the NOSPACE alarm, as every voter has room");
            }
        }
        Ok(())
    }

    fn warn_of_growth(&mut self, run: &Run, status: &StatusResponse) {
        let Some(quota) = run.node.settings.quota_bytes() else { return };
        let percent = status.raft_used_db_size().saturating_mul(100) / quota;
        // Some clients compact, as Kubernetes does, so the setting alone proves nothing.
        let never_compacts = percent >= 50 && !compacts_by_itself(run) && compacted_at(run).is_none();
        if (never_compacts || percent >= 80) && self.warned.take_if_older(BETWEEN_WARNINGS) {
            let fix = match never_compacts {
                true => {
                    "Nothing has ever compacted it, so a defragmentation cannot help. Set ETCD_AUTO_COMPACTION_RETENTION"
                }
                false => "Keep less history (ETCD_AUTO_COMPACTION_RETENTION), or raise ETCD_QUOTA_BACKEND_BYTES",
            };
            warn!("The db uses {percent}% of its quota, at which writes stop. {fix}");
        }
    }
}

fn compacted_at(run: &Run) -> Option<u64> {
    Db::open(&run.node.volume.db_path()).and_then(|db| db.compacted_at()).ok()?
}

fn compacts_by_itself(run: &Run) -> bool {
    let retention = run.node.settings.options.text("auto-compaction-retention");
    retention.is_some_and(|text| text.contains(|digit| ('1'..='9').contains(&digit)))
}
