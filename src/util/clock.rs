//! The wall clock, for names, schedules, heartbeats and people. It ranks no copy.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat};

/// The time in Unix seconds.
pub fn now() -> i64 {
    seconds(SystemTime::now())
}

/// The time in Unix milliseconds.
pub fn now_ms() -> i64 {
    milliseconds(SystemTime::now())
}

pub fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

pub fn rfc3339_ms(time: i64) -> String {
    DateTime::from_timestamp_millis(time).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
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
