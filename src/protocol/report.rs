//! What a member whose etcd is not running says about itself.

use super::reset::{ResetRequest, ResetSource};
use super::side_by_side::Restorer;
use super::{History, Journal, Move, Pause, SourceStatus};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PeerReport {
    pub name: String,
    pub peer_urls: Vec<String>,
    /// Random, and new with every start.
    pub nonce: String,
    /// It has no data in use, and may found or join. Otherwise it is parked, damaged or paused.
    pub is_empty: bool,
    /// The nonce of the founder that it endorses, or the terms of a restore side by side.
    pub endorses: Option<String>,
    /// Why it thinks that a cluster existed before.
    pub earlier_cluster: Option<String>,
    /// It would recover a lost cluster.
    pub wants_recovery: bool,
    /// The freshest data that it has set aside.
    pub set_aside: SourceStatus,
    /// The freshest snapshot in its store.
    pub snapshot: SourceStatus,
    /// The snapshot of `ETCD_START_FROM_SNAPSHOT`.
    pub startup_snapshot: SourceStatus,
    /// Covers every earlier cluster that it knows of.
    pub past: History,
    pub reset: Option<ResetNotice>,
    /// Its data came from another address.
    pub moved: Option<Move>,
    pub restorer: Option<Restorer>,
}

/// What peers are told of a reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResetNotice {
    /// Members that are gone for good.
    pub without: Vec<String>,
    /// What to found from, in place of the freshest copy. `Nothing` is an empty cluster.
    pub chosen: Option<SourceStatus>,
    /// A cluster to stop even if it has quorum.
    pub replaces: Option<u64>,
    /// Its member has endorsed a founder, so all had stopped. Whatever runs now came after the reset.
    pub is_agreed: bool,
}

/// All that a member's own report is made from.
pub struct OwnState<'a> {
    pub name: String,
    pub peer_urls: Vec<String>,
    pub nonce: String,
    pub endorses: Option<String>,
    /// `ETCD_DISASTER_RECOVERY`.
    pub recovery_is_on: bool,
    pub pause: Pause,
    pub journal: &'a Journal,
    pub reset: Option<&'a ResetRequest>,
    /// Set when the volume has no WAL, and so no data in use.
    pub leftovers: Option<Leftovers>,
}

/// What a member with no data in use knows of earlier clusters.
#[derive(Clone, Debug, Default)]
pub struct Leftovers {
    pub signs: Signs,
    pub sources: Sources,
}

/// Each is a sentence for people. Only whether it is there decides anything.
#[derive(Clone, Debug, Default)]
pub struct Signs {
    pub db_without_wal: Option<String>,
    pub set_aside_data: Option<String>,
    pub declared_existing: Option<String>,
    pub store_marker: Option<String>,
}

/// What this member could found a cluster from, as far as it has looked.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub set_aside: SourceStatus,
    pub snapshot: SourceStatus,
    pub startup_snapshot: SourceStatus,
    /// The file that a `reset --from` left on the volume.
    pub reset_file: SourceStatus,
    pub past: History,
    pub restorer: Option<Restorer>,
}

impl PeerReport {
    pub fn has_copy(&self) -> bool {
        let chosen = self.reset.iter().filter_map(|reset| reset.chosen.as_ref());
        chosen.chain([&self.set_aside, &self.snapshot, &self.startup_snapshot]).any(|status| status.source().is_some())
    }

    /// Whether a reset on this member asks that cluster to stop.
    pub fn replaces(&self, cluster_id: u64) -> bool {
        self.reset.as_ref().is_some_and(|reset| reset.replaces == Some(cluster_id))
    }
}

impl OwnState<'_> {
    pub fn report(self) -> PeerReport {
        let sources = self.leftovers.as_ref().map(|leftovers| &leftovers.sources);
        let reset = self.reset.map(|request| ResetNotice {
            without: request.without.clone(),
            chosen: sources.and_then(|sources| chosen_by(request, sources)),
            replaces: request.replaces,
            is_agreed: request.agreed,
        });
        let report = PeerReport {
            name: self.name,
            peer_urls: self.peer_urls,
            nonce: self.nonce,
            wants_recovery: self.recovery_is_on || self.reset.is_some() || self.journal.wants_recovery(),
            reset,
            moved: self.journal.moved,
            ..PeerReport::default()
        };
        let Some(Leftovers { mut signs, sources }) = self.leftovers else { return report };
        // A chart sets the state `existing` on every upgrade. With a start-up snapshot, no empty cluster can come of it.
        if sources.startup_snapshot != SourceStatus::Nothing {
            signs.declared_existing = None;
        }
        PeerReport {
            // A paused member must not invite its leader to remove or add it.
            is_empty: !self.pause.is_on(),
            endorses: self.endorses,
            earlier_cluster: signs.strongest(self.journal),
            set_aside: sources.set_aside,
            snapshot: sources.snapshot,
            startup_snapshot: sources.startup_snapshot,
            past: sources.past,
            restorer: sources.restorer,
            ..report
        }
    }
}

impl Signs {
    /// Hazard: a roster of empty members starts afresh, although a cluster with data existed.
    /// Rule: any trace of one counts, but for the data of a first founding that never finished.
    /// Enough: a member that had data keeps it set aside, so only the loss of every volume leaves no trace. A founding
    /// that never finished has not opened to clients, and would otherwise need a person to finish it.
    fn strongest(self, journal: &Journal) -> Option<String> {
        let set_aside_data = rule!(
            set_aside_data_is_a_sign_of_an_earlier_cluster,
            self.set_aside_data.filter(|_| !journal.is_in_first_founding()),
            without: None
        );
        self.db_without_wal.or(set_aside_data).or(self.declared_existing).or(self.store_marker)
    }
}

/// The source that a reset names, or `None` if it leaves the choice to the roster.
fn chosen_by(request: &ResetRequest, sources: &Sources) -> Option<SourceStatus> {
    match request.source {
        ResetSource::Freshest => None,
        ResetSource::Empty => Some(SourceStatus::Nothing),
        ResetSource::Data if sources.set_aside == SourceStatus::Nothing => {
            Some(SourceStatus::Invalid("there is no data".to_owned()))
        }
        ResetSource::Data => Some(sources.set_aside.clone()),
        ResetSource::File { .. } => Some(sources.reset_file.clone()),
    }
}
