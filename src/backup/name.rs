//! What the files in a store are called.
//!
//! Other tools restore the last `db-*` by name, so only a plain, whole snapshot has such a name.

use chrono::{DateTime, NaiveDateTime};

use super::pack::Layers;

const PLAIN: &str = "db-";
const PACKED: &str = "snapshot-";
const TO_THE_MINUTE: &str = "%Y-%m-%d_%H-%M";
const TO_THE_SECOND: &str = "%Y-%m-%d_%H-%M-%S";

pub const PARTIAL: &str = ".partial-";
pub const MARKER: &str = ".etcd-init/cluster.json";
pub const TIMELINES: &str = ".etcd-init/timelines";
pub const PINS: &str = ".etcd-init/pins";
pub const PIN_PREFIX: &str = "pin-";

/// `unique` tells apart two saves in one second.
pub fn new(time: i64, unique: &str, layers: Layers) -> String {
    let time = DateTime::from_timestamp(time, 0).unwrap_or_default().format(TO_THE_SECOND);
    if layers.is_plain() {
        return format!("{PLAIN}{time}_{unique}");
    }
    let zst = if layers.is_compressed { ".zst" } else { "" };
    let age = if layers.is_encrypted { ".age" } else { "" };
    format!("{PACKED}{time}_{unique}.db{zst}{age}")
}

pub fn by_minute(time: i64) -> String {
    format!("{PLAIN}{}", DateTime::from_timestamp(time, 0).unwrap_or_default().format(TO_THE_MINUTE))
}

/// etcdctl writes to `NAME.part` first.
pub fn is_snapshot(name: &str) -> bool {
    (name.starts_with(PLAIN) || name.starts_with(PACKED)) && !name.ends_with(".part")
}

/// Whether `new` made it.
pub fn is_by_init(name: &str) -> bool {
    let text = name.strip_prefix(PLAIN).or(name.strip_prefix(PACKED)).unwrap_or_default();
    NaiveDateTime::parse_and_remainder(text, TO_THE_SECOND).is_ok_and(|(_, rest)| rest.starts_with('_'))
}

pub fn sidecar(name: &str) -> String {
    format!(".etcd-init/about-{name}.json")
}

pub fn pin(name: &str) -> String {
    format!("{PINS}/{PIN_PREFIX}{name}")
}

pub fn timeline(id: &str) -> String {
    format!("{TIMELINES}/{id}.json")
}

pub fn drill(timeline: &str) -> String {
    format!(".etcd-init/drills/{timeline}.json")
}

/// The first release lists only the top of a store, so it sees none of this.
pub fn log_folder(timeline: &str) -> String {
    format!("log/{timeline}")
}

/// A copy changes a file's time, but not its name.
pub fn time_in(name: &str) -> Option<i64> {
    let text = name.strip_prefix(PLAIN).or(name.strip_prefix(PACKED))?;
    let parse = |format| NaiveDateTime::parse_and_remainder(text, format).ok();
    Some(parse(TO_THE_SECOND).or(parse(TO_THE_MINUTE))?.0.and_utc().timestamp())
}
