//! What an init says of its member while etcd has the peer port: one UDP datagram each way, at that port's number.
//!
//! etcd's own API cannot carry this. It is mute while it loads, a hidden founder has no client port, and a full db takes
//! no write. Vitals only ever delay a step, so a caller that gets none goes on without them.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::Peers;
use crate::net::{ANSWER_TIMEOUT, bind_udp, dns};
use crate::protocol::roster::ListedMember;
use crate::protocol::url::Url;
use crate::protocol::{Identity, Member};
use crate::util::crypto::random_id;

const VERSION: u32 = 1;
/// A question is padded to this, and no answer is longer than its question. So a forged source address gains nothing.
const DATAGRAM_BYTES: usize = 512;
const RESEND_INTERVAL: Duration = Duration::from_millis(400);
/// A question about a volume that hangs must not hold up the next one.
const MAX_OPEN_QUESTIONS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// etcd has used the CPU or the disk in the last few seconds, as one that is stopped or hangs has not.
    pub is_busy: bool,
    /// etcd's client port has yet to open.
    pub is_starting: bool,
    /// A trusted CA file has changed since etcd read it.
    pub awaits_restart: bool,
    /// Absent if it was not asked for, or did not answer in time.
    pub volume: Option<VolumeVitals>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeVitals {
    pub free_bytes: u64,
    /// What a defragmentation has written so far, while one is copying.
    pub copied_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Etcd,
    EtcdAndVolume,
}

#[derive(Serialize, Deserialize)]
struct Question {
    version: u32,
    cluster_id: u64,
    member_id: u64,
    challenge: String,
    #[serde(default)]
    wants_volume: bool,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    version: u32,
    challenge: String,
    vitals: Vitals,
}

impl Peers {
    /// `None` from plain etcd, from an init without vitals, and where UDP does not pass.
    pub async fn vitals_of(&self, member: &Member, cluster_id: u64, scope: Scope) -> Option<Vitals> {
        let question = Question {
            version: VERSION,
            cluster_id,
            member_id: member.id,
            challenge: random_id(),
            wants_volume: scope == Scope::EtcdAndVolume,
        };
        let urls = ListedMember::from(member).urls;
        first_answer(urls.iter().filter(|url| !url.is_socket()).map(|url| ask_host(url, &question))).await
    }

    /// Answers at each of this member's peer listeners that can be bound.
    pub async fn answer_vitals(&self, identity: Identity, observe: impl AsyncFn(Scope) -> Vitals) -> Infallible {
        let bind = |url: &Url| {
            let bound = bind_udp(url);
            bound.inspect_err(|error| info!("Peers get no vitals at {} (UDP): {error}", url.authority())).ok()
        };
        let urls = self.settings.options.urls("listen-peer-urls");
        let sockets: Vec<_> = urls.iter().filter(|url| !url.is_socket()).filter_map(bind).collect();
        join_all(sockets.iter().map(|socket| serve(socket, identity, &observe))).await;
        std::future::pending().await
    }
}

async fn first_answer(asks: impl Iterator<Item = impl Future<Output = Option<Vitals>>>) -> Option<Vitals> {
    asks.collect::<FuturesUnordered<_>>().filter_map(std::future::ready).next().await
}

async fn ask_host(url: &Url, question: &Question) -> Option<Vitals> {
    let addresses = dns::lookup(&url.host).await.ok()?;
    let asks = addresses.into_iter().map(|ip| ask(SocketAddr::new(ip, url.port), question));
    timeout(ANSWER_TIMEOUT, first_answer(asks)).await.ok()?
}

/// The socket is not connected: a listener on every address may answer from another than the one that was asked.
async fn ask(address: SocketAddr, question: &Question) -> Option<Vitals> {
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await.ok()?;
    let datagram = question.padded()?;
    let keep_sending = async {
        while socket.send_to(&datagram, address).await.is_ok() {
            sleep(RESEND_INTERVAL).await;
        }
    };
    let receive = async {
        let mut buffer = [0; DATAGRAM_BYTES];
        loop {
            let (length, _from) = socket.recv_from(&mut buffer).await.ok()?;
            if let Some(vitals) = question.read_answer(&buffer[..length]) {
                return Some(vitals);
            }
        }
    };
    tokio::select! {
        () = keep_sending => None,
        vitals = receive => vitals,
    }
}

