//! The file that declares users and roles.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::report::{Subject, suggestion};
use super::{Password, SettingError, variables};
use crate::protocol::users::{Access, Accounts, Grants, KeyRange, ROOT, User};
use crate::util::small_file::read_text;

/// What was declared is kept in one key, which etcd limits.
const MAX_BYTES: usize = 256 << 10;
/// Each password costs a run of bcrypt.
const MAX_USERS: usize = 1000;
/// bcrypt reads no further, and etcd refuses more from 3.5 on.
const MAX_PASSWORD_BYTES: usize = 72;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declaration {
    pub accounts: Accounts,
    pub passwords: BTreeMap<String, Password>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    roles: Option<Vec<RoleEntry>>,
    users: Option<Vec<UserEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RoleEntry {
    name: Spanned<String>,
    grants: Option<Vec<GrantEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GrantEntry {
    prefix: Option<String>,
    key: Option<String>,
    range_end: Option<String>,
    access: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct UserEntry {
    name: Spanned<String>,
    password_file: Option<Spanned<String>>,
    roles: Option<Vec<Spanned<String>>>,
}

impl Declaration {
    /// Reads the password files too. One whose path is relative lies beside this file.
    pub fn read(path: &Path) -> Result<Self, SettingError> {
        let read = || {
            let text = read_text(path)
                .map_err(|error| format!("cannot read the file: {error}; mount it readable for this user"))?;
            Self::parse(&text, |name| read_text(&path.with_file_name("").join(name)))
        };
        let subject = Subject::with_text(variables::ETCD_INIT_USERS_FILE, &path.to_string_lossy());
        read().map_err(|problem| SettingError { subject, problem })
    }

    pub(super) fn parse(text: &str, read: impl Fn(&str) -> std::io::Result<String>) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is larger than {} KiB; declare less", MAX_BYTES >> 10));
        }
        // A snippet could show a password that was written here by mistake.
        let file: Option<File> =
            serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
                .map_err(|error| format!("{error}; correct the file"))?;
        // A file that is being written is empty for a moment, and must not delete every user.
        let File { roles, users } = file
            .filter(|file| file.roles.is_some() || file.users.is_some())
            .ok_or("it declares nothing; if that is meant, write `users: []`")?;
        let mut declared = Self::default();
        for role in roles.unwrap_or_default() {
            check_name(&role.name, "role", declared.accounts.roles.keys())?;
            declared.accounts.roles.insert(role.name.value, grants(role.grants.unwrap_or_default())?);
        }
        for user in users.unwrap_or_default() {
            declared.add_user(user, &read)?;
        }
        Ok(declared)
    }

    fn add_user(&mut self, entry: UserEntry, read: impl Fn(&str) -> std::io::Result<String>) -> Result<(), String> {
        check_name(&entry.name, "user", self.accounts.users.keys())?;
        if self.accounts.users.len() == MAX_USERS {
            return Err(at(&entry.name, format!("there are more than {MAX_USERS} users; declare fewer")));
        }
        let mut roles = BTreeSet::new();
        for role in entry.roles.unwrap_or_default() {
            if role.value != ROOT && !self.accounts.roles.contains_key(&role.value) {
                let hint = suggestion(&role.value, self.accounts.roles.keys().cloned());
                return Err(at(&role, format!("the role {:?} is not under `roles`; add it there{hint}", role.value)));
            }
            roles.insert(role.value);
        }
        if let Some(file) = &entry.password_file {
            let password = password(read(&file.value))
                .map_err(|problem| at(file, format!("passwordFile {:?} {problem}", file.value)))?;
            self.passwords.insert(entry.name.value.clone(), password);
        }
        self.accounts.users.insert(entry.name.value, User { has_password: entry.password_file.is_some(), roles });
        Ok(())
    }
}

fn at(place: &Spanned<String>, problem: impl std::fmt::Display) -> String {
    format!("line {}: {problem}", place.referenced.line())
}

fn check_name<'a>(
    name: &Spanned<String>,
    kind: &str,
    mut taken: impl Iterator<Item = &'a String>,
) -> Result<(), String> {
    let problem = match name.value.as_str() {
        "" => format!("the {kind} has an empty name; give it one"),
        ROOT => format!("the {kind} root comes from ETCD_ROOT_PASSWORD; take it out of this file"),
        text if taken.any(|other| other == text) => format!("the {kind} {text:?} is declared twice; keep one"),
        _ => return Ok(()),
    };
    Err(at(name, problem))
}

