//! Under a CORRUPT alarm, compares this member's hash with the other voters'. The alarm is never disarmed.

use anyhow::Result;
use futures_util::future::join_all;
use tracing::error;

use super::{Restart, write_to_volume};
use crate::context::Context;
use crate::etcd::EtcdClient;
use crate::protocol::corruption::{HashObservation, HashVerdict};
use crate::protocol::{Member, Reason, voters};
use crate::util::task::StopSignal;
use crate::volume::Volume;

/// Asks for a restart once this member's data is noted as the corrupt one.
pub async fn compare_hashes(
    context: &Context,
    stop: &StopSignal,
    client: &EtcdClient,
    own_id: u64,
) -> Result<Option<Restart>> {
    let members = client.confirmed_members().await?.members;
    let own = client.kv_hash().await?;
    let hash_of = async |voter: &Member| context.connector.reach(voter).await.ok()?.client.kv_hash().await.ok();
    let others = join_all(voters(&members).filter(|voter| voter.id != own_id).map(hash_of)).await;
    let mut seen = HashObservation { own, others, own_again: None, pause: context.pause().await };
    if seen.is_outvoted() {
        seen.own_again = Some(client.kv_hash().await?);
    }
    match seen.verdict() {
        HashVerdict::OwnDataDiverged => {
            write_to_volume(context, stop, Volume::note_divergence).await?;
            return Ok(Some(Restart(Reason::DataDiverged)));
        }
        HashVerdict::AllAgree => error!(
            "A CORRUPT alarm stops writes, and every voter now has the same hash. \
             To take writes again, run `etcd-init etcdctl alarm disarm`"
        ),
        HashVerdict::Undecided { agreeing, others } => error!(
            "A CORRUPT alarm stops writes, and {agreeing} of the {others} other voters have this member's hash. \
             A member that most others disagree with replaces itself, unless it is paused"
        ),
    }
    Ok(None)
}
