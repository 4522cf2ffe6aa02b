//! An operator's `reset`, from the command that asks for it until the member has new data.

use std::time::Duration;

use super::{Identity, LocalMemberList, Observation, Paused, most_voters};

/// How long a request may go on asking a healthy cluster to stop.
const REPLACEMENT_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResetRequest {
    /// Members that are gone for good.
    pub without: Vec<String>,
    pub source: ResetSource,
    /// A cluster to stop even if it has quorum.
    pub replaces: Option<u64>,
    /// Whose data the volume held when the request was made.
    pub member_id: Option<u64>,
    /// The roster had stopped, and this member endorsed a founder.
    pub agreed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ResetSource {
    #[default]
    Freshest,
    /// This member's own data.
    Data,
    Empty,
    /// A snapshot that is already verified and unpacked on the volume, so that the init needs no credential or key.
    File {
        label: String,
        written_at: i64,
        member_id: Option<u64>,
    },
}

/// What the command sees before it records a request.
pub struct ResetObservation<'a> {
    pub seen: &'a Observation,
    /// What this member's own etcd answers, if it runs.
    pub own_list: Option<&'a LocalMemberList>,
    /// The operator named a source, and does not leave the choice to the roster.
    pub names_source: bool,
}

/// A reset that may be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResetScope {
    /// The cluster that serves now, and that the reset will stop.
    pub serving: Option<u64>,
    pub replaces: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResetRefusal {
    Paused,
    NothingToRecover { cluster_id: u64 },
    EtcdIsNotRunningHere { cluster_id: u64 },
    WouldWaitFor { cluster_id: u64, silent: Vec<String> },
}

impl ResetRequest {
    /// What still holds of a stored request, which is `age` old, on a volume that now has `identity`.
    ///
    /// Hazard: a request outlives the occasion for it. It gives up on a member a second time, or stops a healthy cluster
    /// when its volume comes back weeks later.
    /// Rule: it ends once the volume has other data than it was made on, and replaces a cluster only for an hour.
    /// Enough: every recovery gives this member new data, so one request serves at most one founding.
    pub fn in_force(self, age: Duration, identity: Option<Identity>) -> Option<Self> {
        let has_new_data = identity.is_some_and(|identity| Some(identity.member_id) != self.member_id);
        if rule!(a_reset_ends_with_new_data, has_new_data, without: false) {
            return None;
        }
        let has_expired = rule!(a_replacement_expires, age > REPLACEMENT_LIFETIME, without: false);
        Some(Self { replaces: self.replaces.filter(|_| !has_expired), ..self })
    }

    /// The request once this member has endorsed a founder, together with the peers in `answering`.
    ///
    /// Hazard: a member that was given up on has answered after all. It may be the founder, and is silent while it starts
    /// etcd, so the others would go on without it and found a second cluster.
    /// Rule: the request no longer gives up on a member that has answered.
    /// Enough: this is on disk before the endorsement is published, and no founder starts without that.
    pub fn after_endorsing(mut self, answering: &[String]) -> Self {
        if rule!(a_reset_never_gives_up_on_a_member_that_answered, true, without: false) {
            self.without.retain(|name| !answering.contains(name));
        }
        Self { agreed: true, replaces: None, ..self }
    }
}

/// Whether this member's request is to be dropped.
///
/// Hazard: quorum came back by itself, and the request lies in wait. It would act on some later outage, and give up on
/// members that nobody has declared gone this time.
/// Rule: a request is dropped at the sight of a quorum, unless it is there to replace that very cluster.
/// Enough: a waiting member looks for a quorum in every round, and a running one whenever it has a request.
pub fn is_obsolete(seen: &Observation) -> bool {
    let has_other_quorum = seen.quorum.as_ref().is_ok_and(|quorum| !seen.me.replaces(quorum.cluster_id));
    seen.me.reset.is_some() && rule!(a_reset_is_dropped_once_there_is_quorum, has_other_quorum, without: false)
}

impl ResetObservation<'_> {
    /// Hazard: a reset stops a cluster that serves, for no gain or with no way to finish.
    /// Rule: such a cluster is replaced only from a source that is named, by a member that runs in it, and while the
    /// whole roster answers.
    /// Enough: the running member's fence starts the stop, and every member that the founding will await is there.
    pub fn check(&self) -> Result<ResetScope, ResetRefusal> {
        let serving = self.serving_cluster();
        let own_cluster = self.seen.volume.contents.data().and_then(|data| data.identity).map(|own| own.cluster_id);
        let peers_cluster = self.seen.member_lists().next().map(|list| list.cluster_id);
        // A source that is named holds even if the old cluster has quorum again, as when all its members start.
        let replaces = serving.or(own_cluster).or(peers_cluster).filter(|_| self.names_source);
        let scope = ResetScope { serving, replaces };
        let scope = self.seen.policy.pause.permit(scope).map_err(|Paused| ResetRefusal::Paused)?;

        let Some(cluster_id) = serving else { return Ok(scope) };
        if rule!(only_a_named_source_replaces_a_serving_cluster, !self.names_source, without: false) {
            return Err(ResetRefusal::NothingToRecover { cluster_id });
        }
        if self.own_list.is_none() {
            return Err(ResetRefusal::EtcdIsNotRunningHere { cluster_id });
        }
        let silent: Vec<_> = self.seen.silent_peers().into_iter().map(|peer| peer.name).collect();
        if silent.is_empty() { Ok(scope) } else { Err(ResetRefusal::WouldWaitFor { cluster_id, silent }) }
    }

    /// A cluster in which most voters run. This needs no login, and errs towards refusing.
    fn serving_cluster(&self) -> Option<u64> {
        let serves = |list: &&LocalMemberList| {
            let runs_here = self.own_list.is_some_and(|own| own.cluster_id == list.cluster_id);
            most_voters(&list.members, |voter| {
                let is_me = voter.is_at(&self.seen.me.peer_urls);
                (is_me && runs_here) || self.seen.list_from(voter, list.cluster_id).is_some()
            })
        };
        self.own_list.into_iter().chain(self.seen.member_lists()).find(serves).map(|list| list.cluster_id)
    }
}
