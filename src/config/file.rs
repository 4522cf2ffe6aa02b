//! The config file that a user mounted.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::options::Options;
use super::render::MARKER;
use super::report::{self, Report, Subject, UnknownNames};
use super::table::{self, Opt};
use super::value::Kind;
use crate::util::small_file::read_text;

/// Whether something is at `path` that the init did not write. A power cut can leave the init's
/// own file empty, or all zeros.
pub fn belongs_to_user(path: &Path) -> bool {
    match read_text(path) {
        Ok(text) if text.bytes().all(|byte| byte == 0) => {
            !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        }
        Ok(text) => !text.starts_with(MARKER),
        Err(_) => path.exists(),
    }
}

pub fn read(path: &Path, options: &mut Options, report: &mut Report) {
    let file = path.display();
    let text = match read_text(path) {
        Ok(text) if text.starts_with(MARKER) => return,
        Ok(text) => text,
        Err(error) => {
            return report.error(
                Subject::new(file),
                format!("cannot read this config file: {error}; mount it readable for this user"),
            );
        }
    };
    let Parsed { tree, spellings } = match parse(first_document(&text)) {
        Ok(parsed) => parsed,
        Err(error) => return report.error(Subject::new(file), format!("not valid YAML: {error}; correct the file")),
    };
    let mut leaves = Vec::new();
    match tree {
        Value::Object(_) => flatten(Vec::new(), tree, &mut leaves),
        Value::Null => {}
        _ => report
            .error(Subject::new(&file), "holds no settings; write `key: value` lines, as etcd's --config-file takes"),
    }
    let mut unknown = UnknownNames::default();
    for Leaf { path: parts, value } in leaves {
        let key = as_in_table(&parts.join("."));
        let origin = format!("{file}: {key}");
        let Some(opt) = table::by_key(&key) else {
            if unknown.admit() {
                let hint = report::suggestion(&key, table::OPTIONS.iter().flat_map(Opt::keys));
                report.warn(origin, format!("unknown key, passed to etcd as it is{hint}"));
            }
            options.unknown.insert(parts, value);
            continue;
        };
        match spellings.get(&key).cloned().or_else(|| as_typed(opt.kind, &value)) {
            Some(text) if text.trim().is_empty() => {}
            Some(text) if opt.kind == Kind::Secret => options.read(opt, origin, &text, report),
            Some(text) => options.read(opt, origin, text.trim(), report),
            None => report.error(Subject::new(origin), "holds a mapping; give it one value"),
        }
    }
    if let Some(count) = unknown.left_out() {
        report.warn(file, format!("{count} more unknown keys, passed to etcd as they are"));
    }
    options.mark_as_from_file();
}

struct Parsed {
    tree: Value,
    spellings: Spellings,
}

/// The value of each text option as it was last written, before YAML gave it a type.
type Spellings = HashMap<String, String>;

struct Leaf {
    path: Vec<String>,
    value: Value,
}

/// etcd reads no further than the first document.
fn first_document(text: &str) -> &str {
    let mut length = 0;
    let mut has_content = false;
    for line in text.split_inclusive('\n') {
        let is_marker = matches!(line.split_whitespace().next(), Some("---" | "...")) && line.starts_with(['-', '.']);
        if is_marker && has_content {
            break;
        }
        has_content |= !is_marker && !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']);
        length += line.len();
    }
    &text[..length]
}

/// etcd matches keys in any case.
fn as_in_table(key: &str) -> String {
    let lower = key.to_ascii_lowercase();
    if table::by_key(&lower).is_some() || table::is_section(&lower) { lower } else { key.to_owned() }
}

fn parse(text: &str) -> Result<Parsed, serde_saphyr::Error> {
    let as_etcd = || {
        serde_saphyr::options! {
            // A snippet of the file in an error could show a secret.
            with_snippet: false,
            // etcd reads YAML 1.1, and lets a later key replace an earlier one.
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            legacy_octal_numbers: true,
            allow_numeric_underscores: true,
        }
    };
    let tree: Value = serde_saphyr::from_str_with_options(text, as_etcd())?;
    let mut spellings = Spellings::new();
    if tree.is_object() {
        let section = Section { path: String::new(), tree: &tree, spellings: &mut spellings };
        serde_saphyr::with_deserializer_from_str_with_options(text, as_etcd(), |parser| section.deserialize(parser))?;
    }
    Ok(Parsed { tree, spellings })
}

fn flatten(path: Vec<String>, value: Value, leaves: &mut Vec<Leaf>) {
    match value {
        Value::Object(map) if path.is_empty() || table::is_section(&as_in_table(&path.join("."))) => {
            for (key, value) in map {
                flatten([path.clone(), vec![key]].concat(), value, leaves);
            }
        }
        Value::Null => {}
        value => leaves.push(Leaf { path, value }),
    }
}

/// The value as it would be typed in a variable.
fn as_typed(kind: Kind, value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => {
            // To etcd, `8e9` is a whole number.
            let digits =
                number.as_f64().filter(|_| number.is_f64()).map_or(number.to_string(), |float| float.to_string());
            Some(if kind == Kind::Nanos { digits + "ns" } else { digits })
        }
        Value::Array(items) => {
            Some(items.iter().map(|item| as_typed(kind, item)).collect::<Option<Vec<_>>>()?.join(","))
        }
        Value::Object(_) => None,
        other => Some(other.to_string()),
    }
}

/// A second pass that keeps the spelling of text options: `name: 007` is not the number 7.
struct Section<'a> {
    path: String,
    tree: &'a Value,
    spellings: &'a mut Spellings,
}

impl<'de> DeserializeSeed<'de> for Section<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Section<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let path = as_in_table(&format!("{}{key}", self.path));
            let kind = table::by_key(&path).map(|opt| opt.kind);
            match (&self.tree[&key], kind) {
                (tree @ Value::Object(_), None) => {
                    map.next_value_seed(Section { path: path + ".", tree, spellings: self.spellings })?;
                }
                (
                    Value::Bool(_) | Value::Number(_) | Value::String(_),
                    Some(Kind::Text | Kind::Secret | Kind::File | Kind::Choice(_) | Kind::List),
                ) => {
                    // An earlier copy of the key may be empty.
                    let text = map.next_value::<Option<String>>()?.unwrap_or_default();
                    self.spellings.insert(path, text);
                }
                _ => drop(map.next_value::<serde::de::IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
