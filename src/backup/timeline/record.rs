//! A timeline's file. Readers ignore unknown fields.

use serde::{Deserialize, Serialize};

use crate::protocol::History;
use crate::protocol::timeline::{Fork, Predecessor, Timeline};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    cluster_id: u64,
    branch: u32,
    generation: u32,
    revision: u64,
    index: u64,
    term: u64,
    ids: Vec<u64>,
    peer_urls: Vec<String>,
    former_urls: Vec<String>,
    parent: Option<StoredFork>,
    succeeds: Vec<StoredPredecessor>,
    disowns: Vec<String>,
    began_at: i64,
    seen_at: i64,
    heartbeat_seconds: u64,
    window_seconds: Option<u64>,
    ships_after: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct StoredFork {
    timeline: String,
    revision: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredPredecessor {
    timeline: String,
    seen_at: Option<i64>,
}

pub fn parse(bytes: &[u8]) -> Option<Timeline> {
    let record = serde_json::from_slice::<Record>(bytes).ok().filter(|record| record.version == VERSION)?;
    // So that no sum of them overflows.
    let is_in_range = record.branch < u32::MAX && (0..i64::MAX / 2).contains(&record.seen_at);
    is_in_range.then(|| Timeline {
        cluster_id: record.cluster_id,
        branch: record.branch,
        history: History { generation: record.generation, revision: record.revision, ids: record.ids },
        index: record.index,
        term: record.term,
        peer_urls: record.peer_urls,
        former_urls: record.former_urls,
        parent: record.parent.map(|StoredFork { timeline, revision }| Fork { timeline, revision }),
        succeeds: record
            .succeeds
            .into_iter()
            .map(|one| Predecessor { timeline: one.timeline, seen_at: one.seen_at })
            .collect(),
        disowns: record.disowns,
        began_at: record.began_at,
        seen_at: record.seen_at,
        heartbeat_seconds: record.heartbeat_seconds,
        window_seconds: record.window_seconds,
        ships_after: record.ships_after,
    })
}

pub fn render(timeline: Timeline) -> serde_json::Result<Vec<u8>> {
    let predecessor = |Predecessor { timeline, seen_at }| StoredPredecessor { timeline, seen_at };
    serde_json::to_vec(&Record {
        version: VERSION,
        cluster_id: timeline.cluster_id,
        branch: timeline.branch,
        generation: timeline.history.generation,
        revision: timeline.history.revision,
        index: timeline.index,
        term: timeline.term,
        ids: timeline.history.ids,
        peer_urls: timeline.peer_urls,
        former_urls: timeline.former_urls,
        parent: timeline.parent.map(|Fork { timeline, revision }| StoredFork { timeline, revision }),
        succeeds: timeline.succeeds.into_iter().map(predecessor).collect(),
        disowns: timeline.disowns,
        began_at: timeline.began_at,
        seen_at: timeline.seen_at,
        heartbeat_seconds: timeline.heartbeat_seconds,
        window_seconds: timeline.window_seconds,
        ships_after: timeline.ships_after,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::util::random_input::{damage, seeded};

    const FORMAT_1: &str = r#"{"version":1,"cluster_id":171,"branch":1,"generation":2,"revision":3,"index":4,"term":5,"ids":[171,6],"peer_urls":["http://a:2380"],"former_urls":[],"parent":{"timeline":"00000000000000ab-0","revision":2},"succeeds":[{"timeline":"00000000000000ab-0","seen_at":null}],"disowns":["db-1"],"began_at":7,"seen_at":8,"heartbeat_seconds":10,"window_seconds":60,"ships_after":4}"#;

    #[test]
    fn format_1_opens_and_is_written_back_as_it_was() {
        let timeline = parse(FORMAT_1.as_bytes()).unwrap();
        assert_eq!(timeline.id(), "00000000000000ab-1");
        assert_eq!(render(timeline).unwrap(), FORMAT_1.as_bytes());
    }

    #[test]
    fn a_record_with_no_window_needs_no_start_of_a_log() {
        let record = FORMAT_1.replace(r#""window_seconds":60,"ships_after":4"#, r#""window_seconds":null"#);
        let timeline = parse(record.as_bytes()).unwrap();
        assert_eq!((timeline.window_seconds, timeline.ships_after), (None, None));
        assert_eq!(parse(&render(timeline.clone()).unwrap()), Some(timeline));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_record_is_refused_or_can_be_written_again(damage in damage()) {
            if let Some(timeline) = parse(&damage.to(FORMAT_1.as_bytes())) {
                prop_assert_eq!(parse(&render(timeline.clone()).unwrap()), Some(timeline));
            }
        }
    }
}
