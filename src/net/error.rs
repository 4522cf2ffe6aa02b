//! Why a call got no answer.

use std::error::Error;
use std::{fmt, io};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NetError {
    /// No connection, or a broken one.
    Unreachable(String),
    /// The certificates or the scheme do not fit, which waiting rarely mends.
    Tls(String),
    /// The same, where it is the other side that refuses this one's certificate.
    CertificateRefused(String),
    /// Connected, but no answer in time.
    Timeout,
}

impl NetError {
    /// Describes the root cause, with the fix where it is a certificate.
    pub fn of(mut error: &(dyn Error + 'static)) -> Self {
        while let Some(source) = error.source() {
            error = source;
        }
        let io = error.downcast_ref::<io::Error>();
        let tls = error.downcast_ref().or_else(|| io?.get_ref()?.downcast_ref::<rustls::Error>());
        match (tls, io) {
            (Some(rustls::Error::AlertReceived(alert)), _) => Self::CertificateRefused(format!("{alert:?}")),
            (Some(tls), _) => Self::Tls(describe_tls(tls)),
            (None, Some(io)) if io.raw_os_error().is_some() => Self::Unreachable(io.kind().to_string()),
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

fn describe_tls(error: &rustls::Error) -> String {
    match error {
        rustls::Error::General(problem) => problem.clone(),
        rustls::Error::InvalidMessage(_) => "it does not speak TLS; check the URL's scheme".to_owned(),
        other => other.to_string(),
    }
}

impl fmt::Display for NetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => f.write_str(why),
            Self::Tls(why) => write!(f, "TLS: {why}"),
            Self::CertificateRefused(alert) => {
                write!(f, "TLS: it refuses our certificate ({alert}); check its trusted CA file")
            }
            Self::Timeout => f.write_str("no answer in time"),
        }
    }
}

impl Error for NetError {}
