//! Reads and changes the member list. A change that someone else already made is a success.

use std::time::Duration;

use etcd_client::{Client, GetOptions, MemberAddOptions};

use super::{Api, Dialer, Failure};
use crate::decide::{Member, Quorum};
use crate::volume::{LINEAGE_KEY, Lineage};

const OWN_KEYS: &str = "/etcd-init/";

/// One key for each name that `preupgrade` took out.
const RETIRED: &str = "/etcd-init/retired/";

/// A change takes one round of raft, which is milliseconds.
const RESEND_AFTER: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// The members and the init's own keys, as a voter with quorum has them.
pub struct Ledger {
    pub quorum: Quorum,
    pub lineage: Lineage,
    pub revision: u64,
}

impl Api {
    pub async fn quorum(&self) -> Result<Quorum, Failure> {
        self.ledger().await.map(|ledger| ledger.quorum)
    }

    /// The list is read after a linearizable read on the same member, so it is not stale.
    pub async fn ledger(&self) -> Result<Ledger, Failure> {
        let keys = self
            .read(|mut etcd| async move { etcd.get(OWN_KEYS, Some(GetOptions::new().with_prefix())).await })
            .await?;
        let lineage = keys.kvs().iter().find(|pair| pair.key() == LINEAGE_KEY.as_bytes());
        let lineage: Lineage = lineage.and_then(|pair| serde_json::from_slice(pair.value()).ok()).unwrap_or_default();
        let retired = keys.kvs().iter().filter_map(|pair| Some(pair.key_str().ok()?.strip_prefix(RETIRED)?.to_owned()));
        let (cluster_id, revision) =
            keys.header().map_or((0, 0), |header| (header.cluster_id(), header.revision().unsigned_abs()));
        let quorum = Quorum {
            cluster_id,
            members: self.members().await?,
            retired: retired.collect(),
            ancestors: lineage.ancestors.clone(),
        };
        Ok(Ledger { quorum, lineage, revision })
    }

    /// As far as this member has applied.
    pub async fn members(&self) -> Result<Vec<Member>, Failure> {
        let list = self.read(|mut etcd| async move { etcd.member_list().await }).await?;
        let member = |member: &etcd_client::Member| Member {
            id: member.id(),
            name: member.name().to_owned(),
            peer_urls: member.peer_urls().to_vec(),
            client_urls: member.client_urls().to_vec(),
            learner: member.is_learner(),
        };
        Ok(list.members().iter().map(member).collect())
    }

    /// Raft drops a change of members that meets another, and etcd then holds the call. So it is sent again.
    async fn change_members<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        for patience in RESEND_AFTER {
            if let Ok(answered) = tokio::time::timeout(patience, self.change(&call)).await {
                return answered;
            }
        }
        self.change(call).await
    }

    pub async fn add_learner(&self, peer_urls: &[String]) -> Result<(), Failure> {
        let learner = || Some(MemberAddOptions::new().with_is_learner());
        let added = self.change_members(|mut etcd| async move { etcd.member_add(peer_urls, learner()).await }).await;
        unless_done(added, "already exist").map_err(|failure| match failure.says("unhealthy cluster") {
            true => Failure::Refused("etcd adds a member only once its voters have been connected for 5 s".to_owned()),
            false => failure,
        })
    }

    pub async fn remove(&self, id: u64) -> Result<(), Failure> {
        let removed = self.change_members(|mut etcd| async move { etcd.member_remove(id).await }).await;
        // etcd words it so when two removals of one id race.
        unless_done(unless_done(removed, "member not found"), "ID removed")
    }

    pub async fn promote(&self, id: u64) -> Result<(), Failure> {
        match self.change_members(|mut etcd| async move { etcd.member_promote(id).await }).await {
            Err(failure) if failure.says("in sync with leader") => Err(failure),
            promoted => unless_done(promoted, "can only promote a learner"),
        }
    }

    /// Never for a learner: etcd would make it a voter in silence.
    pub async fn update_voter(&self, id: u64, peer_urls: &[String]) -> Result<(), Failure> {
        self.change(|mut etcd| async move { etcd.member_update(id, peer_urls).await }).await.map(drop)
    }

    pub async fn retire(&self, name: &str) -> Result<(), Failure> {
        self.change(|mut etcd| async move { etcd.put(format!("{RETIRED}{name}"), "", None).await }).await.map(drop)
    }

    pub async fn readmit(&self, name: &str) -> Result<(), Failure> {
        self.change(|mut etcd| async move { etcd.delete(format!("{RETIRED}{name}"), None).await }).await.map(drop)
    }
}

impl Dialer {
    /// Removes `leaver` through one of `stayers`, and returns the connection to that one. A leader
    /// hands over first, or the cluster would stall for an election.
    pub async fn remove_gently(&self, leaver: &Member, stayers: &[&Member]) -> Result<Api, Failure> {
        let mut reached = Err(Failure::Unreachable("no voter would stay".to_owned()));
        for stayer in stayers {
            reached = self.status_of(stayer).await.map(|(api, status)| (stayer.id, api, status));
            if reached.is_ok() {
                break;
            }
        }
        let (successor, api, status) = reached?;
        if status.leader() == leaver.id {
            let (leader, _) = self.status_of(leaver).await?;
            leader.change(|mut etcd| async move { etcd.move_leader(successor).await }).await?;
        }
        api.remove(leaver.id).await?;
        Ok(api)
    }
}

pub(super) fn unless_done<T>(result: Result<T, Failure>, done: &str) -> Result<(), Failure> {
    match result {
        Err(failure) if !failure.says(done) => Err(failure),
        _ => Ok(()),
    }
}
