//! One member's settings, volume and binary: what starting it and tending it both need.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;

use crate::cluster::Dialer;
use crate::process::{Binary, Children};
use crate::settings::{Listed, Settings, Version, url};
use crate::volume::{Db, Volume};

pub struct Node {
    pub settings: Arc<Settings>,
    pub volume: Volume,
    pub dialer: Dialer,
    pub children: Children,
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

    /// The members that this member's db lists.
    pub fn known_members(&self) -> Vec<Listed> {
        Db::open(&self.volume.db_path()).map(|db| db.members()).unwrap_or_default().iter().map(Listed::from).collect()
    }

    pub fn is_paused(&self) -> bool {
        self.settings.own.paused || self.volume.is_paused()
    }
}
