//! A member with data whose etcd is of another minor version than before.
//!
//! etcd's guides ask a person for certain steps before each upgrade. The init takes the step where it can, and otherwise
//! waits and names it. etcd itself would end at each start, or run on a member list that is wrong.

use super::fence::give_up;
use super::*;

/// etcd's guide asks for this on every member before 3.7.
pub const OLDEST_BEFORE_3_7: Version = Version::new(6, 11);

/// All that is known of how the binary stands to the data. The default knows nothing, and holds nothing back.
#[derive(Clone, Debug, Default)]
pub struct Versions {
    pub binary: Option<Version>,
    pub data: DataVersion,
    /// `next-cluster-version-compatible`, with which etcd reads the next minor version's data.
    pub may_step_back: bool,
    pub last_run: Option<LastRun>,
    /// The data came of a join that is not over, so its version is the cluster's, and says nothing of earlier binaries.
    pub is_joining: bool,
    /// Read only while `reads_log` says so.
    pub log: LogLegacy,
    /// How many learners the db has beyond what this etcd starts with.
    pub excess_learners: usize,
    /// The etcd of each other member, or `None` where none answers. Asked only while `asks_peers` says so.
    pub peers: Vec<Option<Version>>,
    /// Where the copy from before an upgrade is, if this binary can read it.
    pub copy: Option<String>,
    /// What etcd said as it ended, if it blamed a version.
    pub refusal: Option<String>,
}

/// The binary that was last started on a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastRun {
    pub version: Version,
    /// Its client port has opened, so it has applied its whole log.
    pub has_served: bool,
}

/// What etcd 3.5 and earlier have left in a member's raft log and raft snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogLegacy {
    /// The index of the last request of the v2 API that etcd 3.7 would replay. Up to 3.5, each start makes one.
    pub last_v2_entry: Option<u64>,
    /// The index of the last entry that the db holds, if the log is whole and has that entry too.
    pub applied_index: Option<u64>,
    /// Clients have used the v2 API, and etcd 3.6 would meet their keys or requests.
    pub has_v2_data: bool,
    /// The db has members that raft has not, or has them at peer URLs that they have left.
    pub stale_members: Vec<u64>,
    /// The db has these both as members and as removed. Only from 3.6 on does etcd believe the second.
    pub marked_as_removed: Vec<Member>,
}

/// Why a binary is not started on the data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpgradeStep {
    /// Up to 3.5.19 a promotion is not stored in the db, which from 3.6 on is what counts.
    StorePromotions,
    DropStaleMembers(Vec<u64>),
    ReplaceMembers(Vec<Member>),
    RemoveV2Data,
    /// The oldest 3.6 that was seen, here or on a peer.
    UpdatePatch(Version),
}

impl Versions {
    /// Whether this is the first start of a binary that may mind what earlier ones have left.
    pub fn reads_log(&self) -> bool {
        let has_served = self.last_run.is_some_and(|run| run.has_served) && self.has_run_here();
        self.binary.is_some_and(|binary| binary.minor >= 6) && (!has_served || self.refusal.is_some())
    }

    /// Only the first start of a new minor version ever asks.
    pub fn asks_peers(&self) -> bool {
        let is_first_3_7 = self.binary.is_some_and(|binary| binary.minor == 7) && !self.has_run_here();
        is_first_3_7 || (self.skipped_version().is_some() && self.step_between_has_served())
    }

    /// Whether the minor version is the same as at the last start.
    pub fn has_run_here(&self) -> bool {
        self.last_run.zip(self.binary).is_some_and(|(run, binary)| run.version.minor == binary.minor)
    }

    /// The data's version, if that is more than one behind. Restored data has its source's until a leader raises it.
    pub fn skipped_version(&self) -> Option<Version> {
        let binary = self.binary.filter(|_| !self.has_run_here() && !self.is_joining)?;
        self.data.cluster.filter(|data| binary.minor > data.minor.saturating_add(1))
    }

    fn step_between_has_served(&self) -> bool {
        let is_between = |run: LastRun, data: Version, binary: Version| {
            run.has_served && run.version.minor == data.minor + 1 && binary.minor == data.minor + 2
        };
        self.last_run.zip(self.data.cluster).zip(self.binary).is_some_and(|((run, data), to)| is_between(run, data, to))
    }

    /// etcd raises the cluster's version some seconds after the last member's upgrade, and only while all answer. A
    /// second roll can begin before that, and its first member would then wait for what it holds up itself.
    ///
    /// Hazard: only this member has been through the version between, and would run beside one that is two behind.
    /// Rule: every other member must answer that it runs the version between, or a later one.
    /// Enough: the leader then raises the cluster's version, as it would have done.
    fn only_the_data_lags(&self, data: Version) -> bool {
        let have_all_passed = self.peers.iter().all(|peer| peer.is_some_and(|peer| peer.minor > data.minor));
        self.step_between_has_served() && rule!(no_member_is_two_versions_behind, have_all_passed, without: true)
    }

