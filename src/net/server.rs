//! A small HTTP server, whose callers can hold up neither it nor each other.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, setsockopt, sockopt};
use tokio::net::{TcpListener, TcpSocket, UdpSocket, UnixListener};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::tls;
use super::transport::Stream;
use crate::config::{Settings, Side};
use crate::protocol::url::Url;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// This is the smallest that hyper allows.
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// Past this the oldest connection is dropped, so that idle ones lock nobody out.
const MAX_CONNECTIONS: usize = 64;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

pub trait Handler<B>: AsyncFn(Request<Incoming>) -> Response<B> + Clone + 'static {}
impl<B, H: AsyncFn(Request<Incoming>) -> Response<B> + Clone + 'static> Handler<B> for H {}

/// Text or bytes.
pub trait Content: Into<Bytes> + 'static {}
impl<B: Into<Bytes> + 'static> Content for B {}

/// A listener with this serves TLS as that side of etcd does.
#[derive(Clone)]
pub struct ServerTls {
    settings: Arc<Settings>,
    side: Side,
}

struct Caller {
    stream: Stream,
    address: Option<IpAddr>,
}

#[derive(Default)]
pub struct Listeners(JoinSet<()>);

impl Listeners {
    /// Listens on the URLs of etcd's `options`, with its TLS settings.
    pub fn open<B: Content>(
        settings: &Arc<Settings>,
        side: Side,
        options: &[&str],
        handler: impl Handler<B>,
    ) -> Result<Self> {
        let mut listeners = Self::default();
        for option in options {
            for url in settings.options.urls(option).iter().filter(|url| !url.is_socket()) {
                let secure = url.is_tls().then(|| ServerTls { settings: settings.clone(), side });
                let added = listeners.add(url, secure, handler.clone());
                added.with_context(|| format!("{}: cannot listen on {url}", settings.options.origin(option)))?;
            }
        }
        Ok(listeners)
    }

    pub fn add<B: Content>(
        &mut self,
        url: &Url,
        secure: Option<ServerTls>,
        handler: impl Handler<B>,
    ) -> io::Result<()> {
        let listener = bind(url)?;
        let next = async move || {
            let (stream, from) = listener.accept().await?;
            stream.set_nodelay(true).map(|()| Caller { stream: Box::new(stream), address: Some(from.ip()) })
        };
        self.0.spawn_local(accept(next, secure, handler));
        Ok(())
    }

    pub fn add_socket<B: Content>(&mut self, listener: UnixListener, handler: impl Handler<B>) {
        let next =
            async move || listener.accept().await.map(|(stream, _)| Caller { stream: Box::new(stream), address: None });
        self.0.spawn_local(accept(next, None, handler));
    }

    /// Returns once the ports are free.
    pub async fn close(mut self) {
        self.0.shutdown().await;
    }
}

fn bind(url: &Url) -> io::Result<TcpListener> {
    at_address_of(url, |address| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        if address.is_ipv6() {
            setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
        }
        socket.bind(address)?;
        socket.listen(128)
    })
}

/// At the address and the port number of a TCP listener.
pub fn bind_udp(url: &Url) -> io::Result<UdpSocket> {
    at_address_of(url, |address| {
        let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let socket =
            socket::socket(family, SockType::Datagram, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)?;
        if address.is_ipv6() {
            setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
        }
        socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
        UdpSocket::from_std(socket.into())
    })
}

/// Like Go, takes `0.0.0.0` to mean IPv6 as well.
fn at_address_of<T>(url: &Url, bind: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
    let at = |ip: IpAddr| bind(SocketAddr::new(ip, url.port));
    match url.ip().unwrap_or(Ipv4Addr::LOCALHOST.into()) {
        ip if ip.is_unspecified() => at(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| at(Ipv4Addr::UNSPECIFIED.into())),
        ip => at(ip),
    }
}

async fn accept<B: Content>(
    next: impl AsyncFn() -> io::Result<Caller>,
    secure: Option<ServerTls>,
    handler: impl Handler<B>,
) {
    let mut connections = JoinSet::new();
    let mut oldest_first = VecDeque::<AbortHandle>::new();
    loop {
        let Ok(caller) = next().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        oldest_first.retain(|connection| !connection.is_finished());
        if oldest_first.len() >= MAX_CONNECTIONS
            && let Some(oldest) = oldest_first.pop_front()
        {
            oldest.abort();
        }
        let serving = tokio::time::timeout(CONNECTION_TIMEOUT, serve(caller, secure.clone(), handler.clone()));
        oldest_first.push_back(connections.spawn_local(async {
            if let Ok(Err(error)) = serving.await {
                tracing::debug!("A request to the init failed: {error:#}");
            }
        }));
    }
}

async fn serve<B: Content>(caller: Caller, secure: Option<ServerTls>, handler: impl Handler<B>) -> Result<()> {
    let Caller { mut stream, address } = caller;
    if let Some(ServerTls { settings, side }) = secure {
        let secured = TlsAcceptor::from(Arc::new(tls::server(&settings, side)?)).accept(stream).await?;
        let (_, session) = secured.get_ref();
        if let Some(([leaf, ..], address)) = session.peer_certificates().zip(address) {
            tls::check_peers_address(&settings, leaf, address).await?;
        }
        stream = Box::new(secured);
    }
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(handler(request).await.map(|content| Full::new(content.into())))
    });
    // A connection serves one request, so that its timeout never cuts a later one short.
    let mut server = http1::Builder::new();
    Ok(server.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES).serve_connection(TokioIo::new(stream), service).await?)
}
