//! Every `rule!` of the product, with a check that holds with the rule and fails without it.
//!
//! This table defines `Rule`, so a rule that is missing here does not compile. A rule that is gone from the product
//! switches nothing off, so its test fails.

mod switch;

pub use switch::{is_off, switch_off, switched_off};

use crate::check::{breaks, never_fails};
use crate::identity::{self, Slip, Trial};
use crate::local::{self, Verdict};
use crate::path::{FIRST_MACHINE_LEADS, act, breaks_after, decide, follow};
use crate::properties::Property::{self, *};
use crate::scenario::Start::{Bootstrapped, Empty, Formed};
use crate::scenario::{Checks, Faults, NONE, Scenario, with_recovery, without_recovery};
use crate::steps::Step;

macro_rules! mutants {
    (
        in_a_cluster { $($cluster_rule:ident: $property:ident, $scenario:expr;)+ }
        along_a_path { $($path_rule:ident: $path_check:path;)+ }
        after_a_slip { $($slip_rule:ident: $slip_property:ident, $trial:expr;)+ }
        in_one_decision { $($local_rule:ident: $search:path;)+ }
    ) => {
        #[allow(non_camel_case_types, reason = "each has the name that its `rule!` gives")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Rule {
            $($cluster_rule,)+
            $($path_rule,)+
            $($slip_rule,)+
            $($local_rule,)+
        }

        $(#[test]
        fn $cluster_rule() {
            is_needed_in_a_cluster(Rule::$cluster_rule, $property, $scenario);
        })+

        $(#[test]
        fn $path_rule() {
            $path_check(Rule::$path_rule);
        })+

        $(#[test]
        fn $slip_rule() {
            identity::breaks(identity::Property::$slip_property, Trial { rule_off: Some(Rule::$slip_rule), ..$trial });
        })+

        $(#[test]
        fn $local_rule() {
            is_needed_in_one_decision(Rule::$local_rule, $search);
        })+
    };
}

fn is_needed_in_a_cluster(rule: Rule, property: Property, scenario: Scenario) {
    never_fails(scenario);
    breaks(property, scenario.without_rule(rule));
}

fn is_needed_in_one_decision(rule: Rule, search: fn() -> Verdict) {
    switch_off(None);
    assert_eq!(search(), Ok(()));
    switch_off(Some(rule));
    println!("Without the rule, {}", search().expect_err("the search does not need this rule"));
}

/// Two of three disks survive, so the write is still promised when the reset compares them.
fn an_old_leader_returns_during_a_reset() -> Scenario {
    without_recovery(3, Formed(3), Faults { tails: 1, writes: 1, wipes: 1, crashes: 1, hasty_resets: 1, ..NONE })
}

fn a_founder_is_wiped_after_a_write() -> Scenario {
    with_recovery(3, Empty, Faults { wipes: 1, writes: 1, ..NONE }).with_founding_phase()
}

/// Two of five members acknowledge a write, and both are wiped. With the rule, neither is ready for that write.
fn a_joiner_of_five_restarts(rule: Rule) {
    let scenario = with_recovery(5, Empty, Faults { crashes: 1, wipes: 2, writes: 1, ..NONE }).with_founding_phase();
    let mut steps = Vec::new();
    steps.extend((0..5).map(Step::Start));
    steps.extend((0..5).map(decide));
    steps.extend([decide(0), act(0), Step::Crash(1), Step::Start(1)]);
    steps.extend(FIRST_MACHINE_LEADS);
    steps.extend([decide(1), act(1), Step::Raft(1)]);
    steps.extend(FIRST_MACHINE_LEADS);
    steps.extend([Step::Write { cluster: 0 }, Step::Wipe(0), Step::Wipe(1)]);
    assert!(matches!(follow(scenario, &steps), Err(Step::Write { .. })));
    breaks_after(NoWriteLost, scenario.without_rule(rule), &steps);
}

/// The invariant on writes stands by itself: here it is the only one that notices.
#[test]
fn a_founding_that_ends_early_breaks_nothing_but_the_promise_of_writes() {
    let mutant = a_founder_is_wiped_after_a_write().without_rule(Rule::a_founding_lasts_until_all_vote);
    never_fails(Scenario { checks: Checks::AllBut(NoWriteLost), ..mutant });
}

