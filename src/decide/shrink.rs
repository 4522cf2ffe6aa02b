//! Whether a member may leave, for `prestop` and `preupgrade`.

use super::{Member, majority_of, voters};

/// `answering` holds the ids of the members whose etcd answered. The error says why not.
pub fn may_remove(members: &[Member], answering: &[u64], leaver: &Member) -> Result<(), String> {
    if leaver.learner {
        return Ok(());
    }
    let staying: Vec<_> = voters(members).filter(|voter| voter.id != leaver.id).collect();
    let silent: Vec<_> =
        staying.iter().filter(|voter| !answering.contains(&voter.id)).map(ToString::to_string).collect();
    if staying.is_empty() {
        Err(format!("{leaver} is the last voter"))
    } else if staying.len() - silent.len() < majority_of(staying.len()) {
        Err(format!("without {leaver} there would be no quorum, as {} does not answer", silent.join(" and ")))
    } else {
        Ok(())
    }
}

/// Of `leavers`, the one to remove next. Silent members go first, which only helps quorum.
pub fn next_to_remove<'a>(
    members: &[Member],
    answering: &[u64],
    leavers: &[&'a Member],
) -> Result<Option<&'a Member>, String> {
    let stays = |voter: &&Member| leavers.iter().all(|leaver| leaver.id != voter.id);
    let staying = voters(members).filter(stays).count();
    let up = voters(members).filter(stays).filter(|voter| answering.contains(&voter.id)).count();
    let Some(next) = leavers.iter().min_by_key(|leaver| (!leaver.learner, answering.contains(&leaver.id))) else {
        return Ok(None);
    };
    if up < majority_of(staying) {
        return Err(format!("only {up} of the {staying} voters that would stay answer, which is no quorum"));
    }
    may_remove(members, answering, next).map(|()| Some(*next))
}
