//! Rotations of the root password, declared users, and restarts for a changed CA.

use std::collections::{BTreeSet, HashSet};

use super::{BOTH, Verdict, demand, sequences};
use crate::protocol::credentials::{PasswordObservation, PasswordStep};
use crate::protocol::turn::{RestartObservation, VoterState};
use crate::protocol::users::{Access, Accounts, Change, KeyRange, User, UsersObservation, is_current};
use crate::protocol::{Pause, majority_of};

/// Passwords are numbered in the order in which the Secret had them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Member {
    file: u8,
    /// On its volume, and in its memory.
    remembered: Option<u8>,
    proven: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Rotation {
    secret: u8,
    cluster: u8,
    members: [Member; 3],
}

impl Rotation {
    fn after_round_of(mut self, at: usize, rotates: bool) -> Self {
        let member = &mut self.members[at];
        let seen = PasswordObservation {
            is_asked: false,
            rotates,
            has_changed_here: member.remembered.is_some_and(|last| last != member.file),
            can_log_in: member.proven == Some(self.cluster),
            pause: Pause::default(),
        };
        if member.file == self.cluster || seen.step() != PasswordStep::Leave {
            (self.cluster, member.remembered, member.proven) = (member.file, Some(member.file), Some(member.file));
        }
        self
    }

    /// The Secret changes twice, and each member gets it late, restarts or, if it is the first, is wiped.
    fn after_events(self) -> Vec<Self> {
        let mut next = vec![Self { secret: (self.secret + 1).min(2), ..self }];
        for (at, member) in self.members.into_iter().enumerate() {
            let wiped = (at == 0).then_some(Member { file: member.file, ..Member::default() });
            for changed in
                [Member { file: self.secret, ..member }, Member { proven: None, ..member }].into_iter().chain(wiped)
            {
                let mut world = self;
                world.members[at] = changed;
                next.push(world);
            }
        }
        next
    }
}

pub fn search_rotations() -> Verdict {
    for rotates in BOTH {
        let settled = Member { file: 0, remembered: Some(0), proven: Some(0) };
        let (mut pending, mut seen) = (vec![Rotation { secret: 0, cluster: 0, members: [settled; 3] }], HashSet::new());
        while let Some(world) = pending.pop() {
            if !seen.insert(world) {
                continue;
            }
            demand!(rotates || world.cluster == 0, "the password changes though nobody asked for that");
            demand!(
                (0..3).all(|at| world.cluster == 0 || world.after_round_of(at, rotates).cluster != 0),
                "a stale file brings the first password back"
            );
            if rotates && world.members.iter().any(|member| member.remembered.is_some_and(|last| last != world.secret))
            {
                let delivered =
                    Rotation { members: world.members.map(|one| Member { file: world.secret, ..one }), ..world };
                let end = (0..3).fold(delivered, |world, at| world.after_round_of(at, true));
                demand!(end.cluster == world.secret, "a rotation does not finish");
            }
            pending.extend(world.after_events());
            pending.extend((0..3).map(|at| world.after_round_of(at, rotates)));
        }
    }
    Ok(())
}

/// Every voter that runs has a restart due, and all decide at the same moment. One has the turn.
pub fn search_restarts() -> Verdict {
    for (runs, has_waited_long) in
        (3..=5).flat_map(|size| sequences(&BOTH, size)).flat_map(|runs| BOTH.map(|long| (runs.clone(), long)))
    {
        let running: Vec<_> = (0..runs.len()).filter(|at| runs[*at]).collect();
        let restarts = |at: &&usize| {
            let state = |other| if runs[other] { VoterState::Serves } else { VoterState::Down };
            let other_voters: &Vec<_> = &(0..runs.len()).filter(|other| other != *at).map(state).collect();
            let (has_turn, pause) = (**at == running[0], Pause::default());
            let seen =
                RestartObservation { serves: true, is_cut_off: false, other_voters, has_turn, has_waited_long, pause };
            seen.may_restart().is_ok()
        };
        let count = running.iter().filter(restarts).count();
        demand!(count == 0 || running.len() - count >= majority_of(runs.len()), "of {runs:?}, {count} restart");
        demand!(count == 1 || running.len() < runs.len(), "of {runs:?}, nobody restarts");
    }
    Ok(())
}

