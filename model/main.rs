//! Checks the product's own `decide` over every interleaving of a bounded number of faults. Any
//! peer may stay silent in any round, at no cost to that bound.

include!(concat!(env!("OUT_DIR"), "/decide.rs"));

mod calm;
mod check;
mod long;
mod needed;
mod product;
mod properties;
mod steps;
mod world;

use check::*;
use steps::Start;
use world::Faults;

#[test]
fn one_member() {
    let faults = Faults { crashes: 3, wipes: 3, partitions: 1, new_snapshots: 1, removals: 1, writes: 1, ..NONE };
    holds(with_recovery(1, Start::Empty, faults));
}

#[test]
fn two_members() {
    let faults = Faults { crashes: 1, wipes: 2, stale_answers: 1, new_snapshots: 1, ..NONE };
    holds(with_recovery(2, Start::Empty, faults));
    holds(without_recovery(2, Start::Empty, Faults { crashes: 1, wipes: 1, stale_answers: 1, removals: 2, ..NONE }));
}

#[test]
fn three_members_found_a_cluster() {
    holds(without_recovery(3, Start::Empty, Faults { crashes: 1, wipes: 1, partitions: 1, stale_answers: 1, ..NONE }));
}

#[test]
fn three_members_lose_every_volume() {
    holds(without_recovery(3, Start::Formed(3), Faults { wipes: 3, stale_answers: 1, ..NONE }));
}

#[test]
fn three_members_from_another_entrypoint() {
    holds(without_recovery(3, Start::Bootstrapped, Faults { wipes: 1, partitions: 1, stale_answers: 1, ..NONE }));
}

#[test]
fn one_member_grows_to_three() {
    holds(with_recovery(3, Start::Formed(1), Faults { crashes: 1, wipes: 1, ..NONE }));
    holds(without_recovery(3, Start::Formed(1), Faults { crashes: 1, wipes: 1, removals: 1, ..NONE }));
}

#[test]
fn a_survivor_recovers_the_cluster_through_crashes() {
    holds(with_recovery(3, Start::Formed(3), Faults { wipes: 2, crashes: 1, writes: 1, ..NONE }));
}

#[test]
fn a_survivor_recovers_the_cluster_on_a_stale_answer() {
    holds(with_recovery(3, Start::Formed(3), Faults { wipes: 2, stale_answers: 1, writes: 1, ..NONE }));
}

#[test]
fn a_removed_member_is_a_source() {
    holds(with_recovery(3, Start::Formed(3), Faults { wipes: 1, removals: 1, writes: 1, crashes: 1, ..NONE }));
}

#[test]
fn damaged_members_are_replaced_or_reset() {
    holds(with_recovery(3, Start::Formed(3), Faults { damages: 2, resets: 1, writes: 1, ..NONE }));
}

#[test]
fn five_members_meet_every_kind_of_fault() {
    long::walk(100);
}
