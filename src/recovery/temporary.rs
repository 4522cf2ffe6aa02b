//! An etcd that only this process can reach, for work on data that nobody is served from yet.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::config::{EtcdConfig, Options, Report};
use crate::context::Context;
use crate::etcd::log_lines::FatalMessage;
use crate::etcd::{Binary, DataDir, EtcdClient, Feed, PrivateRoot, Refusal};
use crate::process::{Child, Output, Status};
use crate::util::backoff::Backoff;
use crate::util::blocking::on_disk;
use crate::util::durable;
use crate::volume::Volume;
use crate::volume::socket_dir::SocketDir;

/// Only a clean stop flushes the db, so this is far above what one takes.
const STOP_TIMEOUT: Duration = Duration::from_secs(300);
const CONFIG_FILE: &str = "etcd.yaml";
/// The options that are kept from the founder's.
const INHERITED: [&str; 9] = [
    "name",
    "initial-advertise-peer-urls",
    "advertise-client-urls",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "force-new-cluster",
    "bcrypt-cost",
    "max-learners",
];

/// The temporary etcd ended before the work was done.
#[derive(Debug)]
pub struct EndedEarly {
    pub status: Status,
    pub message: FatalMessage,
}

impl fmt::Display for EndedEarly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the temporary etcd {}: {}", self.status, self.message)
    }
}

impl std::error::Error for EndedEarly {}

impl EndedEarly {
    pub(super) fn with(status: Status, output: Output) -> anyhow::Error {
        Self { status, message: FatalMessage::in_output(&output.text()) }.into()
    }
}

/// Starts it on `data`, does `work` once it serves, and stops it cleanly. There is no deadline: a large db takes minutes
/// to load.
pub async fn run<T>(
    context: &Context,
    founder: &Options,
    data: &Volume,
    work: impl AsyncFnOnce(&EtcdClient) -> Result<T>,
) -> Result<T> {
    let Started { mut etcd, output, socket_dir: _kept_meanwhile, root } =
        start(context, private_options(founder, &data.data_dir), data).await?;
    let result = tokio::select! {
        biased;
        status = etcd.wait() => return Err(EndedEarly::with(status, output)),
        result = async { work(&until_it_serves(&root).await).await } => result?,
    };
    ensure!(etcd.stop(STOP_TIMEOUT).await.is_some(), "the temporary etcd did not stop");
    let state_dir = data.state_dir();
    on_disk(move || durable::remove(&state_dir)).await?;
    Ok(result)
}

pub(super) struct Started {
    pub etcd: Child,
    pub output: Output,
    pub socket_dir: SocketDir,
    root: PrivateRoot,
}

pub(super) async fn start(context: &Context, mut options: Options, data: &Volume) -> Result<Started> {
    let (staged, settings, version) = (data.clone(), context.settings.clone(), context.etcd_version().await?);
    let write_files = move || {
        let socket_dir = SocketDir::new(&staged)?;
        let root = PrivateRoot::grant(&mut options, &settings, socket_dir.path())?;
        let config = EtcdConfig::new(&options, version, &mut Report::default());
        durable::write_unsynced(&socket_dir.path().join(CONFIG_FILE), config.yaml().as_bytes())?;
        anyhow::Ok((socket_dir, root))
    };
    let (socket_dir, root) = on_disk(write_files).await?;
    let mut command = Binary::command(&context.binary()?.path);
    command.arg("--config-file").arg(socket_dir.path().join(CONFIG_FILE)).current_dir(socket_dir.path());
    let (etcd, output) = context.children.spawn_quiet(&mut command, Stdio::null())?;
    Ok(Started { etcd, output, socket_dir, root })
}

/// Both listeners are sockets, as the peer port takes writes too.
pub(super) fn private_options(founder: &Options, data_dir: &DataDir) -> Options {
    let mut options = Options::default();
    for entry in INHERITED.into_iter().filter_map(|name| founder.get(name)) {
        options.set(entry.opt.name, entry.value.clone());
    }
    options.set("data-dir", data_dir.path.to_string_lossy());
    if let Some(wal_dir) = &data_dir.separate_wal {
        options.set("wal-dir", wal_dir.to_string_lossy());
    }
    options.set("listen-client-urls", format!("unixs://{}", PrivateRoot::SOCKET));
    options.set("listen-peer-urls", format!("unix://{}", Feed::PEER_SOCKET));
    options.set("heartbeat-interval", 10);
    options.set("election-timeout", 50);
    // There is no quota, so that a db that is over the user's can still be worked on.
    options.set("quota-backend-bytes", -1);
    options
}

async fn until_it_serves(root: &PrivateRoot) -> EtcdClient {
    let backoff = Backoff::default();
    loop {
        if let Ok(client) = root.connect().await {
            // Under a CORRUPT alarm some versions refuse even reads.
            let error = client.read_through_quorum().await.err();
            if error.is_none_or(|error| error.is(Refusal::Corrupt)) {
                return client;
            }
        }
        backoff.wait().await;
    }
}
