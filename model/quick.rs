//! The searches that take seconds.

use crate::check::holds;
use crate::long;
use crate::scenario::Start::{Bootstrapped, Empty, Formed};
use crate::scenario::{Faults, NONE, with_recovery, without_recovery};

#[test]
fn one_member() {
    let faults = Faults { crashes: 3, wipes: 3, partitions: 1, snapshots: 1, removals: 1, writes: 1, ..NONE };
    holds(with_recovery(1, Empty, faults));
}

#[test]
fn two_members_found_and_recover() {
    holds(with_recovery(2, Empty, Faults { crashes: 1, wipes: 2, stale_answers: 1, snapshots: 1, ..NONE }));
}

#[test]
fn two_members_found_and_shrink() {
    holds(without_recovery(2, Empty, Faults { crashes: 1, wipes: 1, stale_answers: 1, removals: 2, ..NONE }));
}

#[test]
fn three_members_found_a_cluster() {
    holds(without_recovery(3, Empty, Faults { crashes: 1, wipes: 1, partitions: 1, stale_answers: 1, ..NONE }));
}

#[test]
fn three_members_hide_their_founding_from_clients() {
    let faults = Faults { crashes: 1, wipes: 1, writes: 1, ..NONE };
    holds(without_recovery(3, Empty, faults).with_founding_phase());
}

#[test]
fn three_members_lose_every_volume() {
    holds(without_recovery(3, Formed(3), Faults { wipes: 3, stale_answers: 1, ..NONE }));
}

#[test]
fn three_members_from_another_entrypoint() {
    holds(without_recovery(3, Bootstrapped, Faults { wipes: 1, partitions: 1, stale_answers: 1, ..NONE }));
}

#[test]
fn one_member_grows_to_three() {
    holds(with_recovery(3, Formed(1), Faults { crashes: 1, wipes: 1, ..NONE }).with_self_promotion());
}

#[test]
fn one_member_grows_to_three_and_shrinks() {
    holds(without_recovery(3, Formed(1), Faults { crashes: 1, wipes: 1, removals: 1, ..NONE }));
}

#[test]
fn three_members_have_different_lists() {
    let faults = Faults { crashes: 1, wipes: 1, writes: 1, ..NONE };
    holds(with_recovery(3, Empty, faults).with_lists(&[&[0, 1], &[0, 1, 2], &[1, 2]]));
}

#[test]
fn a_survivor_recovers_the_cluster_through_crashes() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, crashes: 1, writes: 1, ..NONE }));
}

#[test]
fn a_survivor_recovers_the_cluster_on_a_stale_answer() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, stale_answers: 1, writes: 1, ..NONE }));
}

#[test]
fn two_members_restore_side_by_side() {
    let faults = Faults { crashes: 1, wipes: 1, stale_answers: 1, snapshots: 1, writes: 1, ..NONE };
    holds(with_recovery(2, Empty, faults).side_by_side());
}

#[test]
fn three_members_restore_a_survivors_data_side_by_side() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, crashes: 1, writes: 1, ..NONE }).side_by_side());
}

#[test]
fn a_member_of_an_older_release_leaves_the_restore_to_a_founder() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, writes: 1, ..NONE }).with_recipes(&[0, 0]));
}

#[test]
fn a_removed_member_is_a_source() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 1, removals: 1, writes: 1, crashes: 1, ..NONE }));
}

#[test]
fn damaged_members_are_replaced_or_reset() {
    holds(with_recovery(3, Formed(3), Faults { damages: 2, resets: 1, writes: 1, ..NONE }));
}

#[test]
fn advice_is_followed_from_every_state() {
    holds(without_recovery(2, Empty, Faults { crashes: 1, wipes: 1, writes: 1, advice: 2, ..NONE }));
    holds(without_recovery(3, Formed(3), Faults { wipes: 1, damages: 1, writes: 1, advice: 1, ..NONE }));
}

#[test]
fn a_pause_holds_up_a_recovery() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, pauses: 1, ..NONE }));
}

#[test]
fn five_members_meet_every_kind_of_fault() {
    long::walk(25);
}
