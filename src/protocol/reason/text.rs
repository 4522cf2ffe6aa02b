//! The sentence for each reason. It is for people: nothing may branch on it.

use std::fmt::{self, Display, Formatter};

use super::{Election, Identity, Member, PeerCluster, PeerProblem, Reason, SourceSummary};

const PAUSED: &str = "automatic changes are paused";

/// A reason without its way out.
pub struct Brief<'a>(pub &'a Reason);

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.describe(f)?;
        self.way_out().map_or(Ok(()), |way_out| write!(f, ". {way_out}"))
    }
}

impl Display for Brief<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.describe(f)
    }
}

impl Reason {
    fn describe(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("it is starting"),
            Self::EtcdStopping => f.write_str("etcd is stopping"),
            Self::EtcdEnded => f.write_str("etcd has ended"),

            Self::DataLocked => f.write_str("another process holds the lock on this member's data"),
            Self::DiskFull { .. } => f.write_str("etcd ran out of disk"),
            Self::DiskHasSpace => f.write_str("the volume has room again"),
            Self::DbWithoutWal => {
                f.write_str("the volume has a db with no WAL, which must not become part of a cluster")
            }
            Self::PausedWithoutData => write!(f, "this member has no data, and {PAUSED}"),
            Self::EtcdDiscovery => f.write_str("no data, and etcd's own discovery is set up"),
            Self::HasData { identity: None } => f.write_str("the volume has a WAL"),
            Self::HasData { identity: Some(Identity { cluster_id, member_id }) } => {
                write!(f, "the volume has the WAL of member {member_id:x} of cluster {cluster_id:x}")
            }
            Self::EtcdFailed => f.write_str("etcd ended for a cause that the init cannot mend"),
            Self::VolumeSwapped { owner, expected, peer_urls } => write!(
                f,
                "this volume belongs to {owner} at {}, but this member's peer URL {} belongs to {expected}",
                owner.peer_urls.join(","),
                peer_urls.join(",")
            ),

            Self::EtcdTooOld { binary, data, .. } | Self::EtcdTooNew { binary, data } => {
                write!(f, "the data is of etcd {}, and the binary is {binary}", data.minor_version())
            }
            Self::UpgradeNeedsStep { binary, step } => write!(f, "etcd {binary} cannot start yet, as {step}"),
            Self::EtcdRefusesVersion { binary, message } => write!(f, "etcd {binary} ended, saying {message:?}"),
            Self::V2EntriesInLog { binary } => {
                write!(f, "the WAL has entries of etcd 3.5 or earlier, which {binary} cannot read")
            }

            Self::CheckingFormerAddress { entry } => {
                write!(f, "this volume was last {}, so that address is asked first", located(entry))
            }
            Self::CopyOfMember { entry, .. } => write!(
                f,
                "this volume is a copy of {}, whose cluster was seen to run without it. etcd is not started, so that \
                 the original stays untouched",
                located(entry)
            ),
            Self::MovedAwaitingPeers { entry, peers } => write!(
                f,
                "this volume was last {}, and its cluster is not heard from the new address{}",
                located(entry),
                join(peers.iter().map(|peer| format!("; no answer from {} ({})", peer.name, peer.why)), "")
            ),
            Self::MovedClusterAwaitsReset | Self::ClusterMoved => {
                f.write_str("every member has its data, and a new peer URL")
            }
            Self::PeerUrlUnproven { entry, problem } => write!(
                f,
                "this member's new peer URL does not lead to it ({problem}), so the member list keeps {}",
                entry.peer_urls.join(",")
            ),

            Self::PeersSilent { peers } => write!(
                f,
                "no answer from {}, which may hold data",
                join(peers.iter().map(|peer| format!("{} ({})", peer.name, peer.why)), ", ")
            ),
            Self::PeerHoldsData { name } => write!(f, "{name} holds data or is paused, and runs no etcd"),
            Self::DuplicateName { name } => write!(f, "two members are named {name}"),
            Self::NotListed => f.write_str("no cluster runs, and only listed members create one"),
            Self::CheckingSources { name } => write!(f, "{name} is looking for data and backups to restore"),
            Self::CheckingResetSource { name } => write!(f, "{name} is checking the data that its reset names"),
            Self::ResetsConflict { first, second } => {
                write!(f, "the resets on {first} and {second} name different sources")
            }
            Self::ResetSourceUnusable { name, why }
            | Self::StartupSnapshotUnusable { name, why }
            | Self::SetAsideUnreadable { name, why, best: None } => write!(f, "on {name}, {why}"),
            Self::SetAsideUnreadable { name, why, best: Some(best) } | Self::StoreUnreadable { name, why, best } => {
                write!(f, "on {name}, {why}, and may hide a fresher copy than {best}")
            }
            Self::SourceUnusable { name, label, why } => write!(f, "{name} cannot restore {label}, as {why}"),
            Self::EarlierCluster { name, sign, .. } => {
                write!(f, "no member has data in use, but a cluster may have existed before: on {name}, {sign}")
            }
            Self::FetchingSource { name, label } => write!(f, "{name} is fetching {label}, which all will restore"),
            Self::FounderChosen { election } => election.fmt(f),
            Self::AwaitingFounder { election } => write!(f, "{election}; this member joins it next"),
            Self::AwaitingEndorsements { election, undecided } => {
                write!(f, "{election} once {} agree; if this lasts, see their logs", undecided.join(", "))
            }

            Self::PeersInDifferentClusters { peers } => {
                write!(f, "the peers belong to different clusters: {}", join(peers, ", "))
            }
            Self::ResetAwaitsMembers { name, running } => {
                write!(f, "the reset on {name} awaits {}, whose init must stop etcd", running.join(" and "))
            }
            Self::OwnAddressTaken { peer_urls } => {
                write!(f, "something else answers on this member's peer URL {}", peer_urls.join(","))
            }
            Self::OwnAddressSilent { entry, peer_urls, .. } => write!(
                f,
                "{entry} must be replaced, but this member does not reach itself on {}, so it may be a duplicate",
                peer_urls.join(",")
            ),
            Self::OwnAddressUnproven { peer_urls } => {
                write!(f, "this member does not reach itself on {}, so it does not ask to join", peer_urls.join(","))
            }
            Self::Retired { name } => write!(f, "{name} was retired by `preupgrade` and stays out"),
            Self::EntryNeverStarted { cluster_id, entry } => {
                write!(f, "every other voter of cluster {cluster_id:x} lists {entry} as never started")
            }
            Self::AddedAsLearner { cluster_id, entry } => {
                write!(f, "cluster {cluster_id:x} has quorum, and lists {entry} as a learner that has not started")
            }
            Self::EntryWithoutData { cluster_id, entry } => {
                write!(f, "cluster {cluster_id:x} has quorum, and still lists {entry}, whose data is gone")
            }
            Self::NotAMember { cluster_id, absent_voters } => {
                write!(f, "cluster {cluster_id:x} has quorum, and does not list this member{}", awaiting(absent_voters))
            }
            Self::ClusterDoesNotFitList { cluster_id, voters } => write!(
                f,
                "a peer runs cluster {cluster_id:x}, which has little in common with this member's list: its voters \
                 are {}",
                join(voters.iter().map(located), ", ")
            ),
            Self::TokenDiffers { cluster_id } => {
                write!(
                    f,
                    "a peer runs cluster {cluster_id:x}, which was founded with another ETCD_INITIAL_CLUSTER_TOKEN"
                )
            }
            Self::NameTaken { entry, .. } => write!(f, "the cluster already has {}", located(entry)),
            Self::QueuedBehindLearner { learner, .. } => {
                write!(f, "queued behind the learner {learner}, as etcd admits one at a time")
            }
            Self::PeerListsOldId { name } => write!(f, "{name} still lists this member's old id"),
            Self::CannotLogIn { cluster_id, why } => {
                write!(f, "cluster {cluster_id:x} has quorum, but this member cannot log in: {why}")
            }
            Self::NotAdmitted { peer: PeerCluster { name, cluster_id }, why, absent_voters, .. } => write!(
                f,
                "{name} runs cluster {cluster_id:x}, which has not admitted this member or shown it a quorum ({why}){}",
                awaiting(absent_voters)
            ),

            Self::LearnerFailed { entry } => {
                write!(f, "etcd failed while {entry} was still a learner, so the join starts over")
            }
            Self::RemovalUnconfirmed { cluster_id, .. } => write!(
                f,
                "etcd stopped as a removed member does, and no member of cluster {cluster_id:x} confirms that yet"
            ),
            Self::RemovedAwaitingQuorum { identity, .. } => {
                write!(f, "{}, and keeps its data until that cluster has quorum", was_removed(identity))
            }
            Self::Parked { identity } => write!(f, "{} while it ran, so it is parked", was_removed(identity)),
            Self::DamagedAwaitingQuorum { damage, .. } => {
                write!(f, "this member's data is damaged: {damage}. No cluster with quorum can replace it")
            }
            Self::DamagedAgain { damage } => write!(
                f,
                "this member's data is damaged: {damage}. It was replaced once already, so the disk may be at fault"
            ),
            Self::Removed { identity } => write!(f, "{}, which runs on without it", was_removed(identity)),
            Self::Damaged { damage, cluster_id } => {
                write!(f, "this member's data is damaged: {damage}. Cluster {cluster_id:x} runs on without it")
            }
            Self::ClusterRecovered { cluster_id } => {
                write!(f, "cluster {cluster_id:x} was recovered from this member's, and has quorum")
            }
            Self::SetAsidePaused { cause } => write!(f, "{cause}, and {PAUSED}"),
            Self::SetAsideNeedsSpace { cause, bytes_missing } => write!(
                f,
                "{cause}, and the volume is too full for a second copy of the data: {} MiB more are needed",
                bytes_missing.div_ceil(1 << 20)
            ),

            Self::PeersLookHealthy => f.write_str("the peers show nothing wrong"),
            Self::NoQuorum { cluster_id, peers, .. } => {
                write!(f, "etcd has no quorum in cluster {cluster_id:x}: {}", join(peers, "; "))
            }
            Self::MajorityLost { wiped } => {
                write!(f, "every member answers, and with no data on {}, no quorum is left", wiped.join(", "))
            }
            Self::ResetWithoutQuorum { name } => {
                write!(f, "there is no quorum, and `etcd-init reset` was run on {name}")
            }
            Self::ReplacedByReset { name } => write!(f, "`etcd-init reset` on {name} replaces this cluster"),

            Self::NotReady { cause } => write!(f, "etcd runs, and this member is not ready: {cause}"),
            Self::ListSpansClusters { cluster_id, peers } => write!(
                f,
                "ETCD_INITIAL_CLUSTER names separate clusters, each with its own data: this member is in \
                 {cluster_id:x}, but {}",
                join(peers, ", ")
            ),
            Self::ListNamesNonMembers { names } => write!(
                f,
                "ETCD_INITIAL_CLUSTER names {}, which the cluster does not have. A recovery would wait for them",
                names.join(", ")
            ),
            Self::ListLacksMembers { names, names_nobody } => write!(
                f,
                "ETCD_INITIAL_CLUSTER does not list {}. If this volume is lost, the member could {}",
                names.join(", "),
                if *names_nobody { "found a second cluster" } else { "fail to find its cluster" }
            ),

            Self::MemberDataGone { entry } => write!(f, "removing {entry}: it answers that its data is gone"),
            Self::LearnerRetired { learner } => write!(f, "evicting the learner {learner}: it was retired"),
            Self::LearnerCaughtUp { learner } => write!(f, "promoting the learner {learner}: it has caught up"),
            Self::LearnerSilent { learner } => write!(f, "evicting the learner {learner}: it does not answer"),
            Self::MemberWaitsToJoin { name } => write!(f, "adding {name} as a learner: it waits with no data"),

            Self::NoLongerListed { identity } => write!(f, "{}, and etcd has not noticed", was_removed(identity)),
            Self::AheadOfCluster => f.write_str("it has applied writes that its cluster lacks"),
            Self::FoundingComplete => f.write_str("every member has joined, so it opens to clients"),
            Self::FoundingTimedOut => f.write_str("a member has not joined, so it opens to clients without it"),
            Self::StalledBySnapshot => {
                f.write_str("it took a snapshot from the leader, and would keep its client port closed for 7 s")
            }
            Self::AuthorityChanged => {
                f.write_str("a trusted CA file has changed, and etcd reads those only at a start")
            }
            Self::RootPasswordChanged => {
                f.write_str("root's password is to be set, with no public client port meanwhile")
            }
            Self::RootPasswordSet => f.write_str("it opens to clients again"),
            Self::LogTruncated => f.write_str("it has dropped a part of its log"),
            Self::DataDiverged => f.write_str("its data differs from most voters'"),
        }
    }
}

