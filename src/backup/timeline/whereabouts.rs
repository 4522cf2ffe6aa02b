//! Where a running cluster stands in its store.

use anyhow::{Context, Result};
use tracing::{info, warn};

use crate::backup::{Entry, KeptCatalog};
use crate::etcd::{EtcdClient, MemberStatus};
use crate::protocol::segments::Segment;
use crate::protocol::timeline::{Placement, Running, StoreContents, Timeline};
use crate::protocol::url::share_address;
use crate::util::clock;

pub struct Whereabouts {
    pub running: Running,
    pub status: MemberStatus,
    /// The end of the log of the timeline that the cluster was last on.
    pub log_end: Option<Segment>,
    timelines: Vec<Timeline>,
    entries: Vec<Entry>,
    original_runs: bool,
}

impl Whereabouts {
    pub async fn find(catalog: &KeptCatalog, client: &EtcdClient) -> Result<Self> {
        let (cluster, _) = client.running().await.context("no quorum")?;
        let read = catalog.run(move |catalog| {
            let timelines = catalog.timelines()?;
            let (mut log_end, mut original_runs) = (None, false);
            if let Some(current) = cluster.current(&timelines) {
                log_end = catalog.store.segments(&current.id())?.into_iter().max_by_key(|segment| segment.last);
                original_runs = !share_address(&current.peer_urls, &cluster.peer_urls)
                    && !catalog.running_at(&current.peer_urls, &[current.cluster_id]).is_empty();
            }
            Ok((catalog.entries()?, timelines, log_end, original_runs))
        });
        let (entries, timelines, log_end, original_runs) = read.await?;
        // Only what the cluster says after the store was read shows whether that is ahead.
        let (running, status) = client.running().await.context("no quorum")?;
        Ok(Self { running, status, log_end, timelines, entries, original_runs })
    }

    /// `log_differs` is for a member that has compared `log_end` with its WAL.
    pub fn placement(&self, log_differs: bool) -> Placement {
        let store = StoreContents {
            timelines: &self.timelines,
            snapshots: &self
                .entries
                .iter()
                .filter(|entry| !entry.is_damaged())
                .filter_map(Entry::provenance)
                .collect::<Vec<_>>(),
            log_index: self.log_end.as_ref().map_or(0, |end| end.last),
            log_differs,
            original_runs: self.original_runs,
        };
        self.running.place(&store, clock::now_ms())
    }

    /// The index of that timeline's newest base.
    pub fn base_index(&self, timeline: &str) -> Option<u64> {
        let bases =
            self.entries.iter().filter(|entry| entry.tag().is_some_and(|tag| tag.is_base && tag.timeline == timeline));
        bases.filter_map(|entry| Some(entry.metadata.as_ref()?.index)).max()
    }
}

impl KeptCatalog {
    /// Writes the timeline's record, with `edit` applied to it.
    pub async fn record(&self, placement: Placement, edit: impl FnOnce(&mut Timeline)) -> Result<Timeline> {
        let (Placement::Continues(timeline) | Placement::Begins(timeline) | Placement::Supersedes(timeline)) =
            &placement;
        let mut timeline = timeline.clone();
        // A Job need not have the members' settings.
        timeline.set_window(self.settings.init.snapshots.window.map(|it| it.as_secs()).or(timeline.window_seconds));
        edit(&mut timeline);
        let timeline = self.run(move |catalog| catalog.store.write_timeline(&timeline).map(|()| timeline)).await?;
        let (store, id) = (&self.location, timeline.id());
        match placement {
            Placement::Continues(_) => {}
            Placement::Begins(_) => tracing::debug!("Began the timeline {id} in {store}"),
            Placement::Supersedes(_) => {
                warn!(
                    "{store} has writes that this cluster lacks, as after its volumes went back in time or \
                     force-new-cluster. The timeline {id} supersedes them"
                );
                info!(
                    "No recovery brings those writes back. `etcd-init snapshot list` shows them, until they are pruned"
                );
            }
        }
        Ok(timeline)
    }
}
