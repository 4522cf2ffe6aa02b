//! Opens a db in a temporary etcd that belongs to no cluster, to read it.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context as _, Error, Result};

use super::temporary;
use crate::config::Options;
use crate::context::Context;
use crate::etcd::{EtcdClient, Feed, Restore};
use crate::util::blocking::on_disk;
use crate::util::crypto;
use crate::util::progress::Work;
use crate::volume::Scratch;

const RESERVE_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Every revision that `db` has can be read there. Leases run out meanwhile, so reads must name theirs.
pub async fn read<T>(context: &Context, db: &File, work: impl AsyncFnOnce(&EtcdClient) -> Result<T>) -> Result<T> {
    let options = private_cluster(&[Feed::PEER_SOCKET]);
    let scratch = restore(context, db, &options).await?;
    let shown = Work::begin("Loading the past in a temporary etcd", None);
    let once_loaded = async |client: &EtcdClient| {
        drop(shown);
        for alarm in client.status().await?.alarms {
            client.disarm(alarm).await?;
        }
        work(client).await
    };
    temporary::run(context, &options, &scratch.volume, once_loaded).await
}

/// The first is this etcd's own socket. The ids are random, as a recovery takes them for its ancestors'.
pub(super) fn private_cluster(peer_sockets: &[&str]) -> Options {
    let list: Vec<_> = peer_sockets
        .iter()
        .enumerate()
        .map(|(place, socket)| format!("{}{place}=unix://{socket}", Feed::NAME_PREFIX))
        .collect();
    let mut options = Options::default();
    options.set("name", format!("{}0", Feed::NAME_PREFIX));
    options.set("initial-advertise-peer-urls", format!("unix://{}", peer_sockets[0]));
    options.set("advertise-client-urls", "unix://client:0");
    options.set("initial-cluster", list.join(","));
    options.set("initial-cluster-token", crypto::random_id());
    options
}

/// Keeps the db's revisions.
pub(super) async fn restore(context: &Context, db: &File, cluster: &Options) -> Result<Scratch> {
    let (binary, file) = (context.binary()?, db.try_clone()?);
    let scratch = context.on_volume(move |volume| volume.scratch(file.metadata()?.len())).await?;
    Restore { db, revisions_behind: None, founder: cluster, into: &scratch.volume.data_dir }
        .run(binary, &context.children)
        .await?;
    Ok(scratch)
}

/// A temporary etcd does the writing, so the free space is watched from beside it.
pub(super) async fn reserve_runs_out(context: &Context, scratch: &Scratch) -> Error {
    loop {
        tokio::time::sleep(RESERVE_CHECK_INTERVAL).await;
        let (reserve, directory) = (context.volume.reserve(), scratch.volume.data_dir.path.clone());
        if let Err(error) = on_disk(move || reserve.check(&directory, 0)).await.context("cannot go on with the replay")
        {
            return error;
        }
    }
}
