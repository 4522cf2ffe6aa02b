//! S3's HTTP client. It sees the bytes move in both directions, so it ends a request for silence and never for length.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpResponseBody,
    HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, NoProxy, Proxy};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::config::s3::{Credentials, S3};
use crate::net::dns;
use crate::protocol::roster::LookupFailure;
use crate::util::watched::Pulse;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_SILENCE: Duration = Duration::from_secs(10);
/// The last bytes of a write leave the kernel's buffer unseen, and the server may then join the parts.
const WRITE_SILENCE: Duration = Duration::from_secs(60);
/// The kernel's buffer can hold half a part. So where a link took long over the bytes so far, it gets as long again, up
/// to this, before it counts as silent.
const MAX_DRAIN_TIME: Duration = Duration::from_secs(60);
/// Requests that follow a silence this closely fail at once, or a listing would wait again for each file.
const SILENCE_MEMORY: Duration = Duration::from_secs(1);
/// A body is handed over in such pieces, each of which shows that the link has taken the one before.
const PIECE_BYTES: usize = 64 << 10;

/// Where a container or a machine is given its credentials, which no proxy can reach for it.
const CREDENTIAL_ADDRESSES: &str = "169.254.0.0/16,fd00:ec2::/32,127.0.0.1,localhost";

/// Makes the clients for the bucket, and for its credentials. It is not `Debug` by derivation: a proxy has a password.
pub struct Connector {
    /// `None` stands for the system's.
    roots: Option<Vec<Certificate>>,
    proxy: Option<Proxy>,
    pulse: Arc<Pulse>,
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Connector")
    }
}

pub fn is_plain(settings: &S3) -> bool {
    settings.endpoint.as_ref().is_some_and(|url| url.starts_with("http:"))
}

impl Connector {
    pub fn new(settings: &S3, pulse: Arc<Pulse>) -> Result<Self> {
        // An image with no system certificates must still reach a plain server.
        let needs_no_tls = is_plain(settings) && !matches!(settings.credentials, Credentials::WebIdentity { .. });
        let mut roots = needs_no_tls.then(Vec::new);
        if let Some(path) = &settings.ca_file {
            let bundle =
                crate::util::small_file::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            roots = Some(bundle.filter(|bundle| !bundle.is_empty()).with_context(|| {
                format!("AWS_CA_BUNDLE={path:?}: holds no certificate; give a PEM file of at most 1 MiB")
            })?);
        }
        let mut proxy = None;
        if let Some(url) = &settings.proxy {
            let parsed = Proxy::all(url.expose()).ok().context("ETCD_INIT_S3_PROXY: not the URL of a proxy")?;
            proxy = Some(parsed.no_proxy(NoProxy::from_string(CREDENTIAL_ADDRESSES)));
        }
        Ok(Self { roots, proxy, pulse })
    }
}

impl HttpConnector for Connector {
    /// The options differ for the services that give credentials.
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let option = |key| options.get_config_value(&key).unwrap_or_default();
        let seconds = option(ClientConfigKey::ConnectTimeout).strip_suffix('s').and_then(|text| text.parse().ok());
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("etcd-init/", env!("CARGO_PKG_VERSION")))
            .https_only(option(ClientConfigKey::AllowHttp) != "true")
            .http1_only()
            .connect_timeout(seconds.map_or(CONNECT_TIMEOUT, Duration::from_secs))
            .dns_resolver(Arc::new(Resolver));
        if let Some(roots) = &self.roots {
            builder = builder.tls_certs_only(roots.clone());
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(proxy.clone());
        }
        let client =
            builder.build().map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        Ok(HttpClient::new(Service { client, pulse: self.pulse.clone(), last_silence: Mutex::default() }))
    }
}

/// The init's own lookups, whose threads are bounded.
struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let host = name.as_str();
            match dns::lookup(host).await {
                Ok(found) => Ok(Box::new(found.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs),
                Err(LookupFailure::NoSuchName) => Err(format!("the name {host} does not exist").into()),
                Err(LookupFailure::NoAnswer) => Err(format!("DNS gives no answer for {host}").into()),
            }
        })
    }
}

