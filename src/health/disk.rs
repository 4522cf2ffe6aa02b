//! What probes and routes read from the data volume. They answer in time while it hangs.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use crate::context::{Context, RunningEtcd};
use crate::net::tls;
use crate::protocol::founding::FoundingPhase;
use crate::protocol::upkeep::AlarmKind;
use crate::util::last_known::LastKnown;
use crate::volume::{SetAside, Volume};

/// After this, the last known value is given.
const PATIENCE: Duration = Duration::from_millis(500);

/// In Unix seconds, by option.
pub(super) type Expiries = Vec<(String, i64)>;

#[derive(Clone)]
pub(super) struct Usage {
    pub free_bytes: u64,
    pub size_bytes: u64,
    /// As the db has them, which needs neither quorum nor a login.
    pub alarms: Vec<AlarmKind>,
}

#[derive(Default)]
pub(super) struct Disk {
    /// With the run of etcd that it is about. A founding can end during a run, and begins only between two.
    founding_is_over: RefCell<(Weak<RunningEtcd>, Rc<LastKnown<bool>>)>,
    has_pause_file: LastKnown<bool>,
    bytes_out_of_use: LastKnown<u64>,
    expiries: LastKnown<Expiries>,
    usage: LastKnown<Option<Usage>>,
}

impl Disk {
    /// `None` if the volume has not answered during this run of etcd.
    pub async fn founding_is_over(&self, context: &Context, etcd: &Rc<RunningEtcd>, limit: Duration) -> Option<bool> {
        let run = Rc::downgrade(etcd);
        if !self.founding_is_over.borrow().0.ptr_eq(&run) {
            self.founding_is_over.replace((run, Rc::default()));
        }
        let known = self.founding_is_over.borrow().1.clone();
        if known.get() == Some(true) {
            return Some(true);
        }
        let volume = context.volume.clone();
        let read = move || volume.journal().ok().is_none_or(|journal| journal.founding_phase() == FoundingPhase::Over);
        known.refresh(limit, read).await
    }

    pub async fn is_paused(&self, context: &Context, limit: Duration) -> bool {
        let volume = context.volume.clone();
        context.settings.init.paused
            || self.has_pause_file.refresh(PATIENCE.min(limit), move || volume.has_pause_file()).await == Some(true)
    }

    pub async fn bytes_out_of_use(&self, context: &Context) -> Option<u64> {
        let volume = context.volume.clone();
        self.bytes_out_of_use.refresh(PATIENCE, move || bytes_out_of_use(&volume)).await
    }

    pub async fn usage(&self, context: &Context) -> Option<Usage> {
        let data_dir = context.volume.data_dir.clone();
        let read = move || {
            let space = nix::sys::statvfs::statvfs(&data_dir.path).ok()?;
            let alarms = data_dir.db().and_then(|db| db.alarms()).unwrap_or_default();
            let bytes = |blocks: u64| blocks.saturating_mul(space.fragment_size());
            Some(Usage { free_bytes: bytes(space.blocks_available()), size_bytes: bytes(space.blocks()), alarms })
        };
        self.usage.refresh(PATIENCE, read).await.flatten()
    }

    /// Automatic certificates lie on the volume.
    pub async fn expiries(&self, context: &Context) -> Expiries {
        let settings = context.settings.clone();
        let read = move || tls::expiries(&settings).into_iter().map(|one| (one.option, one.unix_seconds)).collect();
        self.expiries.refresh(PATIENCE, read).await.unwrap_or_default()
    }
}

fn bytes_out_of_use(volume: &Volume) -> u64 {
    let set_aside: u64 = volume.set_aside_copies().unwrap_or_default().iter().map(SetAside::bytes).sum();
    let before_upgrade = volume.upgrade_copies().unwrap_or_default();
    set_aside + before_upgrade.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum::<u64>()
}
