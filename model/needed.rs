//! Each safety rule of `build.rs`, with a scenario that fails without it and holds with it.

use crate::check::*;
use crate::properties::*;
use crate::steps::Scenario;
use crate::steps::Start::*;
use crate::world::Faults;

macro_rules! needed {
    ($($rule:ident: $property:ident, $scenario:expr;)+) => {$(
        #[test]
        fn $rule() {
            never_fails($scenario);
            let steps = shortest_way_to_break($property, Scenario { without: Some(stringify!($rule)), ..$scenario });
            println!("{:?} fails after {:?}", $property, steps.expect("the model does not need this rule").into_actions());
        }
    )+};
}

needed! {
    the_whole_roster_answers_before_a_founding: ONE_CLUSTER,
        without_recovery(2, Empty, NONE);
    nobody_is_backed_while_a_waiting_peer_has_data: SETTLES,
        with_recovery(2, Formed(2), Faults { wipes: 1, damages: 1, resets: 1, ..NONE });
    nobody_founds_while_a_peer_runs: NO_FOUNDING_OVER_DATA,
        without_recovery(2, Formed(2), Faults { wipes: 1, ..NONE });
    all_back_the_founder: ONE_CLUSTER,
        with_recovery(2, Empty, Faults { new_snapshots: 1, ..NONE });
    the_founder_backs_itself_first: ONE_CLUSTER,
        with_recovery(2, Empty, Faults { new_snapshots: 2, stale_answers: 1, ..NONE });
    a_sign_of_an_earlier_cluster_stops_a_new_one: FRESHEST_WINS,
        without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });
    survivors_are_sources: FRESHEST_WINS,
        with_recovery(2, Formed(2), Faults { wipes: 1, writes: 1, new_snapshots: 1, ..NONE });
    snapshots_compete_with_survivors: FRESHEST_WINS,
        with_recovery(2, Formed(1), Faults { wipes: 1, writes: 1, new_snapshots: 1, ..NONE });
    a_later_generation_ranks_first: FRESHEST_WINS,
        with_recovery(2, Formed(1), Faults { wipes: 3, new_snapshots: 2, ..NONE });
    a_wiped_member_never_takes_its_old_id: NO_ID_REUSED,
        without_recovery(3, Formed(3), Faults { wipes: 1, ..NONE });
    every_voter_confirms_that_an_id_never_started: NO_ID_REUSED,
        without_recovery(3, Bootstrapped, Faults { wipes: 1, partitions: 1, ..NONE });
    a_fresh_joiner_confirms_nothing: NO_ID_REUSED,
        without_recovery(2, Formed(1), Faults { wipes: 1, ..NONE });

    a_retired_member_does_not_ask_to_join: SETTLES,
        without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });
    the_leader_adds_no_retired_member: SETTLES,
        without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });
    the_leader_evicts_a_retired_learner: RETIRED_STAY_OUT,
        without_recovery(2, Formed(2), Faults { wipes: 1, removals: 2, ..NONE });
    the_leader_removes_only_entries_that_started: SETTLES,
        without_recovery(2, Formed(1), NONE);
    only_a_learner_that_caught_up_is_promoted: QUORUM_KEPT,
        without_recovery(2, Formed(1), NONE);
    the_whole_roster_answers_before_a_fence: NO_NEEDLESS_FENCE,
        with_recovery(3, Formed(2), Faults { wipes: 1, partitions: 1, ..NONE });
    only_a_lost_majority_fences: NO_NEEDLESS_FENCE,
        with_recovery(3, Formed(3), Faults { wipes: 1, partitions: 1, ..NONE });
    a_newer_view_prevents_a_fence: NO_NEEDLESS_FENCE,
        with_recovery(3, Formed(2), Faults { wipes: 1, partitions: 1, ..NONE });
    a_removed_member_does_not_count_itself: SETTLES,
        with_recovery(3, Formed(3), Faults { wipes: 1, partitions: 1, removals: 1, ..NONE });
    a_list_that_most_of_its_voters_share_prevents_a_fence: NO_NEEDLESS_FENCE,
        with_recovery(3, Formed(2), Faults { partitions: 1, removals: 1, ..NONE });
    an_agreed_reset_fences_nobody: NO_NEEDLESS_FENCE,
        without_recovery(2, Formed(2), Faults { wipes: 1, partitions: 1, resets: 1, ..NONE });
    a_removed_member_keeps_its_data_until_its_cluster_runs: NOTHING_ON_SILENCE,
        without_recovery(3, Formed(3), Faults { removals: 1, crashes: 1, ..NONE });
    damaged_data_stays_until_its_cluster_runs: NOTHING_ON_SILENCE,
        without_recovery(2, Formed(2), Faults { damages: 1, ..NONE });
    every_list_must_show_the_majority: NOTHING_ON_SILENCE,
        without_recovery(3, Formed(3), Faults { removals: 1, damages: 1, ..NONE });
    a_removal_leaves_a_quorum: QUORUM_KEPT,
        without_recovery(3, Formed(3), Faults { wipes: 1, removals: 1, ..NONE });
}
