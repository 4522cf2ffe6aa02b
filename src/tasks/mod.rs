//! What runs beside one run of etcd. No task delays its start, and each waits out its own failures.
//!
//! Tasks share nothing but a `TaskContext`, so one that panics holds up only what waits for its milestone.

mod ahead;
mod alarms;
mod authentication;
mod authorities;
mod boot;
mod corruption;
mod datastore;
pub mod defrag;
mod founding;
mod leader;
mod learners;
mod list_check;
mod own_entry;
mod peer_url;
mod raft_snapshot;
mod retirement;
mod root_password;
mod secrets;
mod shipping;
mod snapshots;
mod timeline;
mod token;
mod turn;
mod users;
mod vitals;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::{Notify, SetOnce, watch};

pub use self::secrets::follow_secrets;

use self::shipping::Shipper;
use crate::context::{Context, RunningEtcd};
use crate::etcd::{DataDir, RaftSnapshotMark, WalRepair};
use crate::protocol::founding::FoundingPhase;
use crate::protocol::{Identity, Reason};
use crate::util::task::{StopSignal, Task};
use crate::volume::Volume;

/// A task's wish that etcd be restarted.
pub struct Restart(pub Reason);

pub struct TaskContext {
    context: Rc<Context>,
    etcd: Rc<RunningEtcd>,
    /// The phase that etcd was launched in.
    founding: FoundingPhase,
    before: PreLaunchState,
    launched_at: Instant,
    /// etcd has written its WAL, and so has an identity.
    identity: SetOnce<Identity>,
    /// etcd's client port has opened, which takes a quorum.
    client_port_open: SetOnce<()>,
    /// A read has got through quorum on this member, so it is a voter.
    is_voter: SetOnce<()>,
    /// The founding is over, and this run of etcd has the user's settings.
    founding_is_over: SetOnce<()>,
    /// When the member list last changed, or a member was last heard on its way to a vote.
    last_progress: Cell<Instant>,
    members_changed: watch::Sender<()>,
    /// It outlasts its task, for the last shipment.
    shipper: RefCell<Option<Rc<Shipper>>>,
    /// The timeline that this member ships to.
    timeline: watch::Sender<Option<String>>,
    /// This member had to leave entries out of the log.
    left_a_hole: Notify,
}

/// The data directory just before the launch, to tell what etcd has done to it since.
#[derive(Clone)]
pub struct PreLaunchState {
    snapshot_mark: RaftSnapshotMark,
    wal_repairs: Vec<WalRepair>,
    applied_index: u64,
}

impl PreLaunchState {
    pub fn of(data_dir: &DataDir) -> Self {
        Self {
            snapshot_mark: data_dir.raft_snapshot_mark(),
            wal_repairs: data_dir.wal_repairs(),
            applied_index: data_dir.applied_index(),
        }
    }

    /// What etcd has dropped from its log since, if that was more than a torn write.
    pub fn harmful_repair(&self, data_dir: &DataDir) -> Option<String> {
        data_dir.harmful_repair(&self.wal_repairs, self.applied_index)
    }
}

impl TaskContext {
    pub fn new(context: Rc<Context>, etcd: Rc<RunningEtcd>, founding: FoundingPhase, before: PreLaunchState) -> Self {
        Self {
            context,
            etcd,
            founding,
            before,
            launched_at: Instant::now(),
            identity: SetOnce::new(),
            client_port_open: SetOnce::new(),
            is_voter: SetOnce::new(),
            founding_is_over: SetOnce::new(),
            last_progress: Cell::new(Instant::now()),
            members_changed: watch::Sender::default(),
            shipper: RefCell::default(),
            timeline: watch::Sender::default(),
            left_a_hole: Notify::new(),
        }
    }

    pub fn has_voted(&self) -> bool {
        self.is_voter.initialized()
    }

    /// For when etcd has ended, and so has written all that it acknowledged.
    pub async fn ship_the_rest(&self) {
        if let Some(shipper) = self.shipper.take() {
            shipper.flush().await;
        }
    }

    async fn once_client_port_opens(&self) -> Identity {
        self.client_port_open.wait().await;
        *self.identity.wait().await
    }

    /// A founder that hides from clients never gets here. Its etcd is restarted first.
    async fn once_serving_as_voter(&self) -> Identity {
        if self.founding.is_founder() {
            self.founding_is_over.wait().await;
        }
        self.is_voter.wait().await;
        *self.identity.wait().await
    }

    /// A cluster that has served nobody may be founded again, which a trace of it in the store would forbid.
    async fn once_it_may_use_the_store(&self) -> Identity {
        let identity = self.once_serving_as_voter().await;
        self.founding_is_over.wait().await;
        identity
    }
}

/// A write on another thread goes on when its task is cut, and could land after the next start has read the volume. So a
/// stop waits for it.
async fn write_to_volume<T: Send + 'static>(
    context: &Context,
    stop: &StopSignal,
    write: impl FnOnce(&Volume) -> T + Send + 'static,
) -> T {
    stop.finish(context.on_volume(write)).await
}

/// Marks a milestone. A task that is started again after a panic may mark it twice.
fn reach<T>(milestone: &SetOnce<T>, value: T) {
    let _may_be_set = milestone.set(value);
}

/// Every task of one run of etcd.
pub fn all<T: From<Restart> + 'static>(shared: &Rc<TaskContext>) -> Vec<Task<T>> {
    vec![
        task(shared, "boot", boot::watch),
        task(shared, "remember-start", boot::remember_start),
        task(shared, "vitals", async |shared, _| vitals::answer(shared).await),
        task(shared, "raft-snapshot", async |shared, _| raft_snapshot::show_progress(shared).await),
        task(shared, "founding", founding::watch),
        task(shared, "leader", leader::watch),
        task(shared, "own-entry", own_entry::tend),
        task(shared, "authentication", authentication::ensure),
        task(shared, "root-password", root_password::keep),
        task(shared, "users", users::keep),
        task(shared, "authorities", async |shared, _| authorities::watch(shared).await),
        task(shared, "retirement", async |shared, _| retirement::watch(shared).await),
        task(shared, "datastore", datastore::watch),
        task(shared, "alarms", async |shared, _| alarms::watch(shared).await),
        task(shared, "history", ahead::watch),
        task(shared, "list-check", async |shared, _| list_check::watch(shared).await),
        task(shared, "store-marker", async |shared, _| snapshots::mark_store(shared).await),
        task(shared, "snapshot-schedule", snapshots::keep_schedule),
        task(shared, "timeline", async |shared, _| timeline::keep_alive(shared).await),
        task(shared, "shipping", async |shared, _| shipping::ship(shared).await),
        task(shared, "log-upkeep", shipping::look_after_log),
    ]
}

/// One more, for the run of etcd that creates a cluster.
pub fn record_token<T: From<Restart> + 'static>(shared: &Rc<TaskContext>) -> Task<T> {
    task(shared, "token", token::record)
}

fn task<T: From<Restart> + 'static>(
    shared: &Rc<TaskContext>,
    name: &'static str,
    work: impl AsyncFn(&TaskContext, &StopSignal) -> Option<Restart> + 'static,
) -> Task<T> {
    let shared = shared.clone();
    Task::new(name, async move |stop| work(&shared, stop).await.map(T::from))
}
