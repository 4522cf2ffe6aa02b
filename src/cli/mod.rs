//! From the command line to an exit status.

mod commands;
mod grammar;
mod logging;
mod spellings;
mod time;

use std::process::Command as Program;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use self::commands::{Backup, Manner, OpenStore, Origin, RestoreTo, snapshot};
use self::grammar::{Cli, Command, EtcdFlags, Reset, SetAside, Snapshot, When};
use self::logging::Delivery;
use self::spellings::{CommandLine, Spelling, normalise};
use crate::config::{Report, Settings};
use crate::context::Context;
use crate::process::{Signals, backstop, run_in_foreground};
use crate::volume;

pub fn main() -> ! {
    #[cfg(target_env = "gnu")]
    crate::process::name_services::keep_to_built_in();
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(2)).build();
    let runtime = runtime.unwrap_or_else(|error| std::process::exit(fail(&error.into())));
    let flush = logging::Flush;
    let ran = tokio::task::LocalSet::new().block_on(&runtime, Box::pin(dispatch()));
    let code = ran.unwrap_or_else(|error| fail(&error));
    drop(flush);
    // Dropping the runtime would wait for a DNS lookup or a hash that nobody needs any more.
    runtime.shutdown_background();
    std::process::exit(code)
}

fn fail(error: &anyhow::Error) -> i32 {
    if tracing::dispatcher::has_been_set() {
        tracing::error!("{error:#}");
    } else {
        eprintln!("etcd-init: {error:#}");
    }
    1
}

async fn dispatch() -> Result<i32> {
    let signals = Signals::take()?;
    let CommandLine { words, spelling } = normalise(std::env::args_os().collect());
    let command = Cli::parse_from(words).command.unwrap_or(Command::Run(EtcdFlags::default()));
    let flags = match &command {
        Command::Other(words) => {
            let mut program = Program::new(&words[0]);
            program.args(&words[1..]);
            return Ok(run_in_foreground(signals, program).await);
        }
        Command::Completions { shell } => return print_completions(*shell).map(|()| 0),
        Command::Run(etcd) | Command::Config(etcd) | Command::Plan { etcd, .. } => etcd.flags.as_slice(),
        _ => &[],
    };
    let (mut settings, mut report) = Settings::load(&std::env::vars_os().collect::<Vec<_>>(), flags);
    logging::init(&settings.init, if matches!(command, Command::Run(_)) { Delivery::Queued } else { Delivery::Direct });
    if let Command::Etcdctl { arguments } = &command {
        return Ok(run_in_foreground(signals, commands::etcdctl(settings, arguments)).await);
    }

    let (children, mut stop) = signals.supervise();
    if let Command::Run(_) = command {
        backstop::arm(children.clone(), stop.clone(), settings.init.stop_timeout)?;
    }
    volume::locate(&mut settings, &mut report);
    let context = Context::new(settings, children);
    if let Command::Run(_) = command {
        let open_store = if spelling == Spelling::Etcd { OpenStore::Allowed } else { OpenStore::NeedsConsent };
        // The future is on the heap, or every probe would pay for its size.
        return Box::pin(commands::run(context, report, open_store, stop)).await;
    }
    tokio::select! {
        code = run_command(&context, command, spelling, report) => code,
        () = stop.requested() => anyhow::bail!("stopped by a signal before it finished"),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "etcd-init", &mut script);
    // In bash's script, clap_complete spells a name with a hyphen in two ways, and nothing matches.
    let script = String::from_utf8_lossy(&script).replace("etcd__subcmd__init", "etcd__init");
    commands::print(&script)
}

