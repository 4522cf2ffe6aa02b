//! Opens a connection to a URL: TCP or a socket, plain or TLS.

use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::select_ok;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, setsockopt, sockopt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use super::{ANSWER_TIMEOUT, NetError, dns, within};
use crate::protocol::roster::LookupFailure;
use crate::protocol::url::Url;
use crate::util::blocking::on_disk;
use crate::util::files::SocketPath;

/// A peer that loses power sends no reset. Its connections end after this long with no word from its kernel.
const DEAD_PEER_SECONDS: u32 = 15;
const KEEP_ALIVE_SECONDS: u32 = 5;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type Stream = Box<dyn Io>;

/// `tls` runs for each connection, so that certificates rotated on disk are picked up.
pub async fn connect(url: &Url, tls: impl FnOnce() -> anyhow::Result<ClientConfig>) -> Result<Stream, NetError> {
    let stream: Stream = if url.is_socket() {
        Box::new(connect_socket(PathBuf::from(&url.host)).await?)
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
    let _some_sandboxes_lack_these = detect_dead_peer(&stream);
    Ok(stream)
}

fn detect_dead_peer(stream: &TcpStream) -> nix::Result<()> {
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &KEEP_ALIVE_SECONDS)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &KEEP_ALIVE_SECONDS)?;
    setsockopt(stream, sockopt::TcpKeepCount, &(DEAD_PEER_SECONDS / KEEP_ALIVE_SECONDS - 1))?;
    // Keep-alives are not sent while data awaits its acknowledgement.
    setsockopt(stream, sockopt::TcpUserTimeout, &(DEAD_PEER_SECONDS * 1000))
}

/// A socket may lie on the data volume, where even finding it can hang. That holds up one thread, however many call.
async fn connect_socket(path: PathBuf) -> Result<UnixStream, NetError> {
    static TURN: Mutex<()> = Mutex::const_new(());
    within(ANSWER_TIMEOUT, async {
        let turn = TURN.lock().await;
        let connected = on_disk(move || -> io::Result<_> {
            let _turn = turn;
            let place = SocketPath::to(&path)?;
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let stream = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
            socket::connect(stream.as_raw_fd(), &UnixAddr::new(&place.path)?)?;
            Ok(stream)
        });
        connected.await.and_then(|stream| UnixStream::from_std(stream.into())).map_err(|error| NetError::of(&error))
    })
    .await
}