    /// The data's version, if the binary is too old for it.
    pub fn newer_data(&self) -> Option<Version> {
        let binary = self.binary?;
        // etcd 3.4 runs on a db of 3.5 that it has restored itself.
        let is_own_restore = self.has_run_here() || self.is_joining;
        let data = self.data.as_read_by(binary).filter(|data| data.minor >= 6 || !is_own_restore)?;
        (binary.minor.saturating_add(self.may_step_back.into()) < data.minor).then_some(data)
    }

    fn misfit(&self, binary: Version) -> Option<Reason> {
        if let Some(data) = self.newer_data() {
            return Some(Reason::EtcdTooOld { binary, data, copy: self.copy.clone() });
        }
        let data = self.skipped_version().filter(|data| !self.only_the_data_lags(*data))?;
        Some(Reason::EtcdTooNew { binary, data })
    }

    fn missing_step(&self, binary: Version) -> Option<UpgradeStep> {
        if binary.minor < 6 {
            return None;
        }
        if self.data.cluster.is_some_and(|data| data.minor < 6) && !self.has_run_here() {
            if self.excess_learners > 0 {
                return Some(UpgradeStep::StorePromotions);
            }
            // Hazard: from 3.6 on the db's members are the cluster's, and 3.7 counts them for a quorum.
            // Rule: that etcd does not start while the db has a member that raft has not, or has elsewhere.
            // Enough: from then on etcd changes the two together.
            if rule!(no_upgrade_revives_a_stale_member, !self.log.stale_members.is_empty(), without: false) {
                return Some(UpgradeStep::DropStaleMembers(self.log.stale_members.clone()));
            }
            // Hazard: this etcd tells members that they were removed, and they stop, though raft still counts on them.
            // Rule: it does not start while its db has marked a member so.
            // Enough: no version from 3.6 on makes such a mark.
            if rule!(no_upgrade_turns_a_member_out, !self.log.marked_as_removed.is_empty(), without: false) {
                return Some(UpgradeStep::ReplaceMembers(self.log.marked_as_removed.clone()));
            }
        }
        if binary.minor == 6 {
            return self.log.has_v2_data.then_some(UpgradeStep::RemoveV2Data);
        }
        let earlier = self.peers.iter().flatten().copied().chain(self.last_run.map(|run| run.version));
        let too_early = earlier.filter(|version| version.minor == 6 && *version < OLDEST_BEFORE_3_7).min();
        too_early.filter(|_| !self.has_run_here()).map(UpgradeStep::UpdatePatch)
    }

    /// etcd 3.7 replays its log from the last snapshot mark, and panics on a v2 request even if the db has applied it.
    ///
    /// Hazard: a mark makes etcd skip the entries up to it, and an acknowledged write among them is lost.
    /// Rule: the mark goes at the last entry that the db holds, and so only if that is past every v2 request.
    /// Enough: etcd stores that index in the same transaction as the entry's effect, and marks the same place itself
    /// every `snapshot-count` entries. The entries stay in the WAL, and older versions ignore a mark with no file.
    ///
    /// Hazard: the db lacks such a request, as when a joiner was sent the log from its first entry on. No mark can help.
    /// Rule: those are first rewritten as requests of the v3 API, at the same terms and indexes.
    /// Enough: etcd 3.6 makes the very same translation as it applies them, so every member comes to the same state.
    fn step_past_v2_entries(&self, binary: Version) -> Option<Action> {
        let v2_entry = self.log.last_v2_entry.filter(|_| binary.minor >= 7)?;
        let applied = self.log.applied_index?;
        let mark = rule!(a_mark_covers_only_what_the_db_holds, applied, without: applied.max(v2_entry));
        if mark >= v2_entry {
            return Some(Action::MarkSnapshot(mark));
        }
        rule!(a_v2_request_that_the_db_lacks_is_translated, Some(Action::TranslateLog), without: None)
    }
}

/// The plan for a member whose etcd must not start yet. `None` if it may.
pub(super) fn hold_back(seen: &Observation, data: &Data) -> Option<Plan> {
    let versions = &seen.volume.versions;
    let binary = versions.binary?;
    // A pause leaves the steps to the person, as under plain etcd.
    let pause = seen.policy.pause;
    let step = versions.missing_step(binary).and_then(|step| pause.permit(step).ok());
    let awaited = versions.misfit(binary).or(step.map(|step| Reason::UpgradeNeedsStep { binary, step }));
    if awaited.is_none()
        && let Some(action) = versions.step_past_v2_entries(binary).and_then(|action| pause.permit(action).ok())
    {
        return Some(Plan::new(Mode::JoinBySelf, action, Reason::V2EntriesInLog { binary }));
    }
    let awaited = awaited.or_else(|| refusal(versions))?;
    // The db's member list may be what is wrong, so it is no evidence of a lost majority. A reset still acts.
    Some(give_up(seen, data, Some(&[])).unwrap_or(Plan::wait(awaited)))
}

/// For what only etcd has noticed.
pub(super) fn refusal(versions: &Versions) -> Option<Reason> {
    Some(Reason::EtcdRefusesVersion { binary: versions.binary?, message: versions.refusal.clone()? })
}
