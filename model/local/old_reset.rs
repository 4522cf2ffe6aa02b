//! A reset that names its source, on a volume that is away for a time. The hazard is a healthy cluster that stops for a
//! request which its operator has long forgotten.

use std::time::Duration;

use super::{BOTH, Verdict, demand, observation, peer, report};
use crate::adapter::member;
use crate::protocol::reset::{ResetRequest, ResetSource};
use crate::protocol::{Action, Answer, ConfirmedMemberList, Contents, Data, Identity, Leftovers, while_running};
use crate::world::Entry;

const CLUSTER: u64 = 7;
/// For so many minutes the operator is surely still waiting for the reset.
const STILL_WATCHING: u64 = 15;
/// After so many, nobody expects it any more.
const FORGOTTEN: u64 = 12 * 60;
const THREE_WEEKS: u64 = 21 * 24 * 60;

pub fn search() -> Verdict {
    let file = ResetSource::File { label: String::new(), written_at: 0, member_id: None };
    for source in [ResetSource::Data, ResetSource::Empty, file] {
        for has_data in BOTH {
            for minutes in (0..=STILL_WATCHING).chain((FORGOTTEN..=THREE_WEEKS).step_by(60)) {
                let stops = stops_the_cluster(&source, has_data, Duration::from_secs(minutes * 60));
                let is_expected = minutes <= STILL_WATCHING;
                demand!(stops == is_expected, "after {minutes} minutes, {source:?} stops the cluster: {stops}");
            }
        }
    }
    Ok(())
}

/// Whether a voter with quorum fences itself, on hearing of a request that was made `age` ago on machine 0.
fn stops_the_cluster(source: &ResetSource, has_data: bool, age: Duration) -> bool {
    let identity = has_data.then_some(Identity { cluster_id: CLUSTER, member_id: 0 });
    let stored = ResetRequest {
        source: source.clone(),
        replaces: Some(CLUSTER),
        member_id: identity.map(|identity| identity.member_id),
        ..ResetRequest::default()
    };
    let request = stored.in_force(age, identity);
    let returning = report(0, request.as_ref(), (!has_data).then(Leftovers::default));

    let voter = |at: usize| member(at, Entry { id: at as u8, has_started: true, ..Entry::default() });
    let members: Vec<_> = (0..3).map(voter).collect();
    let data = Data {
        identity: Some(Identity { cluster_id: CLUSTER, member_id: 1 }),
        members: members.clone(),
        ..Data::default()
    };
    let peers = vec![peer(0, Answer::Waiting(Box::new(returning)))];
    let mut seen = observation(report(1, None, None), Contents::Data(data), peers);
    seen.quorum = Ok(ConfirmedMemberList { cluster_id: CLUSTER, members, ..ConfirmedMemberList::default() });
    while_running(&seen).action == Action::Fence
}
