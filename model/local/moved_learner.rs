//! A learner that restarts at another peer URL. The hazard is that it stays a learner, and keeps every other joiner out.

use super::{BOTH, Verdict, demand};
use crate::protocol::own_entry::{LearnerObservation, SelfPromotion, self_promotion};
use crate::protocol::{MemberChange, Pause};

const OWN_ID: u64 = 1;

pub fn search() -> Verdict {
    for has_moved in BOTH {
        for is_url_proven in BOTH {
            for is_standby in BOTH {
                let seen = LearnerObservation {
                    own_id: OWN_ID,
                    leaders_index: 1,
                    own_index: 1,
                    has_waited_for_leader: true,
                    is_retired: false,
                    is_standby,
                    has_moved,
                    is_url_proven,
                    pause: Pause::default(),
                };
                let leaves = self_promotion(seen) == Ok(SelfPromotion::StartOver(MemberChange::Remove { id: OWN_ID }));
                // A learner that is still reached at its former URL votes there first, and then updates it.
                let can_never_vote = has_moved && !is_url_proven && !is_standby;
                demand!(leaves == can_never_vote, "a learner is misjudged when it sees {seen:?}");
            }
        }
    }
    Ok(())
}
