//! One run of this member's etcd. Its connections stay open, which is what keeps probes and idling cheap.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;
use tokio::sync::Mutex;

use super::Context;
use crate::etcd::{Connector, DataDir, EtcdClient, EtcdError, LocalPort, LogEvents, PrivateRoot, Reached};
use crate::net::tls::TrustedFiles;
use crate::protocol::upkeep::AlarmKind;
use crate::protocol::{LocalMemberList, Reason};
use crate::util::blocking::on_disk;

/// Whoever asked is waiting, with a deadline of its own.
const GLANCE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct RunningEtcd {
    pid: Pid,
    pub events: LogEvents,
    /// Set for a run that has no public client port, in which the root password is set.
    pub private_root: Option<PrivateRoot>,
    /// As they were just before etcd read them.
    pub trusted_files: TrustedFiles,
    pub is_retired: Cell<bool>,
    connector: Connector,
    /// Locked by the thread that reads it.
    data_dir: Arc<Mutex<DataDir>>,
    socket_dir: Option<PathBuf>,
    client: RefCell<Option<EtcdClient>>,
    peer_port: RefCell<Option<LocalPort>>,
    has_loaded: Cell<bool>,
    /// The cluster's version is decided, which it then stays.
    has_cluster_version: Cell<bool>,
    /// Its Status call has asked for a login. Each such refusal costs etcd a log line.
    hides_alarms: Cell<bool>,
    /// As the db last showed them.
    stored_alarms: RefCell<Vec<AlarmKind>>,
    peer_url: RefCell<PeerUrlCheck>,
}

/// Whether a changed peer URL stands in the way of readiness.
#[derive(Clone, Default)]
pub enum PeerUrlCheck {
    #[default]
    Pending,
    Failed(Reason),
    Settled,
}

