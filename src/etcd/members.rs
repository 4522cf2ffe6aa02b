//! Reads and changes the member list. A change that someone else already made is a success.

use std::time::Duration;

use etcd_client::{Client, GetOptions, MemberAddOptions};

use super::client::{CHANGE_TIMEOUT, READ_TIMEOUT};
use super::error::unless_done;
use super::lineage::LINEAGE_KEY;
use super::token::{TOKEN_KEY, recorded_hash};
use super::{EtcdClient, EtcdError, Lineage, MemberStatus, Refusal, capabilities};
use crate::protocol::timeline::Running;
use crate::protocol::{ConfirmedMemberList, History, LocalMemberList, Member, MemberChange, Version};

const INIT_PREFIX: &str = "/etcd-init/";
const LAST_ADDED_KEY: &str = "/etcd-init/last-added";
const LAST_BASE_KEY: &str = "/etcd-init/last-base";
/// Has one key for each name that `preupgrade` took out.
pub(super) const RETIRED_PREFIX: &str = "/etcd-init/retired/";

/// A change takes one round of raft, which is milliseconds.
const RESEND_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// The members and the init's own keys, as a voter with quorum has them.
pub struct ClusterState {
    pub list: ConfirmedMemberList,
    pub lineage: Lineage,
    pub revision: u64,
}

impl ClusterState {
    pub fn history(&self) -> History {
        let mut ids = vec![self.list.cluster_id];
        ids.extend(self.list.members.iter().map(|member| member.id));
        ids.extend(&self.lineage.ancestors);
        History { generation: self.lineage.generation, revision: self.revision, ids }
    }
}

impl EtcdClient {
    /// The status comes second, so its index is at least that of all which was committed before this call.
    pub async fn running(&self) -> Result<(Running, MemberStatus), EtcdError> {
        let state = self.cluster_state().await?;
        let status = self.status().await?;
        let running = Running {
            cluster_id: state.list.cluster_id,
            history: state.history(),
            index: status.applied_index,
            term: status.term,
            peer_urls: state.list.members.iter().flat_map(|member| member.peer_urls.clone()).collect(),
            seed: state.lineage.seed(),
        };
        Ok((running, status))
    }

    pub async fn confirmed_members(&self) -> Result<ConfirmedMemberList, EtcdError> {
        Ok(self.cluster_state().await?.list)
    }

    /// The list is read after a linearizable read on the same member, so it is not stale.
    pub async fn cluster_state(&self) -> Result<ClusterState, EtcdError> {
        let read = |mut etcd: Client| async move { etcd.get(INIT_PREFIX, Some(GetOptions::new().with_prefix())).await };
        let keys = self.call(READ_TIMEOUT, read).await?;
        let lineage = keys.kvs().iter().find(|pair| pair.key() == LINEAGE_KEY.as_bytes());
        let lineage: Lineage = lineage.and_then(|pair| serde_json::from_slice(pair.value()).ok()).unwrap_or_default();
        let retired = keys.kvs().iter().filter_map(|pair| pair.key_str().ok()?.strip_prefix(RETIRED_PREFIX));
        let cluster_id = keys.header().map_or(0, |header| header.cluster_id());
        let token = keys.kvs().iter().find(|pair| pair.key() == TOKEN_KEY.as_bytes());
        let list = ConfirmedMemberList {
            cluster_id,
            token_hash: token.and_then(|pair| recorded_hash(pair.value(), cluster_id)),
            members: self.members().await?,
            retired: retired.map(str::to_owned).collect(),
            ancestors: lineage.ancestors.clone(),
        };
        Ok(ClusterState { list, lineage, revision: keys.header().map_or(0, |header| header.revision().unsigned_abs()) })
    }

    /// As far as this member has applied.
    pub(super) async fn members(&self) -> Result<Vec<Member>, EtcdError> {
        Ok(self.local_member_list().await?.members)
    }

    pub async fn local_member_list(&self) -> Result<LocalMemberList, EtcdError> {
        let list = self.call(READ_TIMEOUT, |mut etcd| async move { etcd.member_list().await }).await?;
        let convert = |member: &etcd_client::Member| Member {
            id: member.id(),
            name: member.name().to_owned(),
            peer_urls: member.peer_urls().to_vec(),
            client_urls: member.client_urls().to_vec(),
            is_learner: member.is_learner(),
        };
        Ok(LocalMemberList {
            cluster_id: list.header().map_or(0, |header| header.cluster_id()),
            members: list.members().iter().map(convert).collect(),
            has_removed_asker: false,
            may_be_replaying: false,
        })
    }

