//! `run`, and its two dry forms, `plan` and `config`.

use std::rc::Rc;

use anyhow::Result;
use tracing::{info, warn};

use super::print;
use crate::cluster::tls;
use crate::decide::{Contents, decide};
use crate::health::{self, Notifier};
use crate::node::Node;
use crate::process::Stop;
use crate::process::privileges::Daemon;
use crate::settings::{EtcdConfig, Report, Version, checks};
use crate::start::{Observer, preflight};
use crate::supervisor::supervise;

const BAD_SETTINGS: i32 = 1;

/// `is_etcd_command` marks users of etcd's own image, which asks for no password.
pub async fn run(node: Node, mut report: Report, is_etcd_command: bool, mut stop: Stop) -> Result<i32> {
    info!("Validating settings in ETCD_* env vars");
    let settings = &node.settings;
    if !is_etcd_command {
        checks::authentication(settings, &mut report);
    }
    if let Err(error) = node.binary() {
        report.errors.push(error.to_string());
    }
    let daemon = Daemon::find(&settings.own, &mut report);
    tokio::select! {
        () = preflight::check(&node, &mut report) => report.errors.dedup(),
        () = stop.requested() => return Ok(0),
    }
    if !report.log() {
        return Ok(BAD_SETTINGS);
    }
    if settings.own.allow_no_authentication {
        warn!(
            "You set the environment variable ALLOW_NONE_AUTHENTICATION=yes. Keep it out of production: it permits a store with no password"
        );
    } else if settings.is_open() {
        warn!("Anyone who reaches this member can read and write. Set ETCD_ROOT_PASSWORD");
    }
    if !preflight::move_in(&node, daemon)?.log() {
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
