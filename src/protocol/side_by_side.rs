//! A founding from a copy, in which every member restores the same db at the same time.
//!
//! All start as voters on equal data, so nobody is sent a raft snapshot, and each etcd loads once. Wherever that cannot
//! be done, the founder restores alone and the others join it.

use super::choose::Choice;
use super::*;

/// What a member with no data in use says of its part in such a founding. One that cannot take part says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Restorer {
    /// Members with one recipe make the same data from one db. `None` until it has looked at what it holds.
    pub recipe: Option<String>,
    /// The dbs that it could restore as they are, with no temporary etcd.
    pub holds: Vec<HeldDb>,
    /// It has seen the whole roster agree, and is making its data.
    pub is_restoring: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HeldDb {
    /// Of the source that it is.
    pub label: String,
    /// Equal only for equal bytes.
    pub digest: String,
    pub bytes: u64,
}

/// A db to copy from the waiting room of the member that has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub peer_urls: Vec<String>,
    pub db: HeldDb,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JointRestore {
    /// Members endorse this text in place of a founder's nonce, and derive the cluster's token from it.
    pub terms: String,
    pub digest: String,
    /// Every voter, this member too.
    pub members: Vec<Member>,
    /// This member does what one alone must do.
    pub is_founder: bool,
}

/// Whether a member that restores under `terms` keeps its waiting room open for this peer's sake.
///
/// Hazard: a peer begins only once it has read every endorsement, which it cannot once an etcd has the port. If most miss
/// that, the one that restored has no quorum and fences, and the same may happen again and again.
/// Rule: etcd does not start while a peer that endorsed the terms has yet to begin, unless that lasts long.
/// Enough: such a peer needs one round of questions, and all that it asks are still there.
pub fn is_awaited(peer: &PeerReport, terms: &str) -> bool {
    let has_yet_to_begin = peer.endorses.as_deref() == Some(terms) && !peer.is_restoring();
    rule!(all_begin_a_joint_restore_before_any_etcd_starts, has_yet_to_begin, without: false)
}

/// How the roster goes about a founding.
pub(super) enum Way {
    FounderAlone,
    SideBySide(JointRestore),
    /// A step, or a wait, comes before the choice.
    NotYet(Plan),
}

/// `reports` is the whole roster, in the order of their names.
pub(super) fn way(seen: &Observation, reports: &[&PeerReport], choice: &Choice) -> Way {
    let restorers: Option<Vec<_>> = reports.iter().map(|report| Some((*report, report.restorer.as_ref()?))).collect();
    let (Some(source), Some(restorers)) = (choice.source, restorers) else { return Way::FounderAlone };
    if reports.len() == 1 || gives_up_on_a_member(reports) || !every_url_is_proven(seen) {
        return Way::FounderAlone;
    }
    if let Some((report, _)) = restorers.iter().find(|(_, restorer)| restorer.recipe.is_none()) {
        return Way::NotYet(Plan::wait(Reason::CheckingSources { name: report.name.clone() }));
    }
    let Some(founders) = &choice.founder.restorer else { return Way::FounderAlone };
    // Hazard: one member's tool raises the revision and another's cannot, and replicas differ from their first entry on.
    // Rule: all must have one recipe, and a db with one digest. Enough: a restore depends on nothing else but the terms.
    let is_alike = |(_, restorer): &(_, &Restorer)| restorer.recipe == founders.recipe;
    let are_alike = rule!(only_members_with_one_recipe_restore_together, restorers.iter().all(is_alike), without: true);
    let Some(db) = founders.holds.iter().find(|db| db.label == source.label).filter(|_| are_alike) else {
        return Way::FounderAlone;
    };

    let lacks_it = |restorer: &Restorer| restorer.holds.iter().all(|held| held.digest != db.digest);
    let fetching = |name: &str| Reason::FetchingSource { name: name.to_owned(), label: db.label.clone() };
    if seen.me.restorer.as_ref().is_some_and(lacks_it) {
        let fetch = Fetch { peer_urls: choice.founder.peer_urls.clone(), db: db.clone() };
        return Way::NotYet(Plan::new(choice.mode, Action::FetchSource(fetch), fetching(&seen.me.name)));
    }
    if let Some((report, _)) = restorers.iter().find(|(_, restorer)| lacks_it(restorer)) {
        return Way::NotYet(Plan::new(choice.mode, Action::Wait, fetching(&report.name)));
    }
    let voter = |report: &&PeerReport| Member {
        name: report.name.clone(),
        peer_urls: report.peer_urls.clone(),
        ..Member::default()
    };
    Way::SideBySide(JointRestore {
        terms: terms(reports, db, source, choice.succeeds.as_ref()),
        digest: db.digest.clone(),
        members: reports.iter().map(voter).collect(),
        is_founder: choice.founder.name == seen.me.name,
    })
}

