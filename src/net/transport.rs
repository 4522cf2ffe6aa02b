//! Opens a connection to a URL: TCP or a socket, plain or TLS.

use std::io;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::select_ok;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::{ANSWER_TIMEOUT, NetError, dns, within};
use crate::protocol::roster::LookupFailure;
use crate::protocol::url::Url;
use crate::util::files::SocketPath;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type Stream = Box<dyn Io>;

/// `tls` runs for each connection, so that certificates rotated on disk are picked up.
pub async fn connect(url: &Url, tls: impl FnOnce() -> anyhow::Result<ClientConfig>) -> Result<Stream, NetError> {
    let stream: Stream = if url.is_socket() {
        Box::new(connect_socket(Path::new(&url.host)).await.map_err(|error| NetError::of(&error))?)
    } else {
        Box::new(connect_tcp(url).await?)
    };
    if !url.is_tls() {
        return Ok(stream);
    }
    let config = tls().map_err(|error| NetError::Tls(format!("{error:#}")))?;
    let host = if url.is_socket() { "localhost" } else { &url.host };
    let name = ServerName::try_from(host.to_owned()).map_err(|error| NetError::of(&error))?;
    let handshake = TlsConnector::from(Arc::new(config)).connect(name, stream);
    Ok(Box::new(within(ANSWER_TIMEOUT, async { handshake.await.map_err(|error| NetError::of(&error)) }).await?))
}

async fn connect_tcp(url: &Url) -> Result<TcpStream, NetError> {
    let host = &url.host;
    let addresses = match dns::lookup(host).await {
        Ok(addresses) if !addresses.is_empty() => addresses,
        Ok(_) | Err(LookupFailure::NoSuchName) => return Err(NetError::Unreachable(format!("{host} is not in DNS"))),
        Err(LookupFailure::NoAnswer) => return Err(NetError::Unreachable(format!("DNS does not answer for {host}"))),
    };
    let attempts = addresses.into_iter().map(|address| Box::pin(TcpStream::connect((address, url.port))));
    let connected = tokio::time::timeout(ANSWER_TIMEOUT, select_ok(attempts)).await;
    let connected = connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    let (stream, _other_attempts) = connected.map_err(|error| NetError::of(&error))?;
    stream.set_nodelay(true).map_err(|error| NetError::of(&error))?;
    Ok(stream)
}

async fn connect_socket(path: &Path) -> io::Result<UnixStream> {
    let socket = SocketPath::to(path)?;
    UnixStream::connect(&socket.path).await
}
