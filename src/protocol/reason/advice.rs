//! What a person can do about each wait.
//!
//! People paste what a log suggests. So each command that changes members or data is an `Advice`, which the model
//! follows. No line suggests `reset --without`: only a person can know that a silent member is gone.

use std::fmt::{self, Display, Formatter};

use super::{Reason, Removal, WayOut, upgrade};

const RESUME: &str = "To go on, unset ETCD_INIT_PAUSE or run `etcd-init resume`";
const FREE_SPACE: &str = "Grow the volume, or run `etcd-init set-aside clear`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// It waits for the whole roster, takes the freshest copy, and is dropped if quorum returns.
    Reset,
    ResetEmpty,
    RemoveMember(Removal),
}

impl Display for Advice {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reset => f.write_str("run `etcd-init reset`"),
            Self::ResetEmpty => f.write_str("run `etcd-init reset --empty`"),
            Self::RemoveMember(Removal { id, on }) => write!(f, "run `etcd-init etcdctl member remove {id:x}` on {on}"),
        }
    }
}

impl Reason {
    /// Whether an ordinary start, roll or replacement passes through this wait.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::CheckingFormerAddress { .. }
                | Self::MovedAwaitingPeers { .. }
                | Self::PeerUrlUnproven { .. }
                | Self::PeersSilent { .. }
                | Self::PeerHoldsData { .. }
                | Self::CheckingSources { .. }
                | Self::CheckingResetSource { .. }
                | Self::FetchingSource { .. }
                | Self::ResetAwaitsMembers { .. }
                | Self::OwnAddressTaken { .. }
                | Self::OwnAddressSilent { .. }
                | Self::OwnAddressUnproven { .. }
                | Self::QueuedBehindLearner { .. }
                | Self::PeerListsOldId { .. }
                | Self::CannotLogIn { .. }
                | Self::NotAdmitted { .. }
                | Self::RemovalUnconfirmed { .. }
                | Self::RemovedAwaitingQuorum { .. }
                | Self::NoQuorum { .. }
                | Self::MemberWaitsToJoin { .. }
                | Self::LearnerCaughtUp { .. }
        )
    }

    /// The command that `way_out` or `last_resort` suggests.
    pub fn advice(&self) -> Option<Advice> {
        match self {
            Self::MovedClusterAwaitsReset
            | Self::CopyOfMember { are_all_here: true, .. }
            | Self::PeersSilent { .. }
            | Self::EarlierCluster { has_copy: true, .. }
            | Self::NotAdmitted { wants_recovery: false, .. }
            | Self::RemovalUnconfirmed { other_cluster: None, .. }
            | Self::RemovedAwaitingQuorum { other_cluster: None, .. }
            | Self::DamagedAwaitingQuorum { other_cluster: None, .. }
            | Self::NoQuorum { way_out: Some(WayOut::Recover | WayOut::StartSilentPeers), .. } => Some(Advice::Reset),
            Self::EarlierCluster { may_hide_copy: false, .. } => Some(Advice::ResetEmpty),
            Self::NameTaken { removal, .. }
            | Self::OwnAddressSilent { removal, .. }
            | Self::QueuedBehindLearner { removal, .. } => removal.clone().map(Advice::RemoveMember),
            _ => None,
        }
    }

    /// A sentence for a wait that has lasted minutes. Any sooner, its command would likely be a mistake.
    pub fn last_resort(&self) -> Option<String> {
        let advice = self.advice()?;
        Some(match self {
            Self::PeersSilent { .. } | Self::NoQuorum { way_out: Some(WayOut::StartSilentPeers), .. } => {
                format!("If a member is gone for good, {advice}, which shows how to go on without it")
            }
            Self::EarlierCluster { has_copy: false, .. } => format!("To start afresh, with no keys, {advice}"),
            Self::OwnAddressSilent { .. } => format!("If it is no duplicate, {advice}"),
            Self::QueuedBehindLearner { .. } => format!("If that learner is gone for good, {advice}"),
            _ => return None,
        })
    }

    pub(super) fn way_out(&self) -> Option<String> {
        let advised = |before: &str| self.advice().map(|advice| format!("{before} {advice}"));
        let recover = || advised("To recover from the freshest copy, set ETCD_DISASTER_RECOVERY=yes or");
        let or_recover = |usual: &str| advised(&format!("{usual}. To recover from what is left,"));
        let text = match self {
            Self::DataLocked => "Stop that process, or give each member its own volume",
            Self::DiskFull { is_set_aside_spare: true } | Self::SetAsideNeedsSpace { .. } => FREE_SPACE,
            Self::DiskFull { .. } => "Grow the volume",
            Self::PausedWithoutData | Self::SetAsidePaused { .. } => RESUME,
            Self::VolumeSwapped { .. } => "Swap the volumes back, or set ETCD_INIT_PAUSE=yes to start as it is",

            Self::EtcdTooOld { data, copy, .. } => return Some(upgrade::ways_back(*data, copy.as_deref())),
            Self::EtcdTooNew { data, .. } => return Some(upgrade::step_between(*data)),
            Self::UpgradeNeedsStep { step, .. } => return Some(step.instruction()),
            Self::EtcdRefusesVersion { .. } => {
                "Run the version of etcd that this member or its peers ran before, and see the manual's \"Upgrades\""
            }

            Self::CopyOfMember { are_all_here: true, .. } => {
                return advised("To make the copies a cluster of their own,");
            }
            Self::CopyOfMember { .. } => "The manual's \"Moves and copies\" has the ways on",
            Self::MovedAwaitingPeers { .. } => "Start the other members, or put the former peer URL back",
            Self::MovedClusterAwaitsReset => {
                return advised("Put the former URLs back or, to go on at the new ones with every write,");
            }
            Self::PeerUrlUnproven { .. } | Self::OwnAddressUnproven { .. } | Self::OwnAddressSilent { .. } => {
                "Correct ETCD_INITIAL_ADVERTISE_PEER_URLS, or wait for DNS"
            }

            Self::PeersSilent { .. } => {
                "Members must start in parallel (podManagementPolicy: Parallel; no depends_on chain), with DNS for \
                 unready pods (publishNotReadyAddresses)"
            }
            Self::PeerHoldsData { .. } => "Its log says why, and what to run",
            Self::DuplicateName { .. } => "Give each its own ETCD_NAME",
            Self::NotListed => "Add this member to ETCD_INITIAL_CLUSTER",
            Self::ResetsConflict { .. } => "Run `etcd-init reset --cancel` on one",
            Self::ResetSourceUnusable { .. } => "Repeat the reset there, with another source",
            Self::SetAsideUnreadable { .. } | Self::StoreUnreadable { .. } => {
                "If this lasts, mend it, or see the manual's \"Reset\" for how to go on without it"
            }
            Self::SourceUnusable { .. } => {
                "Run an etcd that is as new as that copy, if that is the cause. The manual's \"Reset\" says how to name a copy"
            }
            Self::EarlierCluster { has_copy: true, .. } => return advised("To recover from the freshest copy,"),
            Self::EarlierCluster { .. } => {
                "To restore, provide a snapshot and set ETCD_DISASTER_RECOVERY=yes. The manual's \"Reset\" has the \
                 other ways on"
            }
            Self::StartupSnapshotUnusable { .. } => "Provide the file, or unset ETCD_START_FROM_SNAPSHOT",

            Self::PeersInDifferentClusters { .. } => "Stop the one that is out of place, or correct the member list",
            Self::ResetAwaitsMembers { name, .. } => {
                return Some(format!("To call it off, run `etcd-init reset --cancel` on {name}"));
            }
            Self::OwnAddressTaken { .. } => "Stop the duplicate, or wait for DNS to catch up",
            Self::Retired { .. } => "To admit it, run `etcd-init preupgrade` with a list that names it",
            Self::ClusterDoesNotFitList { .. } => {
                "If it is a stranger, take its host out of every ETCD_INITIAL_CLUSTER. To join it, list its members there"
            }
            Self::TokenDiffers { .. } => {
                "If it is a stranger, take its host out of every ETCD_INITIAL_CLUSTER. To join it, use its token"
            }
            Self::NameTaken { removal: None, .. } => "Give this member its own ETCD_NAME",
            Self::NameTaken { .. } => {
                return advised(
                    "That one does not answer. Give this member its own ETCD_NAME or, if it replaces that one,",
                );
            }
            Self::CannotLogIn { .. } => "If the password is lost, run `etcd-init reset-password` on a member that runs",
            Self::PeerListsOldId { .. } => "Let it catch up, or stop it",
            Self::NotAdmitted { .. } => {
                let next =
                    recover().unwrap_or("If most have lost their data, a recovery follows once all answer".into());
                return Some(format!(
                    "A member with no data creates no cluster while a peer runs one. Start the other voters. {next}"
                ));
            }

            // `reset` refuses while another cluster has quorum, so it is not advised then.
            Self::RemovalUnconfirmed { other_cluster: Some(id), .. }
            | Self::RemovedAwaitingQuorum { other_cluster: Some(id), .. }
            | Self::DamagedAwaitingQuorum { other_cluster: Some(id), .. } => {
                return Some(format!(
                    "Its peers run another cluster, {id:x}; to join that one, move this member's data away"
                ));
            }
            Self::RemovalUnconfirmed { .. } => {
                return or_recover("Start the other members, or restart this one to try again");
            }
            Self::RemovedAwaitingQuorum { .. } => return or_recover("Start the other members"),
            Self::DamagedAwaitingQuorum { .. } => {
                return or_recover("Start the other members, or repair it and restart");
            }
            Self::Parked { .. } => "Restart it to rejoin with its data set aside",
            Self::DamagedAgain { .. } => "Replace the volume",

            Self::NoQuorum { way_out, .. } => match way_out.as_ref()? {
                WayOut::Resume => return Some(format!("Also, automatic changes are paused. {RESUME}")),
                WayOut::StartSilentPeers => "Start those that do not answer",
                WayOut::Recover => return recover(),
            },

            Self::ListSpansClusters { .. } => {
                "To make them one, choose whose data stays, stop the others, move their data directories away and start \
                 them again. If they are meant to be apart, correct ETCD_INITIAL_CLUSTER"
            }
            Self::ListNamesNonMembers { .. } => "Start them, or take them out of the list",
            Self::ListLacksMembers { .. } => "Add them",
            _ => return None,
        };
        Some(text.to_owned())
    }
}
