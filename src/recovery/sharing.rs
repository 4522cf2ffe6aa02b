//! This member's part in a restore side by side: the dbs that it holds, and the one that it fetches from a peer.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use ring::digest::SHA256_OUTPUT_LEN;
use tracing::{info, warn};

use super::accounts::WantedAccounts;
use super::{OpenSource, SourceFinder, create};
use crate::context::Context;
use crate::etcd::{Db, RestoreTool, token};
use crate::peers::{DbOffers, Ticket};
use crate::protocol::side_by_side::{Fetch, HeldDb, Restorer};
use crate::protocol::{Observation, Source, Sources};
use crate::util::blocking::on_disk;
use crate::util::crypto;
use crate::util::progress::Work;
use crate::util::reserve::RESERVE_BYTES;

/// It rises whenever a release would make other data from the same db and terms.
const RECIPE_FORMAT: u32 = 2;
/// The holder may be restarting, or may not have heard of this member yet.
const MAX_FETCH_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct Sharing {
    tool: Option<RestoreTool>,
    /// Each of this member's own sources, and its db unless that needs a temporary etcd.
    assessed: Vec<(Source, Option<Held>)>,
    /// The names that those were assessed for.
    roster: Vec<String>,
    fetched: Option<Held>,
    failed_fetches: u32,
    /// For the rest of this wait, the founder is to restore alone.
    has_withdrawn: bool,
}

#[derive(Clone)]
struct Held {
    db: HeldDb,
    file: Arc<File>,
}

/// A reset's file comes first, as it may have the label of one in the store.
fn ready(sources: &Sources) -> impl Iterator<Item = &Source> {
    let places = [&sources.reset_file, &sources.set_aside, &sources.snapshot, &sources.startup_snapshot];
    places.into_iter().filter_map(|status| status.source()).filter(|source| source.obstacle.is_none())
}

impl Sharing {
    pub fn restorer(&self, context: &Context, sources: &Sources) -> Option<Restorer> {
        // A standby learner must not be made a voter.
        if self.has_withdrawn || !context.settings.init.standby_learners.0.is_empty() {
            return None;
        }
        let is_assessed = ready(sources).eq(self.assessed.iter().map(|(source, _)| source));
        let Some(tool) = self.tool.as_ref().filter(|_| is_assessed) else { return Some(Restorer::default()) };
        let settings = &context.settings;
        let has_password = settings.init.root_password.is_some();
        let (version, bumps, token) = (tool.version, tool.can_bump_revision, token::hash(settings));
        Some(Restorer {
            recipe: Some(format!("{RECIPE_FORMAT} {version} {bumps} {has_password} {token:x}")),
            holds: self.held().map(|held| held.db.clone()).collect(),
            is_restoring: false,
        })
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.assessed.iter().filter_map(|(_, held)| held.as_ref()).chain(&self.fetched)
    }

    pub fn offers(&self, seen: &Observation) -> DbOffers {
        DbOffers {
            dbs: self.held().map(|held| (held.db.digest.clone(), held.file.clone())).collect(),
            nonces: seen.peer_reports().map(|report| report.nonce.clone()).collect(),
        }
    }

    /// `source` as the founder describes it, with this member's own copy of its db.
    pub fn open_source(&self, source: &Source, digest: &str) -> Option<OpenSource> {
        let held = self.held().find(|held| held.db.digest == digest)?;
        Some(OpenSource { source: source.clone(), file: held.file.clone(), member_id: None })
    }

    /// Looks at each source that is new. A roster with no copy at all costs nothing.
    pub async fn assess(&mut self, context: &Context, seen: &Observation, sources: &Sources, finder: &SourceFinder) {
        let has_copy = ready(sources).next().is_some() || seen.peer_reports().any(|report| report.has_copy());
        if self.has_withdrawn || seen.peers.is_empty() || !has_copy {
            return;
        }
        if let Err(error) = self.try_to_assess(context, seen, sources, finder).await {
            self.withdraw(&error);
        }
    }

