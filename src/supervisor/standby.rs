//! The ports that the init holds while etcd is not running.

use tracing::{debug, info};

use crate::context::Context;
use crate::net::Listeners;
use crate::peers::{self, Announcement, DbOffers, WaitingRoom};
use crate::util::log_throttle::LogThrottle;

const PROBED_LISTENERS: [&str; 3] = ["listen-client-urls", "listen-client-http-urls", "listen-metrics-urls"];

#[derive(Default)]
pub struct StandbyListeners {
    waiting_room: Option<WaitingRoom>,
    probes: Option<Listeners>,
    log: LogThrottle,
}

impl StandbyListeners {
    /// Opens whatever is not open yet. A port that is taken is tried again at the next call.
    pub fn announce(&mut self, context: &Context, announcement: Announcement) {
        match &self.waiting_room {
            Some(waiting_room) => waiting_room.announce(announcement),
            None => self.open_waiting_room(context, announcement),
        }
        if self.probes.is_none() {
            match peers::answer_liveness_probes(&context.settings, &PROBED_LISTENERS) {
                Ok(probes) => self.probes = Some(probes),
                Err(error) => debug!("{error:#}"),
            }
        }
    }

    fn open_waiting_room(&mut self, context: &Context, announcement: Announcement) {
        match context.peers.open_waiting_room(announcement) {
            Ok(waiting_room) => {
                if context.settings.others().next().is_some() && !context.peers.reports_are_authenticated() {
                    info!("With no peer CA and no root password, the waiting room is as open as etcd's own peer port");
                }
                self.waiting_room = Some(waiting_room);
            }
            Err(error) => self.log.warn(format!("{error:#}. Peers cannot see this member until that port is free")),
        }
    }

    pub fn offer(&self, offers: DbOffers) {
        if let Some(waiting_room) = &self.waiting_room {
            waiting_room.offer(offers);
        }
    }

    pub async fn a_peer_changed(&self) {
        match &self.waiting_room {
            Some(waiting_room) => waiting_room.a_peer_changed().await,
            None => std::future::pending().await,
        }
    }

    /// Returns once the ports are free for etcd.
    pub async fn close(self) {
        if let Some(waiting_room) = self.waiting_room {
            waiting_room.close().await;
        }
        if let Some(probes) = self.probes {
            probes.close().await;
        }
    }
}
