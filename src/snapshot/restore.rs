//! Turns a db into the data directory of a one-member cluster, with etcd's own tool.

use std::fs::File;

use anyhow::{Context, Result, ensure};

use crate::process::{Binary, Children, Status};
use crate::settings::Options;
use crate::volume::Volume;

/// More than the writes that any cluster takes between two snapshots, so that revisions never
/// go back and old watchers are told to resynchronise.
const REVISION_BUMP: u64 = 1_000_000_000;

/// `founder` gives the name, peer URLs, member list and token. `behind` is how far `db` is behind the
/// highest revision that is known. The caller checks the hash.
pub async fn restore(
    binary: &Binary,
    children: &Children,
    db: &File,
    behind: u64,
    founder: &Options,
    into: &Volume,
) -> Result<()> {
    // etcdutl came with 3.5, and etcdctl lost the command in 3.6.
    let names =
        if binary.ask_version(children).await?.minor < 5 { ["etcdctl", "etcdutl"] } else { ["etcdutl", "etcdctl"] };
    let tool = names.into_iter().find_map(|name| binary.tool(name));
    let tool =
        tool.with_context(|| format!("a restore needs {}; put it beside {}", names[0], binary.path.display()))?;
    let restore = || {
        let mut command = Binary::command(&tool);
        command.args(["snapshot", "restore"]);
        command
    };

    let mut command = restore();
    command.args(["--skip-hash-check", "--data-dir"]).arg(&into.data_dir);
    if let Some(wal_dir) = into.separate_wal() {
        command.arg("--wal-dir").arg(wal_dir);
    }
    for name in ["name", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-token"] {
        command.arg(format!("--{name}={}", founder.text(name).unwrap_or_default()));
    }
    let (_, help) = children.output(restore().arg("--help")).await?;
    if help.contains("--bump-revision") {
        command.args([&format!("--bump-revision={}", behind.saturating_add(REVISION_BUMP)), "--mark-compacted"]);
    } else {
        tracing::warn!("{} cannot raise the revision, so it may go back. Restart clients that watch", tool.display());
    }
    // The db may have no name.
    let (mut child, output) = children.spawn_quiet(command.arg("/proc/self/fd/0"), db.try_clone()?)?;
    let (status, output) = (child.wait().await, output.text());
    ensure!(status == Status::Exited(0), "{} {status}: {}", tool.display(), crate::process::last_words(&output));
    Ok(())
}