mutants! {
    in_a_cluster {
        // Electing a founder.
        the_whole_roster_answers_before_a_founding: OneCluster,
            without_recovery(2, Empty, NONE);
        nobody_is_endorsed_while_a_waiting_peer_has_data: Settles,
            with_recovery(2, Formed(2), Faults { wipes: 1, damages: 1, resets: 1, ..NONE });
        nobody_founds_while_a_peer_runs: NoFoundingOverData,
            without_recovery(2, Formed(2), Faults { wipes: 1, ..NONE });
        all_endorse_the_founder: OneCluster,
            with_recovery(2, Empty, Faults { snapshots: 1, ..NONE });
        the_founder_endorses_itself_first: OneCluster,
            with_recovery(2, Empty, Faults { snapshots: 2, stale_answers: 1, ..NONE });
        a_sign_of_an_earlier_cluster_stops_a_new_one: FreshestWins,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });
        set_aside_data_is_a_sign_of_an_earlier_cluster: FreshestWins,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });
        the_lists_of_peers_widen_the_roster: OneCluster,
            with_recovery(4, Empty, Faults { snapshots: 1, ..NONE })
                .with_lists(&[&[0, 1], &[0, 1, 2], &[1, 2, 3], &[2, 3]]);

        // Choosing a source.
        survivors_are_sources: FreshestWins,
            with_recovery(2, Formed(2), Faults { wipes: 1, writes: 1, snapshots: 1, ..NONE });
        snapshots_compete_with_survivors: FreshestWins,
            with_recovery(2, Formed(1), Faults { wipes: 1, writes: 1, snapshots: 1, ..NONE });
        a_later_generation_ranks_first: FreshestWins,
            with_recovery(2, Formed(1), Faults { wipes: 3, snapshots: 2, ..NONE });
        a_strangers_snapshot_never_beats_a_survivor: FreshestWins,
            with_recovery(2, Formed(2), Faults { wipes: 1, strangers_snapshots: 1, ..NONE });
        logs_rank_by_term_first: NoWriteLost,
            an_old_leader_returns_during_a_reset();
        a_snapshot_of_a_later_term_beats_a_log: FreshestWins,
            with_recovery(3, Formed(3), Faults { tails: 1, writes: 1, snapshots: 1, wipes: 2, ..NONE });

        // The founding phase and the journal.
        a_founding_lasts_until_all_vote: NoWriteLost,
            a_founder_is_wiped_after_a_write();
        a_founding_never_ends_without_quorum: Settles,
            without_recovery(3, Empty, Faults { wipes: 1, stalls: 1, ..NONE }).with_founding_phase();
        an_unfinished_founding_is_recovered: Settles,
            without_recovery(3, Empty, Faults { wipes: 1, ..NONE }).with_founding_phase();
        old_data_is_not_taken_for_its_replacement: Settles,
            without_recovery(3, Formed(3), Faults { damages: 1, crashes: 1, ..NONE }).with_founding_phase();
        a_fence_is_remembered: Settles,
            without_recovery(2, Formed(2), Faults { wipes: 2, resets: 1, ..NONE });

        // Joining.
        a_wiped_member_never_takes_its_old_id: NoIdReused,
            without_recovery(3, Formed(3), Faults { wipes: 1, ..NONE });
        every_voter_confirms_that_an_id_never_started: NoIdReused,
            without_recovery(3, Bootstrapped, Faults { wipes: 1, partitions: 1, ..NONE });
        a_fresh_joiner_confirms_nothing: NoIdReused,
            without_recovery(2, Formed(1), Faults { wipes: 1, ..NONE });
        a_retired_member_does_not_ask_to_join: Settles,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });

        // Changing members.
        the_leader_adds_no_retired_member: Settles,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, ..NONE });
        the_leader_evicts_a_retired_learner: RetiredStayOut,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 2, ..NONE });
        the_leader_removes_only_entries_that_started: Settles,
            without_recovery(2, Formed(1), NONE);
        only_a_learner_that_caught_up_is_promoted: QuorumKept,
            without_recovery(2, Formed(1), NONE);
        a_learner_asks_only_once_it_has_caught_up: QuorumKept,
            without_recovery(2, Formed(1), NONE).with_self_promotion();
        a_retired_learner_does_not_ask: RetiredStayOut,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 2, ..NONE }).with_self_promotion();
        a_running_member_notices_its_removal: Settles,
            without_recovery(2, Formed(1), Faults { partitions: 1, removals: 1, ..NONE });
        a_removal_leaves_a_quorum: QuorumKept,
            without_recovery(3, Formed(3), Faults { wipes: 1, removals: 1, ..NONE });
        a_paused_member_changes_nothing: PauseHolds,
            with_recovery(2, Formed(2), Faults { wipes: 1, pauses: 1, ..NONE });

        // Restoring side by side.
        a_shared_token_derives_from_every_nonce: NoIdReused,
            with_recovery(2, Empty, Faults { snapshots: 1, wipes: 1, ..NONE }).side_by_side();
        a_member_that_restores_is_not_wiped: NoNeedlessFence,
            with_recovery(2, Empty, Faults { snapshots: 1, ..NONE }).side_by_side();
        all_begin_a_joint_restore_before_any_etcd_starts: Settles,
            with_recovery(2, Empty, Faults { snapshots: 1, ..NONE }).side_by_side();
        only_a_whole_roster_restores_together: Settles,
            without_recovery(3, Formed(3), Faults { wipes: 2, crashes: 1, resets: 1, ..NONE }).side_by_side();
        only_members_with_one_recipe_restore_together: EqualReplicas,
            with_recovery(2, Empty, Faults { snapshots: 1, ..NONE }).with_recipes(&[0, 1]);

        // Fencing.
        the_whole_roster_answers_before_a_fence: NoNeedlessFence,
            with_recovery(3, Formed(2), Faults { wipes: 1, partitions: 1, ..NONE });
        only_a_lost_majority_fences: NoNeedlessFence,
            with_recovery(3, Formed(3), Faults { wipes: 1, partitions: 1, ..NONE });
        a_newer_list_prevents_a_fence: NoNeedlessFence,
            with_recovery(3, Formed(2), Faults { wipes: 1, partitions: 1, ..NONE });
        a_removed_member_does_not_count_itself: Settles,
            with_recovery(3, Formed(3), Faults { wipes: 1, partitions: 1, removals: 1, ..NONE });
        a_list_that_most_of_its_voters_share_prevents_a_fence: NoNeedlessFence,
            with_recovery(3, Formed(2), Faults { partitions: 1, removals: 1, ..NONE });

        // Resets.
        an_agreed_reset_fences_nobody: NoNeedlessFence,
            without_recovery(2, Formed(2), Faults { wipes: 1, partitions: 1, resets: 1, ..NONE });
        a_reset_ends_with_new_data: NoNeedlessFence,
            without_recovery(1, Formed(1), Faults { wipes: 1, partitions: 1, resets: 1, ..NONE });
        a_reset_never_gives_up_on_a_member_that_answered: OneCluster,
            without_recovery(2, Formed(2), Faults { wipes: 1, crashes: 1, resets: 1, ..NONE });
        a_reset_is_dropped_once_there_is_quorum: NoNeedlessFence,
            without_recovery(2, Formed(2), Faults { crashes: 1, partitions: 1, hasty_resets: 1, ..NONE });
        only_a_named_source_replaces_a_serving_cluster: NoNeedlessFence,
            without_recovery(2, Formed(2), Faults { partitions: 1, hasty_resets: 1, ..NONE });
        an_empty_start_is_advised_only_with_no_copy: FreshestWins,
            without_recovery(2, Formed(2), Faults { wipes: 1, removals: 1, advice: 1, ..NONE });

        // Setting data aside for a join.
        a_removed_member_keeps_its_data_until_its_cluster_runs: NothingOnSilence,
            without_recovery(3, Formed(3), Faults { removals: 1, crashes: 1, ..NONE });
        damaged_data_stays_until_its_cluster_runs: NothingOnSilence,
            without_recovery(2, Formed(2), Faults { damages: 1, ..NONE });
        every_list_must_show_the_majority: NothingOnSilence,
            without_recovery(3, Formed(3), Faults { removals: 1, damages: 1, ..NONE });
    }

    // `identity` checks every slip with all the rules on.
    along_a_path {
        a_joiner_knows_a_founding_by_its_hidden_founder: a_joiner_of_five_restarts;
    }

    after_a_slip {
        // Copies and moves.
        a_copy_never_starts: OneProcessPerId, Trial::of(Slip::OneCopied);
        a_copy_is_remembered: OneProcessPerId, Trial::of(Slip::OneCopied);
        a_copy_speaks_for_its_peers: OneProcessPerId, Trial::of(Slip::AllCopiedWhileDown);
        a_moved_member_waits_for_its_cluster: OneProcessPerId, Trial::of(Slip::AllCopiedWhileDown);
        a_moved_member_does_not_name_its_old_peers: CanEndWell, Trial::of(Slip::AllCopied);
        every_member_of_a_moved_cluster_answers: NoNeedlessFence, Trial::of(Slip::OneMoved).with_recovery();

        // Addresses.
        a_peer_url_is_proven_first: UrlsLeadToTheirMembers, Trial::of(Slip::MistypedUrls);
        a_member_asks_only_at_a_proven_url: UrlsLeadToTheirMembers, Trial::of(Slip::WipedWithMistypedUrl);
        the_leader_adds_only_a_proven_url: UrlsLeadToTheirMembers, Trial::of(Slip::WipedWithMistypedUrl);
        a_learner_is_promoted_only_at_a_proven_url: UrlsLeadToTheirMembers, Trial::of(Slip::AddedAtMistypedUrl);

        // Strangers and names.
        a_member_joins_only_a_cluster_that_fits_its_list: StrangersStayApart, Trial::of(Slip::StrayHost);
        a_member_joins_only_a_cluster_with_its_token: StrangersStayApart, Trial::of(Slip::StrayLoneHost);
        the_leader_adds_only_a_member_whose_list_leads_back: StrangersStayApart, Trial::of(Slip::StrayHostOfLeader);
        nobody_is_added_under_a_members_name: NamesAreUnique, Trial::of(Slip::DuplicateName);
        only_a_safe_removal_is_advised: AdviceIsSafe, Trial::of(Slip::DuplicateName);
    }

    in_one_decision {
        a_standby_learner_is_left_alone: local::standby::search;
        only_a_majority_shows_that_a_member_is_ahead: local::ahead::search;
        a_copy_never_prunes_its_originals_snapshots: local::retention::search_copies;
        a_db_without_a_wal_is_never_served: local::stray_db::search;
        a_replacement_expires: local::old_reset::search;
        a_late_domain_is_silence: local::late_domain::search;
        a_namesake_is_no_answer: local::namesakes::search;
        an_answer_proves_only_the_dialled_scheme: local::namesakes::search;
        a_learner_that_moved_starts_over: local::moved_learner::search;
        a_member_never_takes_anothers_url: local::url_update::search;
        a_member_never_moves_to_loopback_alone: local::url_update::search;
        only_a_log_without_a_gap_is_replayed: local::replay::search_extents;
        a_log_that_is_ahead_of_its_db_is_replayed: local::replay::search_extents;
        a_peer_that_is_replaying_confirms_no_learner: local::replaying_peer::search;
        a_confirmed_list_outweighs_the_peers_word: local::replaying_peer::search;
        a_log_is_given_up_only_for_its_own_fault: local::replay::search_failures;
        a_copy_that_cannot_be_restored_is_awaited: local::blocked_copy::search;
        an_unreplayed_log_may_reach_any_revision: local::blocked_copy::search;
        a_mark_covers_only_what_the_db_holds: local::upgrade::search_marks;
        a_v2_request_that_the_db_lacks_is_translated: local::upgrade::search_marks;
        no_member_is_two_versions_behind: local::upgrade::search_quick_rolls;
        no_upgrade_turns_a_member_out: local::upgrade::search_marked_members;
        no_upgrade_revives_a_stale_member: local::upgrade::search_stale_members;
        only_a_majority_outvotes_a_hash: local::corruption::search_hashes;
        hashes_are_compared_only_at_rest: local::corruption::search_hashes;
        a_corrupt_alarm_stays_when_in_doubt: local::corruption::search_alarms;
        another_clusters_snapshots_are_left_alone: local::shared_store::search;
        the_last_good_snapshot_stays: local::retention::search_snapshots;
        only_this_clusters_set_aside_data_is_deleted: local::retention::search_set_aside;
        a_timeline_that_grew_has_not_ended: local::timelines::search;
        a_cluster_behind_its_store_begins_a_timeline: local::timelines::search;
        a_cluster_follows_its_own_timeline: local::timelines::search;
        a_running_clusters_timeline_is_not_taken: local::timelines::search;
        two_timelines_that_fit_are_not_chosen_from: local::timelines::search;
        only_timelines_at_these_addresses_are_pruned: local::timelines::search;
        a_cluster_that_saved_nothing_prunes_nothing: local::timelines::search;
        what_a_rollback_left_is_not_recovered: local::timelines::search;
        a_tail_below_a_raft_snapshot_is_dropped: local::committed::search;
        only_committed_entries_are_shipped: local::committed::search;
        shipping_never_skips_an_entry: local::committed::search;
        a_log_ends_at_its_first_hole: local::shipped_log::search_chains;
        a_segment_that_a_base_needs_stays: local::shipped_log::search_chains;
        the_base_before_the_window_stays: local::shipped_log::search_windows;
        a_replay_ends_at_the_last_checkpoint_that_held: local::shipped_log::search_divergences;
        only_a_survivor_that_reaches_as_far_spares_a_replay: crate::ranking::search_shipped_logs;
        a_password_is_rotated_only_if_asked: local::credentials::search_rotations;
        a_stale_password_file_undoes_no_rotation: local::credentials::search_rotations;
        a_restart_spares_quorum: local::credentials::search_restarts;
        members_restart_one_at_a_time: local::credentials::search_restarts;
        only_what_was_declared_is_removed: local::credentials::search_users;
        an_older_users_file_waits: local::credentials::search_late_files;
        the_inits_own_keys_are_not_written_back: local::undo::search;
        a_key_whose_lease_is_gone_is_not_written_back: local::undo::search;
    }
}
