//! One member's settings, volume and binary: what starting it and tending it both need.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::cluster::Dialer;
use crate::process::{Binary, Children};
use crate::settings::{Listed, Location, Settings, Version, url};
use crate::snapshot::{Catalog, Clues, off_thread};
use crate::vitals::Vitals;
use crate::volume::{Db, Volume};

pub struct Node {
    pub settings: Arc<Settings>,
    pub volume: Volume,
    pub dialer: Dialer,
    pub children: Children,
    pub vitals: Vitals,
    /// Or why there is none. Only starting etcd needs one.
    binary: Result<Binary, String>,
    version: Cell<Option<Version>>,
}

impl Node {
    pub fn new(settings: Settings, children: Children) -> Self {
        let settings = Arc::new(settings);
        Self {
            volume: Volume::new(&settings),
            dialer: Dialer::new(settings.clone()),
            binary: Binary::find(&settings.own),
            version: Cell::new(None),
            vitals: Vitals::default(),
            settings,
            children,
        }
    }

    pub fn binary(&self) -> Result<&Binary> {
        self.binary.as_ref().map_err(|why| anyhow::anyhow!("ETCD_INIT_ETCD_BIN: {why}"))
    }

    /// The volume remembers the answer, so an ordinary restart does not run `etcd --version`.
    pub async fn etcd_version(&self) -> Result<Version> {
        match self.version.get().or(self.volume.known_version(&self.binary()?.fingerprint())) {
            Some(version) => Ok(version),
            None => self.ask_etcd_version().await,
        }
    }

    pub async fn ask_etcd_version(&self) -> Result<Version> {
        let version = self.binary()?.ask_version(&self.children).await?;
        self.version.set(Some(version));
        Ok(version)
    }

    /// The version to write options for. Most settings read the same in all.
    pub async fn config_version(&self) -> Result<Version> {
        if self.settings.depends_on_version() { self.etcd_version().await } else { Ok(Version::NEWEST) }
    }

    pub fn peer_urls(&self) -> Vec<String> {
        url::strings(&self.settings.peer_urls)
    }

    /// The other members that this member's db lists.
    pub fn known_members(&self) -> Vec<Listed> {
        let own_id = self.volume.identity().map(|identity| identity.member_id);
        let members = Db::open(&self.volume.db_path()).map(|db| db.members()).unwrap_or_default();
        members.iter().filter(|member| Some(member.id) != own_id).map(Listed::from).collect()
    }

    /// Where a packed snapshot is unpacked. The volume has room for a db, where /tmp may not.
    pub fn scratch_dir(&self) -> PathBuf {
        let is_usable = self.volume.data_dir.is_dir() && self.volume.check().is_ok();
        if is_usable { self.volume.data_dir.clone() } else { std::env::temp_dir() }
    }

    pub async fn with_catalog<T: Send + 'static>(
        &self,
        store: &Location,
        work: impl FnOnce(&mut Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (settings, store, scratch) = (self.settings.clone(), store.clone(), self.scratch_dir());
        off_thread(move || work(&mut Catalog::new(&store, &settings.own, scratch)?)).await
    }

    /// What this member can tell its own cluster's snapshots by.
    pub fn clues(&self) -> Clues {
        let listed = self.settings.members.iter().flat_map(|member| url::strings(&member.urls));
        let ids = Db::open(&self.volume.db_path()).map(|db| db.member_ids()).unwrap_or_default();
        Clues { ids, peer_urls: listed.chain(self.peer_urls()).collect() }
    }

    pub fn is_paused(&self) -> bool {
        self.settings.own.paused || self.volume.is_paused()
    }
}