/// Hazard: a member that a reset gave up on returns, and runs its old cluster beside a new one that has no quorum yet.
/// Nobody joins or fences between two clusters, so all wait for ever.
/// Rule: such a reset is left to a founder.
/// Enough: a founder is a quorum by itself, and the member that returns then sees that it was left behind.
fn gives_up_on_a_member(reports: &[&PeerReport]) -> bool {
    let mut resets = reports.iter().filter_map(|report| report.reset.as_ref());
    rule!(only_a_whole_roster_restores_together, resets.any(|reset| !reset.without.is_empty()), without: false)
}

/// Each URL enters the member list at once, so each must have led to its member, as for a leader that adds one.
fn every_url_is_proven(seen: &Observation) -> bool {
    seen.peers.iter().all(|peer| peer.answer.report().is_none_or(|own| url::share_address(&peer.urls, &own.peer_urls)))
}

/// All that the new data depends on. Members compare this text, so a release that changes it must change its recipe too.
///
/// Hazard: ids derive from the token. A member that is wiped restores again, gets its old id, and votes twice.
/// Rule: the terms hold every member's nonce.
/// Enough: a nonce lasts for one wait, which ends when etcd first runs. A member restores only under terms that it has
/// worked out itself, with its present nonce, so it never runs twice under the ids that come of them.
fn terms(reports: &[&PeerReport], db: &HeldDb, source: &Source, succeeds: Option<&History>) -> String {
    let mut words = vec![db.digest.clone(), source.history.generation.to_string(), source.history.revision.to_string()];
    if let Some(past) = succeeds {
        words.extend([past.generation.into(), past.revision].iter().chain(&past.ids).map(u64::to_string));
    }
    for report in reports {
        let nonce = rule!(a_shared_token_derives_from_every_nonce, report.nonce.as_str(), without: "");
        words.push(format!("{}={}#{nonce}", report.name, report.peer_urls.join(",")));
    }
    words.join(" ")
}

impl PeerReport {
    /// Whether a voter at this member's URL has lost its data.
    ///
    /// Hazard: one member of a joint restore is quicker than the others. It takes them for wiped, and fences the new
    /// cluster or removes them from it.
    /// Rule: a member that is restoring is not wiped.
    /// Enough: it says so from its decision until its etcd has the port, or the restore has failed.
    pub fn is_wiped(&self) -> bool {
        self.is_empty && !rule!(a_member_that_restores_is_not_wiped, self.is_restoring(), without: false)
    }

    /// The report that stands while this member takes that step.
    pub fn before_taking(mut self, action: &Action) -> Self {
        if let (Some(restorer), Action::CreateCluster(cluster)) = (&mut self.restorer, action) {
            restorer.is_restoring = cluster.side_by_side.is_some();
        }
        self
    }

    pub fn is_restoring(&self) -> bool {
        self.restorer.as_ref().is_some_and(|restorer| restorer.is_restoring)
    }
}
