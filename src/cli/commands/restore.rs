//! `snapshot restore --to`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::backup::{self, Backup, Restorable};
use super::print;
use super::snapshot::locate;
use crate::backup::PlainFile;
use crate::context::Context;
use crate::etcd::{Restore, WAL_RESERVE_BYTES};
use crate::recovery::create;
use crate::util::files::list;
use crate::util::{clock, durable};
use crate::volume::Volume;

const RESERVE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Makes a data directory that is no member's, for a look at old data.
pub struct RestoreTo {
    pub directory: PathBuf,
    pub skip_check: bool,
    pub is_dry_run: bool,
    pub as_json: bool,
}

impl RestoreTo {
    pub async fn run(&self, context: &Context, which: Backup) -> Result<()> {
        let target = Volume::at(std::path::absolute(&self.directory)?);
        check_target(context, &target, &self.directory)?;
        let restored = if self.is_dry_run {
            backup::open(context, which).await?
        } else {
            self.make(context, which, &target).await?
        };
        if self.as_json {
            let (route, point) = (&restored.route, restored.reached.point);
            return print(&serde_json::to_string_pretty(&json!({
                "location": route.store.join(&route.base.item.name).to_string(),
                "revision": point.revision,
                "verified_revision": point.verified_revision,
                "time": clock::rfc3339_ms(point.time),
                "shortfall": restored.reached.shortfall,
                "data_dir": target.data_dir.path,
                "dry_run": self.is_dry_run,
            }))?);
        }
        let verb = if self.is_dry_run { "Would restore" } else { "Restored" };
        print(&format!("{verb} {} to {}, as a cluster of one member", restored.describe(), self.directory.display()))
    }

    async fn make(&self, context: &Context, which: Backup, target: &Volume) -> Result<Restorable> {
        let existed = target.data_dir.path.exists();
        let restored = tokio::select! {
            restored = restore(context, which, target, self.skip_check) => restored,
            error = reserve_runs_out(context, target) => Err(error),
        };
        durable::remove(&target.state_dir())?;
        if restored.is_err() && !existed {
            let _may_never_have_been_made = std::fs::remove_dir(&target.data_dir.path);
        }
        restored
    }
}

/// `directory` is the target as the user wrote it.
fn check_target(context: &Context, target: &Volume, directory: &Path) -> Result<()> {
    let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    ensure!(
        real(&target.data_dir.path) != real(&context.volume.data_dir.path),
        "--to {directory:?} is this member's data directory, where it could become a second cluster; leave --to out"
    );
    let is_in_the_way = |path: &PathBuf| !path.ends_with("lost+found") && *path != target.state_dir();
    let is_empty = !list(&target.data_dir.path)?.iter().any(is_in_the_way)
        && list(&target.state_dir())?.iter().all(|path| path.ends_with("staging"));
    ensure!(is_empty, "--to {directory:?} is not empty; name a new directory");
    Ok(())
}

/// The restored db and its WAL must fit, beside the reserve of an etcd that shares the file system.
fn check_room(context: &Context, target: &Volume, db: &File) -> Result<()> {
    check_reserve(context, target, db.metadata()?.len().saturating_add(WAL_RESERVE_BYTES))
}

fn check_reserve(context: &Context, target: &Volume, bytes: u64) -> Result<()> {
    let directory = &target.data_dir.path;
    context
        .volume
        .reserve()
        .check(directory, bytes)
        .with_context(|| format!("cannot restore to {}", directory.display()))
}

/// etcd's own tool does the writing, so the free space is watched from beside it.
async fn reserve_runs_out(context: &Context, target: &Volume) -> anyhow::Error {
    loop {
        tokio::time::sleep(RESERVE_CHECK_INTERVAL).await;
        if let Err(error) = check_reserve(context, target, 0) {
            return error;
        }
    }
}

async fn restore(context: &Context, which: Backup, target: &Volume, skip_check: bool) -> Result<Restorable> {
    let binary = context.binary()?;
    let founder = create::founder_options(context);
    let plain = plain_file(context, &which).await?;
    target.create()?;
    let staging = target.staging()?;
    let unpack = async |db: &File| {
        check_room(context, target, db)?;
        let into = &staging.volume.data_dir;
        Restore { db, revisions_behind: Some(0), founder: &founder, into }.run(binary, &context.children).await
    };
    let restored = match plain {
        // The file is hashed while etcd's tool copies it.
        Some(PlainFile { file, .. }) => {
            let (opened, unpacked) = tokio::join!(backup::open(context, which), unpack(&file));
            opened.and_then(|opened| unpacked.map(|()| opened))?
        }
        None => {
            let opened = backup::open(context, which).await?;
            unpack(&opened.reached.db).await.map(|()| opened)?
        }
    };
    if !skip_check {
        let origin = restored.route.base.metadata.member_id;
        create::check(context, &founder, &staging.volume, origin, async |_| Ok(())).await?;
    }
    staging.publish()?;
    Ok(restored)
}

/// The named snapshot, if etcd's tool can read it where it lies.
async fn plain_file(context: &Context, which: &Backup) -> Result<Option<PlainFile>> {
    let Backup::Named(text) = which else { return Ok(None) };
    let (store, name) = locate(context, text)?;
    if store.is_s3() {
        return Ok(None);
    }
    context.with_catalog(&store, move |catalog| catalog.plain_file(&name)).await
}
