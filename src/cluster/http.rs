//! GET requests on one connection.

use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::tls::{self, Target};
use super::transport::{self, broken};
use super::{Dialer, Failure, PATIENCE, within};
use crate::settings::{Side, Url};

/// A member list of the largest roster is a few KiB.
const MAX_BODY_BYTES: usize = 256 << 10;

pub struct Http {
    sender: SendRequest<Empty<Bytes>>,
    host: String,
    pub patience: std::time::Duration,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Dialer {
    pub(super) async fn peer_port(&self, url: &Url) -> Result<Http, Failure> {
        self.http(url, Side::Peer, Target::Other).await
    }

    pub(super) async fn http(&self, url: &Url, side: Side, target: Target) -> Result<Http, Failure> {
        let stream = transport::connect(url, || tls::client(&self.settings, side, target)).await?;
        Http::over(stream, if url.is_socket() { "localhost".to_owned() } else { url.authority() }).await
    }
}

impl Http {
    pub async fn over(stream: transport::Stream, host: String) -> Result<Self, Failure> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| broken(&error))?;
        tokio::spawn(connection);
        Ok(Self { sender, host, patience: PATIENCE })
    }

    pub async fn get(&mut self, path: &str, headers: &[(&str, &str)]) -> Result<Reply, Failure> {
        let request = Request::get(path).header("host", &self.host);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(Empty::new()).map_err(|error| broken(&error))?;
        within(self.patience, async {
            self.sender.ready().await.map_err(|error| broken(&error))?;
            let (head, body) = self.sender.send_request(request).await.map_err(|error| broken(&error))?.into_parts();
            let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| broken(&*error))?;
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
