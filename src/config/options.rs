//! The etcd options that were set, each with where it came from.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::report::Report;
use super::table::{self, Opt};
use super::value::{self, Kind};
use crate::protocol::url::Url;

#[derive(Clone, Debug)]
pub struct Entry {
    pub opt: &'static Opt,
    pub value: Value,
    /// The variable, flag or file key that set it.
    pub origin: String,
    pub from_file: bool,
}

/// Shows as `ETCD_NAME="a"`, ready to open an error.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.opt.kind {
            Kind::Secret => f.write_str(&self.origin),
            _ => write!(f, "{}={}", self.origin, self.value),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    entries: BTreeMap<&'static str, Entry>,
    /// Keys of the user's file that the table lacks. A newer etcd may know them.
    pub unknown: BTreeMap<Vec<String>, Value>,
}

impl Options {
    /// Types `text` and lays it over what an earlier source set.
    pub fn read(&mut self, opt: &'static Opt, origin: String, text: &str, report: &mut Report) {
        let value = match opt.kind.parse(text) {
            Ok(value) => value,
            Err(problem) => return report.error(format!("{origin}={text:?}"), problem),
        };
        if let Some(earlier) = self.get(opt.name).filter(|earlier| earlier.from_file && earlier.value != value) {
            report.warn(&earlier.origin, format!("overridden by {origin}"));
        }
        self.entries.insert(opt.name, Entry { opt, value, origin, from_file: false });
    }

    pub fn mark_as_from_file(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.from_file = true);
    }

    /// Sets an option that the init chooses.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        let opt = table::OPTIONS.iter().find(|opt| opt.name == name).expect("the init sets only options of its table");
        let origin = self.origin(name);
        self.entries.insert(opt.name, Entry { opt, value: value.into(), origin, from_file: false });
    }

    pub fn set_default(&mut self, name: &str, value: impl Into<Value>) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    /// For an etcd that runs in another working directory.
    pub fn make_paths_absolute(&mut self) {
        let absolute =
            |path: &str| std::path::absolute(path).map_or(path.to_owned(), |path| path.display().to_string());
        let key_file = |part: &str| match part.split_once('=') {
            Some((name @ ("pub-key" | "priv-key"), path)) => format!("{name}={}", absolute(path)),
            _ => part.to_owned(),
        };
        let is_stream = |output: &str| matches!(output, "default" | "stderr" | "stdout" | "systemd/journal");
        for (name, Entry { opt, value, .. }) in &mut self.entries {
            match (*name, value) {
                ("auth-token", Value::String(text)) => {
                    *text = text.split(',').map(key_file).collect::<Vec<_>>().join(",")
                }
                ("log-outputs", Value::Array(outputs)) => {
                    for output in outputs {
                        if let Some(path) = output.as_str().filter(|output| !is_stream(output)) {
                            *output = absolute(path).into();
                        }
                    }
                }
                (_, Value::String(path)) if opt.kind == Kind::File || name.ends_with("-dir") => *path = absolute(path),
                _ => {}
            }
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.entries.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// What set the option, or else the variable that would.
    pub fn origin(&self, name: &str) -> String {
        self.get(name).map_or_else(|| table::variable(name), |entry| entry.origin.clone())
    }

    /// The origin with its value, to open an error.
    pub fn subject(&self, name: &str) -> String {
        self.get(name).map_or_else(|| table::variable(name), Entry::to_string)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.as_str()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.value.as_u64()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|entry| entry.value == true)
    }

    pub fn urls(&self, name: &str) -> Vec<Url> {
        self.text(name).and_then(|text| value::urls(text).ok()).unwrap_or_default()
    }
}
