//! What the running init knows about itself. The supervisor and the tasks write it, and probes read it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::{Notify, watch};

use super::RunningEtcd;
use crate::config::Password;
use crate::config::users::Declaration;
use crate::etcd::HeldLock;
use crate::protocol::{Mode, Reason};

pub struct RuntimeStatus {
    etcd: RefCell<Option<Rc<RunningEtcd>>>,
    /// Of the last plan.
    mode: Cell<Mode>,
    reason: RefCell<Reason>,
    /// Since when no etcd has run.
    pub waiting_since: Cell<Option<Instant>>,
    /// In Unix seconds.
    pub recovered_at: Cell<Option<i64>>,
    /// Kept only while this member leads.
    pub learner_lags: RefCell<Vec<LearnerLag>>,
    /// How often each task that has ever been started has panicked.
    pub task_panics: RefCell<BTreeMap<&'static str, u64>>,
    pub backups: BackupStatus,
    pub credentials: CredentialStatus,
    pub members_changed: Notify,
    /// Notified when a peer's reset asks this cluster to stop.
    pub reset_seen: Notify,
}

#[derive(Default)]
pub struct BackupStatus {
    /// When the oldest change that the store lacks was written, in Unix milliseconds.
    pub oldest_unshipped: Cell<Option<i64>>,
    pub failed_snapshots: Cell<u64>,
    pub failed_shipments: Cell<u64>,
    pub holes: Cell<u64>,
}

#[derive(Default)]
pub struct CredentialStatus {
    /// Why the configured root password is not the cluster's.
    pub password_problem: RefCell<Option<String>>,
    /// The next run of etcd is to have no public client port, and to take the init for root.
    pub needs_private_root: Cell<bool>,
    /// The last password that such a run was for, so that one which fails is not tried for ever.
    pub tried_in_private: RefCell<Option<Password>>,
    /// The last good users file, and when it was first seen, in Unix milliseconds.
    pub users: watch::Sender<Option<(Declaration, i64)>>,
    pub users_file_problem: RefCell<Option<String>>,
    /// Why a leader cannot apply it.
    pub users_problem: RefCell<Option<String>>,
    /// What etcd's restart for a changed CA waits for.
    pub pending_restart: RefCell<Option<String>>,
    /// It is held until etcd serves again.
    pub restart_lock: RefCell<Option<HeldLock>>,
}

impl CredentialStatus {
    pub fn problem_with_users(&self) -> Option<String> {
        self.users_file_problem.borrow().clone().or(self.users_problem.borrow().clone())
    }
}

#[derive(Clone)]
pub struct LearnerLag {
    pub name: String,
    pub entries: u64,
}

impl Default for RuntimeStatus {
    fn default() -> Self {
        Self {
            etcd: RefCell::default(),
            mode: Cell::new(Mode::Wait),
            reason: RefCell::new(Reason::Starting),
            waiting_since: Cell::new(Some(Instant::now())),
            recovered_at: Cell::default(),
            learner_lags: RefCell::default(),
            task_panics: RefCell::default(),
            backups: BackupStatus::default(),
            credentials: CredentialStatus::default(),
            members_changed: Notify::new(),
            reset_seen: Notify::new(),
        }
    }
}

impl RuntimeStatus {
    /// `None` while the init waits, prepares data or stops etcd.
    pub fn etcd(&self) -> Option<Rc<RunningEtcd>> {
        self.etcd.borrow().clone()
    }

    pub fn still_runs(&self, etcd: &Rc<RunningEtcd>) -> bool {
        self.etcd.borrow().as_ref().is_some_and(|running| Rc::ptr_eq(running, etcd))
    }

    pub fn mode(&self) -> Mode {
        self.mode.get()
    }

    pub fn reason(&self) -> Reason {
        self.reason.borrow().clone()
    }

    pub fn note_plan(&self, mode: Mode, reason: Reason) {
        self.mode.set(mode);
        self.reason.replace(reason);
    }

    pub fn note_launch(&self, etcd: Rc<RunningEtcd>) {
        self.etcd.replace(Some(etcd));
        self.waiting_since.set(None);
    }

    /// Only the first reason for one stop is kept.
    pub fn note_stop(&self, reason: Reason) {
        if self.etcd.take().is_some() {
            self.waiting_since.set(Some(Instant::now()));
            self.note_plan(Mode::Wait, reason);
            self.learner_lags.take();
            self.credentials.pending_restart.take();
        }
    }
}
