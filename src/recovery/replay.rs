//! Gets the most out of data that is set aside, without changing it.
//!
//! The db trails the WAL, and `force-new-cluster` drops the entries past the saved commit index. Both lose acknowledged
//! writes. So a copy of the WAL is marked as committed to its end, and replayed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use anyhow::{Result, ensure};
use tracing::{info, warn};

use super::create::founder_options;
use super::temporary::EndedEarly;
use super::{OpenSource, temporary};
use crate::context::Context;
use crate::etcd::log_lines::FatalCause;
use crate::etcd::{DataDir, Db, WalScan, capabilities, is_damage};
use crate::process::Status;
use crate::protocol::replay::{LogExtent, ReplayFailure};
use crate::protocol::{DataVersion, History, Log, Source};
use crate::util::blocking::{off_thread, on_disk};
use crate::util::progress::Work;
use crate::util::{clock, file_error};
use crate::volume::Volume;

const MAX_LEARNERS: u32 = 64;

/// One copy, as far as it can be judged without running etcd.
pub struct SetAsideData {
    data_dir: DataDir,
    member_id: Option<u64>,
    /// Has the revision of the db, which a replay can only raise.
    pub source: Source,
    /// Set where the log can be replayed.
    log: Option<WalScan>,
    needs_replay: bool,
    /// Set where the db is whole.
    db: Option<DbSummary>,
}

#[derive(Clone, Default)]
struct DbSummary {
    history: History,
    term: u64,
    applied_index: u64,
    is_blank: bool,
    is_removed: bool,
    version: DataVersion,
}

impl DbSummary {
    fn read(data_dir: &DataDir) -> io::Result<Self> {
        let db = data_dir.db()?;
        db.check()?;
        let position = db.position()?;
        Ok(Self {
            history: db.history()?,
            term: position.term,
            applied_index: position.index,
            is_blank: db.is_blank()?,
            version: db.version(),
            is_removed: data_dir.identity().is_some_and(|identity| db.has_removed(identity.member_id)),
        })
    }
}

impl SetAsideData {
    /// Reads all of it. `None` means that neither the db nor the log is of any use.
    pub fn read(volume: Volume, label: &str) -> Result<Option<Self>> {
        let _shown = Work::begin(format!("Checking {label}"), None);
        let is_suspect = volume.has_diverged();
        let data_dir = volume.data_dir;
        let db = match DbSummary::read(&data_dir) {
            Ok(db) => Some(db),
            Err(error) if is_damage(&error) || error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(file_error::explain(&data_dir.db_path(), &error)),
        };
        let DbSummary { mut history, term, applied_index, is_removed, .. } = db.clone().unwrap_or_default();
        let (cluster_id, member_id) = data_dir.identity().map(|own| (own.cluster_id, own.member_id)).unzip();
        history.ids.extend(cluster_id);
        let mut source = Source { label: label.to_owned(), history, term, is_suspect, ..Source::default() };

        let mut log = None;
        let mut needs_replay = false;
        if data_dir.has_wal()? {
            let scan = data_dir.read_log()?;
            let last_index = scan.last.index;
            let extent = LogExtent { last_index, snapshot_index: scan.snapshot_index, applied_index, is_removed };
            if let Some(cluster_id) = cluster_id
                && extent.is_replayable()
            {
                source.term = scan.last.term;
                source.log = Some(Log { cluster_id, last_index, applied_revision: source.history.revision });
                log = Some(scan);
                needs_replay = extent.needs_replay();
            }
        }
        let newest_wal = log.as_ref().and_then(|log| log.files.last());
        let newest_file = newest_wal.map_or(data_dir.db_path(), |file| file.path.clone());
        source.written_at = newest_file.metadata().and_then(|file| file.modified()).map_or(0, clock::seconds);
        Ok((log.is_some() || db.is_some()).then_some(Self { data_dir, member_id, source, log, needs_replay, db }))
    }

    pub fn version(&self) -> DataVersion {
        self.db.as_ref().map(|db| db.version).unwrap_or_default()
    }

