//! Copies the product's `decide` into one file, with a switch around each safety rule.

use std::path::Path;
use std::{env, fs};

const DECIDE: &str = "../src/decide";

/// The rule, its file, its expression between «» in enough text to find it, and that without the rule.
#[rustfmt::skip]
const RULES: &[[&str; 4]] = &[
    ["the_whole_roster_answers_before_a_founding", "found", "if «!silent.is_empty()»", "false"],
    ["nobody_is_backed_while_a_waiting_peer_has_data", "found", "find(|room| «!room.empty»)", "false"],
    ["nobody_founds_while_a_peer_runs", "mod", "«seen.views().next().is_some()» ||", "false"],
    ["all_back_the_founder", "found", "if «!undecided.is_empty()»", "false"],
    ["the_founder_backs_itself_first", "found", "«seen.me.backing.as_ref() != Some(&founder.nonce)»", "founder.nonce != seen.me.nonce && seen.me.backing.as_ref() != Some(&founder.nonce)"],
    ["the_founder_backs_itself_first", "found", "«room.backing.as_ref() != Some(&founder.nonce)»", "room.nonce != founder.nonce && room.backing.as_ref() != Some(&founder.nonce)"],
    ["a_sign_of_an_earlier_cluster_stops_a_new_one", "choose", "«rooms.iter().find_map(sign)»", "None"],
    ["survivors_are_sources", "choose", "(*room, «&room.own_data»)", "&room.recovery"],
    ["snapshots_compete_with_survivors", "choose", "(*room, «&room.recovery»)", "&room.own_data"],
    ["a_later_generation_ranks_first", "source", "(!self.is_suspect, «self.history.generation»,", "0"],
    ["a_wiped_member_never_takes_its_old_id", "join", "«entry.learner && can_take(seen, entry)»", "true"],
    ["every_voter_confirms_that_an_id_never_started", "join", "«others.all(confirms)»", "others.any(confirms)"],
    ["a_fresh_joiner_confirms_nothing", "join", "«listed(voter.id).is_some_and(Member::has_started)»", "true"],
    ["a_retired_member_does_not_ask_to_join", "join", "«retired_names.contains(&seen.me.name)»", "false"],
    ["the_leader_adds_no_retired_member", "steer", "«!seen.retired.contains(&room.name)»", "true"],
    ["the_leader_evicts_a_retired_learner", "steer", "«seen.retired.contains(&learner.name)»", "false"],
    ["the_leader_removes_only_entries_that_started", "steer", "«member.has_started()» &&", "true"],
    ["only_a_learner_that_caught_up_is_promoted", "steer", "Progress::Joining => «continue»", "(Change::Promote(*id), String::new())"],
    ["the_whole_roster_answers_before_a_fence", "fence", "if «seen.silent().next().is_some()»", "false"],
    ["only_a_lost_majority_fences", "fence", "«views.any(is_viable)»", "false"],
    ["a_newer_view_prevents_a_fence", "fence", "«!voters(&view.members).all(votes_here)»", "false"],
    ["a_removed_member_does_not_count_itself", "fence", "«!is_removed(voter)»", "true"],
    ["a_list_that_most_of_its_voters_share_prevents_a_fence", "fence", "|| «is_current(view)»", "false"],
    ["an_agreed_reset_fences_nobody", "fence", "«!reset.is_agreed»", "true"],
    ["a_removed_member_keeps_its_data_until_its_cluster_runs", "restart", "if «!runs_on(seen, cluster_id)»", "false"],
    ["damaged_data_stays_until_its_cluster_runs", "restart", "«runs_on(seen, *id)»", "true"],
    ["every_list_must_show_the_majority", "restart", "«views.into_iter().all(has_majority)»", "views.into_iter().any(has_majority)"],
    ["a_removal_leaves_a_quorum", "shrink", "«staying.len() - silent.len() < majority_of(staying.len())»", "false"],
];

fn with_switches(module: &str) -> String {
    let mut code = fs::read_to_string(format!("{DECIDE}/{module}.rs")).unwrap();
    // Found before any is replaced, and replaced from the end, so that no edit meets another.
    let mut edits: Vec<_> = (RULES.iter().filter(|[_, file, ..]| *file == module))
        .map(|[rule, _, marked, without]| {
            let [before, with, after] = marked.split(['«', '»']).collect::<Vec<_>>()[..] else { panic!("{marked}") };
            let [(at, _)] = code.match_indices(&[before, with, after].concat()).collect::<Vec<_>>()[..] else {
                panic!("{module}.rs does not have `{marked}` once; bring {rule} up to date in model/build.rs")
            };
            (
                at + before.len(),
                with.len(),
                format!("(if crate::product::lacks({rule:?}) {{ {without} }} else {{ {with} }})"),
            )
        })
        .collect();
    edits.sort();
    edits.iter().rev().for_each(|(at, length, switch)| code.replace_range(*at..at + length, switch));
    code
}

fn main() {
    println!("cargo::rerun-if-changed={DECIDE}");
    let inline = |line: &str| match line.trim_start_matches("pub ").strip_prefix("mod ") {
        Some(name) => format!("{} {{\n{}}}\n", line.trim_end_matches(';'), with_switches(name.trim_end_matches(';'))),
        None => format!("{line}\n"),
    };
    let code: String = with_switches("mod").lines().map(inline).collect();
    let path = Path::new(&env::var("OUT_DIR").unwrap()).join("decide.rs");
    fs::write(path, format!("#[allow(unused, clippy::all)]\nmod decide {{\n{code}}}\n")).unwrap();
}
