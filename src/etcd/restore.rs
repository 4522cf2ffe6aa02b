//! Turns a db into a member's data directory, with etcd's own tool.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::log_lines::FatalMessage;
use super::{Binary, DataDir, capabilities};
use crate::config::{Options, Version};
use crate::process::{Children, Status};

/// More than the writes that any cluster takes between two snapshots, so that revisions never go back and old watchers
/// are told to resynchronise.
const REVISION_BUMP: u64 = 1_000_000_000;

/// The tool that restores for one etcd binary.
#[derive(Clone)]
pub struct RestoreTool {
    path: PathBuf,
    /// Of etcd.
    pub version: Version,
    pub can_bump_revision: bool,
}

pub struct Restore<'a> {
    /// The caller checks its hash.
    pub db: &'a File,
    /// How far `db` is behind the highest revision that is known. `None` keeps its revisions and their history, for data
    /// that no client will see.
    pub revisions_behind: Option<u64>,
    /// Gives the name, peer URLs, member list and token.
    pub founder: &'a Options,
    pub into: &'a DataDir,
}

impl RestoreTool {
    pub async fn find(binary: &Binary, children: &Children) -> Result<Self> {
        let version = binary.ask_version(children).await?;
        let names = capabilities::restore_tools(version);
        let path = names.into_iter().find_map(|name| binary.tool(name));
        let path =
            path.with_context(|| format!("a restore needs {}; put it beside {}", names[0], binary.path.display()))?;
        let mut tool = Self { path, version, can_bump_revision: false };
        let (_status, help) = children.output(tool.command().arg("--help")).await?;
        tool.can_bump_revision = capabilities::can_bump_revision(&help);
        Ok(tool)
    }

    fn command(&self) -> Command {
        let mut command = Binary::command(&self.path);
        command.args(["snapshot", "restore"]);
        command
    }
}

impl Restore<'_> {
    pub async fn run(self, binary: &Binary, children: &Children) -> Result<()> {
        self.run_with(&RestoreTool::find(binary, children).await?, children).await
    }

    pub async fn run_with(self, tool: &RestoreTool, children: &Children) -> Result<()> {
        let shown = tool.path.display();
        let mut command = tool.command();
        command.args(["--skip-hash-check", "--data-dir"]).arg(&self.into.path);
        if let Some(wal_dir) = &self.into.separate_wal {
            command.arg("--wal-dir").arg(wal_dir);
        }
        for name in ["name", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-token"] {
            command.arg(format!("--{name}={}", self.founder.text(name).unwrap_or_default()));
        }
        if let Some(behind) = self.revisions_behind.filter(|_| tool.can_bump_revision) {
            let bump = behind.saturating_add(REVISION_BUMP);
            command.args([&format!("--bump-revision={bump}"), "--mark-compacted"]);
        } else if self.revisions_behind.is_some() {
            tracing::warn!("{shown} cannot raise the revision, so it may go back. Restart clients that watch");
        }

        // The db may have no name, so it goes in as standard input.
        let (mut child, output) = children.spawn_quiet(command.arg("/proc/self/fd/0"), self.db.try_clone()?)?;
        let status = child.wait().await;
        ensure!(status == Status::Exited(0), "{shown} {status}: {}", FatalMessage::in_output(&output.text()));
        Ok(())
    }
}
