//! Checks the product's own `decide`, `steer` and `shrink` over every interleaving of a bounded
//! number of faults. Any peer may stay silent in any round, at no cost to that bound.

mod product;
mod steps;
mod world;

use stateright::{Checker, HasDiscoveries, Model};

use product::Flaw;
use steps::{ID_REUSED, Scenario, Start, TWO_CLUSTERS};
use world::Faults;

const NONE: Faults = Faults { crashes: 0, wipes: 0, partitions: 0, stale_answers: 0, new_snapshots: 0, removals: 0 };

#[track_caller]
fn holds(size: usize, start: Start, faults: Faults) {
    let checked = Scenario { size, start, faults, flaw: None }.checker().spawn_bfs().join();
    println!("{size} members, {start:?}, {faults:?}: {} states", checked.unique_state_count());
    checked.assert_properties();
}

#[track_caller]
fn breaks(flaw: Flaw, property: &'static str, size: usize, start: Start, faults: Faults) {
    let goal = HasDiscoveries::AllOf([property].into());
    let checked = Scenario { size, start, faults, flaw: Some(flaw) }.checker().finish_when(goal).spawn_bfs().join();
    println!("{property:?} fails after {:?}", checked.assert_any_discovery(property).into_actions());
}

#[test]
fn one_member() {
    holds(1, Start::Empty, Faults { crashes: 3, wipes: 3, partitions: 1, new_snapshots: 1, removals: 1, ..NONE });
}

#[test]
fn two_members() {
    holds(2, Start::Empty, Faults { crashes: 1, wipes: 2, partitions: 1, stale_answers: 1, new_snapshots: 1, ..NONE });
    holds(2, Start::Empty, Faults { crashes: 1, wipes: 1, stale_answers: 1, removals: 2, ..NONE });
}

#[test]
fn three_members_found_a_cluster() {
    holds(3, Start::Empty, Faults { crashes: 1, wipes: 1, partitions: 1, stale_answers: 1, ..NONE });
}

#[test]
fn three_members_disagree_about_snapshots() {
    holds(3, Start::Empty, Faults { crashes: 1, stale_answers: 1, new_snapshots: 2, ..NONE });
}

#[test]
fn three_members_lose_every_volume() {
    holds(3, Start::Formed(3), Faults { wipes: 3, stale_answers: 1, ..NONE });
}

#[test]
fn three_members_from_another_entrypoint() {
    holds(3, Start::Bootstrapped, Faults { wipes: 1, partitions: 1, stale_answers: 1, ..NONE });
}

#[test]
fn one_member_grows_to_three() {
    holds(3, Start::Formed(1), Faults { crashes: 1, wipes: 1, removals: 1, ..NONE });
}

#[test]
fn three_members_shrink_and_grow_again() {
    holds(3, Start::Formed(3), Faults { crashes: 1, wipes: 1, removals: 2, ..NONE });
}

#[test]
fn taking_silence_for_empty_makes_two_clusters() {
    breaks(Flaw::SilenceMeansEmpty, TWO_CLUSTERS, 3, Start::Empty, Faults { wipes: 1, ..NONE });
}

#[test]
fn founding_without_backing_makes_two_clusters() {
    breaks(Flaw::NoBacking, TWO_CLUSTERS, 2, Start::Empty, Faults { new_snapshots: 1, ..NONE });
}

#[test]
fn trusting_one_view_reuses_an_id() {
    breaks(Flaw::OneViewIsEnough, ID_REUSED, 3, Start::Bootstrapped, Faults { wipes: 1, partitions: 1, ..NONE });
}
