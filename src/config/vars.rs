//! The environment, cleaned: trimmed, unquoted, empty values dropped and `_FILE` forms read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::report::{self, Report, Subject, UnknownNames};
use super::table;
use super::variables::{self, Cleaning, Handling, Variable};
use crate::util::small_file::read_text;

/// Set by Bitnami's image for its own scripts.
const IGNORED: &[&str] = &[
    "ETCD_ACTIVE_ENDPOINTS",
    "ETCD_BASE_DIR",
    "ETCD_BIN_DIR",
    "ETCD_CONF_DIR",
    "ETCD_DEFAULT_CONF_DIR",
    "ETCD_DISABLE_STORE_MEMBER_ID",
    "ETCD_NEW_MEMBERS_ENV_FILE",
    "ETCD_TMP_DIR",
    "ETCD_VERSION",
    "ETCD_VOLUME_DIR",
];

/// etcd reads this from its environment and from nowhere else.
pub const PASSED_TO_ETCD: &str = "ETCD_UNSUPPORTED_ARCH";

#[derive(Clone)]
pub struct Var {
    pub text: String,
    /// The name as the user wrote it, with any `_FILE`.
    pub origin: String,
    /// Where the text was read from, for a `_FILE`.
    path: Option<String>,
}

/// A variable that sets one of etcd's options.
pub struct OptionVar<'a> {
    pub name: &'a str,
    pub opt: &'static table::Opt,
    pub var: &'a Var,
}

/// `NAME_FILE=path`, which gives `NAME` the text of that file.
struct FileVar {
    name: String,
    path: String,
}

#[derive(Clone, Default)]
pub struct Vars(BTreeMap<String, Var>);

impl Vars {
    pub fn read(environment: &[(OsString, OsString)], report: &mut Report) -> Self {
        let mut vars = Self::default();
        let mut files = Vec::new();
        let mut ignored = Vec::new();
        let mut unknown = UnknownNames::default();
        for (name, value) in environment {
            let name = name.to_string_lossy();
            if !name.starts_with("ETCD_") && !is_known(&name) && !name.strip_suffix("_FILE").is_some_and(is_known) {
                continue;
            }
            let Some(value) = value.to_str() else {
                report.error(Subject::new(&name), "the value is not UTF-8; set it again as UTF-8 text");
                continue;
            };
            if value.trim().is_empty() {
                continue;
            }
            match name.strip_suffix("_FILE") {
                _ if is_known(&name) => vars.insert(&name, &name, value, None, report),
                _ if IGNORED.contains(&&*name) => ignored.push(name.into_owned()),
                Some(base) if is_known(base) => {
                    files.push(FileVar { name: base.to_owned(), path: unquote(&name, value, report) })
                }
                _ if name == PASSED_TO_ETCD || is_service_link(&name, value) => {}
                _ if unknown.admit() => report.warn(&name, format!("unknown variable, ignored{}", suggestion(&name))),
                _ => {}
            }
        }
        if let Some(count) = unknown.left_out() {
            report.warn("the environment", format!("{count} more unknown variables, ignored"));
        }
        // Files come last, so that each wins over its plain variable.
        for file in files {
            vars.insert_from_file(file, report);
        }
        if !ignored.is_empty() {
            report.warn(ignored.join(", "), "accepted for compatibility, with no effect");
        }
        vars
    }

    fn insert_from_file(&mut self, FileVar { name, path }: FileVar, report: &mut Report) {
        let origin = format!("{name}_FILE");
        let subject = Subject::with_text(&origin, &path);
        match read_text(Path::new(&path)) {
            Ok(text) if text.trim().is_empty() && handling(&name).is_secret => {
                report.error(subject, "the file is empty; put the value in it, or unset the variable");
            }
            Ok(text) => self.insert(&name, &origin, text.trim_end_matches(['\r', '\n']), Some(path), report),
            Err(error) => report.error(
                subject,
                format!("cannot read the file: {error}; mount it readable for this user, or unset the variable"),
            ),
        }
    }

    fn insert(&mut self, name: &str, origin: &str, value: &str, path: Option<String>, report: &mut Report) {
        let text = match handling(name).cleaning {
            Cleaning::Verbatim => value.to_owned(),
            Cleaning::Trim => value.trim().to_owned(),
            Cleaning::TrimAndUnquote => unquote(origin, value, report),
        };
        if !text.is_empty() {
            self.0.insert(name.to_owned(), Var { text, origin: origin.to_owned(), path });
        }
    }

    pub fn get(&self, variable: Variable) -> Option<&Var> {
        self.0.get(variable.name())
    }

