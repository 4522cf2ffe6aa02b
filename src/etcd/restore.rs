//! Turns a db into the data directory of a one-member cluster, with etcd's own tool.

use std::fs::File;

use anyhow::{Context, Result, ensure};

use super::log_lines::FatalMessage;
use super::{Binary, DataDir, capabilities};
use crate::config::Options;
use crate::process::{Children, Status};

/// More than the writes that any cluster takes between two snapshots, so that revisions never go back and old watchers
/// are told to resynchronise.
const REVISION_BUMP: u64 = 1_000_000_000;

pub struct Restore<'a> {
    /// The caller checks its hash.
    pub db: &'a File,
    /// How far `db` is behind the highest revision that is known.
    pub revisions_behind: u64,
    /// Gives the name, peer URLs, member list and token.
    pub founder: &'a Options,
    pub into: &'a DataDir,
}

impl Restore<'_> {
    pub async fn run(self, binary: &Binary, children: &Children) -> Result<()> {
        let names = capabilities::restore_tools(binary.ask_version(children).await?);
        let tool = names.into_iter().find_map(|name| binary.tool(name));
        let tool =
            tool.with_context(|| format!("a restore needs {}; put it beside {}", names[0], binary.path.display()))?;
        let restore_command = || {
            let mut command = Binary::command(&tool);
            command.args(["snapshot", "restore"]);
            command
        };

        let mut command = restore_command();
        command.args(["--skip-hash-check", "--data-dir"]).arg(&self.into.path);
        if let Some(wal_dir) = &self.into.separate_wal {
            command.arg("--wal-dir").arg(wal_dir);
        }
        for name in ["name", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-token"] {
            command.arg(format!("--{name}={}", self.founder.text(name).unwrap_or_default()));
        }
        let (_status, help) = children.output(restore_command().arg("--help")).await?;
        if capabilities::can_bump_revision(&help) {
            let bump = self.revisions_behind.saturating_add(REVISION_BUMP);
            command.args([&format!("--bump-revision={bump}"), "--mark-compacted"]);
        } else {
            tracing::warn!(
                "{} cannot raise the revision, so it may go back. Restart clients that watch",
                tool.display()
            );
        }

        // The db may have no name, so it goes in as standard input.
        let (mut child, output) = children.spawn_quiet(command.arg("/proc/self/fd/0"), self.db.try_clone()?)?;
        let status = child.wait().await;
        ensure!(
            status == Status::Exited(0),
            "{} {status}: {}",
            tool.display(),
            FatalMessage::in_output(&output.text())
        );
        Ok(())
    }
}
