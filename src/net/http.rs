//! HTTP requests on one connection.

use std::time::Duration;

use http::{HeaderMap, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::tls::{self, Target};
use super::{ANSWER_TIMEOUT, NetError, transport, within};
use crate::config::{Settings, Side};
use crate::protocol::url::Url;

/// A member list of the largest roster is a few KiB.
const MAX_BODY_BYTES: usize = 256 << 10;

pub struct HttpConnection {
    sender: SendRequest<Full<Bytes>>,
    host: String,
    /// For each request.
    pub timeout: Duration,
    pub max_body_bytes: usize,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl HttpConnection {
    /// With the TLS settings of that side of this member.
    pub async fn open(url: &Url, settings: &Settings, side: Side, target: Target) -> Result<Self, NetError> {
        let stream = transport::connect(url, || tls::client(settings, side, target)).await?;
        Self::over(stream, if url.is_socket() { "localhost".to_owned() } else { url.authority() }).await
    }

    pub async fn over(stream: transport::Stream, host: String) -> Result<Self, NetError> {
        let (sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(|error| NetError::of(&error))?;
        tokio::spawn(connection);
        Ok(Self { sender, host, timeout: ANSWER_TIMEOUT, max_body_bytes: MAX_BODY_BYTES })
    }

    pub async fn get(&mut self, path: &str, headers: &[(&str, &str)]) -> Result<Reply, NetError> {
        self.send(Method::GET, path, headers, Bytes::new()).await
    }

    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Reply, NetError> {
        let mut request = Request::builder().method(method).uri(path).header("host", &self.host);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(Full::new(body)).map_err(|error| NetError::of(&error))?;
        within(self.timeout, async {
            self.sender.ready().await.map_err(|error| NetError::of(&error))?;
            let response = self.sender.send_request(request).await.map_err(|error| NetError::of(&error))?;
            let (head, body) = response.into_parts();
            let body =
                Limited::new(body, self.max_body_bytes).collect().await.map_err(|error| NetError::of(&*error))?;
            Ok(Reply { status: head.status, headers: head.headers, body: body.to_bytes() })
        })
        .await
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
