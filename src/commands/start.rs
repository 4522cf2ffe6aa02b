//! `run`, its first part `setup`, and its two dry forms, `plan` and `config`.

use std::rc::Rc;

use anyhow::Result;
use tracing::{info, warn};

use super::print;
use crate::cluster::tls;
use crate::decide::{Contents, decide};
use crate::health::{self, Notifier};
use crate::node::Node;
use crate::process::privileges::Daemon;
use crate::process::{Stop, memory};
use crate::settings::{EtcdConfig, Report, Version, checks};
use crate::start::{self, Observer, preflight};
use crate::supervisor::supervise;

const BAD_SETTINGS: i32 = 1;

/// `is_etcd_command` marks users of etcd's own image, which asks for no password.
pub async fn run(node: Node, report: Report, is_etcd_command: bool, mut stop: Stop) -> Result<i32> {
    // This runs once the init first waits, so it delays no start.
    tokio::task::spawn_local(async { memory::shed() });
    let is_valid = tokio::select! {
        is_valid = check_and_move_in(&node, report, is_etcd_command) => is_valid?,
        () = stop.requested() => return Ok(0),
    };
    if !is_valid {
        return Ok(BAD_SETTINGS);
    }
    let (node, notifier) = (Rc::new(node), Notifier::from_environment().map(Rc::new));
    let _reporters = health::serve(&node, notifier.clone());
    let mut asked = stop.clone();
    let tell_systemd = async {
        asked.requested().await;
        notifier.inspect(|notifier| notifier.stopping());
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = tell_systemd => never,
        code = supervise(node, stop) => code,
    }
}

pub async fn setup(node: &Node, report: Report) -> Result<i32> {
    match check_and_move_in(node, report, false).await? {
        true => start::prepare_alone(node).await.map(|()| 0),
        false => Ok(BAD_SETTINGS),
    }
}

/// `false` once it has logged what is wrong.
async fn check_and_move_in(node: &Node, mut report: Report, is_etcd_command: bool) -> Result<bool> {
    info!("Validating settings in ETCD_* env vars");
    let settings = &node.settings;
    if !is_etcd_command {
        checks::authentication(settings, &mut report);
    }
    if let Err(error) = node.binary() {
        report.errors.push(error.to_string());
    }
    let daemon = Daemon::find(&settings.own, &mut report);
    preflight::check(node, &mut report).await;
    report.errors.dedup();
    if !report.log() {
        return Ok(false);
    }
    if settings.own.allow_no_authentication {
        warn!(
            "You set the environment variable ALLOW_NONE_AUTHENTICATION=yes. Keep it out of production: it permits a store with no password"
        );
    } else if settings.is_open() {
        warn!("Anyone who reaches this member can read and write. Set ETCD_ROOT_PASSWORD");
    }
    Ok(preflight::move_in(node, daemon)?.log())
}

pub async fn plan(node: &Node, mut report: Report, as_json: bool) -> Result<i32> {
    checks::authentication(&node.settings, &mut report);
    preflight::check(node, &mut report).await;
    if !report.log() {
        return Ok(BAD_SETTINGS);
    }
    let mut observer = Observer::dry_run(node, None);
    // Beside a running init, the question is what its next start would do.
    let mut seen = observer.look_at_volume(node.volume.is_open_in_etcd() && !node.volume.is_claimed())?;
    let mut plan = decide(&seen);
    if !plan.action.starts_etcd() && !matches!(seen.volume.contents, Contents::InUse) {
        (plan, _) = observer.ask_around(&mut seen).await?;
    }
    print(&match as_json {
        true => serde_json::json!({ "mode": plan.mode.name(), "reason": plan.reason }).to_string(),
        false => format!("{}: {}", plan.mode.name(), plan.reason),
    })?;
    Ok(0)
}

pub async fn config(node: &Node, mut report: Report) -> Result<i32> {
    checks::member(&node.settings, &mut report);
    tls::check(&node.settings, &mut report);
    let version = match node.config_version().await {
        Err(_) if node.settings.own.etcd_bin.is_none() && node.binary().is_err() => {
            report.warn("etcd", format!("not on PATH, so this is written for {}", Version::NEWEST));
            Version::NEWEST
        }
        version => version?,
    };
    let config = EtcdConfig::new(&node.settings.options, version, &mut report);
    if !report.log() {
        return Ok(BAD_SETTINGS);
    }
    let flags = config.flags.iter().map(|flag| format!("# As a flag: {flag}\n"));
    print(&(config.yaml_without_secrets() + &flags.collect::<String>()))?;
    Ok(0)
}
