//! The commands and their flags.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand};

use super::time;
use crate::backup::Moment;
use crate::config::{upkeep, value};
use crate::health::Probe;

const EXAMPLES: &str = "\
Any other command runs under the init, as under tini. `etcd FLAGS` means `run -- FLAGS`.
Settings come from ETCD_* variables; see docs/settings.md.

Examples:
  ALLOW_NONE_AUTHENTICATION=yes ETCD_DATA_DIR=./data etcd-init
  etcd-init plan --json
  etcd-init run -- --log-level=debug
  etcd-init etcdctl get greeting
  etcd-init snapshot save
  etcd-init reset --without etcd-1 etcd-2";

const RESET_EXAMPLES: &str = "\
Examples:
  etcd-init reset                           most volumes are lost, and every member runs
  etcd-init reset --without etcd-1 etcd-2   those two are gone for good
  etcd-init reset --from /snapshots/db-1    roll back
  etcd-init reset --to-time '10m ago'       roll back to a moment";

const SNAPSHOT_EXAMPLES: &str = "\
Examples:
  etcd-init snapshot save s3://backups/prod/
  etcd-init snapshot list --json
  etcd-init snapshot get /config/ --to-time '10m ago'
  etcd-init snapshot restore-keys /config/ --to-time 2026-01-02T03:04:05Z
  etcd-init snapshot drill";

