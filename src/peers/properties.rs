//! Answers that are made at random.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::Announcement;
use super::wire::{Answer, Question};
use crate::protocol::side_by_side::{HeldDb, Restorer};
use crate::protocol::{self, *};
use crate::util::random_input::{damage, seeded, text};

fn history() -> impl Strategy<Value = History> {
    (any::<u32>(), any::<u64>(), vec(0..4_u64, 0..3)).prop_map(|(generation, revision, ids)| History {
        generation,
        revision,
        ids,
    })
}

fn source_status() -> impl Strategy<Value = SourceStatus> {
    let log = any::<[u64; 3]>().prop_map(|[cluster_id, last_index, applied_revision]| Log {
        cluster_id,
        last_index,
        applied_revision,
    });
    let source = (text(), history(), option::of(log), any::<(u64, bool, i64)>(), option::of(text())).prop_map(
        |(label, history, log, (term, is_suspect, written_at), obstacle)| Source {
            obstacle,
            label,
            history,
            term,
            log,
            is_suspect,
            written_at,
        },
    );
    prop_oneof![
        4 => Just(SourceStatus::Nothing),
        1 => Just(SourceStatus::Pending),
        1 => text().prop_map(SourceStatus::Unknown),
        1 => text().prop_map(SourceStatus::Invalid),
        8 => source.prop_map(SourceStatus::Ready),
    ]
    .boxed()
}

prop_compose! {
    fn report()(
        [name, nonce] in [text(), text()],
        peer_urls in vec(text(), 0..2),
        [endorses, earlier_cluster] in [option::of(text()), option::of(text())],
        [is_empty, wants_recovery] in any::<[bool; 2]>(),
        [set_aside, snapshot, startup_snapshot] in [source_status(), source_status(), source_status()],
        past in history(),
        reset in option::of((vec(text(), 0..2), option::of(source_status()), any::<(Option<u64>, bool)>())),
        moved in any::<Option<(u64, bool)>>(),
        restorer in option::of((option::of(text()), vec((text(), text(), any::<u64>()), 0..2), any::<bool>())),
    ) -> PeerReport {
        let held = |(label, digest, bytes)| HeldDb { label, digest, bytes };
        let restorer = restorer.map(|(recipe, holds, is_restoring)| Restorer { recipe, holds: holds.into_iter().map(held).collect(), is_restoring });
        let moved = moved.map(|(member_id, is_copy)| protocol::Move { member_id, is_copy });
        let reset = reset.map(|(without, chosen, (replaces, is_agreed))| ResetNotice { without, chosen, replaces, is_agreed });
        PeerReport { name, peer_urls, nonce, is_empty, endorses, earlier_cluster, wants_recovery, set_aside, snapshot, startup_snapshot, past, reset, moved, restorer }
    }
}

fn sent(report: &PeerReport) -> Vec<u8> {
    serde_json::to_vec(&Answer::new(Announcement { report: report.clone(), members: Vec::new() }, Question::default()))
        .unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_answer_reads_back(report in report()) {
        assert_eq!(Answer::parse(&sent(&report)).unwrap().into_announcement().report, report);
    }

    #[test]
    fn no_answer_makes_a_member_found_before_it_has_endorsed_itself(report in report(), damage in option::of(damage())) {
        let bytes = damage.map_or(sent(&report), |damage| damage.to(&sent(&report)));
        let answer = Answer::parse(&bytes).map_or_else(protocol::Answer::Silent, |answer| protocol::Answer::Waiting(Box::new(answer.into_announcement().report)));
        let seen = Observation {
            me: PeerReport { name: "a".to_owned(), is_empty: true, ..PeerReport::default() },
            policy: Policy::default(),
            volume: VolumeState::default(),
            exit: None,
            own_address: OwnAddress::Mine,
            former_address: protocol::FormerAddress::Unasked,
            peers: vec![Peer { name: "b".to_owned(), urls: Vec::new(), is_listed: true, answer, names: Vec::new() }],
            quorum: Err(String::new()),
        };
        assert!(matches!(decide(&seen).action, Action::Wait | Action::EndorseFounder(_)));
    }
}
