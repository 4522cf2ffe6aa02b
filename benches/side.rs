//! The two sides of a comparison, and the programs that each one runs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

#[derive(Clone, Copy)]
pub enum Side {
    UnderTest,
    /// Bare etcd and its tools, unless `BENCH_BESIDE` names another build of the init.
    Baseline,
}

impl Side {
    /// The build of the init that this side runs. Bare etcd has none.
    pub fn init(self) -> Option<PathBuf> {
        match self {
            Self::UnderTest => Some(init_under_test()),
            Self::Baseline => std::env::var_os("BENCH_BESIDE").filter(|path| !path.is_empty()).map(PathBuf::from),
        }
    }

    pub fn is_bare(self) -> bool {
        self.init().is_none()
    }

    pub fn start(self, member: &mut Member) {
        match self.init() {
            Some(init) => member.spawn(member.in_namespace(init)),
            None => member.start_bare(),
        };
    }

    pub fn start_all(self, members: &mut [Member]) {
        for member in members {
            self.start(member);
        }
    }

    /// Starts the first three members, and waits until they all serve.
    pub fn form(self, cluster: &mut Cluster) {
        self.start_all(&mut cluster.members[..3]);
        cluster.settles(0..3);
        if !self.is_bare() {
            for member in &cluster.members[..3] {
                member.becomes_ready();
            }
        }
    }

    pub fn new_cluster(self) -> Cluster {
        let mut cluster = Cluster::plain(3);
        self.form(&mut cluster);
        cluster
    }
}

/// One value for each side.
pub struct Both<T> {
    pub under_test: T,
    pub baseline: T,
}

impl<T> Both<T> {
    pub fn new(mut make: impl FnMut(Side) -> T) -> Self {
        Self { under_test: make(Side::UnderTest), baseline: make(Side::Baseline) }
    }

    pub fn of(&mut self, side: Side) -> &mut T {
        match side {
            Side::UnderTest => &mut self.under_test,
            Side::Baseline => &mut self.baseline,
        }
    }
}

/// The program gets the member's settings but no namespace, whose set-up would be counted.
pub fn command_as(member: &Member, program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(&member.env).args(arguments);
    command
}

/// `etcdctl` or `etcdutl`, with none of this process's variables.
pub fn tool_command(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(etcd_tool(main_etcd(), name));
    command.env_clear().args(arguments);
    command
}

/// The init bumps the revision of what it restores, so etcdutl is asked for the same work.
pub fn etcdutl_restore(snapshot: &str, data_dir: &Path) -> Command {
    let mut etcdutl = tool_command("etcdutl", &["snapshot", "restore", snapshot]);
    etcdutl.args(["--bump-revision=1000000000", "--mark-compacted", "--data-dir"]).arg(data_dir);
    etcdutl
}
