//! KNOWN GAPS: counterexamples that the product has with every rule on.
//!
//! Each test passes for as long as its gap is there. When one fails, the gap is closed: delete the test, and lift the
//! bound that keeps the other searches clear of it. The gaps in ranking are pinned in `ranking`.

use crate::check::{breaks, breaks_after};
use crate::properties::Property;
use crate::scenario::Start::{Empty, Formed};
use crate::scenario::{Faults, Gap, NONE, with_recovery, without_recovery};
use crate::set::Set;
use crate::steps::Step;

// Where a search for the counterexample would be long, its steps are given.

const FIRST_MACHINE_LEADS: [Step; 2] = [Step::LeaderDecides { at: 0, is_impatient: false }, Step::ChangeArrives];

fn decide(at: usize) -> Step {
    Step::Decide { at, silent: Set::EMPTY, reaches_client_port: false }
}

fn act(at: usize) -> Step {
    Step::Act { at, through: 0 }
}

/// A joiner that has applied nothing lists every member as a voter. By that list most voters run, so `reset` says that
/// there is nothing to recover, while the cluster has lost its majority and the log advises that very command.
#[test]
fn known_gap_a_fresh_joiner_makes_reset_refuse_a_lost_cluster() {
    let scenario = without_recovery(3, Formed(2), Faults { wipes: 1, ..NONE });
    breaks(Property::Settles, scenario.with_gap(Gap::ResetBesideWrongList));
}

/// The same refusal, from a member that missed a promotion: two of its three voters run, but there are four.
#[test]
fn known_gap_a_stale_list_makes_reset_refuse_a_lost_cluster() {
    let scenario = without_recovery(4, Formed(3), Faults { partitions: 1, wipes: 2, ..NONE });
    let mut steps = vec![Step::Start(3)];
    steps.extend(FIRST_MACHINE_LEADS);
    steps.extend([decide(3), act(3), Step::Raft(3), Step::Cut(1)]);
    steps.extend(FIRST_MACHINE_LEADS);
    steps.extend([Step::Wipe(0), Step::Wipe(3)]);
    breaks_after(Property::Settles, scenario.with_gap(Gap::ResetBesideWrongList), &steps);
}

/// The journal says that damaged data was set aside before it is. After a crash in between, the member takes the same
/// damage for a second one, and waits for a person beside a healthy cluster.
#[test]
fn known_gap_a_crash_before_damaged_data_is_set_aside_leaves_the_member_waiting() {
    let scenario = without_recovery(3, Formed(3), Faults { damages: 1, crashes: 1, ..NONE }).with_founding_phase();
    breaks(Property::Settles, scenario.with_gap(Gap::DamagedAfterJournal));
}

/// An endorsement does not outlive a restart. A joiner that has lost it joins with no founding in its journal, and is
/// ready as soon as it votes. Two of five members then acknowledge a write, and the loss of their disks loses it.
#[test]
fn known_gap_a_joiner_that_restarted_serves_before_the_founding_ends() {
    let scenario = with_recovery(5, Empty, Faults { crashes: 1, wipes: 2, writes: 1, ..NONE }).with_founding_phase();
    let mut steps = Vec::new();
    steps.extend((0..5).map(Step::Start));
    steps.extend((0..5).map(decide));
    steps.extend([decide(0), act(0), Step::Crash(1), Step::Start(1)]);
    steps.extend(FIRST_MACHINE_LEADS);
    steps.extend([decide(1), act(1), Step::Raft(1)]);
    steps.extend(FIRST_MACHINE_LEADS);
    steps.extend([Step::Write { cluster: 0 }, Step::Wipe(0), Step::Wipe(1)]);
    breaks_after(Property::NoWriteLost, scenario.with_gap(Gap::EarlyClients), &steps);
}

/// A cluster has grown from two members to five, and the first two still list only each other. Each names another
/// voter, but when both are wiped neither names one that has data. In the other searches, a chain of lists leads from
/// each member to every other.
#[test]
fn known_gap_wiped_members_that_list_only_each_other_found_a_second_cluster() {
    const ALL: &[usize] = &[0, 1, 2, 3, 4];
    let scenario = without_recovery(5, Formed(5), Faults { wipes: 2, ..NONE });
    breaks(Property::OneCluster, scenario.with_lists(&[&[0, 1], &[0, 1], ALL, ALL, ALL]));
}