impl Display for Election {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "no data is in use on {}, so ", self.roster.join(", "))?;
        if self.is_side_by_side {
            f.write_str("all restore, side by side, ")?;
        } else {
            write!(f, "{} creates ", self.founder)?;
        }
        match &self.source {
            Some(SourceSummary { label, revision }) => write!(f, "the cluster from {label} at revision {revision}"),
            None => f.write_str("an empty cluster"),
        }
    }
}

impl Display for PeerProblem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::InAnotherCluster(PeerCluster { name, cluster_id }) => write!(
                f,
                "{name} belongs to another cluster, {cluster_id:x} (to join that one, move this member's data away)"
            ),
            Self::HasNoData { name } => write!(f, "{name} has no data"),
            Self::RunsNoEtcd { name } => write!(f, "{name} runs no etcd"),
            Self::Silent(peer) => write!(f, "no answer from {} ({})", peer.name, peer.why),
        }
    }
}

impl Display for PeerCluster {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} is in {:x}", self.name, self.cluster_id)
    }
}

fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn located(member: &Member) -> String {
    if member.name.is_empty() { member.to_string() } else { format!("{member} at {}", member.peer_urls.join(",")) }
}

fn awaiting(voters: &[Member]) -> String {
    if voters.is_empty() { String::new() } else { format!("; awaiting the voter {}", join(voters, " and ")) }
}

fn was_removed(Identity { cluster_id, member_id }: &Identity) -> String {
    format!("member {member_id:x} was removed from cluster {cluster_id:x}")
}