/// PID 1 for etcd containers: configures etcd, decides how the member starts, and runs it.
#[derive(Parser)]
#[command(name = "etcd-init", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start this member (the default)
    Run(EtcdFlags),
    /// Say how this member would start, and why; changes nothing
    Plan {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        etcd: EtcdFlags,
    },
    /// Print etcd's configuration, with secrets hidden
    Config(EtcdFlags),
    /// Check the settings, prepare the volume, and return
    Setup,
    /// Say whether the cluster is well, and if not, what to do
    Status(Format),
    /// Exit 0 if this member passes the probe
    Health {
        probe: Probe,
        /// Fail after this long
        #[arg(long, default_value = "3s", value_parser = value::seconds)]
        timeout: Duration,
    },
    /// Defragment the voters one at a time, the leader last
    Defrag {
        /// Only those whose db is at least this much free space, like 30%
        #[arg(long, value_name = "PERCENT", value_parser = |text: &str| upkeep::percent(text).map(Option::unwrap_or_default))]
        threshold: Option<u8>,
    },
    /// Run etcdctl with this member's endpoint, TLS files and password
    #[command(disable_help_flag = true)]
    Etcdctl {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Remove the members that ETCD_INITIAL_CLUSTER no longer lists, and keep them out
    Preupgrade,
    /// Leave the cluster before a stop, if its quorum survives that
    Prestop,
    /// Recover by hand: found a new cluster from the freshest copy, or from one that you name
    #[command(after_help = RESET_EXAMPLES)]
    Reset(Reset),
    /// Make ETCD_ROOT_PASSWORD root's password in a running cluster whose password is lost
    ResetPassword(Consent),
    /// Save, check, read, restore and prune backups
    #[command(subcommand, after_help = SNAPSHOT_EXAMPLES)]
    Snapshot(Snapshot),
    /// Stop this member's automatic changes to members and data
    Pause {
        /// The next start ends it
        #[arg(long)]
        until_restart: bool,
    },
    /// Undo `pause`
    Resume,
    /// Manage data that was set aside
    #[command(subcommand)]
    SetAside(SetAside),
    /// From a pod, create a Secret with a random `password` and `token-key`, unless it exists
    CreateSecret {
        name: String,
        /// For an application: with this `username`, and no `token-key`
        #[arg(long)]
        user: Option<String>,
        /// The password's key in the Secret
        #[arg(long, default_value = "password")]
        key: String,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  etcd-init completions bash >/etc/bash_completion.d/etcd-init")]
    Completions { shell: clap_complete::Shell },
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

#[derive(Args)]
#[command(group(ArgGroup::new("source").conflicts_with("When")))]
pub struct Reset {
    /// From this snapshot or db: a path, an s3:// URL, or a name in the store
    #[arg(long, value_name = "SNAPSHOT", group = "source")]
    pub from: Option<String>,
    /// From this member's data, even if a fresher copy exists
    #[arg(long, group = "source")]
    pub from_data: bool,
    /// From nothing
    #[arg(long, group = "source")]
    pub empty: bool,
    /// Withdraw a reset that is still waiting
    #[arg(long, group = "source", conflicts_with_all = ["without", "dry_run"])]
    pub cancel: bool,
    #[command(flatten)]
    pub when: When,
    /// Only say what would happen
    #[arg(long)]
    pub dry_run: bool,
    /// Return once the request is recorded
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub roster: Roster,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args, Clone, Default, PartialEq)]
pub struct When {
    /// As the data was then: a time like 2026-01-02T03:04:05Z, or '10m ago'
    #[arg(long, value_name = "TIME", value_parser = time::parse, conflicts_with = "to_revision")]
    pub to_time: Option<i64>,
    /// As the data was at that revision
    #[arg(long, value_name = "REVISION", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    pub to_revision: Option<u64>,
    /// From this timeline of the store, which `snapshot list` shows, and not from the cluster's own
    #[arg(long, value_name = "ID")]
    pub timeline: Option<String>,
}

impl When {
    pub fn moment(&self) -> Moment {
        self.to_time.map(Moment::Time).or(self.to_revision.map(Moment::Revision)).unwrap_or(Moment::End)
    }
}

#[derive(Args)]
pub struct Roster {
    /// Members that are gone for good
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    pub without: Vec<String>,
}

#[derive(Subcommand)]
pub enum Snapshot {
    /// Save a snapshot to the store, and prune older ones
    Save {
        /// Another store, ending in a slash; or one file, with no pruning
        destination: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List the store, freshest first, and the moments that can be restored
    List {
        /// A directory or s3://bucket/prefix, in place of ETCD_SNAPSHOTS_DIR
        store: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Read snapshots and the shipped log to their end, and check their hashes
    Verify {
        /// Paths, s3:// URLs or names in the store; by default all in the store
        snapshots: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Replace the cluster with a snapshot, as `reset --from` does; or unpack one into a directory
    Restore {
        /// A path, an s3:// URL or a name in the store; by default the freshest there, with its log
        #[arg(conflicts_with = "When")]
        snapshot: Option<String>,
        #[command(flatten)]
        when: When,
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
        /// Make a data directory here, and leave the cluster alone
        #[arg(long, value_name = "DIRECTORY", visible_alias = "data-dir", conflicts_with = "without")]
        to: Option<PathBuf>,
        /// Do not start a temporary etcd to see that the directory serves
        #[arg(long, requires = "to")]
        skip_check: bool,
        /// Print JSON
        #[arg(long, requires = "to")]
        json: bool,
        #[command(flatten)]
        roster: Roster,
        #[command(flatten)]
        consent: Consent,
    },
    /// Print the keys with a prefix as they were; touches no member
    Get {
        prefix: OsString,
        #[command(flatten)]
        when: When,
        /// Leave the values out
        #[arg(long)]
        keys_only: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Write the keys with a prefix back into the running cluster as they were, and nothing else
    #[command(group(ArgGroup::new("moment").args(["to_time", "to_revision"]).required(true)))]
    RestoreKeys {
        prefix: OsString,
        #[command(flatten)]
        when: When,
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Restore in private and check the result; exits 1 on any doubt
    Drill {
        /// This timeline of the store, and not the cluster's own
        #[arg(long, value_name = "ID")]
        timeline: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Keep a snapshot from every prune
    Pin {
        /// A path, an s3:// URL or a name in the store
        snapshot: String,
    },
    /// Undo `pin`
    Unpin { snapshot: String },
    /// Delete the snapshots that the retention does not keep
    Prune {
        /// A directory or s3://bucket/prefix, in place of ETCD_SNAPSHOTS_DIR
        store: Option<String>,
        /// Only say which
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Subcommand)]
pub enum SetAside {
    /// Delete every set-aside copy on this volume
    Clear(Consent),
}

#[derive(Args, Default)]
pub struct EtcdFlags {
    /// etcd's own flags, which override every variable
    #[arg(last = true, value_name = "ETCD_FLAGS")]
    pub flags: Vec<String>,
}

#[derive(Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}
