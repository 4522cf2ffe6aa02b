//! A wiped member, and a restarted peer that may still be replaying its log. The hazard is that the member takes an id
//! that has voted, from a list of long ago.

use super::{BOTH, Verdict, demand, observation, peer, report};
use crate::adapter::member;
use crate::protocol::{Action, Answer, ConfirmedMemberList, Contents, Leftovers, LocalMemberList, decide};
use crate::world::Entry;

pub fn search() -> Verdict {
    let list = |has_voted: bool| {
        let own = Entry { id: 2, is_learner: !has_voted, has_started: has_voted, is_hiding: false };
        vec![member(0, Entry { id: 1, has_started: true, ..Entry::default() }), member(1, own)]
    };
    for has_voted in BOTH {
        for is_replaying in BOTH {
            // With neither, nothing tells a replay from the present.
            for (has_vitals, shows_quorum) in [(true, false), (false, true), (true, true)] {
                let answer = LocalMemberList {
                    members: list(has_voted && !is_replaying),
                    may_be_replaying: is_replaying && has_vitals,
                    ..LocalMemberList::default()
                };
                let me = report(1, None, Some(Leftovers::default()));
                let mut seen = observation(me, Contents::Empty, vec![peer(0, Answer::Running(answer))]);
                if shows_quorum {
                    seen.quorum = Ok(ConfirmedMemberList { members: list(has_voted), ..Default::default() });
                }
                let joins = matches!(decide(&seen).action, Action::Join(_));
                demand!(!(joins && has_voted), "an id that has voted is taken again, on {seen:?}");
                demand!(joins || has_voted || is_replaying, "a new learner does not join, on {seen:?}");
            }
        }
    }
    Ok(())
}
