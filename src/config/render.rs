//! Writes options the way that one version of etcd reads them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Version;
use super::options::{Entry, Options};
use super::report::Report;
use super::table::{Home, OPTIONS};
use super::value::{self, Kind};

/// Opens every file that the init writes, so that it never takes its output for a user's input.
pub const MARKER: &str = "# Written by etcd-init";

const HIDDEN: &str = "(hidden)";

/// Whether `etcd-init config` prints a value.
enum Visibility {
    Shown,
    Hidden,
}

#[derive(Debug)]
pub struct EtcdConfig {
    tree: Value,
    tree_without_secrets: Value,
    /// The few options that have no key.
    pub flags: Vec<String>,
}

impl EtcdConfig {
    pub fn new(options: &Options, version: Version, report: &mut Report) -> Self {
        let empty = || Value::Object(Map::new());
        let mut config = Self { tree: empty(), tree_without_secrets: empty(), flags: Vec::new() };
        for (path, value) in &options.unknown {
            // An unknown key has no type that says whether it may be shown, so its name must do.
            let looks_secret = ["password", "token", "secret"].iter().any(|word| path.join(".").contains(word));
            let visibility = if looks_secret || value.is_object() { Visibility::Hidden } else { Visibility::Shown };
            config.insert(path.iter().map(String::as_str), value.clone(), visibility);
        }
        let mut gates = BTreeMap::new();
        for entry in with_gates_as_options(options, version, report) {
            match entry.opt.home(version) {
                Some(Home::Key(_)) if entry.opt.kind == Kind::Gates => {
                    gates.extend(value::gates(entry.value.as_str().unwrap_or_default()).unwrap_or_default());
                }
                Some(Home::Key(key)) if entry.opt.kind == Kind::Secret => {
                    config.insert(key.split('.'), entry.value, Visibility::Hidden)
                }
                Some(Home::Key(key)) => config.insert(key.split('.'), entry.value, Visibility::Shown),
                Some(Home::SingleKey(key)) => match entry.value.as_array().map(Vec::as_slice) {
                    Some([only]) => config.insert(key.split('.'), only.clone(), Visibility::Shown),
                    _ => report.error(
                        entry.subject(),
                        format!("etcd {version} takes one name; give one, or use etcd 3.5.15 or later"),
                    ),
                },
                // `feature-gates` itself wins over an older spelling.
                Some(Home::Gate(gate)) => {
                    gates.entry(gate.to_owned()).or_insert(entry.value == true);
                }
                Some(Home::Flag) => config.flags.push(format!("--{}={}ns", entry.opt.name, entry.value)),
                None => report.warn(&entry.origin, format!("etcd {version} has no such option, ignored")),
            }
        }
        if !gates.is_empty() {
            config.insert(["feature-gates"], value::join_gates(gates).into(), Visibility::Shown);
        }
        if options.text("logger") == Some("capnslog") && version.minor > 4 {
            report.error(options.subject("logger"), format!("etcd {version} has only zap; unset it"));
        }
        config
    }

    fn insert<'a>(&mut self, path: impl IntoIterator<Item = &'a str>, value: Value, visibility: Visibility) {
        let mut full = &mut self.tree;
        let mut shown = &mut self.tree_without_secrets;
        for key in path {
            for node in [&mut *full, &mut *shown] {
                if !node.is_object() {
                    *node = Value::Object(Map::new());
                }
            }
            full = &mut full[key];
            shown = &mut shown[key];
        }
        *shown = match visibility {
            Visibility::Shown => value.clone(),
            Visibility::Hidden => HIDDEN.into(),
        };
        *full = value;
    }

    pub fn yaml(&self) -> String {
        to_yaml(&self.tree)
    }

    pub fn yaml_without_secrets(&self) -> String {
        to_yaml(&self.tree_without_secrets)
    }
}

/// Before feature gates, each gate was an option of its own.
fn with_gates_as_options(options: &Options, version: Version, report: &mut Report) -> Vec<Entry> {
    let mut options = options.clone();
    if let Some(gates) = options.get("feature-gates").filter(|gates| gates.opt.home(version).is_none()).cloned() {
        options.remove("feature-gates");
        for (name, on) in value::gates(gates.value.as_str().unwrap_or_default()).unwrap_or_default() {
            match OPTIONS.iter().find(|opt| opt.gate == Some(name.as_str()) && opt.home(version).is_some()) {
                Some(opt) => options.set(opt.name, on),
                None => report.warn(&gates.origin, format!("etcd {version} has nothing like {name}, ignored")),
            }
        }
    }
    options.entries().cloned().collect()
}

fn to_yaml(tree: &Value) -> String {
    // etcd reads YAML 1.1, in which a bare `no` or `007` is not a string.
    let style = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    let body = serde_saphyr::to_string_with_options(tree, style).expect("JSON values are valid YAML");
    format!("{MARKER} at every start. Edits are lost.\n{body}")
}
