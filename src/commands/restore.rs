//! `snapshot restore --to`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::print;
use super::snapshot::{locate, open_one};
use crate::node::Node;
use crate::snapshot;
use crate::start::found;
use crate::volume::{Volume, durable, list};

/// Makes a data directory that is no member's, for a drill or a look at old data.
pub async fn restore_to(
    node: &Node,
    which: Option<String>,
    directory: &Path,
    skip_check: bool,
    as_json: bool,
) -> Result<()> {
    let target = Volume::at(std::path::absolute(directory)?);
    let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    ensure!(
        real(&target.data_dir) != real(&node.volume.data_dir),
        "--to {directory:?} is this member's data directory, where it could become a second cluster; leave --to out"
    );
    let is_in_the_way = |path: &PathBuf| !path.ends_with("lost+found") && *path != target.state_dir();
    let is_empty = !list(&target.data_dir)?.iter().any(is_in_the_way)
        && list(&target.state_dir())?.iter().all(|path| path.ends_with("staging"));
    ensure!(is_empty, "--to {directory:?} is not empty; name a new directory");

    let existed = target.data_dir.exists();
    let restored = restore(node, which, &target, skip_check).await;
    durable::remove(&target.state_dir())?;
    if restored.is_err() && !existed {
        let _may_never_have_been_made = std::fs::remove_dir(&target.data_dir);
    }
    let (location, revision) = restored?;
    print(&match as_json {
        true => serde_json::to_string_pretty(
            &json!({ "location": location, "revision": revision, "data_dir": target.data_dir }),
        )?,
        false => {
            format!("Restored {location} (revision {revision}) to {}, as a cluster of one member", directory.display())
        }
    })
}

/// Gives the snapshot's location and revision.
async fn restore(node: &Node, which: Option<String>, target: &Volume, skip_check: bool) -> Result<(String, u64)> {
    let (binary, founder) = (node.binary()?, found::founder_options(node));
    let plain = match which.as_deref().map(|text| locate(node, text)).transpose()?.filter(|(store, _)| !store.is_s3()) {
        Some((store, name)) => node.with_catalog(&store, move |catalog| catalog.plain_file(&name)).await?,
        None => None,
    };
    target.create()?;
    let staging = target.staging()?;
    let (location, opened) = match plain {
        // It is hashed while etcd's tool copies it.
        Some((_, file)) => {
            let restored = snapshot::restore(binary, &node.children, &file, 0, &founder, &staging.volume);
            let (opened, restored) = tokio::join!(open_one(node, which), restored);
            opened.and_then(|opened| restored.map(|()| opened))?
        }
        None => {
            let (location, opened) = open_one(node, which).await?;
            snapshot::restore(binary, &node.children, &opened.file, 0, &founder, &staging.volume).await?;
            (location, opened)
        }
    };
    if !skip_check {
        found::check(node, &founder, &staging.volume, opened.facts.member_id, async |_| Ok(())).await?;
    }
    staging.publish().map(|()| (location, opened.facts.history.revision))
}