/// Each of a role, its grant, a user and its membership may be there or not.
fn all_accounts() -> Vec<Accounts> {
    let make = |has: Vec<bool>| {
        let mut accounts = Accounts::default();
        if has[0] {
            let grant = has[1].then(|| (KeyRange::with_prefix(b"a"), Access::Read));
            accounts.roles.insert("role".to_owned(), grant.into_iter().collect());
        }
        if has[2] {
            let roles = (has[0] && has[3]).then(|| "role".to_owned()).into_iter().collect();
            accounts.users.insert("user".to_owned(), User { has_password: has[4], roles });
        }
        accounts
    };
    sequences(&BOTH, 5).into_iter().map(make).collect()
}

/// As etcd applies it. `None` where etcd refuses it.
fn apply(mut accounts: Accounts, change: &Change, wanted: &Accounts) -> Option<Accounts> {
    let Accounts { users, roles } = &mut accounts;
    match change.clone() {
        Change::AddRole(role) => roles.insert(role, Default::default()).is_none().then_some(())?,
        Change::Grant(role, range, access) => drop(roles.get_mut(&role)?.insert(range, access)),
        Change::Revoke(role, range) => drop(roles.get_mut(&role)?.remove(&range)?),
        Change::DeleteRole(role) => {
            roles.remove(&role)?;
            users.values_mut().for_each(|user| _ = user.roles.remove(&role));
        }
        Change::AddUser(name) => {
            let user = User { has_password: wanted.users[&name].has_password, roles: BTreeSet::new() };
            users.insert(name, user).is_none().then_some(())?
        }
        Change::SetPassword(user) => users.contains_key(&user).then_some(())?,
        Change::GrantRole(user, role) => {
            _ = users.get_mut(&user).filter(|_| roles.contains_key(&role))?.roles.insert(role)
        }
        Change::RevokeRole(user, role) => users.get_mut(&user)?.roles.remove(&role).then_some(())?,
        Change::DeleteUser(user) => drop(users.remove(&user)?),
    }
    Some(accounts)
}

/// Whether it has the role, the grant, the user and the membership.
fn parts(accounts: &Accounts) -> [bool; 4] {
    let (role, user) = (accounts.roles.get("role"), accounts.users.get("user"));
    [role.is_some(), role.is_some_and(|it| !it.is_empty()), user.is_some(), user.is_some_and(|it| !it.roles.is_empty())]
}

pub fn search_users() -> Verdict {
    let (all, other_passwords) = (all_accounts(), &BTreeSet::new());
    for case in sequences(&all.iter().collect::<Vec<_>>(), 3) {
        let (wanted, actual, once_declared) = (case[0], case[1], case[2]);
        let changes = UsersObservation { wanted, actual, once_declared, other_passwords }.changes();
        let end = changes.iter().try_fold(actual.clone(), |accounts, change| apply(accounts, change, wanted));
        let Some(end) = end else { return Err(format!("etcd refuses one of {changes:?} on {actual:?}")) };
        let [wants, had, declared] = [wanted, actual, once_declared].map(parts);
        let stays = |part: usize| wants[part] || (had[part] && !declared[part]);
        let expected = [stays(0), stays(0) && stays(1), stays(2), stays(0) && stays(2) && stays(3)];
        demand!(parts(&end) == expected, "with {case:?}, it ends as {end:?}");
        let again = UsersObservation { wanted, actual: &end, once_declared: wanted, other_passwords }.changes();
        demand!(again.is_empty(), "with {case:?}, it goes on with {again:?}");
    }
    Ok(())
}

/// A file is seen at 0 by all. Its successor is applied at `changed`, and reaches the next leader a minute later.
pub fn search_late_files() -> Verdict {
    const MINUTE: i64 = 60_000;
    for changed in [1, MINUTE, 60 * MINUTE] {
        demand!(!is_current(0, changed, changed + MINUTE - 1), "the old file is applied again");
        demand!(is_current(changed + MINUTE, changed, changed + MINUTE), "the new file is not applied");
        demand!(is_current(0, changed, changed + 10 * MINUTE), "a file that has stayed is never applied");
    }
    Ok(())
}
