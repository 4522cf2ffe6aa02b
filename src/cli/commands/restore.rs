//! `snapshot restore --to`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::print;
use super::snapshot::{Located, locate, open_one};
use crate::backup::PlainFile;
use crate::context::Context;
use crate::etcd::{Restore, WAL_RESERVE_BYTES};
use crate::recovery::create;
use crate::util::durable;
use crate::util::files::list;
use crate::volume::Volume;

const RESERVE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Makes a data directory that is no member's, for a drill or a look at old data.
pub async fn restore_to(
    context: &Context,
    which: Option<String>,
    directory: &Path,
    skip_check: bool,
    as_json: bool,
) -> Result<()> {
    let target = Volume::at(std::path::absolute(directory)?);
    check_target(context, &target, directory)?;
    let existed = target.data_dir.path.exists();
    let restored = tokio::select! {
        restored = restore(context, which, &target, skip_check) => restored,
        error = reserve_runs_out(context, &target) => Err(error),
    };
    durable::remove(&target.state_dir())?;
    if restored.is_err() && !existed {
        let _may_never_have_been_made = std::fs::remove_dir(&target.data_dir.path);
    }
    let Restored { location, revision } = restored?;
    if as_json {
        let json = json!({ "location": location, "revision": revision, "data_dir": target.data_dir.path });
        return print(&serde_json::to_string_pretty(&json)?);
    }
    print(&format!("Restored {location} (revision {revision}) to {}, as a cluster of one member", directory.display()))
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

struct Restored {
    location: String,
    revision: u64,
}

async fn restore(context: &Context, which: Option<String>, target: &Volume, skip_check: bool) -> Result<Restored> {
    let binary = context.binary()?;
    let founder = create::founder_options(context);
    let plain = plain_file(context, which.as_deref()).await?;
    target.create()?;
    let staging = target.staging()?;
    let into = &staging.volume.data_dir;
    let Located { location, opened } = match plain {
        // The file is hashed while etcd's tool copies it.
        Some(PlainFile { file, .. }) => {
            check_room(context, target, &file)?;
            let restored =
                Restore { db: &file, revisions_behind: 0, founder: &founder, into }.run(binary, &context.children);
            let (opened, restored) = tokio::join!(open_one(context, which), restored);
            let located = opened?;
            restored?;
            located
        }
        None => {
            let located = open_one(context, which).await?;
            check_room(context, target, &located.opened.file)?;
            Restore { db: &located.opened.file, revisions_behind: 0, founder: &founder, into }
                .run(binary, &context.children)
                .await?;
            located
        }
    };
    if !skip_check {
        create::check(context, &founder, &staging.volume, opened.metadata.member_id, async |_| Ok(())).await?;
    }
    staging.publish()?;
    Ok(Restored { location, revision: opened.metadata.history.revision })
}

/// The named snapshot, if etcd's tool can read it where it lies.
async fn plain_file(context: &Context, which: Option<&str>) -> Result<Option<PlainFile>> {
    let Some(text) = which else { return Ok(None) };
    let (store, name) = locate(context, text)?;
    if store.is_s3() {
        return Ok(None);
    }
    context.with_catalog(&store, move |catalog| catalog.plain_file(&name)).await
}
