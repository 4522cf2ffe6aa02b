//! Copies a db from one waiting room to another, for a restore side by side.
//!
//! A db holds every secret, so it goes only to a member of the roster. A member's nonce is the hash of a ticket that only
//! it knows. The holder has read that nonce by dialling the roster, so the ticket shows who asks.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::{HeaderMap, Response};
use ring::digest::{SHA256, digest};

use super::Peers;
use crate::etcd::peer_port;
use crate::protocol::roster::ListedMember;
use crate::protocol::side_by_side::Fetch;
use crate::util::blocking::on_disk;
use crate::util::crypto::random_id;

pub(super) const ROUTE: &str = "/etcd-init/db";
const TICKET_HEADER: &str = "etcd-init-ticket";
const DIGEST_HEADER: &str = "etcd-init-digest";
const OFFSET_HEADER: &str = "etcd-init-offset";
const LENGTH_HEADER: &str = "etcd-init-length";
const CRC_HEADER: &str = "etcd-init-crc32c";

/// A waiting room gives each request 5 s, so a db goes in pieces, which shrink until a slow link carries one in time.
const MAX_PIECE_BYTES: u64 = 4 << 20;
const MIN_PIECE_BYTES: u64 = 64 << 10;
const PIECE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Ticket(String);

impl Ticket {
    pub fn random() -> Self {
        Self(random_id())
    }

    pub fn nonce(&self) -> String {
        hex::encode(&digest(&SHA256, self.0.as_bytes()).as_ref()[..16])
    }
}

/// What a waiting room hands out, and to whom.
#[derive(Clone, Default)]
pub struct DbOffers {
    /// By digest.
    pub dbs: Vec<(String, Arc<File>)>,
    /// Of the members of the roster, as they last answered.
    pub nonces: Vec<String>,
}

impl DbOffers {
    /// `None` for a stranger, and for a db that is not here.
    pub(super) async fn answer(self, headers: &HeaderMap) -> Option<Response<Bytes>> {
        let header = |name| headers.get(name)?.to_str().ok();
        let nonce = Ticket(header(TICKET_HEADER)?.to_owned()).nonce();
        let digest = header(DIGEST_HEADER).filter(|_| self.nonces.contains(&nonce))?;
        let (_, file) = self.dbs.into_iter().find(|(held, _)| held == digest)?;
        let offset = header(OFFSET_HEADER)?.parse().ok()?;
        let length = header(LENGTH_HEADER)?.parse().ok().filter(|length| *length <= MAX_PIECE_BYTES as usize)?;
        let read = move || {
            let mut piece = vec![0; length];
            file.read_exact_at(&mut piece, offset).ok()?;
            Response::builder().header(CRC_HEADER, crc32c::crc32c(&piece)).body(piece.into()).ok()
        };
        on_disk(read).await
    }
}

/// One db on its way here.
pub struct Download<'a> {
    peers: &'a Peers,
    fetch: &'a Fetch,
    ticket: &'a Ticket,
    pub bytes_done: u64,
    piece_bytes: u64,
}

impl Peers {
    pub fn download<'a>(&'a self, fetch: &'a Fetch, ticket: &'a Ticket) -> Download<'a> {
        Download { peers: self, fetch, ticket, bytes_done: 0, piece_bytes: MAX_PIECE_BYTES }
    }
}

impl Download<'_> {
    /// `None` at the end. It fails only when even the smallest piece does not arrive.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        while self.bytes_done < self.fetch.db.bytes {
            match self.ask_for(self.piece_bytes.min(self.fetch.db.bytes - self.bytes_done)).await {
                Ok(piece) => {
                    self.bytes_done += piece.len() as u64;
                    self.piece_bytes = (self.piece_bytes + MIN_PIECE_BYTES).min(MAX_PIECE_BYTES);
                    return Ok(Some(piece));
                }
                Err(error) if self.piece_bytes == MIN_PIECE_BYTES => return Err(error),
                Err(_) => self.piece_bytes = (self.piece_bytes / 4).max(MIN_PIECE_BYTES),
            }
        }
        Ok(None)
    }

    async fn ask_for(&self, bytes: u64) -> Result<Bytes> {
        let mut connected = None;
        for url in ListedMember::new("", &self.fetch.peer_urls).urls {
            connected = Some(self.peers.connect(&url).await.with_context(|| url.to_string()));
            if matches!(connected, Some(Ok(_))) {
                break;
            }
        }
        let Some(port) = connected else { bail!("its holder has no usable peer URL") };
        let mut port = port?;
        port.timeout = PIECE_TIMEOUT;
        port.max_body_bytes = MAX_PIECE_BYTES as usize;
        let headers = [
            (TICKET_HEADER, self.ticket.0.as_str()),
            (DIGEST_HEADER, &self.fetch.db.digest),
            (OFFSET_HEADER, &self.bytes_done.to_string()),
            (LENGTH_HEADER, &bytes.to_string()),
        ];
        let reply = port.get(ROUTE, &headers).await?;
        peer_port::expect_ok(&reply)?;
        let crc = crc32c::crc32c(&reply.body).to_string();
        ensure!(reply.body.len() as u64 == bytes && reply.header(CRC_HEADER) == Some(&crc), "a piece arrived altered");
        Ok(reply.body)
    }
}
