//! One member's settings, volume, binary and connections: what starting it and looking after it both need.

mod running_etcd;
mod status;
mod wait_log;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use tokio::sync::Mutex;

pub use self::running_etcd::{PeerUrlCheck, RunningEtcd};
pub use self::status::{LearnerLag, RuntimeStatus};
pub use self::wait_log::WaitLog;
use crate::backup::{Catalog, KeptCatalog};
use crate::config::{Location, Settings, Version};
use crate::etcd::{Binary, Connector};
use crate::peers::Peers;
use crate::process::Children;
use crate::protocol::retention::ClusterHints;
use crate::protocol::roster::ListedMember;
use crate::protocol::upgrade::LastRun;
use crate::protocol::{Member, Pause, url};
use crate::util::blocking::on_disk;
use crate::util::watched::Pulse;
use crate::volume::Volume;

pub struct Context {
    pub settings: Arc<Settings>,
    pub volume: Volume,
    pub connector: Connector,
    pub peers: Peers,
    pub children: Children,
    pub status: RuntimeStatus,
    /// The error says why there is none. Only starting etcd needs one.
    binary: Result<Binary, String>,
    /// Locked while it is found out, so that tasks which need it together ask once.
    version: Mutex<Option<Version>>,
}

impl Context {
    pub fn new(settings: Settings, children: Children) -> Self {
        let settings = Arc::new(settings);
        Self {
            volume: Volume::new(&settings),
            connector: Connector::new(settings.clone()),
            peers: Peers::new(settings.clone()),
            binary: Binary::find(&settings.init),
            version: Mutex::default(),
            status: RuntimeStatus::default(),
            settings,
            children,
        }
    }

    pub fn binary(&self) -> Result<&Binary> {
        self.binary.as_ref().map_err(|why| anyhow!("ETCD_INIT_ETCD_BIN: {why}"))
    }

    /// The volume remembers the answer, so an ordinary restart does not run `etcd --version`.
    pub async fn etcd_version(&self) -> Result<Version> {
        let fingerprint = self.binary()?.fingerprint();
        let mut known = self.version.lock().await;
        if known.is_none() {
            *known = self.on_volume(move |volume| volume.known_version(&fingerprint)).await;
        }
        match *known {
            Some(version) => Ok(version),
            None => Ok(*known.insert(self.binary()?.ask_version(&self.children).await?)),
        }
    }

    /// The remembered answer may be stale where the binary is a wrapper script.
    pub async fn ask_etcd_version(&self) -> Result<Version> {
        let version = self.binary()?.ask_version(&self.children).await?;
        Ok(*self.version.lock().await.insert(version))
    }

    /// Notes on the volume that this etcd is about to run there, or has made its data.
    pub async fn remember_binary(&self, version: Version) -> Result<()> {
        let fingerprint = self.binary()?.fingerprint();
        self.on_volume(move |volume| volume.remember_run(fingerprint, LastRun { version, has_served: false })).await
    }

    /// The version to write options for. Most settings read the same in all.
    pub async fn config_version(&self) -> Result<Version> {
        if self.settings.depends_on_version() { self.etcd_version().await } else { Ok(Version::NEWEST) }
    }

    pub fn peer_urls(&self) -> Vec<String> {
        url::strings(&self.settings.peer_urls)
    }

    /// The running init reaches its volume through this alone, so that its one thread never waits for the disk.
    pub async fn on_volume<T: Send + 'static>(&self, work: impl FnOnce(&Volume) -> T + Send + 'static) -> T {
        let volume = self.volume.clone();
        on_disk(move || work(&volume)).await
    }

    pub async fn pause(&self) -> Pause {
        Pause::new(self.settings.init.paused || self.on_volume(Volume::has_pause_file).await)
    }

    /// The ids of the members whose etcd answers on either port. A Job has no peer certificate.
    pub async fn answering(&self, members: &[Member], cluster_id: u64) -> Vec<u64> {
        let id_if_it_answers = async |member: &Member| {
            let answers = self.peers.member_list_of(member, cluster_id).await.is_some()
                || self.connector.reach(member).await.is_ok();
            answers.then_some(member.id)
        };
        join_all(members.iter().map(id_if_it_answers)).await.into_iter().flatten().collect()
    }

    /// Makes the catalog of a store when it is called, which a job does on its own thread.
    pub fn catalog_maker(
        &self,
        store: &Location,
        pulse: Arc<Pulse>,
    ) -> impl FnOnce() -> Result<Catalog> + Send + use<> {
        let (settings, store, volume) = (self.settings.clone(), store.clone(), self.volume.clone());
        move || Catalog::new(&store, settings, pulse, move || volume.scratch_dir())
    }

    /// Runs `work` on the catalog of a store, off the main thread. It fails if the store hangs.
    pub async fn with_catalog<T: Send + 'static>(
        &self,
        store: &Location,
        work: impl FnOnce(&mut Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.kept_catalog(store).run(work).await
    }

    pub fn kept_catalog(&self, store: &Location) -> KeptCatalog {
        let volume = self.volume.clone();
        KeptCatalog::new(store, &self.settings, move || volume.scratch_dir())
    }

    /// What this member can tell its own cluster's snapshots by.
    pub async fn cluster_hints(&self) -> ClusterHints {
        let ids = self.on_volume(|volume| volume.data_dir.db().map(|db| db.member_ids()).unwrap_or_default()).await;
        let listed_urls = self.settings.members.iter().flat_map(ListedMember::url_strings);
        ClusterHints { ids, peer_urls: listed_urls.chain(self.peer_urls()).collect(), timeline: None }
    }
}