    pub fn only(&self, variables: &[Variable]) -> Self {
        Self(variables.iter().filter_map(|one| Some((one.name().to_owned(), self.get(*one)?.clone()))).collect())
    }

    pub fn has_file(&self) -> bool {
        self.0.values().any(|var| var.path.is_some())
    }

    pub fn with_files_read_again(&self, report: &mut Report) -> Self {
        let mut vars = self.clone();
        for (name, path) in self.0.iter().filter_map(|(name, var)| Some((name.clone(), var.path.clone()?))) {
            vars.insert_from_file(FileVar { name, path }, report);
        }
        vars
    }

    /// As the user wrote their names.
    pub fn differing_from(&self, other: &Self) -> Vec<String> {
        let differs = |(name, var): &(&String, &Var)| other.0.get(*name).is_none_or(|theirs| theirs.text != var.text);
        self.0.iter().filter(differs).map(|(_, var)| var.origin.clone()).collect()
    }

    /// A later one wins: `ETCD_CFG_X` over `ETCD_X`, and a stable name over an experimental one.
    pub fn options(&self) -> Vec<OptionVar<'_>> {
        let mut options: Vec<_> =
            self.0.iter().filter_map(|(name, var)| Some(OptionVar { name, opt: option(name)?, var })).collect();
        options.sort_by_key(|option| (option.name.starts_with("ETCD_CFG_"), !option.name.contains("_EXPERIMENTAL_")));
        options
    }

    pub fn has_cfg_variable(&self) -> bool {
        self.0.keys().any(|name| name.starts_with("ETCD_CFG_"))
    }
}

fn unquote(name: &str, value: &str, report: &mut Report) -> String {
    let value = value.trim();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    match inside('"').or_else(|| inside('\'')) {
        Some(inside) => {
            report.warn(name, "dropped the quotes around the value");
            inside.trim().to_owned()
        }
        None => value.to_owned(),
    }
}

/// The init's variables have theirs in the table. One that sets an option of etcd's goes by the option's last word.
fn handling(name: &str) -> Handling {
    match Variable::named(name) {
        Some(variable) => variable.handling(),
        None if name.ends_with("_PASSWORD") => Handling::PASSWORD,
        None if name.ends_with("_TOKEN") => Handling::TOKEN,
        None => Handling::PLAIN,
    }
}

/// Whether `Vars::read` takes the variable, or passes over it on purpose.
pub fn is_recognised(name: &str) -> bool {
    is_known(name) || name.strip_suffix("_FILE").is_some_and(is_known) || IGNORED.contains(&name)
}

fn is_known(name: &str) -> bool {
    Variable::named(name).is_some() || option(name).is_some()
}

/// The option that `ETCD_X` or `ETCD_CFG_X` sets.
fn option(variable: &str) -> Option<&'static table::Opt> {
    let flag = |suffix: &str| suffix.to_ascii_lowercase().replace('_', "-");
    let Some(key) = variable.strip_prefix("ETCD_CFG_").map(flag) else {
        return table::by_flag(&flag(variable.strip_prefix("ETCD_")?));
    };
    let (section, key_inside) = match key.split_once('-') {
        Some((side @ ("client" | "peer"), rest)) => (side, rest),
        _ => ("client", key.as_str()),
    };
    let key_inside = if key_inside == "ca-file" { "trusted-ca-file" } else { key_inside };
    let in_section = |key: &str| table::by_key(&format!("{section}-transport-security.{key}"));
    // `ETCD_CFG_CLIENT_CERT_FILE` is the section's `cert-file`, so the section goes first.
    in_section(key_inside).or_else(|| table::by_key(&key)).or_else(|| in_section(&format!("client-{key_inside}")))
}

/// Kubernetes adds these for every Service whose name starts with `etcd`.
fn is_service_link(name: &str, value: &str) -> bool {
    let of_one_port = ["_TCP", "_UDP", "_SCTP"].iter().any(|protocol| name.contains(protocol));
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || (name.contains("_PORT_") && of_one_port)
        || (name.ends_with("_PORT") && value.contains("://"))
}

fn suggestion(unknown: &str) -> String {
    let prefix = if unknown.starts_with("ETCD_CFG_") { "cfg-" } else { "" };
    let options = table::OPTIONS.iter().flat_map(table::Opt::flags);
    let options = options.map(|flag| table::variable(&format!("{prefix}{flag}")));
    report::suggestion(unknown, options.chain(variables::ALL.iter().map(Variable::to_string)))
}
