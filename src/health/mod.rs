//! What the outside learns of this member: by probes, HTTP, systemd and Kubernetes.
//!
//! These tasks run for the life of the process, whether etcd does or not. None of them can affect etcd.

pub mod conditions;
pub mod control;
mod disk;
mod metrics;
mod probe;
mod publish;
mod reach;
mod routes;
pub mod store;
mod systemd;
mod unready;
mod work;

use std::convert::Infallible;
use std::rc::Rc;

pub use self::probe::Probe;
pub use self::systemd::Notifier;

use self::conditions::Conditions;
use self::disk::Disk;
use self::reach::Reach;
use self::store::StoreWatch;
use crate::context::Context;
use crate::util::task::Task;

/// What the probes and the HTTP routes answer from.
struct Health {
    context: Rc<Context>,
    conditions: Conditions,
    disk: Disk,
    reach: Reach,
    store: StoreWatch,
}

pub fn tasks(context: &Rc<Context>, notifier: Option<Rc<Notifier>>) -> Vec<Task<Infallible>> {
    let health = Rc::new(Health {
        context: context.clone(),
        conditions: Conditions::default(),
        disk: Disk::default(),
        reach: Reach::new(),
        store: StoreWatch::new(context),
    });
    let mut tasks = vec![
        task(&health, "http", async |health| routes::listen(health.clone()).await),
        task(&health, "conditions", async |health| conditions::refresh(health).await),
        task(&health, "unready", async |health| unready::report(health).await),
        task(&health, "progress", async |_| work::report().await),
    ];
    if let Some(notifier) = notifier {
        tasks.push(task(&health, "systemd", async move |health| notifier.report(health).await));
    }
    tasks
}

fn task(health: &Rc<Health>, name: &'static str, work: impl AsyncFn(&Rc<Health>) + 'static) -> Task<Infallible> {
    let health = health.clone();
    Task::new(name, async move |_| {
        work(&health).await;
        None
    })
}
