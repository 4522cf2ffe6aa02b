//! What runs beside etcd. No duty delays its start, and each waits out its own failures.

mod authentication;
mod boot;
mod corruption;
mod datastore;
mod leader;
mod own_entry;
mod snapshots;

use std::cell::Cell;
use std::future::pending;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use etcd_client::StatusResponse;

use crate::cluster::{Api, Failure};
use crate::decide::Identity;
use crate::node::Node;
use crate::vitals::Etcd;
use crate::volume::{Repairs, Volume};

/// A founder advertises this while it hides from clients.
pub const FORMING_URL: &str = "unix://forming:0";

/// What a start or a change leads to is done within this.
const ERRANDS: Duration = Duration::from_secs(3);
const BETWEEN_SHEDDINGS: Duration = Duration::from_secs(600);

/// One run of etcd, as its `Launch` set it up.
pub struct Run {
    pub node: Rc<Node>,
    pub etcd: Rc<Etcd>,
    pub founding: Vec<String>,
    pub is_forming: bool,
    pub before: Before,
    pub had_voted: Rc<Cell<bool>>,
}

/// The volume just before the launch, to tell what etcd has done to it since.
#[derive(Clone)]
pub struct Before {
    snapshot_mark: (Option<PathBuf>, Option<u64>),
    pub repairs: Repairs,
    pub applied_index: u64,
}

impl Before {
    pub fn launch(volume: &Volume) -> Self {
        Self {
            snapshot_mark: volume.raft_snapshot_mark(),
            repairs: volume.repairs(),
            applied_index: volume.applied_index(),
        }
    }
}

impl Run {
    async fn api(&self) -> Result<Api, Failure> {
        self.etcd.api().await
    }

    /// etcd panics on a Status call once it has applied its own removal.
    async fn status(&self, identity: Identity) -> Result<(Api, StatusResponse), Failure> {
        let ask = async |api: &Api| match api.members().await?.iter().any(|member| member.id == identity.member_id) {
            true => Ok((api.clone(), api.status().await?)),
            false => Err(Failure::Refused("this member was removed".to_owned())),
        };
        self.etcd.call(ask).await
    }
}

/// Shortly after the start, and after each change that etcd logs.
async fn shed_memory(run: &Run) {
    let mut news = run.etcd.news.clone();
    loop {
        tokio::time::sleep(ERRANDS).await;
        crate::process::memory::shed();
        news.wait(BETWEEN_SHEDDINGS).await;
    }
}

/// Ends only when etcd must be restarted, and says why.
pub async fn until_restart(run: Run) -> &'static str {
    let identity = boot::wal_in_place(&run).await;
    tokio::select! {
        () = boot::client_port_open(&run) => {}
        why = boot::stalled_by_snapshot(&run) => return why,
        why = boot::log_was_cut(&run) => return why,
        never = boot::note_loading(&run) => match never {},
    }
    if let Some(why) = boot::judge_repairs(&run) {
        return why;
    }
    let as_member = async {
        tokio::join!(boot::settle(&run), own_entry::until_voter(&run, identity));
        if run.is_forming {
            return pending().await;
        }
        let errands = async {
            tokio::join!(
                own_entry::update_peer_urls(&run, identity),
                authentication::ensure(&run),
                shed_memory(&run),
                snapshots::mark_store(&run),
                snapshots::keep_schedule(&run, identity),
            );
            pending().await
        };
        tokio::select! {
            why = datastore::watch(&run, identity) => why,
            never = errands => never,
        }
    };
    tokio::select! {
        why = leader::watch(&run, identity) => why,
        why = as_member => why,
    }
}