struct Service {
    client: reqwest::Client,
    pulse: Arc<Pulse>,
    /// When a request was last given up, and after how long.
    last_silence: Mutex<Option<(Instant, Duration)>>,
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Service")
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let last_silence = || self.last_silence.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, limit)) = last_silence().filter(|(at, _)| at.elapsed() < SILENCE_MEMORY) {
            return Err(silence(limit));
        }
        let (head, body) = request.into_parts();
        let limit = if head.method.is_safe() { READ_SILENCE } else { WRITE_SILENCE };
        let url = head.uri.to_string().parse().map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let piece_taken = Arc::new(Notify::new());
        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        *request.body_mut() = Some(in_pieces(body, piece_taken.clone()));

        let mut response = std::pin::pin!(self.client.execute(request));
        let (began, mut drain_time) = (Instant::now(), Duration::ZERO);
        let extra_time = self.pulse.allow_extra(drain_time);
        loop {
            tokio::select! {
                biased;
                response = &mut response => {
                    let response = http::Response::from(response.map_err(classify)?);
                    self.pulse.beat();
                    return Ok(response.map(|body| watched(body, limit, self.pulse.clone())));
                }
                () = piece_taken.notified() => {
                    drain_time = began.elapsed().min(MAX_DRAIN_TIME);
                    extra_time.set(drain_time);
                    self.pulse.beat();
                }
                () = tokio::time::sleep(limit + drain_time) => {
                    *last_silence() = Some((Instant::now(), limit));
                    return Err(silence(limit));
                }
            }
        }
    }
}

fn in_pieces(body: HttpRequestBody, piece_taken: Arc<Notify>) -> reqwest::Body {
    if let Some(whole) = body.as_bytes() {
        return whole.clone().into();
    }
    let split = |bytes: Bytes| {
        let starts = (0..bytes.len()).step_by(PIECE_BYTES);
        stream::iter(starts.map(move |at| Ok::<_, HttpError>(bytes.slice(at..bytes.len().min(at + PIECE_BYTES)))))
    };
    let pieces = body.into_data_stream().map_ok(split).try_flatten();
    reqwest::Body::wrap_stream(pieces.inspect(move |_| piece_taken.notify_one()))
}

/// The library resumes a download whose body fails, on a new connection.
fn watched(body: reqwest::Body, limit: Duration, pulse: Arc<Pulse>) -> HttpResponseBody {
    let next = move |(mut body, pulse): (reqwest::Body, Arc<Pulse>)| async move {
        let frame: Option<Frame<Bytes>> =
            timeout(limit, body.frame()).await.map_err(|_| silence(limit))?.transpose().map_err(classify)?;
        pulse.beat();
        Ok(frame.map(|frame| (frame, (body, pulse))))
    };
    HttpResponseBody::new(StreamBody::new(stream::try_unfold((body, pulse), next)))
}

/// The library does not retry this kind.
fn silence(limit: Duration) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, io::Error::other(format!("no answer for {} s", limit.as_secs())))
}

/// The kind tells the library whether the request may be sent again. The URL is left out, as it can hold a token.
fn classify(error: reqwest::Error) -> HttpError {
    let kind_of = |cause: &(dyn Error + 'static)| {
        if let Some(cause) = cause.downcast_ref::<hyper::Error>() {
            let was_not_served = cause.is_closed() || cause.is_incomplete_message() || cause.is_body_write_aborted();
            return was_not_served.then_some(HttpErrorKind::Request);
        }
        let is_broken = matches!(
            cause.downcast_ref::<io::Error>()?.kind(),
            ErrorKind::ConnectionAborted
                | ErrorKind::ConnectionReset
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof
        );
        is_broken.then_some(HttpErrorKind::Interrupted)
    };
    let kind = if error.is_connect() {
        HttpErrorKind::Connect
    } else if error.is_timeout() {
        HttpErrorKind::Timeout
    } else {
        std::iter::successors(error.source(), |&cause| cause.source())
            .find_map(kind_of)
            .unwrap_or(HttpErrorKind::Unknown)
    };
    HttpError::new(kind, error.without_url())
}