impl RunningEtcd {
    pub fn new(pid: Pid, events: LogEvents, context: &Context, socket_dir: Option<PathBuf>) -> Self {
        Self {
            pid,
            events,
            private_root: None,
            is_retired: Cell::default(),
            trusted_files: TrustedFiles::default(),
            connector: context.connector.clone(),
            data_dir: Arc::new(Mutex::new(context.volume.data_dir.clone())),
            socket_dir,
            client: RefCell::default(),
            peer_port: RefCell::default(),
            has_loaded: Cell::default(),
            has_cluster_version: Cell::default(),
            hides_alarms: Cell::default(),
            stored_alarms: RefCell::default(),
            peer_url: RefCell::default(),
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// `None` if the disk does not answer soon. One that hangs holds up one thread, however often this is called.
    pub async fn glance_at_disk<T: Send + 'static>(
        &self,
        look: impl FnOnce(&DataDir) -> T + Send + 'static,
    ) -> Option<T> {
        let in_turn = async {
            let data_dir = self.data_dir.clone().lock_owned().await;
            on_disk(move || look(&data_dir)).await
        };
        tokio::time::timeout(GLANCE_TIMEOUT, in_turn).await.ok()
    }

    /// Runs `work` on the open connection, or on a new one if the last call got no answer.
    async fn call<T>(&self, work: impl AsyncFnOnce(&EtcdClient) -> Result<T, EtcdError>) -> Result<T, EtcdError> {
        let open = self.client.borrow().clone();
        let client = match open {
            Some(client) => client,
            None => self.connector.connect_locally(self.socket_dir.as_deref()).await?,
        };
        let result = work(&client).await;
        let is_still_good = !result.as_ref().is_err_and(EtcdError::is_unanswered);
        self.client.replace(is_still_good.then_some(client));
        result
    }

    /// A connection that has just answered.
    pub async fn client(&self) -> Result<EtcdClient, EtcdError> {
        self.call(async |client| client.has_leader().await.map(|_| client.clone())).await
    }

    pub async fn has_leader(&self) -> bool {
        self.call(async |client| client.has_leader().await).await == Ok(true)
    }

    /// Succeeds on a voter with quorum.
    pub async fn read_through_quorum(&self) -> Result<(), EtcdError> {
        self.call(async |client| client.read_through_quorum().await.map(drop)).await
    }

    pub async fn status(&self, member_id: u64) -> Result<Reached, EtcdError> {
        self.call(async |client| {
            Ok(Reached { status: client.status_if_listed(member_id).await?, client: client.clone() })
        })
        .await
    }

    /// The kinds of alarm that are raised, from a voter with quorum. This never logs in.
    pub async fn alarms_through_quorum(&self) -> Result<Vec<AlarmKind>, EtcdError> {
        self.call(async |client| {
            let (read, alarms) = tokio::join!(client.read_through_quorum(), self.alarms(client));
            if !read?.needs_login {
                // Authentication may have been turned off again.
                self.hides_alarms.set(false);
            }
            alarms
        })
        .await
    }

    async fn alarms(&self, client: &EtcdClient) -> Result<Vec<AlarmKind>, EtcdError> {
        if !self.hides_alarms.get()
            && let Some(alarms) = client.alarms_if_public().await?
        {
            return Ok(alarms.iter().map(|alarm| alarm.kind).collect());
        }
        self.hides_alarms.set(true);
        // `/health` needs no login either, but some versions hide which alarm it is. A page that etcd is rewriting fails
        // to read, and the read through quorum then stands.
        if let Some(alarms) = self.glance_at_disk(|data_dir| data_dir.db()?.alarms()).await {
            self.stored_alarms.replace(alarms.unwrap_or_default());
        }
        Ok(self.stored_alarms.borrow().clone())
    }

    /// etcd can serve clients while its peer port refuses the init, as when a lone member's peer certificate has expired.
    /// A timeout is not that: it shows that etcd does not respond.
    fn may_ask_client_port<T>(&self, from_peer_port: &Result<T, EtcdError>) -> bool {
        from_peer_port.as_ref().is_err_and(|error| *error != EtcdError::TIMEOUT) && self.client.borrow().is_some()
    }

    async fn on_peer_port<T>(
        &self,
        work: impl AsyncFnOnce(&mut LocalPort) -> Result<T, EtcdError>,
    ) -> Result<T, EtcdError> {
        let mut port = self.peer_port.take().unwrap_or_else(|| self.connector.local_peer_port());
        let result = work(&mut port).await;
        if result.is_ok() {
            self.has_loaded.set(true);
        }
        self.peer_port.replace(Some(port));
        result
    }

    /// etcd often counts a connection to its peer port as busy for 5 s after an answer, and its stop waits a second
    /// for one that is.
    pub fn close_peer_connection(&self) {
        self.peer_port.take();
    }

    pub async fn member_list(&self) -> Result<LocalMemberList, EtcdError> {
        let list = self.on_peer_port(async |port| port.member_list().await).await;
        if self.may_ask_client_port(&list) {
            return self.call(async |client| client.local_member_list().await).await.or(list);
        }
        list
    }

    /// Asks the peer port, or else the client port.
    async fn on_http_port<T>(&self, ask: impl AsyncFn(&mut LocalPort) -> Result<T, EtcdError>) -> Result<T, EtcdError> {
        let mut answer = self.on_peer_port(&ask).await;
        if self.may_ask_client_port(&answer) {
            answer = ask(&mut self.connector.local_client_http_port(self.socket_dir.as_deref())).await.or(answer);
        }
        answer.inspect(|_| self.has_loaded.set(true))
    }

    /// All entries up to this are in the WAL.
    pub async fn commit_index(&self) -> Result<u64, EtcdError> {
        self.connector.local_client_http_port(self.socket_dir.as_deref()).commit_index().await
    }

    /// Unlike a Status call, this never needs a login.
    pub async fn leads(&self) -> Result<bool, EtcdError> {
        self.connector.local_client_http_port(self.socket_dir.as_deref()).leads().await
    }

    /// etcd answers this even while a defragmentation holds its db.
    pub async fn responds(&self) -> Result<(), EtcdError> {
        self.on_http_port(async |port| port.responds().await).await
    }

    pub async fn ask_for_cluster_version(&self) -> Result<bool, EtcdError> {
        let has_version = self.on_http_port(async |port| port.has_cluster_version().await).await?;
        self.has_cluster_version.set(has_version);
        Ok(has_version)
    }

    /// As of the last time that it was asked.
    pub fn has_cluster_version(&self) -> bool {
        self.has_cluster_version.get()
    }

    /// Its peer port has answered. That takes no quorum, only its own data.
    pub fn has_loaded(&self) -> bool {
        self.has_loaded.get()
    }

    pub fn peer_url_check(&self) -> PeerUrlCheck {
        self.peer_url.borrow().clone()
    }

    pub fn note_peer_url(&self, check: PeerUrlCheck) {
        self.peer_url.replace(check);
    }

    pub fn is_stopped_by_signal(&self) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_name, fields)| fields.starts_with('T'))
    }
}
