//! Declared users and roles: from what is wanted, what exists and what was once declared, to the changes to make.

use std::collections::{BTreeMap, BTreeSet};

pub const ROOT: &str = "root";
/// A mounted Secret reaches every member well within this many milliseconds.
const SETTLING_TIME: i64 = 300_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    ReadWrite,
}

/// As etcd has it: an empty `end` is that one key, and a zero byte is no end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyRange {
    pub key: Vec<u8>,
    pub end: Vec<u8>,
}

pub type Grants = BTreeMap<KeyRange, Access>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub has_password: bool,
    pub roles: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accounts {
    pub users: BTreeMap<String, User>,
    pub roles: BTreeMap<String, Grants>,
}

/// Each starts with the name of the role or the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    AddRole(String),
    Grant(String, KeyRange, Access),
    Revoke(String, KeyRange),
    DeleteRole(String),
    AddUser(String),
    SetPassword(String),
    GrantRole(String, String),
    RevokeRole(String, String),
    DeleteUser(String),
}

impl KeyRange {
    pub fn with_prefix(prefix: &[u8]) -> Self {
        let last = prefix.iter().rposition(|byte| *byte < u8::MAX);
        let end = last.map_or(vec![0], |last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self { key: if prefix.is_empty() { vec![0] } else { prefix.to_vec() }, end }
    }
}

impl Accounts {
    /// All that either has.
    pub fn joined_with(mut self, other: &Self) -> Self {
        for (name, grants) in &other.roles {
            self.roles.entry(name.clone()).or_default().extend(grants.clone());
        }
        for (name, user) in &other.users {
            self.users.entry(name.clone()).or_insert_with(|| user.clone()).roles.extend(user.roles.clone());
        }
        self
    }
}

pub struct UsersObservation<'a> {
    pub wanted: &'a Accounts,
    pub actual: &'a Accounts,
    pub once_declared: &'a Accounts,
    /// The users whose stored password is not the wanted one.
    pub other_passwords: &'a BTreeSet<String>,
}

impl UsersObservation<'_> {
    /// In the order to make them. What is added comes first, so that a client never lacks a right that it keeps.
    ///
    /// Hazard: a user, a role or a grant that a person made by hand is taken away.
    /// Rule: only what the file once declared is ever removed.
    /// Enough: the record of that is written before anything is added, and trimmed only after it is removed.
    pub fn changes(&self) -> Vec<Change> {
        let removable = rule!(only_what_was_declared_is_removed, self.once_declared, without: self.actual);
        let (mut changes, mut removals) = (Vec::new(), Vec::new());
        for (name, wanted) in &self.wanted.roles {
            changes.extend(self.role_additions(name, wanted));
            let declared = removable.roles.get(name).into_iter().flat_map(Grants::keys);
            let is_stale = |range: &&KeyRange| {
                !wanted.contains_key(range) && self.actual.roles.get(name).is_some_and(|has| has.contains_key(range))
            };
            removals.extend(declared.filter(is_stale).map(|range| Change::Revoke(name.clone(), range.clone())));
        }
        for (name, wanted) in &self.wanted.users {
            let declared = removable.users.get(name).map(|user| &user.roles - &wanted.roles).unwrap_or_default();
            let mut held = self.actual.users.get(name).map(|user| user.roles.clone()).unwrap_or_default();
            let kept = &(&held - &declared) | &wanted.roles;
            match self.actual.users.get(name) {
                None => changes.push(Change::AddUser(name.clone())),
                // etcd cannot give a password to a user that was made without one, or take it away.
                Some(actual) if actual.has_password != wanted.has_password => {
                    changes.extend([Change::DeleteUser(name.clone()), Change::AddUser(name.clone())]);
                    held.clear();
                }
                Some(_) if self.other_passwords.contains(name) => changes.push(Change::SetPassword(name.clone())),
                Some(_) => {}
            }
            changes.extend((&kept - &held).into_iter().map(|role| Change::GrantRole(name.clone(), role)));
            removals.extend((&held - &kept).into_iter().map(|role| Change::RevokeRole(name.clone(), role)));
        }
        removals.extend(stale(&removable.users, &self.wanted.users, &self.actual.users).map(Change::DeleteUser));
        removals.extend(stale(&removable.roles, &self.wanted.roles, &self.actual.roles).map(Change::DeleteRole));
        [changes, removals].concat()
    }

    fn role_additions(&self, name: &str, wanted: &Grants) -> Vec<Change> {
        let mut changes = Vec::from_iter((!self.actual.roles.contains_key(name)).then(|| Change::AddRole(name.into())));
        let held = self.actual.roles.get(name).cloned().unwrap_or_default();
        for (range, access) in wanted.iter().filter(|(range, access)| held.get(range) != Some(access)) {
            // Among grants that start at one key, etcd may miss the one to replace, and keep both.
            let has_twin = held.keys().chain(wanted.keys()).any(|other| other.key == range.key && other != range);
            if held.contains_key(range) && has_twin {
                changes.push(Change::Revoke(name.into(), range.clone()));
            }
            changes.push(Change::Grant(name.into(), range.clone(), *access));
        }
        changes
    }
}

fn stale<'a, T>(
    declared: &'a BTreeMap<String, T>,
    wanted: &'a BTreeMap<String, T>,
    actual: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = String> {
    declared.keys().filter(|name| *name != ROOT && actual.contains_key(*name) && !wanted.contains_key(*name)).cloned()
}

/// Whether a leader may apply the file that it first saw at `seen_at`, over one that was first seen at `applied`.
///
/// Hazard: leadership passes to a member that has yet to get the new file, and it undoes the change.
/// Rule: a file that is older than the one applied waits until every member must have got that one.
/// Enough: by then this member has the new file too, or its own is the one that is meant.
pub fn is_current(seen_at: i64, applied: i64, now: i64) -> bool {
    rule!(an_older_users_file_waits, seen_at >= applied || now.abs_diff(applied) > SETTLING_TIME as u64, without: true)
}
