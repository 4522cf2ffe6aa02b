//! Under a CORRUPT alarm, finds out whether this member is the corrupt one. It never disarms.

use anyhow::Result;
use futures_util::future::join_all;
use tracing::error;

use super::Run;
use crate::cluster::Api;
use crate::decide::{Identity, Member, majority_of, voters};

/// The alarm's own word is not enough: a corrupt leader blames a follower.
pub async fn is_the_odd_one_out(run: &Run, api: &Api, identity: Identity) -> Result<bool> {
    let (node, members, own) = (&run.node, api.quorum().await?.members, api.fingerprint().await?);
    let of_other = async |voter: &Member| node.dialer.status_of(voter).await.ok()?.0.fingerprint().await.ok();
    let others: Vec<_> = join_all(voters(&members).filter(|voter| voter.id != identity.member_id).map(of_other)).await;
    let count = |hash| others.iter().filter(|other| **other == Some(hash)).count();
    let is_outvoted =
        others.iter().flatten().any(|other| *other != own && count(*other) >= majority_of(others.len() + 1));
    // The alarm stops writes. Had it been cleared meanwhile, the hashes would differ for no fault.
    if is_outvoted && api.fingerprint().await? == own && !node.is_paused() {
        return node.volume.note_divergence().map(|()| true);
    }
    match count(own) == others.len() {
        true => error!(
            "A CORRUPT alarm stops writes, and every voter now has the same hash. \
             To take writes again, run `etcd-init etcdctl alarm disarm`"
        ),
        false => error!(
            "A CORRUPT alarm stops writes, and {} of the {} other voters have this member's hash. \
             A member that most others disagree with replaces itself, unless it is paused",
            count(own),
            others.len()
        ),
    }
    Ok(false)
}
