//! What the outside learns of this member: by probes, HTTP, systemd and Kubernetes.
//!
//! These run for the life of the process, whether etcd does or not. None of them can affect etcd.

pub mod conditions;
pub mod control;

mod metrics;
mod probe;
mod publish;
mod routes;
mod systemd;

use std::rc::Rc;

use tokio::task::JoinSet;

pub use probe::Probe;
pub use systemd::Notifier;

use self::conditions::Conditions;
use self::metrics::LastSnapshot;
use crate::node::Node;

struct Health {
    node: Rc<Node>,
    conditions: Conditions,
    last_snapshot: LastSnapshot,
}

/// They end when the result is dropped. Each is a task, so that a panic ends no other.
pub fn serve(node: &Rc<Node>, notifier: Option<Rc<Notifier>>) -> JoinSet<()> {
    let health =
        Rc::new(Health { node: node.clone(), conditions: Default::default(), last_snapshot: Default::default() });
    let mut tasks = JoinSet::new();
    tasks.spawn_local(routes::listen(health.clone()));
    tasks.spawn_local(async move { conditions::refresh(&health.node, &health.conditions).await });
    if let Some((notifier, node)) = notifier.map(|notifier| (notifier, node.clone())) {
        tasks.spawn_local(async move { notifier.report(&node).await });
    }
    tasks
}
