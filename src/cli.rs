//! The command line.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command as Program;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::commands::{self, Probe};
use crate::logging;
use crate::node::Node;
use crate::process::{Signals, run_in_foreground};
use crate::settings::Settings;

const EXAMPLES: &str = "\
Any other command runs under the init, as under tini. `etcd FLAGS` means `run -- FLAGS`.
Settings come from ETCD_* variables; see docs/settings.md.

Examples:
  ALLOW_NONE_AUTHENTICATION=yes ETCD_DATA_DIR=./data etcd-init
  etcd-init plan --json
  etcd-init run -- --log-level=debug
  etcd-init etcdctl get greeting";

/// PID 1 for etcd containers: configures etcd, decides how the member starts, and runs it.
#[derive(Parser)]
#[command(name = "etcd-init", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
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
    /// Show the members, and this volume's set-aside data
    Status(Format),
    /// Exit 0 if this member passes the probe
    Health { probe: Probe },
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
    /// Let members with no data found a cluster although evidence is missing
    Reset {
        /// Members that are gone for good
        #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
        without: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Stop this member's automatic changes to members and data
    Pause,
    /// Undo `pause`
    Resume,
    /// Manage data that was set aside
    #[command(subcommand)]
    SetAside(SetAside),
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

#[derive(Subcommand)]
enum SetAside {
    /// Delete every set-aside copy on this volume
    Clear(Consent),
}

#[derive(Args, Default)]
struct EtcdFlags {
    /// etcd's own flags, which override every variable
    #[arg(last = true, value_name = "ETCD_FLAGS")]
    flags: Vec<String>,
}

#[derive(Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

pub fn main() -> ! {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(2)).build();
    let ran = runtime.map(|runtime| {
        let code = tokio::task::LocalSet::new().block_on(&runtime, dispatch());
        // Dropping the runtime would wait for a DNS lookup or a hash that nobody needs any more.
        runtime.shutdown_background();
        code
    });
    std::process::exit(ran.map_err(Into::into).and_then(|code| code).unwrap_or_else(|error| {
        match tracing::dispatcher::has_been_set() {
            true => tracing::error!("{error:#}"),
            false => eprintln!("etcd-init: {error:#}"),
        }
        1
    }))
}

async fn dispatch() -> Result<i32> {
    let signals = Signals::take()?;
    let (words, is_etcd_command) = normalise(std::env::args_os().collect());
    let command = Cli::parse_from(words).command.unwrap_or(Command::Run(EtcdFlags::default()));
    let flags = match &command {
        Command::Other(words) => {
            let mut program = Program::new(&words[0]);
            program.args(&words[1..]);
            return Ok(run_in_foreground(signals, program).await);
        }
        Command::Run(etcd) | Command::Config(etcd) | Command::Plan { etcd, .. } => etcd.flags.as_slice(),
        _ => &[],
    };
    let (settings, mut report) = Settings::load(&std::env::vars_os().collect::<Vec<_>>(), flags);
    logging::init(&settings.own);
    if let Command::Etcdctl { arguments } = &command {
        return Ok(run_in_foreground(signals, commands::etcdctl(settings, arguments)).await);
    }

    let (children, mut stop) = signals.supervise();
    let node = Node::new(settings, children);
    if let Command::Run(_) = command {
        return commands::run(node, report, is_etcd_command, stop).await;
    }
    let work = async {
        match command {
            Command::Plan { format, .. } => return commands::plan(&node, report, format.json).await,
            Command::Config(_) => return commands::config(&node, report).await,
            // These run again and again, and the member's own start has logged the warnings.
            _ => report.warnings.clear(),
        }
        if !report.log() {
            return Ok(1);
        }
        match command {
            Command::Status(format) => commands::status(&node, format.json).await,
            Command::Health { probe } => commands::health(&node, probe).await,
            Command::Preupgrade => commands::preupgrade(&node).await,
            Command::Prestop => commands::prestop(&node).await,
            Command::Reset { without, consent } => commands::reset(&node, without, consent.yes).await,
            Command::Pause => commands::pause(&node),
            Command::Resume => commands::resume(&node),
            Command::SetAside(SetAside::Clear(consent)) => commands::clear_set_aside(&node, consent.yes).await,
            Command::Run(_)
            | Command::Plan { .. }
            | Command::Config(_)
            | Command::Etcdctl { .. }
            | Command::Other(_) => {
                unreachable!("handled above")
            }
        }
        .map(|()| 0)
    };
    tokio::select! {
        code = work => code,
        () = stop.requested() => anyhow::bail!("stopped by a signal before it finished"),
    }
}

/// Rewrites the spellings of other entrypoints: `-- COMMAND`, `etcd FLAGS` and bare etcd flags.
/// Also says whether the command was `etcd`.
fn normalise(mut words: Vec<OsString>) -> (Vec<OsString>, bool) {
    if words.get(1).is_some_and(|word| word == "--") {
        words.remove(1);
    }
    let asks_for_text =
        |word: &OsString| ["-h", "-help", "--help", "-V", "-version", "--version"].iter().any(|flag| word == flag);
    let Some(first) = words.get(1).filter(|_| !words.iter().any(asks_for_text)) else { return (words, false) };
    let is_flag = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    // `etcd grpc-proxy` and `etcd gateway` are no members.
    let is_etcd_command =
        Path::new(first).file_name().is_some_and(|name| name == "etcd") && words.get(2).is_none_or(is_flag);
    if is_etcd_command || is_flag(first) {
        words.splice(1..1 + usize::from(is_etcd_command), ["run".into(), "--".into()]);
    }
    (words, is_etcd_command)
}
