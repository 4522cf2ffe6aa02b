//! etcd's errors. It sends them as sentences, and this is the one table that reads those.

use std::error::Error;
use std::fmt;

use crate::net::NetError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EtcdError {
    /// There was no answer.
    Net(NetError),
    /// etcd answered with an error.
    Refused {
        kind: Refusal,
        message: String,
    },
    /// Something answered, but not as that port of that member would.
    Unexpected(String),
    PasswordMissing,
    PasswordWrong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NeedsLogin,
    AuthenticationOff,
    AuthenticationFailed,
    /// Of a user, a role, a member or a lease.
    AlreadyExists,
    /// Of a member, a lease, a role or a grant.
    NotFound,
    EmptyKey,
    LearnerBehind,
    AlreadyVoter,
    /// The member that was asked is a learner.
    AskedALearner,
    NoLeader,
    /// The call was lost in a change of leader, or went to a member that does not lead.
    LeaderChanged,
    /// The voters have not been connected for long enough.
    Unhealthy,
    QuotaExceeded,
    Corrupt,
    Other,
}

/// The first row whose words are in a message names it, so a row stands above any whose words it contains.
const REFUSALS: &[(&str, Refusal)] = &[
    ("user name is empty", Refusal::NeedsLogin),
    ("invalid auth token", Refusal::NeedsLogin),
    ("permission denied", Refusal::NeedsLogin),
    ("user name not found", Refusal::NeedsLogin),
    ("role name not found", Refusal::NotFound),
    ("is not granted", Refusal::NotFound),
    ("auth store is old", Refusal::NeedsLogin),
    ("header is old", Refusal::NeedsLogin),
    ("authentication is not enabled", Refusal::AuthenticationOff),
    ("authentication failed", Refusal::AuthenticationFailed),
    ("already exist", Refusal::AlreadyExists),
    ("member not found", Refusal::NotFound),
    // etcd words it so when two removals of one id race.
    ("ID removed", Refusal::NotFound),
    ("lease not found", Refusal::NotFound),
    ("key is not provided", Refusal::EmptyKey),
    ("in sync with leader", Refusal::LearnerBehind),
    ("can only promote a learner", Refusal::AlreadyVoter),
    ("not supported for learner", Refusal::AskedALearner),
    ("no leader", Refusal::NoLeader),
    ("leader", Refusal::LeaderChanged),
    ("unhealthy cluster", Refusal::Unhealthy),
    ("space exceeded", Refusal::QuotaExceeded),
    ("corrupt", Refusal::Corrupt),
];

impl EtcdError {
    pub const TIMEOUT: Self = Self::Net(NetError::Timeout);

    fn refused(message: &str) -> Self {
        let row = REFUSALS.iter().find(|(words, _)| message.contains(words));
        Self::Refused { kind: row.map_or(Refusal::Other, |(_, kind)| *kind), message: message.to_owned() }
    }

    pub fn unreachable(why: &str) -> Self {
        Self::Net(NetError::Unreachable(why.to_owned()))
    }

    pub fn is(&self, refusal: Refusal) -> bool {
        matches!(self, Self::Refused { kind, .. } if *kind == refusal)
    }

    /// Whether the call got no answer, so that its connection is of no more use.
    pub fn is_unanswered(&self) -> bool {
        matches!(self, Self::Net(_))
    }

    /// Whether trying again is of no use until the settings change.
    pub fn is_bad_password(&self) -> bool {
        matches!(self, Self::PasswordMissing | Self::PasswordWrong)
    }
}

/// A change that someone else has already made is a success. `done` is how etcd then refuses it.
pub(super) fn unless_done<T>(result: Result<T, EtcdError>, done: Refusal) -> Result<(), EtcdError> {
    match result {
        Err(error) if !error.is(done) => Err(error),
        _ => Ok(()),
    }
}

impl From<NetError> for EtcdError {
    fn from(error: NetError) -> Self {
        Self::Net(error)
    }
}

impl From<etcd_client::Error> for EtcdError {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) if status.source().is_none() => Self::refused(status.message()),
            etcd_client::Error::GRpcStatus(status) => match NetError::of(&status) {
                tls @ (NetError::Tls(_) | NetError::CertificateRefused(_)) => tls.into(),
                // The words for this vary with timing. It is also how a waiting room ends a gRPC call.
                _ => Self::unreachable("its client port closed the connection"),
            },
            other => NetError::of(&other).into(),
        }
    }
}

impl fmt::Display for EtcdError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Net(error) => error.fmt(f),
            Self::Refused { message, .. } | Self::Unexpected(message) => f.write_str(message),
            Self::PasswordMissing => f.write_str("authentication is on, and ETCD_ROOT_PASSWORD is not set"),
            Self::PasswordWrong => f.write_str("ETCD_ROOT_PASSWORD is not this cluster's root password; correct it"),
        }
    }
}

impl Error for EtcdError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_hidden_by_one_above_it() {
        for (words, kind) in REFUSALS {
            assert!(EtcdError::refused(&format!("etcdserver: {words}")).is(*kind), "{words}");
        }
    }

    #[test]
    fn a_message_that_fits_several_rows_gets_the_narrowest() {
        for (message, kind) in [
            ("etcdserver: can only promote a learner member which is in sync with leader", Refusal::LearnerBehind),
            ("etcdserver: can only promote a learner member", Refusal::AlreadyVoter),
            ("etcdserver: too many learner members in cluster", Refusal::Other),
            ("etcdserver: request timed out, possibly due to previous leader failure", Refusal::LeaderChanged),
        ] {
            assert!(EtcdError::refused(message).is(kind), "{message}");
        }
    }
}
