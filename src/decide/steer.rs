//! What the leader's init does about other members.

use super::{Member, Room};

/// The member list is read first, and the members are asked after that.
#[derive(Clone, Debug, Default)]
pub struct Oversight {
    pub cluster_id: u64,
    pub members: Vec<Member>,
    pub learners: Vec<(u64, Progress)>,
    pub rooms: Vec<Room>,
    pub retired: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    CaughtUp,
    /// Behind, or silent for a short time.
    Joining,
    /// Silent for longer than the learner timeout.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Promote(u64),
    Remove(u64),
    AddLearner(Vec<String>),
}

impl Oversight {
    /// The members that wait for that are not asking to join.
    pub fn is_being_replaced(&self) -> bool {
        self.rooms.iter().filter_map(|room| room.reset.as_ref()).any(|reset| reset.replaces == Some(self.cluster_id))
    }
}

/// The next change to the member list, with its reason.
pub fn steer(seen: &Oversight) -> Option<(Change, String)> {
    if seen.is_being_replaced() {
        return None;
    }
    let empty_rooms = || seen.rooms.iter().filter(|room| room.empty);
    for room in empty_rooms() {
        if let Some(entry) = seen.members.iter().find(|member| member.has_started() && member.is_at(&room.peer_urls)) {
            return Some((Change::Remove(entry.id), format!("removing {entry}: it answers that its data is gone")));
        }
    }
    for (id, progress) in &seen.learners {
        let Some(learner) = seen.members.iter().find(|member| member.id == *id && member.learner) else { continue };
        return Some(match progress {
            _ if seen.retired.contains(&learner.name) => {
                (Change::Remove(*id), format!("evicting the learner {learner}: it was retired"))
            }
            Progress::CaughtUp => (Change::Promote(*id), format!("promoting the learner {learner}: it has caught up")),
            Progress::Gone => (Change::Remove(*id), format!("evicting the learner {learner}: it does not answer")),
            Progress::Joining => continue,
        });
    }
    if seen.members.iter().any(|member| member.learner) {
        return None;
    }
    let is_listed = |room: &Room| seen.members.iter().any(|member| member.is_at(&room.peer_urls));
    let next = empty_rooms().find(|room| !is_listed(room) && !seen.retired.contains(&room.name))?;
    Some((
        Change::AddLearner(next.peer_urls.clone()),
        format!("adding {} as a learner: it waits with no data", next.name),
    ))
}
