//! Finds out how the binary stands to the data, and keeps a copy of the db before a new minor version runs.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use tracing::{info, warn};

use super::observe::others_in;
use crate::context::Context;
use crate::protocol::upgrade::Versions;
use crate::protocol::{Contents, Data, Version};
use crate::util::blocking::off_thread;
use crate::volume::Volume;

/// Silence never holds an ordinary upgrade back, so a peer that is down costs it only this.
const PEER_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_MAX_LEARNERS: u64 = 1;

/// Reads the volume once for each wait, as no etcd runs meanwhile.
#[derive(Default)]
pub struct VersionReader(Option<Versions>);

impl VersionReader {
    /// `refusal` is what etcd said as it ended, if it blamed a version.
    pub async fn read(&mut self, context: &Context, contents: &Contents, refusal: Option<String>) -> Versions {
        let Some(data) = contents.data() else {
            let binary = if refusal.is_some() { context.etcd_version().await.ok() } else { None };
            return Versions { binary, refusal, ..Versions::default() };
        };
        let read = match self.0.take() {
            Some(read) => Ok(read),
            None => read_volume(context, data, refusal).await,
        };
        let versions = self.0.insert(read.unwrap_or_else(|error| {
            warn!("etcd's version is not checked against the data: {error:#}");
            Versions::default()
        }));
        if versions.asks_peers() {
            let ask =
                async |peer| tokio::time::timeout(PEER_TIMEOUT, context.peers.etcd_version_of(peer)).await.ok()?;
            versions.peers = join_all(others_in(contents).iter().map(ask)).await;
        }
        versions.clone()
    }

    pub fn last_read(&self) -> Option<&Versions> {
        self.0.as_ref()
    }
}

async fn read_volume(context: &Context, data: &Data, refusal: Option<String>) -> Result<Versions> {
    let options = &context.settings.options;
    let learners = data.members.iter().filter(|member| member.is_learner).count();
    let max_learners = options.number("max-learners").unwrap_or(DEFAULT_MAX_LEARNERS);
    let read = |volume: &Volume| Versions {
        data: volume.data_dir.db().map(|db| db.version()).unwrap_or_default(),
        last_run: volume.last_run(),
        is_joining: volume.journal().is_ok_and(|journal| journal.joining),
        ..Versions::default()
    };
    let mut versions = Versions {
        binary: Some(context.etcd_version().await?),
        may_step_back: options.is_on("next-cluster-version-compatible"),
        excess_learners: learners.saturating_sub(max_learners as usize),
        refusal,
        ..context.on_volume(read).await
    };
    if versions.newer_data().or(versions.skipped_version()).is_some() || versions.refusal.is_some() {
        let binary = *versions.binary.insert(context.ask_etcd_version().await?);
        let copy = context.on_volume(move |volume| volume.upgrade_copy_for(binary)).await;
        versions.copy = copy.map(|path| path.display().to_string());
    }
    if versions.reads_log() && versions.newer_data().is_none() {
        let heeds_v2_keys = options.text("v2-deprecation") != Some("write-only-skip-check");
        let data_dir = context.volume.data_dir.clone();
        match off_thread(move || data_dir.legacy(heeds_v2_keys)).await {
            Ok(log) => versions.log = log,
            Err(error) => warn!("The WAL is not checked for what earlier versions of etcd have left: {error:#}"),
        }
    }
    Ok(versions)
}

/// A new minor version changes the db for good. A copy that cannot be made never stops the start.
pub async fn keep_copy(context: &Context, versions: Option<&Versions>) {
    let Some(versions @ Versions { binary: Some(binary), data, .. }) = versions else { return };
    // The data's version follows only once every member has been upgraded.
    let Some(data) = data.cluster.filter(|data| !versions.has_run_here() && data.minor != binary.minor) else { return };
    if let Err(error) = copy_db(context, *binary, data).await {
        warn!("etcd {binary} starts with no copy of the db of {}: {error:#}", data.minor_version());
    }
}

async fn copy_db(context: &Context, binary: Version, data: Version) -> Result<()> {
    let volume = context.volume.clone();
    let path = off_thread(move || volume.keep_copy_of_db(data.minor)).await?;
    info!("Before etcd {binary} runs, a copy of the db is kept in {}", path.display());
    context.remember_binary(binary).await
}
