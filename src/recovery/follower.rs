//! A temporary etcd that applies the requests which it is fed, and does nothing by itself.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::past;
use super::temporary::{self, EndedEarly, Started};
use crate::context::Context;
use crate::etcd::{DataDir, Feed};
use crate::util::backoff::Backoff;
use crate::util::blocking::on_disk;

/// One entry can take long, as when it deletes millions of keys.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);
/// etcd applies no request in less. Each look at it takes CPU from it.
const MIN_TIME_PER_REQUEST: Duration = Duration::from_micros(10);
/// etcd keeps this many entries in memory, besides those that it keeps for a follower.
const SNAPSHOT_COUNT: u32 = 100;

pub struct Follower {
    feed: Feed,
    /// As of the last request that was applied.
    pub revision: u64,
}

/// Restores `base`, has `work` feed it, and gives the db that results. That has no name, so nothing is left behind.
pub async fn run<T>(
    context: &Context,
    base: &File,
    work: impl AsyncFnOnce(&mut Follower) -> Result<T>,
) -> Result<(T, File)> {
    let cluster = past::private_cluster(&[Feed::PEER_SOCKET, Feed::LEADER_SOCKET]);
    let scratch = past::restore(context, base, &cluster).await?;
    let data_dir = &scratch.volume.data_dir;

    let mut options = temporary::private_options(&cluster, data_dir);
    // A lease's least TTL follows from these, so they are the source's.
    for timer in ["heartbeat-interval", "election-timeout"] {
        options.remove(timer);
        context.settings.options.get(timer).into_iter().for_each(|entry| options.set(timer, entry.value.clone()));
    }
    // Without this, a pause in the feed would raise its term past the leader's.
    options.set("pre-vote", true);
    options.set("listen-metrics-urls", format!("unix://{}", Feed::METRICS_SOCKET));
    options.set("snapshot-count", SNAPSHOT_COUNT);
    options.set("snapshot-catchup-entries", SNAPSHOT_COUNT);
    options.set("max-wals", 1);
    options.set("unsafe-no-fsync", true);
    options.set("log-level", "error");

    let (restored, version) = (data_dir.clone(), context.etcd_version().await?);
    let feed = on_disk(move || Feed::to(&restored, version)).await?;
    let Started { mut etcd, output, socket_dir, .. } = temporary::start(context, options, &scratch.volume).await?;
    let fed = async {
        let mut follower = Follower::once_loaded(feed.through(socket_dir.path())).await;
        let result = work(&mut follower).await?;
        follower.feed.remove_follower().await?;
        anyhow::Ok((result, follower.feed.follower_id()))
    };
    let (result, id) = tokio::select! {
        biased;
        fed = fed => fed?,
        status = etcd.wait() => return Err(EndedEarly::with(status, output)),
        error = past::reserve_runs_out(context, &scratch) => return Err(error),
    };
    // It would exit by itself, a second after its db has everything.
    tokio::select! {
        () = until_removed(data_dir, id) => etcd.signal(Signal::SIGKILL),
        _ = etcd.wait() => {}
        () = tokio::time::sleep(STALL_TIMEOUT) => etcd.signal(Signal::SIGKILL),
    }
    etcd.wait().await;
    let open = move || {
        let data_dir = &scratch.volume.data_dir;
        ensure!(data_dir.db()?.has_marked_removed(id), "the temporary etcd ended before it had stored the replay");
        Ok(File::open(data_dir.db_path())?)
    };
    Ok((result, on_disk(open).await?))
}

async fn until_removed(data_dir: &DataDir, id: u64) {
    let backoff = Backoff::default();
    loop {
        let data_dir = data_dir.clone();
        if on_disk(move || data_dir.db().is_ok_and(|db| db.has_marked_removed(id))).await {
            return;
        }
        backoff.wait().await;
    }
}

impl Follower {
    /// There is no deadline: a large db takes minutes to load.
    async fn once_loaded(feed: Feed) -> Self {
        let backoff = Backoff::default();
        loop {
            if let Ok(revision) = feed.revision().await {
                return Self { feed, revision };
            }
            backoff.wait().await;
        }
    }

    /// Returns once all are applied.
    pub async fn apply(&mut self, requests: Vec<Vec<u8>>) -> Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        let (began, least_time) = (Instant::now(), MIN_TIME_PER_REQUEST * requests.len() as u32);
        self.feed.send(requests).await?;
        tokio::time::sleep(least_time).await;
        let (mut applied, mut moved_at) = (0, Instant::now());
        loop {
            let progress = self.feed.progress().await?;
            if progress.has_applied_all {
                self.revision = self.feed.revision().await?;
                return Ok(());
            }
            if progress.applied_index != applied {
                (applied, moved_at) = (progress.applied_index, Instant::now());
            }
            ensure!(moved_at.elapsed() < STALL_TIMEOUT, "the temporary etcd has applied nothing for {STALL_TIMEOUT:?}");
            tokio::time::sleep(began.elapsed() / 8).await;
        }
    }
}
