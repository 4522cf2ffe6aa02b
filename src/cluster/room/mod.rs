//! The waiting room: while etcd is not running, the init answers on its ports.

#[cfg(test)]
mod properties;
mod seal;
pub(super) mod wire;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::sync::{Notify, watch};

pub use self::seal::Seal;
use super::{Dialer, Listeners};
use crate::decide::Room;
use crate::settings::{Listed, Side};

/// Enough to remember the last state of every member of the largest roster.
const STATES_REMEMBERED: usize = 64;

/// What a member says of itself, and every member that it can name.
pub type Notice = (Room, Vec<Listed>);

pub struct WaitingRoom {
    listeners: Listeners,
    answer: watch::Sender<Notice>,
    news: Arc<News>,
}

/// Askers say what state they are in, so that this member looks again as soon as one changes.
#[derive(Default)]
struct News {
    states: Mutex<VecDeque<String>>,
    arrived: Notify,
}

impl News {
    fn note(&self, state: &str) {
        let mut states = self.states.lock().unwrap_or_else(PoisonError::into_inner);
        if !states.iter().any(|known| known == state) {
            states.truncate(STATES_REMEMBERED);
            states.push_front(state.to_owned());
            self.arrived.notify_one();
        }
    }
}

impl Dialer {
    pub fn open_room(&self, notice: Notice) -> Result<WaitingRoom> {
        let (answer, current) = watch::channel(notice);
        let (dialer, news) = (self.clone(), Arc::<News>::default());
        let heard = news.clone();
        let listeners = Listeners::open(&self.settings, Side::Peer, &["listen-peer-urls"], async move |request| {
            respond(request, &dialer, &current, &heard).await
        })?;
        Ok(WaitingRoom { listeners, answer, news })
    }

    pub fn room_is_authenticated(&self) -> bool {
        let all_tls = self.settings.peer_urls.iter().all(|url| url.is_tls());
        self.seal.exists() || (all_tls && super::tls::verifies(&self.settings, Side::Peer))
    }

    /// Answers `/livez` on the listeners of `options`, so that HTTP probes spare a waiting member.
    pub fn answer_probes(&self, options: &[&str]) -> Result<Listeners> {
        Listeners::open(&self.settings, Side::Client, options, async |request: Request<Incoming>| {
            match request.uri().path() {
                "/livez" => Response::new("ok\n".to_owned()),
                _ => unavailable(),
            }
        })
    }
}

impl WaitingRoom {
    pub fn say(&self, notice: Notice) {
        self.answer.send_replace(notice);
    }

    pub async fn news(&self) {
        self.news.arrived.notified().await;
    }

    pub async fn close(self) {
        self.listeners.close().await;
    }
}

async fn respond(
    request: Request<Incoming>,
    dialer: &Dialer,
    notice: &watch::Receiver<Notice>,
    news: &News,
) -> Response<String> {
    if request.method() != Method::GET || request.uri().path() != wire::ROUTE {
        return unavailable();
    }
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !header(wire::ASKER_STATE).is_empty() {
        news.note(header(wire::ASKER_STATE));
    }
    let (room, members) = notice.borrow().clone();
    let answer = wire::Answer::new(&room, &members, header(wire::DIALLED), header(wire::CHALLENGE));
    let Ok(body) = serde_json::to_string(&answer) else { return unavailable() };
    let mut response = Response::builder().header("content-type", "application/json");
    if !header(wire::WANT_SEAL).is_empty()
        && let Some(seal) = dialer.seal.sign(body.as_bytes()).await
    {
        response = response.header(wire::SEAL, seal);
    }
    response.body(body).unwrap_or_else(|_| unavailable())
}

/// etcd takes 403 and 410 for its removal, and parses a body whatever the status.
fn unavailable() -> Response<String> {
    let mut response = Response::new(String::new());
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response
}