fn password(text: std::io::Result<String>) -> Result<Password, String> {
    let text = text.map_err(|error| format!("cannot be read: {error}; mount it readable for this user"))?;
    match text.trim_end_matches(['\r', '\n']) {
        blank if blank.trim().is_empty() => Err("is empty; put the password in it".to_owned()),
        long if long.len() > MAX_PASSWORD_BYTES => {
            Err(format!("has over {MAX_PASSWORD_BYTES} bytes, which is etcd's limit; use a shorter password"))
        }
        password => Ok(Password(password.to_owned())),
    }
}

fn grants(entries: Vec<GrantEntry>) -> Result<Grants, String> {
    let mut grants = Grants::new();
    for GrantEntry { prefix, key, range_end, access } in entries {
        let range = match (prefix, key, range_end) {
            (Some(prefix), None, None) => KeyRange::with_prefix(prefix.as_bytes()),
            (None, Some(key), end) if !key.is_empty() && end.as_ref().is_none_or(|end| *end > key) => {
                KeyRange { key: key.into(), end: end.unwrap_or_default().into() }
            }
            _ => return Err(at(&access, "give this grant a `prefix`, or a `key`, or a `key` and a later `rangeEnd`")),
        };
        let kind = match access.value.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "read" => Access::Read,
            "write" => Access::Write,
            "readwrite" => Access::ReadWrite,
            _ => return Err(at(&access, format!("access is {:?}; write read, write or readwrite", access.value))),
        };
        // etcd keeps one grant for a range.
        grants
            .entry(range)
            .and_modify(|had| *had = if *had == kind { kind } else { Access::ReadWrite })
            .or_insert(kind);
    }
    Ok(grants)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::util::random_input::{damage, seeded};

    const SAMPLE: &str = "roles:
  - name: app
    grants:
      - {prefix: /app/, access: readwrite}
      - {key: a, rangeEnd: c, access: read}
users:
  - {name: app, passwordFile: good, roles: [app]}
  - name: 007
";

    fn parse(text: &str) -> Result<Declaration, String> {
        let files = [("good", "pa ss\r\n".to_owned()), ("empty", "\n".to_owned()), ("long", "x".repeat(73))];
        let read = |name: &str| files.iter().find(|file| file.0 == name).map(|file| file.1.clone());
        Declaration::parse(text, |name| read(name).ok_or(std::io::ErrorKind::NotFound.into()))
    }

    #[test]
    fn a_file_gives_the_same_however_it_is_saved() {
        let declared = parse(SAMPLE).unwrap();
        let range = |key: &str, end: &str| KeyRange { key: key.into(), end: end.into() };
        let grants = [(range("/app/", "/app0"), Access::ReadWrite), (range("a", "c"), Access::Read)];
        assert_eq!(declared.accounts.roles["app"], grants.into());
        assert_eq!((declared.passwords["app"].expose(), declared.accounts.users["007"].has_password), ("pa ss", false));
        for text in [SAMPLE.replace('\n', " \r\n"), format!("---\n# ours\n{SAMPLE}"), SAMPLE.replace("readw", "Read-W")]
        {
            assert_eq!(parse(&text).as_ref(), Ok(&declared), "{text}");
        }
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for (good, bad, words) in [
            ("access: read}", "access: all}", ["line 5", "\"all\""]),
            (", access: read}", "}", ["line 5", "access"]),
            ("rangeEnd: c", "rangeEnd: a", ["line 5", "later"]),
            ("prefix: /app/", "prefix: /app/, key: b", ["line 4", "`prefix`, or"]),
            ("[app]", "[apq]", ["line 7", "did you mean app?"]),
            ("passwordFile: good", "password: hunter2", ["line 7", "passwordFile"]),
            ("good", "missing", ["line 7", "cannot be read"]),
            ("good", "empty", ["line 7", "is empty"]),
            ("good", "long", ["line 7", "72 bytes"]),
            ("007", "app", ["line 8", "twice"]),
            ("007", "root", ["line 8", "ETCD_ROOT_PASSWORD"]),
            ("  - name: 007", "\t- name: 007", ["line 8", "correct the file"]),
            (SAMPLE, "# nothing\n", ["declares nothing", "users: []"]),
        ] {
            let error = parse(&SAMPLE.replace(good, bad)).unwrap_err();
            assert!(words.iter().all(|words| error.contains(words)) && !error.contains("hunter2"), "{bad}: {error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_file_is_refused_or_is_consistent(damage in damage()) {
            if let Ok(declared) = parse(&String::from_utf8_lossy(&damage.to(SAMPLE.as_bytes()))) {
                for (name, user) in &declared.accounts.users {
                    prop_assert_eq!(user.has_password, declared.passwords.contains_key(name));
                    prop_assert!(user.roles.iter().all(|role| role == ROOT || declared.accounts.roles.contains_key(role)));
                }
            }
        }
    }
}