/// Runs a command that ends by itself, and that a signal may cut short.
async fn run_command(context: &Context, command: Command, spelling: Spelling, mut report: Report) -> Result<i32> {
    let is_script = spelling == Spelling::Script;
    match command {
        Command::Plan { format, .. } => return commands::plan(context, report, format.json).await,
        Command::Config(_) => return commands::config(context, report).await,
        Command::Setup => return commands::setup(context, report).await,
        Command::Health { timeout, .. } if is_script => {
            return commands::healthcheck(context, timeout).await.map(|()| 0);
        }
        // The init has the settings, and a probe needs only its name.
        Command::Health { probe, timeout } => return commands::health(context, probe, timeout).await.map(|()| 0),
        // These run again and again, and the member's own start has logged the warnings.
        _ => report.warnings.clear(),
    }
    if !report.log() {
        return Ok(1);
    }
    match command {
        Command::Status(format) => commands::status(context, format.json).await,
        Command::Defrag { threshold } => commands::defrag(context, threshold.filter(|percent| *percent > 0)).await,
        Command::Preupgrade => commands::preupgrade(context).await,
        Command::Prestop => commands::prestop(context, is_script).await,
        Command::CreateSecret { name, user, key } => commands::create_secret(context, &name, user, &key).await,
        Command::Snapshot(_) if is_script => snapshot::save_by_minute(context).await,
        Command::Reset(arguments) => reset(context, arguments).await,
        Command::ResetPassword(consent) => commands::reset_password(context, consent.yes).await,
        Command::Snapshot(command) => with_snapshots(context, command).await,
        Command::Pause { until_restart } => commands::pause(context, until_restart),
        Command::Resume => commands::resume(context),
        Command::SetAside(SetAside::Clear(consent)) => commands::clear_set_aside(context, consent.yes).await,
        Command::Run(_)
        | Command::Plan { .. }
        | Command::Config(_)
        | Command::Setup
        | Command::Completions { .. }
        | Command::Health { .. }
        | Command::Etcdctl { .. }
        | Command::Other(_) => {
            unreachable!("handled above")
        }
    }
    .map(|()| 0)
}

async fn reset(context: &Context, arguments: Reset) -> Result<()> {
    let without = arguments.roster.without.clone();
    let manner =
        Manner { is_confirmed: arguments.consent.yes, is_dry_run: arguments.dry_run, waits: !arguments.no_wait };
    let from = match arguments {
        Reset { cancel: true, .. } => return commands::cancel_reset(context),
        Reset { from: Some(snapshot), .. } => Origin::Backup(Backup::Named(snapshot)),
        Reset { when, .. } if when != When::default() => Origin::Backup(Backup::At(when)),
        Reset { from_data: true, .. } => Origin::Data,
        Reset { empty: true, .. } => Origin::Nothing,
        _ => Origin::Freshest,
    };
    commands::reset(context, from, without, manner).await
}

async fn with_snapshots(context: &Context, command: Snapshot) -> Result<()> {
    match command {
        Snapshot::Save { destination, format } => snapshot::save(context, destination, format).await,
        Snapshot::List { store, format } => commands::list(context, store, format.json).await,
        Snapshot::Verify { snapshots, format } => commands::verify(context, snapshots, format.json).await,
        Snapshot::Prune { store, dry_run, format } => snapshot::prune(context, store, dry_run, format.json).await,
        Snapshot::Pin { snapshot } => snapshot::pin(context, &snapshot).await,
        Snapshot::Unpin { snapshot } => snapshot::unpin(context, &snapshot).await,
        Snapshot::Drill { timeline, format } => commands::drill(context, timeline, format.json).await,
        Snapshot::Get { prefix, when, keys_only, format } => {
            commands::get(context, prefix.as_encoded_bytes(), when, keys_only, format.json).await
        }
        Snapshot::RestoreKeys { prefix, when, dry_run, consent } => {
            commands::restore_keys(context, prefix.as_encoded_bytes(), when, consent.yes, dry_run).await
        }
        Snapshot::Restore { snapshot, when, dry_run, to, skip_check, json, roster, consent } => {
            let backup = snapshot.map_or(Backup::At(when), Backup::Named);
            match to {
                Some(directory) => {
                    RestoreTo { directory, skip_check, is_dry_run: dry_run, as_json: json }.run(context, backup).await
                }
                None => {
                    let manner = Manner { is_confirmed: consent.yes, is_dry_run: dry_run, waits: true };
                    commands::reset(context, Origin::Backup(backup), roster.without, manner).await
                }
            }
        }
    }
}
