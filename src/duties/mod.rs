//! What runs beside etcd. No duty delays its start, and each waits out its own failures.

mod authentication;
mod boot;
mod leader;
mod own_entry;

use std::cell::Cell;
use std::future::pending;
use std::path::PathBuf;
use std::rc::Rc;

use crate::cluster::{Api, Failure};
use crate::node::Node;

/// One run of etcd, as its `Launch` set it up.
pub struct Run {
    pub node: Rc<Node>,
    pub socket_dir: Option<PathBuf>,
    pub founding: Vec<String>,
    pub is_forming: bool,
    pub snapshot_mark: (Option<PathBuf>, Option<u64>),
    pub had_voted: Rc<Cell<bool>>,
}

impl Run {
    async fn api(&self) -> Result<Api, Failure> {
        self.node.dialer.own_api(self.socket_dir.as_deref()).await
    }
}

/// Ends only when etcd must be restarted, and says why.
pub async fn until_restart(run: Run) -> &'static str {
    let identity = boot::wal_in_place(&run).await;
    tokio::select! {
        () = boot::client_port_open(&run) => {}
        why = boot::stalled_by_snapshot(&run) => return why,
        never = boot::report_foreign_peers(&run, identity) => match never {},
    }
    let as_member = async {
        tokio::join!(boot::settle(&run), async {
            own_entry::until_voter(&run, identity).await;
            if !run.is_forming {
                tokio::join!(own_entry::update_peer_urls(&run, identity), authentication::ensure(&run));
            }
        });
        pending().await
    };
    tokio::select! {
        why = leader::watch(&run, identity) => why,
        never = as_member => never,
    }
}
