//! The larger searches, which together take minutes.

use crate::check::*;
use crate::steps::Start;
use crate::world::Faults;

pub fn walk(walks: u64) {
    let faults = Faults {
        crashes: 3,
        wipes: 5,
        partitions: 2,
        stale_answers: 2,
        new_snapshots: 2,
        removals: 3,
        writes: 3,
        damages: 1,
        resets: 1,
    };
    for start in [Start::Empty, Start::Formed(3), Start::Formed(5)] {
        // An answer is remembered for a thread's life, and depends on the scenario.
        for scenario in [with_recovery(5, start, faults), without_recovery(5, start, faults)] {
            std::thread::spawn(move || holds_in_walks(walks, scenario)).join().unwrap();
        }
    }
}

#[test]
fn five_members_meet_every_kind_of_fault() {
    walk(2_000);
}

#[test]
fn five_members_found_a_cluster() {
    holds(with_recovery(5, Start::Empty, Faults { crashes: 1, new_snapshots: 1, ..NONE }));
}

#[test]
fn three_members_grow_to_five() {
    holds(with_recovery(5, Start::Formed(3), Faults { wipes: 1, crashes: 1, ..NONE }));
}

#[test]
fn five_members_shrink_and_grow_again() {
    holds(with_recovery(5, Start::Formed(5), Faults { removals: 2, crashes: 1, ..NONE }));
}

#[test]
fn five_members_recover() {
    holds(with_recovery(5, Start::Formed(5), Faults { wipes: 3, ..NONE }));
}

#[test]
fn five_members_retire_one_and_lose_another() {
    holds(with_recovery(5, Start::Formed(5), Faults { removals: 1, wipes: 1, new_snapshots: 1, ..NONE }));
}

#[test]
fn three_members_grow_shrink_save_and_recover() {
    holds(with_recovery(3, Start::Formed(2), Faults { removals: 1, wipes: 1, new_snapshots: 1, ..NONE }));
}

#[test]
fn three_members_disagree_about_snapshots() {
    holds(with_recovery(3, Start::Empty, Faults { crashes: 1, stale_answers: 1, new_snapshots: 2, ..NONE }));
}

#[test]
fn three_members_shrink_and_grow_again() {
    holds(without_recovery(3, Start::Formed(3), Faults { crashes: 1, wipes: 1, removals: 2, ..NONE }));
}

#[test]
fn a_survivor_that_lags_meets_a_snapshot() {
    holds(with_recovery(3, Start::Formed(3), Faults { wipes: 2, partitions: 1, writes: 1, new_snapshots: 1, ..NONE }));
}

#[test]
fn a_member_that_a_reset_gave_up_on_returns() {
    holds(without_recovery(3, Start::Formed(3), Faults { wipes: 2, crashes: 1, resets: 1, ..NONE }));
}
