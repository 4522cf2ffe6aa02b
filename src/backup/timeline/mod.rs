//! The timelines in a store, and whether their owners still run.

mod record;
mod whereabouts;

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tracing::warn;

pub use self::whereabouts::Whereabouts;
use super::{Catalog, Item, Store, name};
use crate::config::{Location, Side};
use crate::etcd::peer_port;
use crate::net::HttpConnection;
use crate::net::tls::Target;
use crate::protocol::ownership::Liveness;
use crate::protocol::timeline::Timeline;
use crate::protocol::url::Url;
use crate::util::clock;

/// A record has up to 2,048 ids, and names each earlier timeline that the store still has.
const MAX_RECORD_BYTES: u64 = 1 << 20;
/// An owner is gone once it has missed two heartbeats, and half of a third.
const SILENCE_IN_HALF_BEATS: u64 = 5;
const MAX_URLS_ASKED: usize = 64;

/// S3 charges for each write.
pub fn heartbeat_interval(store: &Location) -> Duration {
    Duration::from_secs(if store.is_s3() { 60 } else { 10 })
}

pub struct SeenTimeline {
    item: Item,
    /// `None` if it cannot be parsed.
    timeline: Option<Timeline>,
    /// When this catalog first saw this `seen_at`, and whether it had seen an earlier one.
    since: Instant,
    has_moved: bool,
}

impl Store {
    pub fn write_timeline(&self, timeline: &Timeline) -> Result<()> {
        self.write_small(&name::timeline(&timeline.id()), &record::render(timeline.clone())?)
    }
}

impl Catalog {
    /// The snapshots of one that cannot be parsed count as if they named none.
    pub fn timelines(&mut self) -> Result<Vec<Timeline>> {
        let mut timelines = Vec::new();
        for item in self.store.list_folder(name::TIMELINES)? {
            let Some(id) = item.name.strip_suffix(".json").map(str::to_owned) else { continue };
            let earlier = self.seen_timelines.get(&id);
            if earlier.is_none_or(|seen| seen.item != item) {
                let Some((_, bytes)) = self.store.read_up_to(&name::timeline(&id), MAX_RECORD_BYTES)? else { continue };
                let timeline = record::parse(&bytes).filter(|timeline| timeline.id() == id);
                if timeline.is_none() {
                    warn!(
                        "Ignoring {}: it is damaged, or a later release's",
                        self.store.location.join(&name::timeline(&id))
                    );
                }
                let has_moved = earlier.is_some_and(|seen| seen.timeline != timeline);
                self.seen_timelines
                    .insert(id.clone(), SeenTimeline { item, timeline, since: Instant::now(), has_moved });
            }
            timelines.extend(self.seen_timelines.get(&id).and_then(|seen| seen.timeline.clone()));
        }
        Ok(timelines)
    }

    pub(super) fn liveness(&self, timeline: &Timeline) -> Liveness {
        let Some(seen) = self.seen_timelines.get(&timeline.id()) else { return Liveness::Unsure };
        // The later of the owner's clock and the store's counts. One that runs ahead is outwaited.
        let last_beat = timeline.seen_at.max(seen.item.modified.as_millis() as i64);
        let by_clocks = Duration::from_millis(u64::try_from(clock::now_ms() - last_beat).unwrap_or(0));
        let limit = Duration::from_secs(timeline.heartbeat_seconds.saturating_mul(SILENCE_IN_HALF_BEATS) / 2);
        let is_recent = by_clocks.max(seen.since.elapsed()) < limit;
        if (is_recent && seen.has_moved) || !self.running_at(&timeline.peer_urls, &[timeline.cluster_id]).is_empty() {
            Liveness::Alive
        } else if is_recent {
            Liveness::Unsure
        } else {
            Liveness::Gone
        }
    }

    /// The ids of the cluster that answers at one of those URLs, if it or a member of it has one of `ids`.
    pub(super) fn running_at(&self, peer_urls: &[String], ids: &[u64]) -> Vec<u64> {
        let ask = async |url: Url| {
            let mut port = HttpConnection::open(&url, &self.settings, Side::Peer, Target::Other).await.ok()?;
            let list = peer_port::member_list(&mut port).await.ok()?;
            let theirs: Vec<_> = list.members.iter().map(|member| member.id).chain([list.cluster_id]).collect();
            theirs.iter().any(|id| ids.contains(id)).then_some(theirs)
        };
        let urls = peer_urls.iter().filter_map(|url| Url::parse(url).ok()).filter(|url| !url.is_socket());
        let answers = Handle::current().block_on(join_all(urls.take(MAX_URLS_ASKED).map(ask)));
        self.store.pulse.beat();
        answers.into_iter().flatten().next().unwrap_or_default()
    }
}
