//! What the running init knows about itself. The supervisor writes it, and probes and duties read it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use nix::unistd::Pid;
use tokio::sync::Notify;

use crate::cluster::{Api, Dialer, Failure, OwnPort};
use crate::decide::{Mode, View};
use crate::process::News;

pub struct Vitals {
    etcd: RefCell<Option<Rc<Etcd>>>,
    /// Of the last plan, with its reason.
    pub plan: RefCell<(Mode, String)>,
    /// Since when no etcd has run.
    pub waiting_since: Cell<Option<Instant>>,
    /// How many entries each learner is behind, while this member leads.
    pub learner_lag: RefCell<Vec<(String, u64)>>,
    /// Rung when the member list changes.
    pub members_changed: Notify,
    /// Rung when a peer's reset asks this cluster to stop.
    pub reset_seen: Notify,
}

impl Default for Vitals {
    fn default() -> Self {
        Self {
            etcd: RefCell::default(),
            plan: RefCell::new((Mode::Wait, "it is starting".to_owned())),
            waiting_since: Cell::new(Some(Instant::now())),
            learner_lag: RefCell::default(),
            members_changed: Notify::new(),
            reset_seen: Notify::new(),
        }
    }
}

impl Vitals {
    /// `None` while the init waits, prepares data or stops etcd.
    pub fn etcd(&self) -> Option<Rc<Etcd>> {
        self.etcd.borrow().clone()
    }

    pub fn runs(&self, etcd: &Rc<Etcd>) -> bool {
        self.etcd.borrow().as_ref().is_some_and(|running| Rc::ptr_eq(running, etcd))
    }

    pub fn launched(&self, pid: Pid, news: News, dialer: &Dialer, socket_dir: Option<PathBuf>) -> Rc<Etcd> {
        let (api, peer_port, health_port, has_loaded, has_version, hides_alarms) = Default::default();
        let etcd = Rc::new(Etcd {
            pid,
            news,
            dialer: dialer.clone(),
            socket_dir,
            api,
            peer_port,
            health_port,
            has_loaded,
            has_version,
            hides_alarms,
        });
        self.etcd.replace(Some(etcd.clone()));
        self.waiting_since.set(None);
        etcd
    }

    pub fn stopping(&self, why: &str) {
        if self.etcd.take().is_some() {
            self.waiting_since.set(Some(Instant::now()));
            self.plan.replace((Mode::Wait, why.to_owned()));
            self.learner_lag.take();
        }
    }
}

/// One run of etcd. Its connections stay open, which is what keeps probes and idling cheap.
pub struct Etcd {
    pid: Pid,
    pub news: News,
    dialer: Dialer,
    socket_dir: Option<PathBuf>,
    api: RefCell<Option<Api>>,
    peer_port: RefCell<Option<OwnPort>>,
    health_port: RefCell<Option<OwnPort>>,
    has_loaded: Cell<bool>,
    /// The cluster's version is decided, which it then stays.
    pub has_version: Cell<bool>,
    /// Its Status call has asked for a login. Each refusal costs it a log line.
    pub hides_alarms: Cell<bool>,
}

impl Etcd {
    pub async fn call<T>(&self, work: impl AsyncFnOnce(&Api) -> Result<T, Failure>) -> Result<T, Failure> {
        let open = self.api.borrow().clone();
        let api = match open {
            Some(api) => api,
            None => self.dialer.own_api(self.socket_dir.as_deref()).await?,
        };
        let done = work(&api).await;
        self.api.replace((!matches!(done, Err(Failure::Unreachable(_) | Failure::Timeout))).then_some(api));
        done
    }

    /// A connection that has just answered.
    pub async fn api(&self) -> Result<Api, Failure> {
        self.call(async |api| api.has_leader().await.map(|_| api.clone())).await
    }

    pub async fn on_peer_port<T>(
        &self,
        work: impl AsyncFnOnce(&mut OwnPort) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut port = self.peer_port.take().unwrap_or_else(|| self.dialer.own_peer_port());
        let done = work(&mut port).await;
        self.has_loaded.set(self.has_loaded.get() || done.is_ok());
        self.peer_port.replace(Some(port));
        done
    }

    pub async fn names_corruption(&self) -> Result<bool, Failure> {
        let mut port =
            self.health_port.take().unwrap_or_else(|| self.dialer.own_health_port(self.socket_dir.as_deref()));
        let named = port.names_corruption().await;
        self.health_port.replace(Some(port));
        named
    }

    pub async fn view(&self) -> Result<View, Failure> {
        self.on_peer_port(async |port| port.view().await).await
    }

    /// Its peer port has answered. That takes no quorum, only its own data.
    pub fn has_loaded(&self) -> bool {
        self.has_loaded.get()
    }

    pub fn is_frozen(&self) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'))
    }
}
