//! The etcd options that were set, each with where it came from.

use std::collections::BTreeMap;

use serde_json::Value;

use super::report::{Report, Subject};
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

impl Entry {
    pub fn subject(&self) -> Subject {
        match self.opt.kind {
            Kind::Secret => Subject::new(&self.origin),
            _ => Subject::with_value(&self.origin, &self.value),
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
            Err(problem) => return report.error(Subject::with_text(origin, text), problem),
        };
        if let Some(earlier) = self.get(opt.name).filter(|earlier| earlier.from_file && earlier.value != value) {
            report.warn(&earlier.origin, format!("overridden by {origin}"));
        }
        self.entries.insert(opt.name, Entry { opt, value, origin, from_file: false });
    }

    pub fn mark_as_from_file(&mut self) {
        for entry in self.entries.values_mut() {
            entry.from_file = true;
        }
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

    /// An etcd that runs in another working directory needs this.
    pub fn make_paths_absolute(&mut self) {
        let is_stream = |output: &str| matches!(output, "default" | "stderr" | "stdout" | "systemd/journal");
        for (name, Entry { opt, value, .. }) in &mut self.entries {
            match (*name, value) {
                ("auth-token", Value::String(text)) => {
                    *text = text.split(',').map(with_absolute_key_file).collect::<Vec<_>>().join(",")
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
    pub fn subject(&self, name: &str) -> Subject {
        self.get(name).map_or_else(|| Subject::new(table::variable(name)), Entry::subject)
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

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.get(name).and_then(|entry| entry.value.as_array()).into_iter().flatten();
        items.filter_map(|item| Some(item.as_str()?.to_owned())).collect()
    }

    pub fn urls(&self, name: &str) -> Vec<Url> {
        self.text(name).and_then(|text| value::urls(text).ok()).unwrap_or_default()
    }
}

fn absolute(path: &str) -> String {
    std::path::absolute(path).map_or(path.to_owned(), |path| path.display().to_string())
}

/// `part` is one `name=value` of `auth-token`.
fn with_absolute_key_file(part: &str) -> String {
    match part.split_once('=') {
        Some((name @ ("pub-key" | "priv-key"), path)) => format!("{name}={}", absolute(path)),
        _ => part.to_owned(),
    }
}
