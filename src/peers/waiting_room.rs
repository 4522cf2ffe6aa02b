//! The waiting room: while etcd is not running, the init answers on its ports.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::sync::Notify;

use super::hmac::ReportHmac;
use super::{Announcement, DbOffers, Peers, transfer, wire};
use crate::config::{Settings, Side};
use crate::net::{Listeners, tls};
use crate::protocol::roster::MAX_ROSTER;

const RAFT_STREAM_ROUTES: &str = "/raft/stream/";
/// Each peer's etcd dials two streams again 100 ms after each refusal. With TLS those handshakes can take all the CPU that a
/// joiner gets. A stream that is held here ends when the waiting room closes, so etcd's start is not delayed.
const RAFT_STREAM_DELAY: Duration = Duration::from_secs(1);

pub struct WaitingRoom {
    listeners: Listeners,
    responder: Rc<Responder>,
}

struct Responder {
    announcement: RefCell<Announcement>,
    offers: RefCell<DbOffers>,
    hmac: ReportHmac,
    /// Askers say what state they are in, so that this member looks again as soon as one changes.
    asker_states: RefCell<VecDeque<String>>,
    asker_changed: Notify,
}

impl Peers {
    pub fn open_waiting_room(&self, announcement: Announcement) -> Result<WaitingRoom> {
        let responder = Rc::new(Responder {
            announcement: RefCell::new(announcement),
            offers: RefCell::default(),
            hmac: self.hmac.clone(),
            asker_states: RefCell::default(),
            asker_changed: Notify::new(),
        });
        let shared = responder.clone();
        let handler = async move |request| shared.respond(request).await;
        let listeners = Listeners::open(&self.settings, Side::Peer, &["listen-peer-urls"], handler)?;
        Ok(WaitingRoom { listeners, responder })
    }

    /// Whether peers can tell this member's report from a forged one.
    pub fn reports_are_authenticated(&self) -> bool {
        let all_use_tls = self.settings.peer_urls.iter().all(|url| url.is_tls());
        self.hmac.has_key() || (all_use_tls && tls::verifies(&self.settings, Side::Peer))
    }
}

impl WaitingRoom {
    pub fn announce(&self, announcement: Announcement) {
        *self.responder.announcement.borrow_mut() = announcement;
    }

    pub fn offer(&self, offers: DbOffers) {
        self.responder.offers.replace(offers);
    }

    pub async fn a_peer_changed(&self) {
        self.responder.asker_changed.notified().await;
    }

    pub async fn close(self) {
        self.listeners.close().await;
    }
}

impl Responder {
    async fn respond(&self, request: Request<Incoming>) -> Response<Bytes> {
        match (request.method(), request.uri().path()) {
            (&Method::GET, wire::ROUTE) => self.report(request).await.map(Bytes::from),
            (&Method::GET, transfer::ROUTE) => {
                let offers = self.offers.borrow().clone();
                offers.answer(request.headers()).await.unwrap_or_else(|| unavailable().map(Bytes::from))
            }
            (_, path) => {
                if path.starts_with(RAFT_STREAM_ROUTES) {
                    tokio::time::sleep(RAFT_STREAM_DELAY).await;
                }
                unavailable().map(Bytes::from)
            }
        }
    }

    async fn report(&self, request: Request<Incoming>) -> Response<String> {
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        self.note_asker_state(header(wire::ASKER_STATE_HEADER));
        let question = wire::Question {
            dialled: header(wire::DIALLED_HEADER).to_owned(),
            challenge: header(wire::CHALLENGE_HEADER).to_owned(),
        };
        let answer = wire::Answer::new(self.announcement.borrow().clone(), question);
        let Ok(body) = serde_json::to_string(&answer) else { return unavailable() };
        let mut response = Response::builder().header("content-type", "application/json");
        if !header(wire::WANT_HMAC_HEADER).is_empty()
            && let Some(hmac) = self.hmac.sign(body.as_bytes()).await
        {
            response = response.header(wire::HMAC_HEADER, hmac);
        }
        response.body(body).unwrap_or_else(|_| unavailable())
    }

    fn note_asker_state(&self, state: &str) {
        let mut states = self.asker_states.borrow_mut();
        if !state.is_empty() && !states.iter().any(|known| known == state) {
            states.truncate(MAX_ROSTER);
            states.push_front(state.to_owned());
            self.asker_changed.notify_one();
        }
    }
}

/// Answers `/livez` on the listeners of `options`, so that HTTP probes spare a member that waits.
pub fn answer_liveness_probes(settings: &Arc<Settings>, options: &[&str]) -> Result<Listeners> {
    Listeners::open(settings, Side::Client, options, async |request: Request<Incoming>| match request.uri().path() {
        "/livez" => Response::new("ok\n".to_owned()),
        _ => unavailable(),
    })
}

/// The reply is empty, and a 503: etcd parses a body whatever the status, and takes 403 and 410 for its removal.
fn unavailable() -> Response<String> {
    let mut response = Response::new(String::new());
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response
}
