//! The larger searches, which together take minutes.

use crate::check::{holds, holds_in_walks};
use crate::scenario::Start::{Empty, Formed};
use crate::scenario::{Faults, NONE, with_recovery, without_recovery};

pub fn walk(walks: u64) {
    let faults = Faults {
        crashes: 3,
        wipes: 5,
        damages: 1,
        partitions: 2,
        tails: 1,
        stale_answers: 2,
        snapshots: 2,
        removals: 3,
        writes: 3,
        resets: 1,
        advice: 2,
        pauses: 1,
        stalls: 1,
        ..NONE
    };
    for start in [Empty, Formed(3), Formed(5)] {
        holds_in_walks(walks, with_recovery(5, start, faults).with_founding_phase());
        holds_in_walks(walks, without_recovery(5, start, faults).with_founding_phase());
        holds_in_walks(walks, with_recovery(5, start, faults).side_by_side());
        holds_in_walks(walks, without_recovery(5, start, faults).side_by_side());
    }
}

#[test]
fn five_members_meet_every_kind_of_fault() {
    walk(500);
}

#[test]
fn five_members_found_a_cluster() {
    holds(with_recovery(5, Empty, Faults { crashes: 1, snapshots: 1, ..NONE }));
}

#[test]
fn three_members_grow_to_five() {
    holds(with_recovery(5, Formed(3), Faults { wipes: 1, crashes: 1, ..NONE }));
}

#[test]
fn five_members_shrink_and_grow_again() {
    holds(with_recovery(5, Formed(5), Faults { removals: 2, crashes: 1, ..NONE }));
}

#[test]
fn five_members_recover() {
    holds(with_recovery(5, Formed(5), Faults { wipes: 3, ..NONE }));
}

#[test]
fn five_members_retire_one_and_lose_another() {
    holds(with_recovery(5, Formed(5), Faults { removals: 1, wipes: 1, snapshots: 1, ..NONE }));
}

#[test]
fn three_members_grow_shrink_save_and_recover() {
    holds(with_recovery(3, Formed(2), Faults { removals: 1, wipes: 1, snapshots: 1, ..NONE }));
}

#[test]
fn three_members_disagree_about_snapshots() {
    holds(with_recovery(3, Empty, Faults { crashes: 1, stale_answers: 1, snapshots: 2, ..NONE }));
}

#[test]
fn three_members_shrink_and_grow_again() {
    holds(without_recovery(3, Formed(3), Faults { crashes: 1, wipes: 1, removals: 2, ..NONE }));
}

#[test]
fn a_survivor_that_lags_meets_a_snapshot() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, partitions: 1, writes: 1, snapshots: 1, ..NONE }));
}

#[test]
fn a_member_that_a_reset_gave_up_on_returns() {
    holds(without_recovery(3, Formed(3), Faults { wipes: 2, crashes: 1, resets: 1, ..NONE }));
}

#[test]
fn a_founding_stalls_and_loses_two_disks() {
    let faults = Faults { wipes: 2, writes: 1, stalls: 1, ..NONE };
    holds(without_recovery(3, Empty, faults).with_founding_phase());
}

#[test]
fn a_recovery_is_cut_after_any_journal() {
    let faults = Faults { crashes: 1, wipes: 2, partitions: 1, writes: 1, ..NONE };
    holds(with_recovery(3, Formed(3), faults).with_founding_phase());
}

#[test]
fn members_that_restore_side_by_side_are_wiped() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 3, writes: 1, ..NONE }).side_by_side());
}

#[test]
fn a_member_misses_a_restore_side_by_side() {
    holds(with_recovery(3, Formed(3), Faults { wipes: 2, writes: 1, stalls: 1, ..NONE }).side_by_side());
}

#[test]
fn members_that_restore_side_by_side_disagree_about_snapshots() {
    holds(with_recovery(3, Empty, Faults { stale_answers: 1, snapshots: 2, ..NONE }).side_by_side());
}

#[test]
fn advice_is_followed_beside_a_cut_off_member() {
    holds(without_recovery(3, Formed(3), Faults { wipes: 2, partitions: 1, writes: 1, advice: 1, ..NONE }));
}

#[test]
fn advice_is_followed_while_a_cluster_grows() {
    holds(without_recovery(3, Formed(1), Faults { crashes: 1, wipes: 1, advice: 1, ..NONE }));
}

#[test]
fn a_reset_meets_a_cluster_that_comes_back() {
    let faults = Faults { crashes: 1, wipes: 1, partitions: 1, writes: 1, hasty_resets: 1, ..NONE };
    holds(without_recovery(3, Formed(3), faults));
}
