//! KNOWN GAPS: counterexamples that the product has with every rule on.
//!
//! Each test passes for as long as its gap is there. When one fails, the gap is closed: delete the test, and lift the
//! bound that keeps the other searches clear of it. The gaps in ranking are pinned in `ranking`.

use crate::check::breaks;
use crate::path::{FIRST_MACHINE_LEADS, act, breaks_after, decide};
use crate::properties::Property;
use crate::scenario::Start::Formed;
use crate::scenario::{Faults, Gap, NONE, without_recovery};
use crate::steps::Step;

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

/// A cluster has grown from two members to five, and the first two still list only each other. Each names another
/// voter, but when both are wiped neither names one that has data. In the other searches, a chain of lists leads from
/// each member to every other.
#[test]
fn known_gap_wiped_members_that_list_only_each_other_found_a_second_cluster() {
    const ALL: &[usize] = &[0, 1, 2, 3, 4];
    let scenario = without_recovery(5, Formed(5), Faults { wipes: 2, ..NONE });
    breaks(Property::OneCluster, scenario.with_lists(&[&[0, 1], &[0, 1], ALL, ALL, ALL]));
}
