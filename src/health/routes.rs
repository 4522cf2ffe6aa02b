//! The init's own HTTP routes. They need no credentials, so they show no secret and change nothing.

use std::rc::Rc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::json;

use super::{Health, Probe, control, metrics};
use crate::net::Listeners;
use crate::util::clock;
use crate::util::log_throttle::LogThrottle;
use crate::util::progress::{self, Progress};

/// This is longer than an ordinary election, so that one fails no probe.
const DEFAULT_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// The answer must leave before the server drops the connection.
const MAX_PROBE_TIMEOUT: Duration = Duration::from_secs(4);
const BIND_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A port or a name that is taken, as by an init that is still stopping, is tried until it is free.
pub(super) async fn listen(health: Rc<Health>) {
    let context = health.context.clone();
    let handler = async move |request| respond(&health, request).await;
    let mut listeners = Listeners::default();
    let mut log = LogThrottle::default();
    let mut unbound_names = control::names(&context);
    let mut unbound_url = context.settings.init.upkeep.http.clone();
    loop {
        for name in std::mem::take(&mut unbound_names) {
            match control::bind(&name) {
                Ok(socket) => listeners.add_socket(socket, handler.clone()),
                Err(_) => unbound_names.push(name),
            }
        }
        if let Some(address) = &unbound_url {
            match listeners.add(address, None, handler.clone()) {
                Ok(()) => unbound_url = None,
                Err(error) => log.warn(format!("ETCD_INIT_HTTP_ADDRESS: cannot listen on {address}: {error}")),
            }
        }
        if unbound_names.is_empty() && unbound_url.is_none() {
            return std::future::pending().await;
        }
        tokio::time::sleep(BIND_RETRY_INTERVAL).await;
    }
}

async fn respond(health: &Rc<Health>, request: Request<Incoming>) -> Response<String> {
    let asked = request.headers().get(control::TIMEOUT_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
    let timeout = asked.map_or(DEFAULT_PROBE_TIMEOUT, Duration::from_millis).min(MAX_PROBE_TIMEOUT);
    let path = request.uri().path();
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET".to_owned());
    }
    match (path, Probe::ALL.into_iter().find(|probe| probe.route() == path)) {
        (_, Some(probe)) => match probe.assess(health, timeout).await {
            Ok(None) => reply(StatusCode::OK, TEXT, "ok".to_owned()),
            Ok(Some(note)) => reply(StatusCode::OK, TEXT, format!("ok: {note}")),
            Err(cause) => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("not {}: {cause}", probe.adjective())),
        },
        ("/status", _) => reply(StatusCode::OK, "application/json", status(health, timeout).await),
        ("/metrics", _) => match metrics::render(health).await {
            Ok(text) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, text.trim_end().to_owned()),
            Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
        },
        _ => reply(StatusCode::NOT_FOUND, TEXT, "try /livez, /readyz, /startupz, /status or /metrics".to_owned()),
    }
}

const TEXT: &str = "text/plain; charset=utf-8";

fn reply(status: StatusCode, kind: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body + "\n");
    *response.status_mut() = status;
    response.headers_mut().insert("content-type", http::HeaderValue::from_static(kind));
    response
}

/// Its fields are a promise to users. It asks no peer.
async fn status(health: &Health, timeout: Duration) -> String {
    let context = &health.context;
    let (live, ready, is_paused) = tokio::join!(
        Probe::Live.assess(health, timeout),
        Probe::Ready.assess(health, timeout),
        health.disk.is_paused(context, timeout)
    );
    let work: Vec<_> = progress::under_way().iter().map(Progress::summary).collect();
    let (reason, credentials) = (context.status.reason(), &context.status.credentials);
    let status = json!({
        "name": context.settings.name,
        "mode": context.status.mode().name(),
        "reason": reason.to_string(),
        "code": reason.code(),
        "live": live.is_ok(),
        "ready": ready.is_ok(),
        "problem": ready.err(),
        "paused": is_paused,
        "conditions": *health.conditions.borrow(),
        "work": work,
        "root_password_problem": *credentials.password_problem.borrow(),
        "users_problem": credentials.problem_with_users(),
        "unshipped_seconds": context.status.backups.oldest_unshipped.get().map(|at| (clock::now_ms() - at).max(0) / 1000),
        "pending_restart": *credentials.pending_restart.borrow(),
    });
    format!("{status:#}")
}
