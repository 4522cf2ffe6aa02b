//! Makes a cluster's users and roles what a file declares, and keeps the record of what it ever did.

use std::collections::{BTreeMap, BTreeSet};

use etcd_client::{Client, Permission, PermissionType, RoleRevokePermissionOptions, UserAddOptions};
use serde::{Deserialize, Serialize};
use tracing::info;

use super::client::CHANGE_TIMEOUT;
use super::error::unless_done;
use super::{EtcdClient, EtcdError, Refusal};
use crate::config::users::Declaration;
use crate::protocol::users::{Access, Accounts, Change, KeyRange, User};

const KEY: &str = "/etcd-init/declared";

/// It has no password, and nothing that is derived from one.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredRecord {
    version: u32,
    /// When the member that wrote this first saw that file, in Unix milliseconds.
    pub seen_at: i64,
    /// With their roles.
    users: BTreeMap<String, BTreeSet<String>>,
    /// With the first key and the end of each grant, in hexadecimal.
    roles: BTreeMap<String, Vec<[String; 2]>>,
}

impl DeclaredRecord {
    fn of(accounts: &Accounts, seen_at: i64) -> Self {
        let range = |range: &KeyRange| [&range.key, &range.end].map(hex::encode);
        Self {
            version: 1,
            seen_at,
            users: accounts.users.iter().map(|(name, user)| (name.clone(), user.roles.clone())).collect(),
            roles: accounts.roles.iter().map(|(name, all)| (name.clone(), all.keys().map(range).collect())).collect(),
        }
    }

    /// Only the names and the ranges in it mean anything.
    pub fn accounts(&self) -> Accounts {
        let grant = |[key, end]: &[String; 2]| {
            Some((KeyRange { key: hex::decode(key).ok()?, end: hex::decode(end).ok()? }, Access::Read))
        };
        let user = |roles: &BTreeSet<String>| User { has_password: false, roles: roles.clone() };
        Accounts {
            users: self.users.iter().map(|(name, roles)| (name.clone(), user(roles))).collect(),
            roles: self
                .roles
                .iter()
                .map(|(name, all)| (name.clone(), all.iter().filter_map(grant).collect()))
                .collect(),
        }
    }
}

impl EtcdClient {
    /// One that cannot be parsed counts as none, so nothing is removed by it.
    pub async fn declared_record(&self) -> Result<DeclaredRecord, EtcdError> {
        Ok(self
            .key(KEY.as_bytes(), 0)
            .await?
            .and_then(|key| serde_json::from_slice(&key.value).ok())
            .unwrap_or_default())
    }

    /// A cut at any step leaves a record of all that was ever added.
    pub async fn declare(
        &self,
        declared: &Declaration,
        seen_at: i64,
        changes: &[Change],
        record: &DeclaredRecord,
    ) -> Result<(), EtcdError> {
        let mut recorded = DeclaredRecord::of(&record.accounts(), record.seen_at);
        let meanwhile = DeclaredRecord::of(&record.accounts().joined_with(&declared.accounts), record.seen_at);
        if meanwhile != recorded {
            recorded = DeclaredRecord { seen_at, ..meanwhile };
            self.write_record(&recorded).await?;
        }
        for change in changes {
            self.make(change, declared).await?;
            info!("As ETCD_INIT_USERS_FILE declares, {}", describe(change));
        }
        let last = DeclaredRecord::of(&declared.accounts, if changes.is_empty() { recorded.seen_at } else { seen_at });
        if last == recorded { Ok(()) } else { self.write_record(&last).await }
    }

    async fn write_record(&self, record: &DeclaredRecord) -> Result<(), EtcdError> {
        let json = &serde_json::to_vec(record).expect("text and numbers are valid JSON");
        self.call(CHANGE_TIMEOUT, |mut etcd| async move { etcd.put(KEY, json.clone(), None).await }).await.map(drop)
    }

    /// A change that has been made already is a success, since a db lags behind its cluster.
    async fn make(&self, change: &Change, declared: &Declaration) -> Result<(), EtcdError> {
        let password_of = |user| declared.passwords.get(user).map_or("", |password| password.expose());
        let request = |mut etcd: Client| async move {
            match change {
                Change::AddRole(role) => etcd.role_add(role).await.map(drop),
                Change::Grant(role, KeyRange { key, end }, access) => {
                    let kind = match access {
                        Access::Read => PermissionType::Read,
                        Access::Write => PermissionType::Write,
                        Access::ReadWrite => PermissionType::Readwrite,
                    };
                    let permission = Permission::new(kind, key.clone()).with_range_end(end.clone());
                    etcd.role_grant_permission(role, permission).await.map(drop)
                }
                Change::Revoke(role, KeyRange { key, end }) => {
                    let options = RoleRevokePermissionOptions::new().with_range_end(end.clone());
                    etcd.role_revoke_permission(role, key.clone(), Some(options)).await.map(drop)
                }
                Change::DeleteRole(role) => etcd.role_delete(role).await.map(drop),
                Change::AddUser(user) => {
                    let options = password_of(user).is_empty().then(|| UserAddOptions::new().with_no_pwd());
                    etcd.user_add(user, password_of(user), options).await.map(drop)
                }
                Change::SetPassword(user) => etcd.user_change_password(user, password_of(user)).await.map(drop),
                Change::GrantRole(user, role) => etcd.user_grant_role(user, role).await.map(drop),
                Change::RevokeRole(user, role) => etcd.user_revoke_role(user, role).await.map(drop),
                Change::DeleteUser(user) => etcd.user_delete(user).await.map(drop),
            }
        };
        let made = self.call(CHANGE_TIMEOUT, request).await;
        match change {
            Change::AddRole(_) | Change::AddUser(_) => unless_done(made, Refusal::AlreadyExists),
            Change::Revoke(..) | Change::RevokeRole(..) | Change::DeleteRole(_) => unless_done(made, Refusal::NotFound),
            _ => made,
        }
    }
}

fn describe(change: &Change) -> String {
    let keys = |KeyRange { key, end }: &KeyRange| match end.as_slice() {
        [] => format!("the key \"{}\"", key.escape_ascii()),
        _ => format!("the keys from \"{}\" to \"{}\"", key.escape_ascii(), end.escape_ascii()),
    };
    match change {
        Change::AddRole(role) => format!("added the role {role:?}"),
        Change::Grant(role, range, access) => format!("gave the role {role:?} {access:?} access to {}", keys(range)),
        Change::Revoke(role, range) => format!("took {} from the role {role:?}", keys(range)),
        Change::DeleteRole(role) => format!("deleted the role {role:?}"),
        Change::AddUser(user) => format!("added the user {user:?}"),
        Change::SetPassword(user) => format!("changed the password of {user:?}"),
        Change::GrantRole(user, role) => format!("gave {user:?} the role {role:?}"),
        Change::RevokeRole(user, role) => format!("took the role {role:?} from {user:?}"),
        Change::DeleteUser(user) => format!("deleted the user {user:?}"),
    }
}
