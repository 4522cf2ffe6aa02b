//! An operator's switches, and what every command that changes the volume needs.

use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};
use nix::unistd::geteuid;

use super::{human_size, print};
use crate::context::Context;
use crate::process::privileges::Daemon;
use crate::util::durable;

pub fn pause(context: &Context, until_restart: bool) -> Result<()> {
    become_owner(context)?;
    if until_restart {
        context.volume.pause_until_restart()?;
        return print("Paused, until this member's init starts again.");
    }
    context.volume.pause()?;
    print("Paused, until `etcd-init resume`. This holds for this member alone: pause each.")
}

pub fn resume(context: &Context) -> Result<()> {
    context.volume.resume()?;
    ensure!(!context.settings.init.paused, "still paused by ETCD_INIT_PAUSE; unset it and restart the member");
    print("Resumed.")
}

pub async fn clear_set_aside(context: &Context, is_confirmed: bool) -> Result<()> {
    let copies = context.volume.set_aside_copies()?;
    let dbs = context.volume.upgrade_copies()?;
    if copies.is_empty() && dbs.is_empty() {
        return print("Nothing is set aside.");
    }
    for copy in &copies {
        print(&format!("Will delete {} ({})", copy.path.display(), human_size(copy.bytes())))?;
    }
    for path in &dbs {
        print(&format!("Will delete {} ({})", path.display(), human_size(path.metadata()?.len())))?;
    }
    confirm(is_confirmed).await?;
    for path in &dbs {
        durable::remove(path)?;
    }
    for copy in &copies {
        copy.delete()?;
    }
    print("Deleted.")
}

pub(super) async fn confirm(is_confirmed: bool) -> Result<()> {
    if is_confirmed {
        return Ok(());
    }
    ensure!(std::io::stdin().is_terminal(), "nothing was changed; to go ahead, add --yes");
    eprint!("Type yes to go ahead: ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    ensure!(answer.is_some_and(|answer| answer.trim().eq_ignore_ascii_case("yes")), "nothing was changed");
    Ok(())
}

/// `docker exec` may be root where the init is not, and the init must be able to read the file.
pub(super) fn become_owner(context: &Context) -> Result<()> {
    match context.volume.state_dir().metadata().or_else(|_| context.volume.data_dir.path.metadata()) {
        Ok(metadata) if geteuid().is_root() && metadata.uid() != 0 => {
            Daemon { uid: metadata.uid().into(), gid: metadata.gid().into() }.assume()
        }
        _ => Ok(()),
    }
}
