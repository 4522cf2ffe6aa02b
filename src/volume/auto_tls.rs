//! etcd makes its auto-TLS certificates once, for a year, and goes on using them when they have expired.

use tracing::warn;

use crate::config::{Settings, Side};
use crate::net::tls;
use crate::util::{clock, durable};

/// Sets an expired certificate aside, so that etcd makes a new one. One that is valid stays, as a client may trust it.
pub fn renew_expired(settings: &Settings) {
    for side in [Side::Client, Side::Peer] {
        let Some(directory) = tls::auto_certificate_dir(settings, side) else { continue };
        let Some(expired_at) = tls::auto_expiry(settings, side).filter(|end| *end < clock::now()) else { continue };
        let kept = durable::with_suffix(&directory, &format!(".expired-{}", clock::now()));
        let problem =
            format!("The auto-TLS certificate in {} expired at {}", directory.display(), clock::rfc3339(expired_at));
        match durable::rename(&directory, &kept) {
            Ok(()) => warn!("{problem}, so etcd makes a new one. The old one is kept in {}", kept.display()),
            Err(error) => warn!("{problem}, and cannot be renewed: {error}"),
        }
    }
}
