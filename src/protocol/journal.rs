//! What the init remembers between starts, and every way in which that changes.
//!
//! A `before_` transition is on disk before its step is taken, so a start that follows a cut knows of the step.

use super::founding::{self, FoundingPhase};
use super::{Endorsement, Member, Move, NewCluster};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Journal {
    /// The other members that agreed to found this cluster, until the founding is over.
    pub founding: Vec<String>,
    pub is_founder: bool,
    /// Data was set aside, and this member has not been a voter since.
    pub rejoining: bool,
    /// No data has been made since `rejoining` was set, so any on the volume is the old.
    pub awaits_new_data: bool,
    /// The newest data came of a join, and this member has not been a voter since.
    pub joining: bool,
    /// This member fenced itself or agreed to a recovery, and has not been a voter since.
    pub recovering: bool,
    /// `force-new-cluster` has acted, or was set before there was data. It must not act while it stays set.
    pub forced: bool,
    /// This member has waited at another address than its data names, and has not been a voter since.
    pub moved: Option<Move>,
    /// The peer URLs that the member list has for this member, where its db has others.
    pub confirmed_peer_urls: Vec<String>,
}

impl Journal {
    pub fn before_creating(self, cluster: &NewCluster, force_is_set: bool) -> Self {
        let is_recovery = cluster.source.is_some() && cluster.succeeds.is_some();
        Self {
            founding: cluster.joiners.clone(),
            is_founder: !cluster.joiners.is_empty() && cluster.side_by_side.is_none(),
            awaits_new_data: false,
            joining: false,
            recovering: self.recovering || is_recovery,
            forced: force_is_set,
            ..self
        }
    }

    /// A member that has endorsed a founder joins as part of the founding.
    ///
    /// Hazard: an endorsement does not outlive a restart. A joiner that has lost it would be ready as soon as it votes,
    /// and clients would write to a cluster that lacks most of its disks.
    /// Rule: a member that joins a list with a hidden founder is part of that founding too.
    /// Enough: the founder's entry has the mark from before it adds anybody until it has opened to clients.
    pub fn before_joining(self, members: &[Member], endorsement: Option<&Endorsement>, force_is_set: bool) -> Self {
        let founder =
            rule!(a_joiner_knows_a_founding_by_its_hidden_founder, founding::hidden_founder(members), without: None);
        let founding = match endorsement {
            Some(endorsement) => endorsement.others.clone(),
            None => founder.iter().map(|founder| founder.name.clone()).collect(),
        };
        Self {
            founding,
            is_founder: false,
            awaits_new_data: false,
            joining: true,
            recovering: self.recovering || endorsement.is_some_and(|endorsement| endorsement.is_recovery),
            forced: force_is_set,
            ..self
        }
    }

    pub fn before_setting_aside(self) -> Self {
        Self { rejoining: true, awaits_new_data: !self.data_is_a_replacement(), ..self }
    }

    /// Hazard: the member that asked for a recovery is lost halfway. Those that fenced for it would wait for a person,
    /// with their cluster stopped.
    /// Rule: a fence is remembered as a wish to recover. A first founding is spared, as it may start from nothing again.
    /// Enough: one member's wish holds for the roster, and lasts until that member votes again.
    pub fn before_fencing(self) -> Self {
        let is_recovery = rule!(a_fence_is_remembered, self.founding.is_empty(), without: false);
        Self { recovering: self.recovering || is_recovery, ..self }.before_setting_aside()
    }

    pub fn after_founding(self) -> Self {
        Self { founding: Vec::new(), is_founder: false, ..self }
    }

    pub fn after_becoming_voter(self) -> Self {
        Self { rejoining: false, awaits_new_data: false, joining: false, recovering: false, moved: None, ..self }
    }

    pub fn after_finding(self, moved: Move) -> Self {
        Self { moved: Some(moved), ..self }
    }

    /// The member list has `peer_urls` for this member, and its db has `stored`.
    pub fn after_confirming(self, peer_urls: &[String], stored: &Member) -> Self {
        let confirmed_peer_urls = if stored.is_at(peer_urls) { Vec::new() } else { peer_urls.to_vec() };
        Self { confirmed_peer_urls, ..self }
    }

    /// etcd has served, so a `force-new-cluster` that is set has acted. One that was unset may act again later.
    pub fn after_serving(self, force_is_set: bool) -> Self {
        Self { forced: force_is_set, ..self }
    }

    /// Whether the data on the volume took the place of set-aside data, and has yet to vote.
    ///
    /// Hazard: a cut falls between the journal and the rename. The old data is still there, its damage is taken for a
    /// second one, and the member waits for a person beside a healthy cluster.
    /// Rule: data counts as a replacement only once a join or a founding has begun.
    /// Enough: both begin on a volume with no data in use.
    pub fn data_is_a_replacement(&self) -> bool {
        self.rejoining && !rule!(old_data_is_not_taken_for_its_replacement, self.awaits_new_data, without: false)
    }

    pub fn founding_phase(&self) -> FoundingPhase {
        if self.founding.is_empty() {
            FoundingPhase::Over
        } else if self.is_founder {
            FoundingPhase::Founder { joiners: self.founding.clone() }
        } else {
            FoundingPhase::Joiner { others: self.founding.clone() }
        }
    }

    /// Whether this member would recover a lost cluster, even with `ETCD_DISASTER_RECOVERY` off.
    ///
    /// Hazard: a new cluster is short of voters until all have joined, so one wipe can cost its quorum, which would not
    /// happen to a cluster of the size that the user asked for.
    /// Rule: a founding that is not over wants a recovery, as does one that is under way.
    /// Enough: the founder's journal says so from before its first WAL until every joiner votes.
    pub(super) fn wants_recovery(&self) -> bool {
        self.recovering || rule!(an_unfinished_founding_is_recovered, !self.founding.is_empty(), without: false)
    }

    pub(super) fn is_in_first_founding(&self) -> bool {
        !self.founding.is_empty() && !self.recovering
    }
}
