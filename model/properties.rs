//! What must hold in every state.

use stateright::Property;

use crate::calm;
use crate::steps::Scenario;
use crate::world::{Faults, Invariant, World};

pub const ONE_CLUSTER: &str = "never two clusters";
pub const NO_WRITE_LOST: &str = "no acknowledged write is lost while a majority of the disks survive";
pub const FRESHEST_WINS: &str = "no fresher copy exists than the one that is founded from";
pub const NO_FOUNDING_OVER_DATA: &str = "nothing is founded while a member has data";
pub const NO_ID_REUSED: &str = "no id that has started runs on a second volume";
pub const NO_NEEDLESS_FENCE: &str = "no member of a cluster that could serve fences itself on current answers";
pub const SOUND_DATA_STAYS: &str = "sound data of a cluster that could serve is never set aside for a join";
pub const NOTHING_ON_SILENCE: &str = "data is set aside for a join only while most voters of a cluster answer";
pub const QUORUM_KEPT: &str = "no change of members costs quorum";
pub const RETIRED_STAY_OUT: &str = "a retired member is never chosen to vote";
pub const SETTLES: &str = "once faults stop, all vote, or wait for a reason that is stated and true";
pub const ALL_CAN_VOTE: &str = "after every fault, all can end as voters";

pub fn all() -> Vec<Property<Scenario>> {
    macro_rules! never {
        ($name:expr, $broken:ident) => {
            Property::always($name, |_, world: &World| world.broken != Some(Invariant::$broken))
        };
    }
    vec![
        Property::always(ONE_CLUSTER, |_, world: &World| world.viable_clusters() <= 1),
        never!(NO_WRITE_LOST, WriteLost),
        never!(FRESHEST_WINS, FresherCopyIgnored),
        never!(NO_FOUNDING_OVER_DATA, FoundedOverData),
        never!(NO_ID_REUSED, IdReused),
        never!(NO_NEEDLESS_FENCE, NeedlessFence),
        never!(SOUND_DATA_STAYS, MembersDataSetAside),
        never!(NOTHING_ON_SILENCE, SetAsideOnSilence),
        never!(QUORUM_KEPT, ChangeCostQuorum),
        never!(RETIRED_STAY_OUT, RetiredMemberRejoined),
        Property::always(SETTLES, calm::settles),
        Property::sometimes(ALL_CAN_VOTE, |scenario: &Scenario, world: &World| {
            world.left == Faults::default() && (0..scenario.size).all(|at| world.votes(at))
        }),
    ]
}
