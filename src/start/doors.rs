//! The ports that the init holds for etcd.

use tracing::info;

use crate::cluster::Listeners;
use crate::cluster::room::{Notice, WaitingRoom};

use crate::logging::Repeats;
use crate::node::Node;
use crate::pace::Pace;

#[derive(Default)]
pub struct Doors {
    room: Option<WaitingRoom>,
    probes: Option<Listeners>,
    log: Repeats,
}

impl Doors {
    /// A port that is taken is tried again at the next look.
    pub fn open(&mut self, node: &Node, notice: Notice) {
        match &self.room {
            Some(room) => room.say(notice),
            None => match node.dialer.open_room(notice) {
                Ok(room) => {
                    if node.settings.others().next().is_some() && !node.dialer.room_is_authenticated() {
                        info!(
                            "With no peer CA and no root password, the waiting room is as open as etcd's own peer port"
                        );
                    }
                    self.room = Some(room);
                }
                Err(error) => self.log.warn(format!("{error:#}. Peers cannot see this member until that port is free")),
            },
        }
        if self.probes.is_none() {
            let options = ["listen-client-urls", "listen-client-http-urls", "listen-metrics-urls"];
            self.probes = node.dialer.answer_probes(&options).inspect_err(|error| tracing::debug!("{error:#}")).ok();
        }
    }

    pub async fn pause(&self, pace: &Pace) {
        match &self.room {
            Some(room) => tokio::select! { () = pace.pause() => {}, () = room.news() => {} },
            None => pace.pause().await,
        }
    }

    pub async fn close(self) {
        if let Some(room) = self.room {
            room.close().await;
        }
        if let Some(probes) = self.probes {
            probes.close().await;
        }
    }
}
