//! Checks the product's own `decide` over every interleaving of a bounded number of faults. Any
//! peer may stay silent in any round, at no cost to that bound.

#[allow(dead_code, reason = "the product uses the rest")]
#[path = "../src/decide/mod.rs"]
mod decide;
mod product;
mod steps;
mod world;

use stateright::{Checker, HasDiscoveries, Model};

use product::Flaw;
use steps::{FRESHEST_WINS, ID_REUSED, NO_NEEDLESS_FENCE, Scenario, Start, TWO_CLUSTERS};
use world::Faults;

const NONE: Faults = Faults {
    crashes: 0,
    wipes: 0,
    partitions: 0,
    stale_answers: 0,
    new_snapshots: 0,
    removals: 0,
    writes: 0,
    damages: 0,
    resets: 0,
};

fn without_recovery(size: usize, start: Start, faults: Faults) -> Scenario {
    Scenario { size, start, faults, recovery: false, flaw: None }
}

fn with_recovery(size: usize, start: Start, faults: Faults) -> Scenario {
    Scenario { recovery: true, ..without_recovery(size, start, faults) }
}

#[track_caller]
fn holds(scenario: Scenario) {
    let checked = scenario.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    println!("{scenario:?}: {} states", checked.unique_state_count());
    checked.assert_properties();
}

#[track_caller]
fn breaks(flaw: Flaw, property: &'static str, scenario: Scenario) {
    let goal = HasDiscoveries::AllOf([property].into());
    let checked = Scenario { flaw: Some(flaw), ..scenario }.checker().finish_when(goal).spawn_bfs().join();
    println!("{property:?} fails after {:?}", checked.assert_any_discovery(property).into_actions());
}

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
fn three_members_disagree_about_snapshots() {
    holds(with_recovery(3, Start::Empty, Faults { crashes: 1, stale_answers: 1, new_snapshots: 2, ..NONE }));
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
fn three_members_shrink_and_grow_again() {
    holds(without_recovery(3, Start::Formed(3), Faults { crashes: 1, wipes: 1, removals: 2, ..NONE }));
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
fn a_survivor_that_lags_meets_a_snapshot() {
    holds(with_recovery(3, Start::Formed(3), Faults { wipes: 2, partitions: 1, writes: 1, new_snapshots: 1, ..NONE }));
}

#[test]
fn a_removed_member_is_a_source() {
    holds(with_recovery(3, Start::Formed(3), Faults { wipes: 1, removals: 1, writes: 1, crashes: 1, ..NONE }));
}

#[test]
fn a_member_that_a_reset_gave_up_on_returns() {
    holds(without_recovery(3, Start::Formed(3), Faults { wipes: 2, crashes: 1, resets: 1, ..NONE }));
}

#[test]
fn damaged_members_are_replaced_or_reset() {
    holds(with_recovery(3, Start::Formed(3), Faults { damages: 2, resets: 1, writes: 1, ..NONE }));
}

#[test]
fn taking_silence_for_empty_makes_two_clusters() {
    breaks(Flaw::SilenceMeansEmpty, TWO_CLUSTERS, without_recovery(3, Start::Empty, Faults { wipes: 1, ..NONE }));
}

#[test]
fn founding_without_backing_makes_two_clusters() {
    breaks(Flaw::NoBacking, TWO_CLUSTERS, with_recovery(2, Start::Empty, Faults { new_snapshots: 1, ..NONE }));
}

#[test]
fn trusting_one_view_reuses_an_id() {
    let faults = Faults { wipes: 1, partitions: 1, ..NONE };
    breaks(Flaw::OneViewIsEnough, ID_REUSED, without_recovery(3, Start::Bootstrapped, faults));
}

#[test]
fn restoring_a_snapshot_over_a_survivor_loses_writes() {
    let faults = Faults { wipes: 2, writes: 1, new_snapshots: 1, ..NONE };
    breaks(Flaw::SnapshotsOnly, FRESHEST_WINS, with_recovery(3, Start::Formed(3), faults));
}

#[test]
fn fencing_on_ones_own_view_alone_stops_a_cluster_that_could_serve() {
    let faults = Faults { wipes: 1, partitions: 1, ..NONE };
    breaks(Flaw::OwnViewIsEnough, NO_NEEDLESS_FENCE, with_recovery(3, Start::Formed(2), faults));
}
