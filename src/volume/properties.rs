//! The init's own files, made at random and then damaged at random.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;

use super::Volume;
use crate::protocol::reset::{ResetRequest, ResetSource};
use crate::protocol::{Journal, Move};
use crate::util::random_input::{damage, seeded, text};

fn journal() -> impl Strategy<Value = Journal> {
    let moved =
        any::<Option<(u64, bool)>>().prop_map(|moved| moved.map(|(member_id, is_copy)| Move { member_id, is_copy }));
    let parts = (vec(text(), 0..4), any::<[bool; 6]>(), moved, vec(text(), 0..2));
    parts.prop_map(
        |(
            founding,
            [is_founder, rejoining, awaits_new_data, joining, recovering, forced],
            moved,
            confirmed_peer_urls,
        )| {
            Journal {
                founding,
                is_founder,
                rejoining,
                awaits_new_data,
                joining,
                recovering,
                forced,
                moved,
                confirmed_peer_urls,
            }
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_journal_reads_back_and_only_a_newer_one_is_an_error(journal in journal(), damage in damage()) {
        let directory = tempfile::tempdir().unwrap();
        let volume = Volume::at(directory.path().to_owned());
        volume.write_journal(&journal).unwrap();
        assert_eq!(volume.journal().unwrap(), journal);

        let path = volume.state_file("journal.json");
        fs::write(&path, damage.to(&fs::read(&path).unwrap())).unwrap();
        assert!(volume.journal().err().is_none_or(|error| error.to_string().ends_with("run the newer etcd-init")));
    }

    #[test]
    fn a_reset_request_reads_back(without in vec(text(), 0..3), label in text(), written_at in any::<i64>(), ids in any::<[Option<u64>; 3]>()) {
        let directory = tempfile::tempdir().unwrap();
        let (volume, source) = (Volume::at(directory.path().to_owned()), ResetSource::File { label, written_at, member_id: ids[0] });
        let request = ResetRequest { without, source, replaces: ids[1], member_id: ids[2], agreed: false };
        volume.request_reset(request.clone(), None).unwrap();
        assert_eq!(volume.reset_request().unwrap(), Some(request));
    }
}