async fn serve(socket: &UdpSocket, identity: Identity, observe: &impl AsyncFn(Scope) -> Vitals) {
    let next_datagram = async |()| {
        let mut buffer = vec![0; DATAGRAM_BYTES];
        loop {
            match socket.recv_from(&mut buffer).await {
                Ok((length, from)) => {
                    buffer.truncate(length);
                    return Some(((buffer, from), ()));
                }
                Err(_) => sleep(RESEND_INTERVAL).await,
            }
        }
    };
    let reply = async |(datagram, from): (Vec<u8>, SocketAddr)| {
        if let Some(answer) = answer(&datagram, identity, observe).await {
            let _the_caller_asks_again = socket.send_to(&answer, from).await;
        }
    };
    stream::unfold((), next_datagram).for_each_concurrent(MAX_OPEN_QUESTIONS, reply).await;
}

/// Only a question that names this very member gets one.
async fn answer(datagram: &[u8], identity: Identity, observe: &impl AsyncFn(Scope) -> Vitals) -> Option<Vec<u8>> {
    let Question { version, cluster_id, member_id, challenge, wants_volume } = serde_json::from_slice(datagram).ok()?;
    if version != VERSION || (Identity { cluster_id, member_id }) != identity {
        return None;
    }
    let vitals = observe(if wants_volume { Scope::EtcdAndVolume } else { Scope::Etcd }).await;
    serde_json::to_vec(&Answer { version, challenge, vitals }).ok().filter(|answer| answer.len() <= datagram.len())
}

impl Question {
    fn padded(&self) -> Option<Vec<u8>> {
        let mut datagram = serde_json::to_vec(self).ok()?;
        datagram.resize(DATAGRAM_BYTES, b' ');
        Some(datagram)
    }

    fn read_answer(&self, datagram: &[u8]) -> Option<Vitals> {
        let answer: Answer = serde_json::from_slice(datagram).ok()?;
        (answer.version == VERSION && answer.challenge == self.challenge).then_some(answer.vitals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDENTITY: Identity = Identity { cluster_id: u64::MAX, member_id: u64::MAX - 1 };
    const LONGEST: Vitals = Vitals {
        is_busy: false,
        is_starting: false,
        awaits_restart: false,
        volume: Some(VolumeVitals { free_bytes: u64::MAX, copied_bytes: Some(u64::MAX) }),
    };

    fn question() -> Question {
        let Identity { cluster_id, member_id } = IDENTITY;
        Question { version: VERSION, cluster_id, member_id, challenge: random_id(), wants_volume: true }
    }

    async fn answer_to(datagram: &[u8]) -> Option<Vec<u8>> {
        answer(datagram, IDENTITY, &async |_| LONGEST).await
    }

    #[tokio::test]
    async fn an_answer_counts_only_for_its_own_question() {
        let asked = question();
        let answer = answer_to(&asked.padded().unwrap()).await.unwrap();
        assert_eq!((asked.read_answer(&answer), question().read_answer(&answer)), (Some(LONGEST), None));
    }

    #[tokio::test]
    async fn a_question_that_is_short_or_meant_for_another_gets_no_answer() {
        for datagram in [
            serde_json::to_vec(&question()).unwrap(),
            Question { member_id: 1, ..question() }.padded().unwrap(),
            Question { cluster_id: 1, ..question() }.padded().unwrap(),
            Question { version: VERSION + 1, ..question() }.padded().unwrap(),
            vec![0xff; DATAGRAM_BYTES],
            Vec::new(),
        ] {
            assert_eq!(answer_to(&datagram).await, None, "{}", String::from_utf8_lossy(&datagram));
        }
    }

    #[tokio::test]
    async fn a_question_that_is_lost_is_sent_again() {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let lose_the_first = async {
            socket.recv_from(&mut [0; DATAGRAM_BYTES]).await.unwrap();
            serve(&socket, IDENTITY, &async |_| LONGEST).await;
        };
        let asked = question();
        tokio::select! {
            () = lose_the_first => unreachable!("it serves for ever"),
            vitals = ask(socket.local_addr().unwrap(), &asked) => assert_eq!(vitals, Some(LONGEST)),
        }
    }
}
