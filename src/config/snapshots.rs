//! Where snapshots go, how they are packed, and how many stay.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::live::Live;
use super::location::Location;
use super::report::Subject;
use super::typed::Typed;
use super::{value, variables};
use crate::protocol::retention::Retention;

const MIN_WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Snapshots {
    pub store: Location,
    /// What seeds a new cluster.
    pub startup: Option<Location>,
    pub interval: Option<Duration>,
    /// How far back any moment can be restored. It turns on the shipping of the log.
    pub window: Option<Duration>,
    pub retention: Retention,
    pub compress: bool,
    pub keys: Live<Keys>,
}

#[derive(Clone, Default)]
pub struct Keys {
    pub recipients: Vec<Arc<dyn age::Recipient + Send + Sync>>,
    pub identities: Vec<Arc<dyn age::Identity + Send + Sync>>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl Snapshots {
    pub(super) fn read(typed: &mut Typed) -> Self {
        let store =
            typed.get(variables::ETCD_SNAPSHOTS_DIR, Location::parse).unwrap_or(Location::Path("/snapshots".into()));
        let startup = startup_snapshot(typed);
        let retention = retention(typed);
        let compression =
            typed.get(variables::ETCD_INIT_SNAPSHOT_COMPRESSION, |text| value::choice(text, &["none", "zstd"]));
        let of_keys = [variables::ETCD_INIT_SNAPSHOT_IDENTITY, variables::ETCD_INIT_SNAPSHOT_RECIPIENTS];
        let keys = Live::read(typed, &of_keys, |typed| Some(keys(typed))).expect("there may be no keys");
        let interval = typed.get(variables::ETCD_INIT_SNAPSHOT_INTERVAL, value::interval).flatten();
        let window = typed.get(variables::ETCD_INIT_BACKUP_WINDOW, window).flatten();
        Self { store, startup, interval, window, retention, compress: compression == Some("zstd"), keys }
    }

    /// Whether the members themselves save to the store.
    pub fn are_automatic(&self) -> bool {
        self.interval.is_some() || self.window.is_some()
    }
}

/// A bare number is refused, as seconds are hardly what is meant.
fn window(text: &str) -> Result<Option<Duration>, String> {
    let window = value::interval(text).ok().filter(|window| window.is_none() || text.parse::<f64>().is_err());
    window.filter(|window| window.is_none_or(|window| window >= MIN_WINDOW)).ok_or_else(|| {
        format!("give a span of at least {MIN_WINDOW:?} with its unit, like 12h or 7d, or 0 to ship no log")
    })
}

fn startup_snapshot(typed: &mut Typed) -> Option<Location> {
    let directory = typed
        .get(variables::ETCD_INIT_SNAPSHOTS_DIR, Location::parse)
        .unwrap_or(Location::Path("/init-snapshot".into()));
    if !typed.switch(variables::ETCD_START_FROM_SNAPSHOT) {
        return None;
    }
    let Some(file) = typed.text(variables::ETCD_INIT_SNAPSHOT_FILENAME) else {
        let fix = "names no file; set ETCD_INIT_SNAPSHOT_FILENAME, or turn it off";
        typed.report.error(Subject::with_text(variables::ETCD_START_FROM_SNAPSHOT, "yes"), fix);
        return None;
    };
    Some(directory.join(&file))
}

fn retention(typed: &mut Typed) -> Retention {
    Retention {
        older: typed.get(variables::ETCD_SNAPSHOT_HISTORY_LIMIT, value::count).unwrap_or(1),
        hourly: typed.get(variables::ETCD_INIT_SNAPSHOT_KEEP_HOURLY, value::count).unwrap_or(0),
        daily: typed.get(variables::ETCD_INIT_SNAPSHOT_KEEP_DAILY, value::count).unwrap_or(0),
        weekly: typed.get(variables::ETCD_INIT_SNAPSHOT_KEEP_WEEKLY, value::count).unwrap_or(0),
    }
}

fn keys(typed: &mut Typed) -> Keys {
    let mut keys = typed.get(variables::ETCD_INIT_SNAPSHOT_IDENTITY, identities).unwrap_or_default();
    keys.recipients.extend(typed.get(variables::ETCD_INIT_SNAPSHOT_RECIPIENTS, recipients).unwrap_or_default());
    if !keys.recipients.is_empty()
        && age::Encryptor::with_recipients(keys.recipients.iter().map(|one| &**one as _)).is_err()
    {
        let fix = "post-quantum and classic keys cannot be mixed, the identity included; use one kind";
        typed.report.error(variables::ETCD_INIT_SNAPSHOT_RECIPIENTS, fix);
    }
    keys
}

/// `#` starts a comment, as in the files of `age-keygen`.
fn keys_in(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| value::words(line.split('#').next().unwrap_or_default()))
}

/// New snapshots are encrypted to the first identity. The others open older ones.
fn identities(text: &str) -> Result<Keys, String> {
    let mut keys = Keys::default();
    for word in keys_in(text) {
        if let Ok(identity) = word.parse::<age::x25519::Identity>() {
            keys.recipients.push(Arc::new(identity.to_public()));
            keys.identities.push(Arc::new(identity));
        } else if let Ok(identity) = word.parse::<age::pq::Identity>() {
            keys.recipients.push(Arc::new(identity.to_public()));
            keys.identities.push(Arc::new(identity));
        } else {
            keys = Keys::default();
            break;
        }
    }
    keys.recipients.truncate(1);
    if keys.identities.is_empty() {
        Err("not an age identity; give what `age-keygen` writes, with its AGE-SECRET-KEY- line".to_owned())
    } else {
        Ok(keys)
    }
}

#[allow(deprecated, reason = "classic keys are what `age-keygen` makes by default")]
fn recipients(text: &str) -> Result<Vec<Arc<dyn age::Recipient + Send + Sync>>, String> {
    let recipient = |word: &str| -> Option<Arc<dyn age::Recipient + Send + Sync>> {
        match word.parse::<age::x25519::Recipient>() {
            Ok(classic) => Some(Arc::new(classic)),
            Err(_) => Some(Arc::new(word.parse::<age::pq::Recipient>().ok()?)),
        }
    };
    let all: Option<Vec<_>> = keys_in(text).map(recipient).collect();
    all.filter(|all| !all.is_empty()).ok_or("not a list of age public keys; each starts with age1".to_owned())
}
