//! Turns what a user typed into the type that an option has. Each error ends with the fix.

use std::time::Duration;

use serde_json::Value;

use crate::protocol::url::{self, Url};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text that is never shown.
    Secret,
    /// A file that must be readable.
    File,
    Choice(&'static [&'static str]),
    Bool,
    Int,
    Uint,
    /// A Go duration; the key takes nanoseconds.
    Nanos,
    /// A number of milliseconds, or a duration.
    Millis,
    /// A number of seconds, or a duration.
    Seconds,
    /// Hours, a revision count or a duration; the key takes a string.
    Retention,
    /// A YAML sequence.
    List,
    /// Several items in one string.
    Commas,
    Urls,
    ListenUrls,
    Origins,
    Gates,
}

impl Kind {
    pub fn parse(self, text: &str) -> Result<Value, String> {
        Ok(match self {
            Self::Text | Self::Secret | Self::File => text.into(),
            Self::Choice(choices) => choice(text, choices)?.into(),
            Self::Bool => boolean(text)?.into(),
            Self::Int => text.parse::<i64>().map_err(|_| NOT_A_NUMBER)?.into(),
            Self::Uint => count(text)?.into(),
            Self::Nanos => in_units(duration(text)?, Duration::from_nanos(1))?.into(),
            Self::Millis => count_or_duration(text, Duration::from_millis(1))?.into(),
            Self::Seconds => count_or_duration(text, Duration::from_secs(1))?.into(),
            Self::Retention if count(text).is_ok() || duration(text).is_ok() => text.into(),
            Self::Retention => {
                return Err("use a number of hours or revisions, or a duration like 30m".into());
            }
            Self::List => items(text).collect(),
            Self::Commas => items(text).collect::<Vec<_>>().join(",").into(),
            Self::Urls => url::strings(&urls(text)?).join(",").into(),
            Self::ListenUrls => url::strings(&listen_urls(text)?).join(",").into(),
            Self::Origins => origins(text)?.into(),
            Self::Gates => join_gates(gates(text)?).into(),
        })
    }
}

const NOT_A_NUMBER: &str = "not a whole number; write digits only, with no unit or exponent";

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("not a boolean; use yes or no".into()),
    }
}

pub fn count(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| match text.parse::<i64>() {
        Ok(_) => "negative; use 0 or more".into(),
        Err(_) => NOT_A_NUMBER.into(),
    })
}

pub fn choice(text: &str, choices: &[&'static str]) -> Result<&'static str, String> {
    let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    chosen.copied().ok_or_else(|| format!("use one of {}", choices.join(", ")))
}

/// Go's syntax, which is what etcd's flags take: `300ms`, `1.5h`, `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let bad = || "not a duration; give a number and a unit, like 500ms, 10s or 1h30m".to_owned();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let in_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut rest = text;
    let mut nanos = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c)).ok_or_else(bad)?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 6e10,
            "h" => 3.6e12,
            _ => return Err(bad()),
        };
        nanos += number.parse::<f64>().map_err(|_| bad())? * unit;
        rest = tail;
        if rest.is_empty() {
            return if nanos < i64::MAX as f64 {
                Ok(Duration::from_nanos(nanos.round() as u64))
            } else {
                Err("too long; use less than 290 years".into())
            };
        }
    }
}

/// A duration in which a bare number means seconds.
pub fn seconds(text: &str) -> Result<Duration, String> {
    duration(&format!("{text}s")).ok().filter(|_| text.parse::<f64>().is_ok()).map_or_else(|| duration(text), Ok)
}

/// How often something is done, also in days. `None` is never.
pub fn interval(text: &str) -> Result<Option<Duration>, String> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok());
    match days.map_or_else(|| seconds(text), |days| Ok(Duration::from_secs(u64::from(days) * 86_400))) {
        _ if boolean(text) == Ok(false) => Ok(None),
        Ok(Duration::ZERO) => Ok(None),
        Ok(interval) if interval.subsec_nanos() == 0 => Ok(Some(interval)),
        _ => Err("give whole seconds or more, like 30m, 6h or 1d, or 0 for never".to_owned()),
    }
}

fn count_or_duration(text: &str, unit: Duration) -> Result<u64, String> {
    count(text).or_else(|_| in_units(duration(text)?, unit))
}

fn in_units(duration: Duration, unit: Duration) -> Result<u64, String> {
    match duration.as_nanos() % unit.as_nanos() {
        0 => Ok((duration.as_nanos() / unit.as_nanos()) as u64),
        _ => Err(format!("too fine; use a multiple of {unit:?}")),
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

/// Items that cannot hold a space, so that spaces and semicolons separate them too.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|word| !word.is_empty())
}

pub fn urls(text: &str) -> Result<Vec<Url>, String> {
    let mut urls = Vec::new();
    for url in words(text).map(Url::parse) {
        let url = url?;
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    if urls.is_empty() { Err("holds no URL; write it like http://host:2379".into()) } else { Ok(urls) }
}

fn listen_urls(text: &str) -> Result<Vec<Url>, String> {
    // Go reads an empty host as "every address".
    let urls = urls(&text.replace("://:", "://0.0.0.0:"))?;
    match urls.iter().find(|url| !url.is_socket() && !url.is_loopback() && url.ip().is_none()) {
        Some(url) => Err(format!("etcd cannot listen on the name {:?}; use an IP address, such as 0.0.0.0", url.host)),
        None => Ok(urls),
    }
}

fn origins(text: &str) -> Result<String, String> {
    // etcd panics on an origin that has no port.
    let checked = |origin: &str| match origin {
        "*" => Ok(origin.to_owned()),
        _ => Url::parse(origin).map(|url| url.to_string()),
    };
    Ok(words(text).map(checked).collect::<Result<Vec<_>, _>>()?.join(","))
}

pub fn gates(text: &str) -> Result<Vec<(String, bool)>, String> {
    let gate = |pair: &str| {
        let (name, on) = pair.split_once('=')?;
        Some((name.trim().to_owned(), boolean(on.trim()).ok()?))
    };
    items(text).map(gate).collect::<Option<_>>().ok_or_else(|| "write pairs like Name=true,Other=false".into())
}

pub fn join_gates(gates: impl IntoIterator<Item = (String, bool)>) -> String {
    let pairs: Vec<_> = gates.into_iter().map(|(name, on)| format!("{name}={on}")).collect();
    pairs.join(",")
}

/// A bare host means https.
pub fn server(text: &str) -> Result<String, String> {
    let text = text.trim_end_matches('/');
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    match url.parse::<http::Uri>() {
        Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains('@') => {
            Ok(uri.to_string().trim_end_matches('/').to_owned())
        }
        _ => Err("not a server's address; write it like https://example.com:9000".to_owned()),
    }
}
