//! Why a step is taken, or what is awaited. Code matches on the variant, tools on its code, and people read `text`.

mod advice;
mod text;
mod upgrade;

pub use self::advice::Advice;
pub use self::text::Brief;
use super::upgrade::{OLDEST_BEFORE_3_7, UpgradeStep};
use super::{Identity, Member, SilentPeer, Version};

/// Defines the enum with each variant's code beside it, so that a rename cannot change a code.
macro_rules! reasons {
    ($($(#[$doc:meta])* $code:literal => $variant:ident $({ $($field:ident: $kind:ty),+ })?,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($(#[$doc])* $variant $({ $($field: $kind),+ })?,)+
        }

        impl Reason {
            pub const CODES: &[&str] = &[$($code),+];

            /// A promise to users: a code keeps its meaning, while the sentence may change.
            pub fn code(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $code,)+
                }
            }
        }
    };
}

reasons! {
    // The init is between two plans.
    "starting" => Starting,
    "etcd-stopping" => EtcdStopping,
    "etcd-ended" => EtcdEnded,

    // The volume or the settings decide alone.
    "data-locked" => DataLocked,
    "disk-full" => DiskFull { is_set_aside_spare: bool },
    "disk-has-space" => DiskHasSpace,
    "db-without-wal" => DbWithoutWal,
    "paused" => PausedWithoutData,
    "etcd-discovery" => EtcdDiscovery,
    "has-data" => HasData { identity: Option<Identity> },
    "etcd-failed" => EtcdFailed,
    "volume-swapped" => VolumeSwapped { owner: Box<Member>, expected: Box<Member>, peer_urls: Vec<String> },

    // etcd is of another minor version than the data, or than the cluster.
    "etcd-too-old" => EtcdTooOld { binary: Version, data: Version, copy: Option<String> },
    "etcd-too-new" => EtcdTooNew { binary: Version, data: Version },
    "upgrade-needs-step" => UpgradeNeedsStep { binary: Version, step: UpgradeStep },
    "etcd-refuses-version" => EtcdRefusesVersion { binary: Version, message: String },
    "v2-entries-in-log" => V2EntriesInLog { binary: Version },

    // This member's peer URL is not the one in its data. `entry` has the former one.
    "checking-former-address" => CheckingFormerAddress { entry: Member },
    "copy-of-member" => CopyOfMember { entry: Member, are_all_here: bool },
    "moved-awaiting-peers" => MovedAwaitingPeers { entry: Member, peers: Vec<SilentPeer> },
    "moved-cluster-awaits-reset" => MovedClusterAwaitsReset,
    "cluster-moved" => ClusterMoved,
    "peer-url-unproven" => PeerUrlUnproven { entry: Member, problem: String },

    // No member runs etcd, and this one has no data.
    "peers-silent" => PeersSilent { peers: Vec<SilentPeer> },
    "peer-holds-data" => PeerHoldsData { name: String },
    "duplicate-name" => DuplicateName { name: String },
    "not-listed" => NotListed,
    "checking-sources" => CheckingSources { name: String },
    "checking-reset-source" => CheckingResetSource { name: String },
    "resets-conflict" => ResetsConflict { first: String, second: String },
    "reset-source-unusable" => ResetSourceUnusable { name: String, why: String },
    /// `best` is the label of the freshest copy that can be read.
    "set-aside-unreadable" => SetAsideUnreadable { name: String, why: String, best: Option<String> },
    "store-unreadable" => StoreUnreadable { name: String, why: String, best: String },
    "source-unusable" => SourceUnusable { name: String, label: String, why: String },
    "earlier-cluster" => EarlierCluster { name: String, sign: String, has_copy: bool, may_hide_copy: bool },
    "startup-snapshot-unusable" => StartupSnapshotUnusable { name: String, why: String },
    "fetching-source" => FetchingSource { name: String, label: String },
    "founder-chosen" => FounderChosen { election: Election },
    "awaiting-founder" => AwaitingFounder { election: Election },
    "awaiting-endorsements" => AwaitingEndorsements { election: Election, undecided: Vec<String> },

    // A peer runs etcd, and this member has no data.
    "peers-in-different-clusters" => PeersInDifferentClusters { peers: Vec<PeerCluster> },
    "reset-awaits-members" => ResetAwaitsMembers { name: String, running: Vec<String> },
    "own-address-taken" => OwnAddressTaken { peer_urls: Vec<String> },
    "own-address-silent" => OwnAddressSilent { entry: Box<Member>, peer_urls: Vec<String>, removal: Option<Removal> },
    "own-address-unproven" => OwnAddressUnproven { peer_urls: Vec<String> },
    "retired" => Retired { name: String },
    "entry-never-started" => EntryNeverStarted { cluster_id: u64, entry: Member },
    "added-as-learner" => AddedAsLearner { cluster_id: u64, entry: Member },
    "entry-without-data" => EntryWithoutData { cluster_id: u64, entry: Member },
    "not-a-member" => NotAMember { cluster_id: u64, absent_voters: Vec<Member> },
    "cluster-does-not-fit-list" => ClusterDoesNotFitList { cluster_id: u64, voters: Vec<Member> },
    "token-differs" => TokenDiffers { cluster_id: u64 },
    "name-taken" => NameTaken { entry: Member, removal: Option<Removal> },
    "queued-behind-learner" => QueuedBehindLearner { learner: Member, removal: Option<Removal> },
    "peer-lists-old-id" => PeerListsOldId { name: String },
    "cannot-log-in" => CannotLogIn { cluster_id: u64, why: String },
    "not-admitted" => NotAdmitted { peer: PeerCluster, why: String, absent_voters: Vec<Member>, wants_recovery: bool },

    // This member has data that may no longer be its cluster's.
    "learner-failed" => LearnerFailed { entry: Member },
    /// In these, `other_cluster` is one with quorum that is not the data's own.
    "removal-unconfirmed" => RemovalUnconfirmed { cluster_id: u64, other_cluster: Option<u64> },
    "removed-awaiting-quorum" => RemovedAwaitingQuorum { identity: Identity, other_cluster: Option<u64> },
    "parked" => Parked { identity: Identity },
    "damaged-awaiting-quorum" => DamagedAwaitingQuorum { damage: String, other_cluster: Option<u64> },
    "damaged-again" => DamagedAgain { damage: String },
    "removed" => Removed { identity: Identity },
    "damaged" => Damaged { damage: String, cluster_id: u64 },
    "cluster-recovered" => ClusterRecovered { cluster_id: u64 },
    "set-aside-paused" => SetAsidePaused { cause: Box<Reason> },
    "set-aside-needs-space" => SetAsideNeedsSpace { cause: Box<Reason>, bytes_missing: u64 },

    // This member's cluster may be lost.
    "peers-look-healthy" => PeersLookHealthy,
    "no-quorum" => NoQuorum { cluster_id: u64, peers: Vec<PeerProblem>, way_out: Option<WayOut> },
    "majority-lost" => MajorityLost { wiped: Vec<String> },
    "reset-without-quorum" => ResetWithoutQuorum { name: String },
    "replaced-by-reset" => ReplacedByReset { name: String },

    // etcd runs, and something is amiss.
    "not-ready" => NotReady { cause: String },
    "list-spans-clusters" => ListSpansClusters { cluster_id: u64, peers: Vec<PeerCluster> },
    "list-names-non-members" => ListNamesNonMembers { names: Vec<String> },
    "list-lacks-members" => ListLacksMembers { names: Vec<String>, names_nobody: bool },

    // The leader's init changes the member list.
    "member-data-gone" => MemberDataGone { entry: Member },
    "learner-retired" => LearnerRetired { learner: Member },
    "learner-caught-up" => LearnerCaughtUp { learner: Member },
    "learner-silent" => LearnerSilent { learner: Member },
    "member-waits-to-join" => MemberWaitsToJoin { name: String },

    // etcd is stopped or restarted.
    "no-longer-listed" => NoLongerListed { identity: Identity },
    "ahead-of-cluster" => AheadOfCluster,
    "founding-complete" => FoundingComplete,
    "founding-timed-out" => FoundingTimedOut,
    "stalled-by-snapshot" => StalledBySnapshot,
    "ca-changed" => AuthorityChanged,
    "root-password-changed" => RootPasswordChanged,
    "root-password-set" => RootPasswordSet,
    "log-truncated" => LogTruncated,
    "data-diverged" => DataDiverged,
}

impl Reason {
    /// Whether this wait only says that no cluster has shown a quorum.
    pub fn awaits_quorum(&self) -> bool {
        matches!(
            self,
            Self::NotAdmitted { .. }
                | Self::RemovalUnconfirmed { .. }
                | Self::RemovedAwaitingQuorum { .. }
                | Self::DamagedAwaitingQuorum { .. }
        )
    }
}

/// Whom the roster has chosen to found its cluster, and from what.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Election {
    pub roster: Vec<String>,
    pub founder: String,
    pub source: Option<SourceSummary>,
    pub is_side_by_side: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceSummary {
    pub label: String,
    pub revision: u64,
}

/// A member that a person may remove, and the name of a voter to do it on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    pub id: u64,
    pub on: String,
}

/// A peer, and the cluster that its etcd belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerCluster {
    pub name: String,
    pub cluster_id: u64,
}

/// Why a peer adds nothing to this member's quorum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PeerProblem {
    InAnotherCluster(PeerCluster),
    HasNoData { name: String },
    RunsNoEtcd { name: String },
    Silent(SilentPeer),
}

/// What a person can do for a cluster that has no quorum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WayOut {
    Resume,
    StartSilentPeers,
    Recover,
}
