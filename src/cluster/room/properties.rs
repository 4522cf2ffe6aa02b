//! Answers that are made at random.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::wire::Answer;
use crate::decide::{self, *};
use crate::random_input::{damage, seeded, text};

fn history() -> impl Strategy<Value = History> {
    (any::<u32>(), any::<u64>(), vec(0..4_u64, 0..3)).prop_map(|(generation, revision, ids)| History {
        generation,
        revision,
        ids,
    })
}

fn offer() -> impl Strategy<Value = Offer> {
    let log = any::<[u64; 3]>().prop_map(|[cluster_id, last_index, applied_revision]| Log {
        cluster_id,
        last_index,
        applied_revision,
    });
    let source = (text(), history(), option::of(log), any::<(u64, bool, i64)>()).prop_map(
        |(label, history, log, (term, is_suspect, written_at))| Source {
            label,
            history,
            term,
            log,
            is_suspect,
            written_at,
        },
    );
    prop_oneof![
        4 => Just(Offer::Nothing),
        1 => Just(Offer::Pending),
        1 => text().prop_map(Offer::Unknown),
        1 => text().prop_map(Offer::Invalid),
        8 => source.prop_map(Offer::Source),
    ]
    .boxed()
}

prop_compose! {
    fn room()(
        [name, nonce] in [text(), text()],
        peer_urls in vec(text(), 0..2),
        [backing, earlier_cluster] in [option::of(text()), option::of(text())],
        [empty, recovering] in any::<[bool; 2]>(),
        [own_data, recovery, startup] in [offer(), offer(), offer()],
        past in history(),
        reset in option::of((vec(text(), 0..2), option::of(offer()), any::<(Option<u64>, bool)>())),
    ) -> Room {
        let reset = reset.map(|(without, chosen, (replaces, is_agreed))| Reset { without, chosen, replaces, is_agreed });
        Room { name, peer_urls, nonce, empty, backing, earlier_cluster, recovering, own_data, recovery, startup, past, reset }
    }
}

fn sent(room: &Room) -> Vec<u8> {
    serde_json::to_vec(&Answer::new(room, &[], "", "")).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_answer_reads_back(room in room()) {
        assert_eq!(Answer::parse(&sent(&room)).unwrap().open().0, room);
    }

    #[test]
    fn no_answer_makes_a_member_found_before_it_has_backed_itself(room in room(), damage in option::of(damage())) {
        let bytes = damage.map_or(sent(&room), |damage| damage.to(&sent(&room)));
        let answer = Answer::parse(&bytes).map_or_else(decide::Answer::Silent, |answer| decide::Answer::Waiting(Box::new(answer.open().0)));
        let seen = Observation {
            me: Room { name: "a".to_owned(), empty: true, ..Room::default() },
            policy: Policy::default(),
            volume: Volume { contents: Contents::Empty, rejoining: false, space_missing: 0, is_full: false },
            exit: None,
            own_address: OwnAddress::Mine,
            peers: vec![Peer { name: "b".to_owned(), urls: Vec::new(), answer }],
            quorum: Err(String::new()),
        };
        assert!(matches!(decide(&seen).action, Action::Wait | Action::Back(_)));
    }
}
