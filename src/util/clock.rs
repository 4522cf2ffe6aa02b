//! The wall clock, for names, schedules and people. No decision depends on it.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat};

/// The time in Unix seconds.
pub fn now() -> i64 {
    seconds(SystemTime::now())
}

pub fn seconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64)
}

pub fn rfc3339(time: i64) -> String {
    DateTime::from_timestamp(time, 0).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Says how long ago that was, such as `3 h old`.
pub fn age(time: i64) -> String {
    match now().saturating_sub(time) {
        ..-60 => "dated in the future".to_owned(),
        age @ ..120 => format!("{} s old", age.max(0)),
        age @ ..7200 => format!("{} min old", age / 60),
        age @ ..172_800 => format!("{} h old", age / 3600),
        age => format!("{} days old", age / 86_400),
    }
}
