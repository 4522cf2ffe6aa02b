//! The users and roles in a db. Read there, they cost no raft entry, and a password is checked with no failed login.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use prost::Message;

use super::Db;
use crate::config::Password;
use crate::config::users::Declaration;
use crate::protocol::users::{Access, Accounts, Change, KeyRange, User, UsersObservation};

#[derive(Message)]
struct StoredUser {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    hash: String,
    #[prost(string, repeated, tag = "3")]
    roles: Vec<String>,
    #[prost(message, optional, tag = "4")]
    options: Option<UserOptions>,
}

#[derive(Message)]
struct UserOptions {
    #[prost(bool, tag = "1")]
    has_no_password: bool,
}

#[derive(Message)]
struct StoredRole {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    grants: Vec<StoredGrant>,
}

#[derive(Message)]
struct StoredGrant {
    #[prost(int32, tag = "1")]
    access: i32,
    #[prost(bytes, tag = "2")]
    key: Vec<u8>,
    #[prost(bytes, tag = "3")]
    end: Vec<u8>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct StoredAccounts {
    pub accounts: Accounts,
    hashes: BTreeMap<String, String>,
}

impl Db {
    /// A name that is not text cannot be declared, and is left out.
    pub fn accounts(&self) -> io::Result<StoredAccounts> {
        let mut stored = StoredAccounts::default();
        for user in self.values_in("authUsers")?.iter().filter_map(|bytes| StoredUser::decode(&bytes[..]).ok()) {
            let has_password = !user.options.is_some_and(|options| options.has_no_password);
            stored.hashes.insert(user.name.clone(), user.hash);
            stored.accounts.users.insert(user.name, User { has_password, roles: user.roles.into_iter().collect() });
        }
        for role in self.values_in("authRoles")?.iter().filter_map(|bytes| StoredRole::decode(&bytes[..]).ok()) {
            let grant = |StoredGrant { access, key, end }| {
                let access = match access {
                    0 => Access::Read,
                    1 => Access::Write,
                    _ => Access::ReadWrite,
                };
                (KeyRange { key, end }, access)
            };
            stored.accounts.roles.insert(role.name, role.grants.into_iter().map(grant).collect());
        }
        Ok(stored)
    }
}

impl StoredAccounts {
    /// This runs bcrypt, and so does `changes_for`.
    pub fn has_password(&self, user: &str, password: &Password) -> bool {
        self.hashes.get(user).is_some_and(|hash| bcrypt::verify(password.expose(), hash).unwrap_or(false))
    }

    pub fn changes_for(&self, declared: &Declaration, once_declared: &Accounts) -> Vec<Change> {
        let others = declared.passwords.iter().filter(|(user, password)| !self.has_password(user, password));
        let other_passwords: &BTreeSet<_> = &others.map(|(user, _)| user.clone()).collect();
        UsersObservation { wanted: &declared.accounts, actual: &self.accounts, once_declared, other_passwords }
            .changes()
    }
}
