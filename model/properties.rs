//! What must hold in every state.

use crate::liveness;
use crate::scenario::{Checks, NONE, Scenario};
use crate::world::World;

/// Some run must show this, or the scenario does not reach what it is meant to.
pub const ALL_CAN_VOTE: &str = "after every fault, all can end as voters";

macro_rules! properties {
    ($($variant:ident: $sentence:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Property {
            $($variant,)+
        }

        impl Property {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn sentence(self) -> &'static str {
                match self {
                    $(Self::$variant => $sentence,)+
                }
            }

            /// stateright takes a function pointer, so each property needs a closure of its own.
            fn for_stateright(self) -> stateright::Property<Scenario> {
                match self {
                    $(Self::$variant => stateright::Property::always($sentence, |scenario, world| {
                        Self::$variant.holds(scenario, world)
                    }),)+
                }
            }
        }
    };
}

properties! {
    OneCluster: "there are never two clusters that could serve",
    NoWriteLost: "no acknowledged write is lost while a majority of the disks survive",
    FreshestWins: "no fresher copy exists than the one that is founded from",
    NoFoundingOverData: "nothing is founded while a member has data in use",
    NoIdReused: "no id that has started runs on a second volume",
    EqualReplicas: "members that restore side by side make the same data",
    NoNeedlessFence: "on current answers, no member of a cluster that could serve fences itself unasked",
    SoundDataStays: "sound data of a cluster that could serve is never set aside for a join",
    NothingOnSilence: "data is set aside for a join only while most voters of a cluster answer",
    QuorumKept: "no change of members costs quorum",
    RetiredStayOut: "a retired member is never chosen to vote",
    PauseHolds: "a paused member decides on no change",
    Settles: "once faults stop, all vote, or wait for a reason that is stated and true",
}

impl Property {
    pub fn holds(self, scenario: &Scenario, world: &World) -> bool {
        match self {
            Self::OneCluster => world.viable_clusters() <= 1,
            Self::NoWriteLost => world.keeps_promised_writes(),
            Self::Settles => liveness::settles(scenario, world),
            // The others are about one step, which is judged as it is taken.
            _ => !world.has_broken(self),
        }
    }
}

impl Checks {
    pub fn properties(self) -> impl Iterator<Item = Property> {
        Property::ALL.iter().copied().filter(move |property| match self {
            Self::All => true,
            Self::Only(only) => *property == only,
            Self::AllBut(exception) => *property != exception,
        })
    }
}

pub fn selected(checks: Checks) -> Vec<stateright::Property<Scenario>> {
    let all_can_vote = stateright::Property::sometimes(ALL_CAN_VOTE, |_, world: &World| {
        world.left == NONE && world.places().all(|at| world.votes(at))
    });
    checks.properties().map(Property::for_stateright).chain([all_can_vote]).collect()
}
