//! A moment, as people type it.

use chrono::DateTime;

use crate::config::value;
use crate::util::clock;

const UNITS: [(&[&str], f64); 5] = [
    (&["s", "sec", "secs", "second", "seconds"], 1e3),
    (&["m", "min", "mins", "minute", "minutes"], 60e3),
    (&["h", "hr", "hrs", "hour", "hours"], 3600e3),
    (&["d", "day", "days"], 86_400e3),
    (&["w", "week", "weeks"], 604_800e3),
];
/// Clocks differ, and a time is often copied from another machine's log.
const MAX_MILLISECONDS_AHEAD: i64 = 5000;

/// Gives Unix milliseconds.
pub fn parse(text: &str) -> Result<i64, String> {
    parse_at(text, clock::now_ms())
}

fn parse_at(text: &str, now: i64) -> Result<i64, String> {
    let text = text.trim().to_ascii_uppercase();
    let time = match text.strip_suffix("AGO") {
        _ if text == "NOW" => Some(now),
        Some(span) => milliseconds_in(&span.to_ascii_lowercase().replace(' ', "")).map(|span| now.saturating_sub(span)),
        None => ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f %#z", "%Y-%m-%dT%H:%M%#z", "%Y-%m-%d %H:%M %#z"]
            .into_iter()
            .find_map(|format| DateTime::parse_from_str(&text.replace("UTC", "Z"), format).ok())
            .map(|time| time.timestamp_millis()),
    };
    match time {
        None => Err("give a time with its zone, like 2026-01-02T03:04:05Z, or a span like '10m ago'".to_owned()),
        Some(time) if time > now + MAX_MILLISECONDS_AHEAD => {
            Err(format!("that is in the future, as it is now {}; check the zone", clock::rfc3339(now / 1000)))
        }
        Some(time) => Ok(time),
    }
}

fn milliseconds_in(mut span: &str) -> Option<i64> {
    if let Ok(duration) = value::duration(span) {
        return duration.as_millis().try_into().ok();
    }
    let mut total = None;
    while !span.is_empty() {
        let (number, rest) = span.split_at(span.find(|one: char| one.is_ascii_alphabetic())?);
        let (unit, rest) = rest.split_at(rest.find(|one: char| !one.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let (_, length) = UNITS.iter().find(|(names, _)| names.contains(&unit))?;
        *total.get_or_insert(0.0) += number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * length;
        span = rest;
    }
    total.map(|total| total as i64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::util::random_input::{seeded, text};

    /// 2026-01-02T03:04:05Z
    const NOW: i64 = 1_767_323_045_000;

    #[test]
    fn ordinary_spellings_give_the_same_moment() {
        let spellings = [
            "2026-01-02T01:34:05Z",
            "2026-01-02t01:34:05.000z",
            "2026-01-02T02:34:05+01:00",
            "2026-01-02 02:34:05+01:00",
            "2026-01-02 02:34:05 +0100",
            "2026-01-02 01:34:05 UTC",
            " 90m ago ",
            "1h30m ago",
            "1.5 hours ago",
            "1 hour 30 min AGO",
        ];
        spellings.iter().for_each(|text| assert_eq!(parse_at(text, NOW), Ok(NOW - 5_400_000), "{text}"));
        assert_eq!(parse_at("2d ago", NOW), Ok(NOW - 172_800_000));
        for text in ["2026-01-02T01:34:05", "10m", "10 ago", "ago", "-1h ago", "yesterday", "2026-01-02T04:04:05Z"] {
            assert!(parse_at(text, NOW).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_text_gives_a_time_in_the_future(text in text(), ending in "( ago)?") {
            prop_assert!(parse_at(&(text + &ending), NOW).ok().is_none_or(|time| time <= NOW + MAX_MILLISECONDS_AHEAD));
        }
    }
}