    async fn try_to_assess(
        &mut self,
        context: &Context,
        seen: &Observation,
        sources: &Sources,
        finder: &SourceFinder,
    ) -> Result<()> {
        if self.tool.is_none() {
            self.tool = Some(RestoreTool::find(context.binary()?, &context.children).await?);
        }
        let roster: Vec<_> = seen.all_reports().map(|report| report.name.clone()).collect();
        let mut earlier = std::mem::take(&mut self.assessed);
        earlier.retain(|_| self.roster == roster);
        for source in ready(sources) {
            let open = finder.open_source(source).context("its source is gone")?;
            let is_same = |held: &Option<Held>| held.as_ref().is_none_or(|held| Arc::ptr_eq(&held.file, &open.file));
            let held = match earlier.iter().find(|(known, held)| known == source && is_same(held)) {
                Some((_, held)) => held.clone(),
                None => {
                    let (label, roster) = (source.label.clone(), roster.clone());
                    let accounts = WantedAccounts::now(context).await;
                    let db = open.read(move |file| describe(label, file, &accounts, &roster)).await?;
                    db.map(|db| Held { db, file: open.file.clone() })
                }
            };
            self.assessed.push((source.clone(), held));
        }
        self.roster = roster;
        Ok(())
    }

    pub fn withdraw(&mut self, cause: &anyhow::Error) {
        warn!("This member cannot restore side by side with the others, and leaves that to a founder: {cause:#}");
        *self = Self { has_withdrawn: true, ..Self::default() };
    }

    pub fn tool(&self) -> Option<&RestoreTool> {
        self.tool.as_ref()
    }

    pub async fn fetch(&mut self, context: &Context, fetch: &Fetch, ticket: &Ticket) -> Result<()> {
        self.fetched = None;
        // The volume will hold the db as it was fetched, and as it is restored.
        let needed = fetch.db.bytes.saturating_mul(2).saturating_add(RESERVE_BYTES);
        let missing = context.on_volume(move |volume| volume.bytes_missing_for(needed)).await;
        let fetched = async {
            ensure!(missing == 0, "the volume needs {} MiB more", missing.div_ceil(1 << 20));
            download(context, fetch, ticket).await
        };
        match fetched.await {
            Ok(file) => self.fetched = Some(Held { db: fetch.db.clone(), file }),
            Err(error) if missing > 0 || self.failed_fetches + 1 == MAX_FETCH_ATTEMPTS => self.withdraw(&error),
            Err(error) => {
                self.failed_fetches += 1;
                return Err(error);
            }
        }
        Ok(())
    }
}

/// The file has no name, so nothing is left behind.
async fn download(context: &Context, fetch: &Fetch, ticket: &Ticket) -> Result<Arc<File>> {
    let work = Work::begin(format!("Fetching {}", fetch.db.label), Some(fetch.db.bytes));
    let file = Arc::new(context.on_volume(|volume| tempfile::tempfile_in(&volume.data_dir.path)).await?);
    let mut download = context.peers.download(fetch, ticket);
    let mut next = download.next_piece().await?;
    while let Some(piece) = next {
        let file = file.clone();
        let (written, arrived) = tokio::join!(on_disk(move || (&*file).write_all(&piece)), download.next_piece());
        written?;
        next = arrived?;
        work.advance_to(download.bytes_done);
    }
    Ok(file)
}

/// `None` for a db that only a founder can use.
fn describe(label: String, file: &File, accounts: &WantedAccounts, roster: &[String]) -> io::Result<Option<HeldDb>> {
    let db = Db::new(file.try_clone()?)?;
    if create::needs_temporary_etcd(&db, accounts)? {
        return Ok(None);
    }
    if let Some(name) = db.first_retired_among(roster)? {
        info!("{name} is retired in {label}, so a founder would restore that alone");
        return Ok(None);
    }
    let bytes = file.metadata()?.len();
    Ok(Some(HeldDb { label, digest: digest(file, bytes)?, bytes }))
}

/// A snapshot ends in its hash, which was checked. A member's db has none, and no other member can have the same db
/// except by fetching it, so a random name does for that.
fn digest(file: &File, bytes: u64) -> io::Result<String> {
    let mut hash = [0; SHA256_OUTPUT_LEN];
    if bytes % 512 != hash.len() as u64 {
        return Ok(crypto::random_id());
    }
    file.read_exact_at(&mut hash, bytes - SHA256_OUTPUT_LEN as u64)?;
    Ok(hex::encode(hash))
}
