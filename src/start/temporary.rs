//! An etcd that only this process can reach, for work on data that nobody is served from yet.

use std::fmt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rcgen::{CertificateParams, DnType, KeyPair};

use super::private::SocketDir;
use crate::cluster::tls::Target;
use crate::cluster::{Api, Dialer, SOCKET};
use crate::node::Node;
use crate::pace::Pace;
use crate::process::{Binary, Status, last_words};
use crate::settings::url::Scheme;
use crate::settings::{EtcdConfig, Options, Report, Settings, Url};
use crate::volume::{Volume, durable};

/// Only a clean stop flushes the db, so this is far above what one takes.
const FLUSH_DEADLINE: Duration = Duration::from_secs(300);
/// Kept from `identity`.
const INHERITED: [&str; 8] = [
    "name",
    "initial-advertise-peer-urls",
    "advertise-client-urls",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "force-new-cluster",
    "bcrypt-cost",
];

/// The temporary etcd ended before the work was done.
#[derive(Debug)]
pub struct Ended {
    pub status: Status,
    pub last_words: String,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the temporary etcd {}: {}", self.status, self.last_words)
    }
}

impl std::error::Error for Ended {}

/// Starts it on `data`, does `work` once it serves, and stops it cleanly. There is no deadline: a
/// large db takes minutes to load.
pub async fn run<T>(
    node: &Node,
    identity: &Options,
    data: &Volume,
    work: impl AsyncFnOnce(&Api) -> Result<T>,
) -> Result<T> {
    let sockets = SocketDir::new(data)?;
    let options = private_options(identity, data, &sockets)?;
    let path = sockets.path().join("etcd.yaml");
    let config = EtcdConfig::new(&options, node.config_version().await?, &mut Report::default());
    durable::write_unsynced(&path, config.yaml().as_bytes())?;
    let mut command = Binary::command(&node.binary()?.path);
    command.arg("--config-file").arg(&path).current_dir(sockets.path());
    let (mut etcd, output) = node.children.spawn_quiet(&mut command, Stdio::null())?;

    let mut settings = Settings { options, ..Settings::clone(&node.settings) };
    settings.own.root_password = None;
    let url = Url { scheme: Scheme::Unixs, host: sockets.path().join(SOCKET).display().to_string(), port: 0 };
    let done = tokio::select! {
        biased;
        status = etcd.wait() => return Err(Ended { status, last_words: last_words(&output.text()) }.into()),
        done = async { work(&until_it_serves(&Dialer::new(Arc::new(settings)), &url).await).await } => done?,
    };
    ensure!(etcd.stop(FLUSH_DEADLINE).await.is_some(), "the temporary etcd did not stop");
    durable::remove(&data.state_dir())?;
    Ok(done)
}

/// Both listeners are sockets, as the peer port takes writes too. A certificate that lives as long
/// as this etcd makes the init root, whatever password the data has.
fn private_options(identity: &Options, data: &Volume, sockets: &SocketDir) -> Result<Options> {
    let mut options = Options::default();
    for entry in INHERITED.into_iter().filter_map(|name| identity.get(name)) {
        options.set(entry.opt.name, entry.value.clone());
    }
    options.set("data-dir", data.data_dir.to_string_lossy());
    if let Some(wal_dir) = data.separate_wal() {
        options.set("wal-dir", wal_dir.to_string_lossy());
    }
    options.set("listen-client-urls", format!("unixs://{SOCKET}"));
    options.set("listen-peer-urls", "unix://peer:0");
    options.set("enable-grpc-gateway", false);
    options.set("heartbeat-interval", 10);
    options.set("election-timeout", 50);
    // No quota, so that a db that is over the user's can still be worked on.
    options.set("quota-backend-bytes", -1);

    let (mut params, key) =
        (CertificateParams::new(["localhost".to_owned()])?, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
    params.distinguished_name.push(DnType::CommonName, "root");
    let certificate = params.self_signed(&key)?.pem();
    for (option, pem) in
        [("cert-file", &certificate), ("trusted-ca-file", &certificate), ("key-file", &key.serialize_pem())]
    {
        let path = sockets.path().join(option);
        durable::write_unsynced(&path, pem.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
        options.set(option, path.to_string_lossy());
    }
    options.set("client-cert-auth", true);
    Ok(options)
}

async fn until_it_serves(dialer: &Dialer, url: &Url) -> Api {
    let pace = Pace::default();
    loop {
        if let Ok(api) = dialer.api(url, Target::Own).await {
            match api.read_through_quorum().await {
                Err(failure) if failure.says("corrupt") => return api,
                Ok(_) => return api,
                Err(_) => {}
            }
        }
        pace.pause().await;
    }
}
