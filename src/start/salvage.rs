//! Gets the most out of data that is set aside, without changing it.
//!
//! The db trails the WAL, and `force-new-cluster` drops the entries past the saved commit index. Both
//! lose acknowledged writes. So a copy of the WAL is marked as committed to its end, and replayed.

use std::fs::File;
use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tracing::{info, warn};

use super::found::founder_options;
use super::offers::Held;
use super::temporary::{self, Ended};
use crate::clock;
use crate::decide::{History, Log, Source};
use crate::node::Node;
use crate::process::Status;
use crate::snapshot::off_thread;
use crate::volume::{Db, Scan, Volume, access, is_damage};

/// How etcd says that a log is a learner's, or ends in this member's removal.
const NOT_A_VOTERS: [&str; 2] = ["removed all voters", "permanently removed"];

/// One copy, as far as it can be judged without running etcd.
pub struct Remains {
    volume: Volume,
    /// With the revision of its db, which a replay can only raise.
    pub source: Source,
    /// Set where the log reaches at least as far as the db.
    log: Option<Scan>,
    /// The term of a db that is whole.
    db_term: Option<u64>,
    is_blank: bool,
}

impl Remains {
    /// Reads all of it. `None` if neither the db nor the log is of any use.
    pub fn of(volume: Volume, label: &str) -> Result<Option<Self>> {
        let (identity, path) = (volume.identity(), volume.db_path());
        let read = |db: Db| {
            db.check()?;
            let is_removed = identity.is_some_and(|identity| db.has_removed(identity.member_id));
            Ok((db.history()?, db.position()?, db.is_blank()?, is_removed))
        };
        let db = match Db::open(&path).and_then(read) {
            Ok(db) => Some(db),
            Err(error) if is_damage(&error) || error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(access::explain(&path, &error)),
        };
        let db_term = db.as_ref().map(|(_, (term, _), ..)| *term);
        let (mut history, (_, applied), is_blank, is_removed) = db.unwrap_or((History::default(), (0, 0), true, false));
        history.ids.extend(identity.map(|identity| identity.cluster_id));

        // Without a db, only a log that starts from nothing gives the whole state.
        let fits = |log: &Scan| log.last.1 >= applied.max(1) && (applied > 0 || log.snapshot_index == 0) && !is_removed;
        let log = if volume.has_data()? { Some(volume.read_log()?).filter(fits).zip(identity) } else { None };
        let newest_file = log.as_ref().and_then(|(log, _)| log.files.last()).map_or(&path, |(path, _)| path);
        let source = Source {
            label: label.to_owned(),
            term: log.as_ref().map_or(db_term.unwrap_or(0), |(log, _)| log.last.0),
            log: log.as_ref().map(|(log, identity)| Log {
                cluster_id: identity.cluster_id,
                last_index: log.last.1,
                applied_revision: history.revision,
            }),
            is_suspect: volume.has_diverged(),
            written_at: newest_file.metadata().and_then(|file| file.modified()).map_or(0, clock::seconds),
            history,
        };
        let log = log.map(|(log, _)| log);
        Ok((log.is_some() || db_term.is_some()).then_some(Self { volume, source, log, db_term, is_blank }))
    }

    /// `None` if it turns out to hold nothing.
    pub async fn salvage(mut self, node: &Node) -> Result<Option<Held>> {
        let (place, member_id) =
            (self.volume.data_dir.display().to_string(), self.volume.identity().map(|id| id.member_id));
        if let Some(log) = self.log.take() {
            info!("Replaying the log in {place} to its end, index {}, on a copy", log.last.1);
            log.damage.iter().for_each(|damage| warn!("{damage}, so the entries after that are lost"));
            match self.replay(node, log).await {
                Ok((file, revision)) => {
                    self.source.history.revision = revision;
                    return Ok(Some(Held { source: self.source, file: Arc::new(file), member_id }));
                }
                Err(error) if self.explains(&error).await? => warn!("Only the db in {place} can be used: {error}"),
                Err(error) => return Err(error),
            }
        }
        self.source = Source { log: None, term: self.db_term.unwrap_or(0), ..self.source };
        self.without_replay()
    }

    /// Its db, with no replay.
    pub fn without_replay(self) -> Result<Option<Held>> {
        if self.db_term.is_none() || (self.is_blank && self.log.is_none()) {
            return Ok(None);
        }
        let member_id = self.volume.identity().map(|identity| identity.member_id);
        Ok(Some(Held { source: self.source, file: Arc::new(File::open(self.volume.db_path())?), member_id }))
    }

    /// Gives the db, which stays open as its directory goes, and its revision.
    async fn replay(&self, node: &Node, log: Scan) -> Result<(File, u64)> {
        let staging = node.volume.staging()?;
        let (from, into, with_db) = (self.volume.clone(), staging.volume.clone(), self.db_term.is_some());
        off_thread(move || from.copy_for_replay(&log, with_db, &into)).await?;
        let mut options = founder_options(node);
        options.set("force-new-cluster", true);
        let served = temporary::run(node, &options, &staging.volume, async |api| {
            Ok(api.status().await?.header().map_or(0, |header| header.revision().unsigned_abs()))
        });
        let (served, file) = (served.await?, File::open(staging.volume.db_path())?);
        let stored = Db::new(file.try_clone()?)?.revision()?;
        ensure!(stored >= served, "the temporary etcd served revision {served}, and stored only {stored}");
        Ok((file, stored))
    }

    /// Whether the data itself is why the replay failed. Anything else may pass, and giving up on
    /// the log for that would lose writes.
    async fn explains(&self, error: &anyhow::Error) -> Result<bool> {
        let Some(Ended { status: Status::Exited(status), last_words }) = error.downcast_ref() else { return Ok(false) };
        if *status == 0 || NOT_A_VOTERS.iter().any(|words| last_words.contains(words)) {
            return Ok(true);
        }
        let volume = self.volume.clone();
        Ok(!super::diagnose::blames_the_machine(last_words)
            && off_thread(move || volume.find_damage()).await?.is_some())
    }
}
