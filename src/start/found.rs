//! Prepares a one-member cluster, from nothing or from a snapshot.
//!
//! The WAL appears last. A start that is cut before that has served nobody, so the roster simply
//! agrees again.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tracing::{info, warn};

use super::Launch;
use super::private::SocketDir;
use crate::cluster::{self, Failure, SOCKET};
use crate::decide::Founding;
use crate::node::Node;
use crate::pace::Pace;
use crate::process::Binary;
use crate::settings::{EtcdConfig, Options, Password, Report, roster};
use crate::snapshot;
use crate::volume::{Db, Staging, durable};

/// Only a clean stop flushes the db, so this is far above what one takes.
const FLUSH_DEADLINE: Duration = Duration::from_secs(60);

pub async fn prepare(node: &Node, founding: &Founding) -> Result<Launch> {
    let Node { settings, volume, .. } = node;
    let mut founder = settings.options.clone();
    founder.set("initial-cluster", roster::join([(settings.name.as_str(), node.peer_urls())]));
    founder.set("initial-cluster-state", "new");
    // Ids derive from the token. With the same ids, a member of an earlier cluster would pass for one of this.
    let token = format!("{}-{}", founder.text("initial-cluster-token").unwrap_or_default(), cluster::random_id());
    founder.set("initial-cluster-token", token);

    if founding.source.is_some() || settings.own.root_password.is_some() {
        let staging = volume.staging()?;
        if let Some(source) = &founding.source {
            warn!("Restoring {}. Writes after its revision, {}, are lost", source.path, source.revision);
            snapshot::restore(node.binary()?, &node.children, Path::new(&source.path), &founder, &staging).await?;
        }
        let is_secured = Db::open(&staging.data_dir.join("member/snap/db")).and_then(|db| db.has_authentication());
        if let Some(password) = settings.own.root_password.as_ref().filter(|_| !is_secured.unwrap_or(false)) {
            info!("Turning authentication on before any port opens");
            secure(node, &founder, &staging, password).await?;
        }
        staging.publish()?;
    }
    Ok(Launch::found(founder, founding.joiners.clone()))
}

/// Runs the founder once on sockets. Both listeners are private, as the peer port takes writes too.
async fn secure(node: &Node, founder: &Options, staging: &Staging<'_>, password: &Password) -> Result<()> {
    let mut options = Options::default();
    let identity =
        ["name", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-state", "initial-cluster-token"];
    for entry in identity.into_iter().chain(["bcrypt-cost", "quota-backend-bytes"]).filter_map(|name| founder.get(name))
    {
        options.set(entry.opt.name, entry.value.clone());
    }
    options.set("data-dir", staging.data_dir.to_string_lossy());
    if let Some(wal_dir) = &staging.wal_dir {
        options.set("wal-dir", wal_dir.to_string_lossy());
    }
    options.set("listen-client-urls", format!("unix://{SOCKET}"));
    options.set("listen-peer-urls", "unix://peer:0");
    options.set("heartbeat-interval", 10);
    options.set("election-timeout", 50);
    options.set("advertise-client-urls", founder.text("advertise-client-urls").unwrap_or_default());

    let sockets = SocketDir::new(&node.volume)?;
    let path = sockets.path().join("setup.yaml");
    let config = EtcdConfig::new(&options, node.config_version().await?, &mut Report::default());
    durable::write_unsynced(&path, config.yaml().as_bytes())?;
    let mut command = Binary::command(&node.binary()?.path);
    let (mut etcd, output) =
        node.children.spawn_quiet(command.arg("--config-file").arg(&path).current_dir(sockets.path()))?;

    let enable = async {
        let pace = Pace::default();
        loop {
            let attempt = async {
                let api = node.dialer.own_api(Some(sockets.path())).await?;
                api.read_through_quorum().await?;
                api.enable_authentication(password).await
            };
            match attempt.await {
                Err(Failure::Unreachable(_) | Failure::Timeout) => pace.pause().await,
                done => return done,
            }
        }
    };
    tokio::select! {
        enabled = enable => enabled.context("cannot turn authentication on")?,
        status = etcd.wait() => {
            return Err(anyhow!("the temporary etcd {status}: {}", output.text().lines().last().unwrap_or_default()));
        }
    }
    etcd.stop(FLUSH_DEADLINE).await;
    durable::remove(&path)?;
    // In the WAL alone it would take effect only some time after the ports open.
    let is_stored = Db::open(&staging.data_dir.join("member/snap/db"))?.has_authentication()?;
    anyhow::ensure!(is_stored, "the temporary etcd stopped before it stored that authentication is on");
    Ok(())
}