    pub async fn change_members(&self, change: &MemberChange) -> Result<(), EtcdError> {
        match *change {
            MemberChange::AddLearner { ref peer_urls } => {
                self.add_learner(peer_urls).await?;
                if let Err(error) = self.have_dbs_store_their_index(peer_urls).await {
                    tracing::warn!("cannot write {LAST_ADDED_KEY}: {error}. Write any key before an upgrade to 3.5");
                }
                Ok(())
            }
            MemberChange::Promote { id } => {
                let promoted = self.call_with_resend(|mut etcd| async move { etcd.member_promote(id).await }).await;
                unless_done(promoted, Refusal::AlreadyVoter)
            }
            MemberChange::Remove { id } => {
                let removed = self.call_with_resend(|mut etcd| async move { etcd.member_remove(id).await }).await;
                unless_done(removed, Refusal::NotFound)
            }
            MemberChange::UpdatePeerUrls { id, ref peer_urls } => {
                let update = |mut etcd: Client| async move { etcd.member_update(id, peer_urls.as_slice()).await };
                self.call(CHANGE_TIMEOUT, update).await.map(drop)
            }
        }
    }

    /// etcd 3.4 stores how far its db has got only with a write of a key. From 3.5.26 on, a start applies the entries after
    /// that once more, and on its way marks each member that a later one adds as removed. 3.6 then turns those members out.
    async fn have_dbs_store_their_index(&self, added: &[String]) -> Result<(), EtcdError> {
        self.put_on_3_4(LAST_ADDED_KEY, &added.join(",")).await
    }

    /// A base of 3.4 would understate its index, and a replay apply some entries twice.
    pub async fn prepare_for_base(&self) -> Result<(), EtcdError> {
        self.put_on_3_4(LAST_BASE_KEY, "").await
    }

    async fn put_on_3_4(&self, key: &str, value: &str) -> Result<(), EtcdError> {
        if Version::parse(&self.status().await?.version).is_none_or(capabilities::stores_index_of_each_entry) {
            return Ok(());
        }
        let put = |mut etcd: Client| async move { etcd.put(key, value, None).await };
        self.call(CHANGE_TIMEOUT, put).await.map(drop)
    }

    async fn add_learner(&self, peer_urls: &[String]) -> Result<(), EtcdError> {
        let add = |mut etcd: Client| async move {
            etcd.member_add(peer_urls, Some(MemberAddOptions::new().with_is_learner())).await
        };
        match self.call_with_resend(add).await {
            Err(EtcdError::Refused { kind: kind @ Refusal::Unhealthy, .. }) => {
                let message = "etcd adds a member only once enough voters have been connected for 5 s: all, or from \
                               3.5.30 and 3.6.11 a majority of the grown cluster"
                    .to_owned();
                Err(EtcdError::Refused { kind, message })
            }
            added => unless_done(added, Refusal::AlreadyExists),
        }
    }

    /// Raft drops a change of members that meets another, and etcd then holds the call. So it is sent again.
    async fn call_with_resend<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        for delay in RESEND_DELAYS {
            if let Ok(answered) = tokio::time::timeout(delay, self.call(CHANGE_TIMEOUT, &call)).await {
                return answered;
            }
        }
        self.call(CHANGE_TIMEOUT, call).await
    }

    /// For a client of the leader.
    pub async fn move_leader(&self, successor: u64) -> Result<(), EtcdError> {
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.move_leader(successor).await }).await.map(drop)
    }

    pub async fn retire(&self, name: &str) -> Result<(), EtcdError> {
        let mark = |mut etcd: Client| async move { etcd.put(format!("{RETIRED_PREFIX}{name}"), "", None).await };
        self.call(CHANGE_TIMEOUT, mark).await.map(drop)
    }

    pub async fn is_retired(&self, name: &str) -> Result<bool, EtcdError> {
        let read = |mut etcd: Client| async move { etcd.get(format!("{RETIRED_PREFIX}{name}"), None).await };
        Ok(self.call(READ_TIMEOUT, read).await?.count() > 0)
    }

    pub async fn readmit(&self, name: &str) -> Result<(), EtcdError> {
        let unmark = |mut etcd: Client| async move { etcd.delete(format!("{RETIRED_PREFIX}{name}"), None).await };
        self.call(CHANGE_TIMEOUT, unmark).await.map(drop)
    }
}
