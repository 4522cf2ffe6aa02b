//! Where snapshots go, how they are packed, and how many stay.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::location::Location;
use super::typed::Typed;
use super::value;
use crate::protocol::retention::Retention;

#[derive(Clone, Debug)]
pub struct Snapshots {
    pub store: Location,
    /// What seeds a new cluster.
    pub startup: Option<Location>,
    pub interval: Option<Duration>,
    pub retention: Retention,
    pub compress: bool,
    pub keys: Keys,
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
        let mut directory =
            |name, default: &str| typed.get(name, Location::parse).unwrap_or(Location::Path(default.into()));
        let (store, seeds) =
            (directory("ETCD_SNAPSHOTS_DIR", "/snapshots"), directory("ETCD_INIT_SNAPSHOTS_DIR", "/init-snapshot"));
        let startup = match (typed.switch("ETCD_START_FROM_SNAPSHOT"), typed.text("ETCD_INIT_SNAPSHOT_FILENAME")) {
            (true, None) => {
                let fix = "names no file; set ETCD_INIT_SNAPSHOT_FILENAME, or turn it off";
                typed.report.error("ETCD_START_FROM_SNAPSHOT=\"yes\"", fix);
                None
            }
            (is_on, file) => file.filter(|_| is_on).map(|file| seeds.join(&file)),
        };
        let mut count = |name, default| typed.get(name, value::count).unwrap_or(default);
        let retention = Retention {
            older: count("ETCD_SNAPSHOT_HISTORY_LIMIT", 1),
            hourly: count("ETCD_INIT_SNAPSHOT_KEEP_HOURLY", 0),
            daily: count("ETCD_INIT_SNAPSHOT_KEEP_DAILY", 0),
            weekly: count("ETCD_INIT_SNAPSHOT_KEEP_WEEKLY", 0),
        };
        let compression = typed.get("ETCD_INIT_SNAPSHOT_COMPRESSION", |text| value::choice(text, &["none", "zstd"]));
        let mut keys = typed.secret("ETCD_INIT_SNAPSHOT_IDENTITY", identities).unwrap_or_default();
        // A private key in the wrong variable must not be echoed.
        keys.recipients.extend(typed.secret("ETCD_INIT_SNAPSHOT_RECIPIENTS", recipients).into_iter().flatten());
        if !keys.recipients.is_empty()
            && age::Encryptor::with_recipients(keys.recipients.iter().map(|one| &**one as _)).is_err()
        {
            let fix = "post-quantum and classic keys cannot be mixed, the identity included; use one kind";
            typed.report.error("ETCD_INIT_SNAPSHOT_RECIPIENTS", fix);
        }
        let interval = typed.get("ETCD_INIT_SNAPSHOT_INTERVAL", value::interval).flatten();
        Self { store, startup, interval, retention, compress: compression == Some("zstd"), keys }
    }
}

/// As in the files of `age-keygen`, where `#` starts a comment.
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
    match keys.identities.is_empty() {
        true => Err("not an age identity; give what `age-keygen` writes, with its AGE-SECRET-KEY- line".to_owned()),
        false => Ok(keys),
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
