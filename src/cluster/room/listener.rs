//! A small HTTP server on ports that etcd takes over later.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::cluster::tls;
use crate::cluster::transport::Stream;
use crate::settings::{Settings, Side, Url};

const CONNECTION_LIFETIME: Duration = Duration::from_secs(5);
/// The smallest that hyper allows.
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// Past this the oldest connection is dropped, so that idle ones lock nobody out.
const MAX_CONNECTIONS: usize = 64;
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(50);

pub struct Listeners(JoinSet<()>);

impl Listeners {
    pub(super) fn open<H, F>(settings: &Arc<Settings>, side: Side, options: &[&str], handler: H) -> Result<Self>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Response<String>> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        for option in options {
            for url in settings.options.urls(option).iter().filter(|url| !url.is_socket()) {
                let listener = bind(url)
                    .with_context(|| format!("{}: cannot listen on {url}", settings.options.origin(option)))?;
                let secure = url.is_tls().then(|| (settings.clone(), side));
                tasks.spawn(accept(listener, secure, handler.clone()));
            }
        }
        Ok(Self(tasks))
    }

    /// Returns once the ports are free.
    pub async fn close(mut self) {
        self.0.shutdown().await;
    }
}

/// Like Go, takes `0.0.0.0` to mean IPv6 as well.
fn bind(url: &Url) -> std::io::Result<TcpListener> {
    let listen = |ip: IpAddr| {
        let socket = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        if ip.is_ipv6() {
            nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::Ipv6V6Only, &false)?;
        }
        socket.bind(SocketAddr::new(ip, url.port))?;
        socket.listen(128)
    };
    match url.ip().unwrap_or(Ipv4Addr::LOCALHOST.into()) {
        ip if ip.is_unspecified() => {
            listen(std::net::Ipv6Addr::UNSPECIFIED.into()).or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into()))
        }
        ip => listen(ip),
    }
}

async fn accept<H, F>(listener: TcpListener, secure: Option<(Arc<Settings>, Side)>, handler: H)
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response<String>> + Send + 'static,
{
    let (mut connections, mut oldest_first) = (JoinSet::new(), VecDeque::<tokio::task::AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_ERROR_PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        oldest_first.retain(|connection| !connection.is_finished());
        if oldest_first.len() >= MAX_CONNECTIONS {
            oldest_first.pop_front().inspect(|oldest| oldest.abort());
        }
        let serving = tokio::time::timeout(CONNECTION_LIFETIME, serve(stream, secure.clone(), handler.clone()));
        oldest_first.push_back(connections.spawn(async {
            if let Ok(Err(error)) = serving.await {
                tracing::debug!("A request to the waiting room failed: {error:#}");
            }
        }));
    }
}

async fn serve<F>(
    stream: TcpStream,
    secure: Option<(Arc<Settings>, Side)>,
    handler: impl Fn(Request<Incoming>) -> F,
) -> Result<()>
where
    F: Future<Output = Response<String>>,
{
    stream.set_nodelay(true)?;
    let stream: Stream = match secure {
        Some((settings, side)) => {
            Box::new(TlsAcceptor::from(Arc::new(tls::server(&settings, side)?)).accept(stream).await?)
        }
        None => Box::new(stream),
    };
    let service = service_fn(move |request| {
        let response = handler(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    Ok(http1::Builder::new().max_buf_size(MAX_REQUEST_BYTES).serve_connection(TokioIo::new(stream), service).await?)
}
