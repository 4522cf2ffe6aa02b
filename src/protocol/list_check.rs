//! Compares a running member's list with its cluster, in both directions. This only warns: etcd ignores the list once it
//! has data, and the harm comes when a volume is lost.

use super::roster::ListedMember;
use super::{Answer, Member, Peer, PeerCluster, Reason, voters};

/// The names of the voters that the list lacks.
pub fn unlisted_voters(own_name: &str, listed: &[ListedMember], members: &[Member]) -> Vec<String> {
    let is_listed =
        |voter: &Member| voter.name == own_name || listed.iter().any(|listed| voter.is_at(&listed.url_strings()));
    voters(members).filter(|voter| voter.has_started() && !is_listed(voter)).map(|voter| voter.name.clone()).collect()
}

/// Whether the list names someone at an address that no member has. That one is then asked.
pub fn is_outsider(listed: &ListedMember, members: &[Member]) -> bool {
    !members.iter().any(|member| member.is_at(&listed.url_strings()))
}

/// What the answers of the outsiders show. One that waits may be about to join, and one that runs in this cluster is only
/// spelt in another way.
pub fn disagreement(cluster_id: u64, outsiders: &[Peer]) -> Option<Reason> {
    let mut elsewhere = Vec::new();
    let mut silent = Vec::new();
    for Peer { name, answer, .. } in outsiders {
        match answer {
            Answer::Running(list) if list.cluster_id != cluster_id => {
                elsewhere.push(PeerCluster { name: name.clone(), cluster_id: list.cluster_id });
            }
            Answer::Silent(_) => silent.push(name.clone()),
            Answer::Running(_) | Answer::Waiting(_) => {}
        }
    }
    if !elsewhere.is_empty() {
        return Some(Reason::ListSpansClusters { cluster_id, peers: elsewhere });
    }
    (!silent.is_empty()).then_some(Reason::ListNamesNonMembers { names: silent })
}
