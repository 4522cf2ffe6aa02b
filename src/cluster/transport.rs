//! Opens a connection to a URL: TCP or a socket, plain or TLS.

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::select_ok;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::dns::{self, Miss};
use super::{Failure, PATIENCE, within};
use crate::settings::Url;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type Stream = Box<dyn Io>;

/// `tls` runs for each connection, so that certificates rotated on disk are picked up.
pub async fn connect(url: &Url, tls: impl FnOnce() -> anyhow::Result<ClientConfig>) -> Result<Stream, Failure> {
    let stream: Stream = match url.is_socket() {
        true => Box::new(connect_socket(Path::new(&url.host)).await.map_err(|error| broken(&error))?),
        false => Box::new(connect_tcp(url).await?),
    };
    if !url.is_tls() {
        return Ok(stream);
    }
    let config = tls().map_err(|error| Failure::Unreachable(format!("{error:#}")))?;
    let name = ServerName::try_from(if url.is_socket() { "localhost" } else { &url.host }.to_owned());
    let handshake =
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name.map_err(|error| broken(&error))?, stream);
    Ok(Box::new(within(PATIENCE, async { handshake.await.map_err(|error| broken(&error)) }).await?))
}

async fn connect_tcp(url: &Url) -> Result<TcpStream, Failure> {
    let addresses = match dns::lookup(&url.host).await {
        Ok(addresses) if !addresses.is_empty() => addresses,
        Ok(_) | Err(Miss::NoSuchName) => return Err(Failure::Unreachable(format!("{} is not in DNS", url.host))),
        Err(Miss::NoAnswer) => return Err(Failure::Unreachable(format!("DNS does not answer for {}", url.host))),
    };
    let attempts = addresses.into_iter().map(|address| Box::pin(TcpStream::connect((address, url.port))));
    let connected = tokio::time::timeout(PATIENCE, select_ok(attempts)).await;
    let (stream, _) =
        connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(|error| broken(&error))?;
    stream.set_nodelay(true).map_err(|error| broken(&error))?;
    Ok(stream)
}

async fn connect_socket(path: &Path) -> io::Result<UnixStream> {
    let (_directory, path) = short_path(path)?;
    UnixStream::connect(path).await
}

/// A socket's path may have 107 bytes. A longer one is reached through its open directory.
pub fn short_path(path: &Path) -> io::Result<(Option<File>, PathBuf)> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if path.as_os_str().len() > 100 => {
            let directory = File::open(parent)?;
            let short = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name);
            Ok((Some(directory), short))
        }
        _ => Ok((None, path.to_owned())),
    }
}

/// Describes the root cause, with the fix where it is a certificate.
pub fn broken(mut error: &(dyn Error + 'static)) -> Failure {
    while let Some(source) = error.source() {
        error = source;
    }
    let io = error.downcast_ref::<io::Error>();
    let tls = error.downcast_ref().or_else(|| io?.get_ref()?.downcast_ref::<rustls::Error>());
    Failure::Unreachable(match (tls, io) {
        (
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)),
            _,
        ) => "TLS: its certificate is not signed by our trusted CA file".to_owned(),
        (Some(rustls::Error::InvalidCertificate(problem)), _) => format!("TLS: its {problem}"),
        (Some(rustls::Error::AlertReceived(alert)), _) => {
            format!("TLS: it refuses our certificate ({alert:?}); check its trusted CA file")
        }
        (Some(rustls::Error::InvalidMessage(_)), _) => "TLS: it does not speak TLS; check the URL's scheme".to_owned(),
        (Some(other), _) => format!("TLS: {other}"),
        (None, Some(io)) if io.raw_os_error().is_some() => io.kind().to_string(),
        _ => error.to_string(),
    })
}
