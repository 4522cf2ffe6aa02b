//! An operator's overrides. Each leaves a file on the volume, which a running init picks up.

use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, bail, ensure};
use nix::unistd::geteuid;

use super::print;
use super::status::human_size;
use crate::decide::{Action, Mode, Offer, decide};
use crate::node::Node;
use crate::process::privileges::Daemon;
use crate::start::Observer;

pub async fn reset(node: &Node, without: Vec<String>, is_confirmed: bool) -> Result<()> {
    let name = &node.settings.name;
    ensure!(!without.contains(name), "--without names this member, {name}; name only those that are gone");
    node.volume.check()?;
    ensure!(
        !node.volume.has_data()?,
        "{name} has data, and `reset` founds only among members that have none; nothing was changed"
    );

    let mut observer = Observer::new(node, None);
    observer.is_dry_run = true;
    let mut seen = observer.look_at_volume(false)?;
    seen.me.reset = Some(without.clone());
    observer.ask_around(&mut seen).await;
    if let Some((peer, view)) = seen.views().next() {
        bail!(
            "{} runs cluster {:x}, so a reset would make a second one; nothing was changed",
            peer.name,
            view.cluster_id
        );
    }
    if let Some(stranger) = without.iter().find(|name| seen.peers.iter().all(|peer| peer.name != **name)) {
        let names: Vec<_> = seen.peers.iter().map(|peer| peer.name.as_str()).collect();
        bail!("--without names {stranger}, who is not in the roster ({}); nothing was changed", names.join(", "));
    }
    let plan = decide(&seen);
    print(&match plan.mode {
        Mode::Wait => format!("After a reset this member still waits: {}", plan.reason),
        _ if plan.action == Action::SetAside => {
            format!("After a reset: {}, so it is set aside and a cluster is founded.", plan.reason)
        }
        _ => format!("After a reset: {}.", plan.reason),
    })?;
    if !without.is_empty() {
        print(&format!("If {} still runs a cluster, there will be two, with different data.", without.join(" or ")))?;
    }
    if let Offer::Unknown(why) | Offer::Invalid(why) = &seen.me.recovery {
        print(&format!("This goes ahead although {why}."))?;
    }
    confirm(is_confirmed).await?;
    become_owner(node)?;
    node.volume.request_reset(without)?;
    print("Recorded. The member's init acts on it now, or at its next start.")
}

pub fn pause(node: &Node) -> Result<()> {
    become_owner(node)?;
    node.volume.pause()?;
    print("Paused, until `etcd-init resume`. This holds for this member alone: pause each.")
}

pub fn resume(node: &Node) -> Result<()> {
    node.volume.resume()?;
    ensure!(!node.settings.own.paused, "still paused by ETCD_INIT_PAUSE; unset it and restart the member");
    print("Resumed.")
}

pub async fn clear_set_aside(node: &Node, is_confirmed: bool) -> Result<()> {
    let copies = node.volume.set_aside_copies()?;
    if copies.is_empty() {
        return print("Nothing is set aside.");
    }
    for copy in &copies {
        print(&format!("Will delete {} ({})", copy.path.display(), human_size(copy.bytes())))?;
    }
    confirm(is_confirmed).await?;
    copies.iter().try_for_each(|copy| copy.delete())?;
    print("Deleted.")
}

async fn confirm(is_confirmed: bool) -> Result<()> {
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
fn become_owner(node: &Node) -> Result<()> {
    match node.volume.state_dir().metadata().or_else(|_| node.volume.data_dir.metadata()) {
        Ok(found) if geteuid().is_root() && found.uid() != 0 => {
            Daemon { uid: found.uid().into(), gid: found.gid().into() }.assume()
        }
        _ => Ok(()),
    }
}