    /// `None` means that it turns out to hold nothing.
    pub async fn open_with_replay(mut self, context: &Context) -> Result<Option<OpenSource>> {
        if self.log.as_ref().is_some_and(|log| log.damage.is_none()) && !self.needs_replay {
            info!("The db in {} has all of its log, so nothing is replayed", self.data_dir.path.display());
            return on_disk(|| self.open_db()).await;
        }
        if let Some(log) = self.log.take() {
            let place = self.data_dir.path.display();
            info!("Replaying the log in {place} to its end, index {}, on a copy", log.last.index);
            if let Some(damage) = &log.damage {
                warn!("{damage}, so the entries after that are lost");
            }
            match self.replay(context, log).await {
                Ok(replayed) => return Ok(Some(replayed)),
                Err(error) if self.justifies_db_alone(context, &error).await => {
                    warn!("Only the db in {place} can be used: {error}");
                }
                Err(error) => return Err(error),
            }
        }
        self.source.log = None;
        self.source.term = self.db.as_ref().map_or(0, |db| db.term);
        on_disk(|| self.open_db()).await
    }

    /// Its db as it is, with no replay.
    pub fn open_db(self) -> Result<Option<OpenSource>> {
        let holds_something = self.db.as_ref().is_some_and(|db| !db.is_blank || self.log.is_some());
        if !holds_something {
            return Ok(None);
        }
        Ok(Some(self.with_file(File::open(self.data_dir.db_path())?)))
    }

    fn with_file(&self, db: File) -> OpenSource {
        OpenSource { source: self.source.clone(), file: Arc::new(db), member_id: self.member_id }
    }

    /// The db that results stays open, as its directory goes.
    async fn replay(&self, context: &Context, log: WalScan) -> Result<OpenSource> {
        let staging = context.on_volume(Volume::staging).await?;
        let original = self.data_dir.clone();
        let staged = staging.volume.data_dir.clone();
        let with_db = self.db.is_some();
        let binary = context.etcd_version().await?;
        let copy = off_thread(move || original.copy_for_replay(&log, with_db, binary, &staged));
        let db_path = self.data_dir.db_path();
        let bytes = on_disk(move || db_path.metadata().map_or(0, |db| db.len())).await;
        staging.while_db_is_copied(format!("Copying {}", self.source.label), bytes, copy).await?;

        let mut options = founder_options(context);
        options.set("force-new-cluster", true);
        // etcd 3.6 mends the promotions that 3.5 did not store, but only after it has counted the db's learners.
        options.set("max-learners", MAX_LEARNERS);
        let _shown = Work::begin(format!("Replaying the log in {}", self.source.label), None);
        let served =
            temporary::run(context, &options, &staging.volume, async |client| Ok(client.status().await?.revision))
                .await?;
        let (db, stored) = off_thread(move || {
            let db = File::open(staging.volume.data_dir.db_path())?;
            let stored = Db::new(db.try_clone()?)?.history()?;
            Ok((db, stored))
        })
        .await?;
        let revision = stored.revision;
        ensure!(revision >= served, "the temporary etcd served revision {served}, and stored only {revision}");
        let mut replayed = self.with_file(db);
        // A cluster that was lost just after its own recovery may have had its lineage only in the log.
        replayed.source.history.cover(&stored);
        Ok(replayed)
    }

    async fn justifies_db_alone(&self, context: &Context, error: &anyhow::Error) -> bool {
        let Some(EndedEarly { status, message }) = error.downcast_ref() else { return false };
        let data_dir = self.data_dir.clone();
        let failure = ReplayFailure {
            has_exited: matches!(status, Status::Exited(_)),
            // Unasked, etcd exits 0 only when it learns of its removal.
            is_not_a_voters: *status == Status::Exited(0) || message.cause == FatalCause::NotAVoter,
            blames_the_machine: message.cause.blames_the_machine(),
            may_misread_voter: self.version().cluster.is_some_and(|data| data.minor == 5)
                && context.etcd_version().await.is_ok_and(capabilities::starts_from_marks),
            has_damage: off_thread(move || data_dir.find_damage()).await.is_ok_and(|damage| damage.is_some()),
        };
        failure.justifies_db_alone()
    }
}
