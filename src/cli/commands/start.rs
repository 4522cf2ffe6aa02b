//! `run`, its first part `setup`, and its two dry forms, `plan` and `config`.

use anyhow::Result;
use tracing::{info, warn};

use super::print;
use crate::config::{EtcdConfig, Report, Version, checks};
use crate::context::Context;
use crate::net::tls;
use crate::process::Stop;
use crate::process::privileges::Daemon;
use crate::protocol::Plan;
use crate::supervisor::{self, Observer, preflight};

const BAD_SETTINGS: i32 = 1;

/// Whether a member may start with no authentication.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenStore {
    /// The command was spelled as in etcd's own image, which asks for no password.
    Allowed,
    /// It takes `ALLOW_NONE_AUTHENTICATION`.
    NeedsConsent,
}

pub async fn run(context: Context, report: Report, open_store: OpenStore, mut stop: Stop) -> Result<i32> {
    let is_valid = tokio::select! {
        is_valid = check_and_prepare(&context, report, open_store) => is_valid?,
        () = stop.requested() => return Ok(0),
    };
    if !is_valid {
        return Ok(BAD_SETTINGS);
    }
    supervisor::supervise(context, stop).await
}

pub async fn setup(context: &Context, report: Report) -> Result<i32> {
    if !check_and_prepare(context, report, OpenStore::NeedsConsent).await? {
        return Ok(BAD_SETTINGS);
    }
    supervisor::found_if_alone(context).await?;
    Ok(0)
}

/// Says whether the member may start. If not, it has logged what is wrong.
async fn check_and_prepare(context: &Context, mut report: Report, open_store: OpenStore) -> Result<bool> {
    info!("Validating settings in ETCD_* env vars");
    let settings = &context.settings;
    if open_store == OpenStore::NeedsConsent {
        checks::authentication(settings, &mut report);
    }
    if let Err(error) = context.binary() {
        report.errors.push(error.to_string());
    }
    let daemon = Daemon::find(&settings.init, &mut report);
    preflight::check(context, &mut report).await;
    report.errors.dedup();
    if !report.log() {
        return Ok(false);
    }
    if settings.init.allow_no_authentication {
        warn!(
            "You set the environment variable ALLOW_NONE_AUTHENTICATION=yes. Keep it out of production: it permits a store with no password"
        );
    } else if settings.is_open() {
        warn!("Anyone who reaches this member can read and write. Set ETCD_ROOT_PASSWORD");
    }
    Ok(preflight::prepare_volume_and_drop_root(context, daemon)?.log())
}

pub async fn plan(context: &Context, mut report: Report, as_json: bool) -> Result<i32> {
    checks::authentication(&context.settings, &mut report);
    preflight::check(context, &mut report).await;
    if !report.log() {
        return Ok(BAD_SETTINGS);
    }
    // Beside a running init, the question is what its next start would do.
    let is_in_use = context.volume.data_dir.is_open_in_etcd() && !context.volume.is_claimed();
    let Plan { mode, reason, .. } = Observer::dry_run(context, None).plan(is_in_use).await?;
    if as_json {
        print(
            &serde_json::json!({ "mode": mode.name(), "reason": reason.to_string(), "code": reason.code() })
                .to_string(),
        )?;
    } else {
        print(&format!("{}: {reason}", mode.name()))?;
    }
    Ok(0)
}

pub async fn config(context: &Context, mut report: Report) -> Result<i32> {
    checks::member(&context.settings, &mut report);
    tls::check(&context.settings, &mut report);
    let version = match context.config_version().await {
        Err(_) if context.settings.init.etcd_bin.is_none() && context.binary().is_err() => {
            report.warn("etcd", format!("not on PATH, so this is written for {}", Version::NEWEST));
            Version::NEWEST
        }
        version => version?,
    };
    let config = EtcdConfig::new(&context.settings.options, version, &mut report);
    if !report.log() {
        return Ok(BAD_SETTINGS);
    }
    let flags = config.flags.iter().map(|flag| format!("# As a flag: {flag}\n"));
    print(&(config.yaml_without_secrets() + &flags.collect::<String>()))?;
    Ok(0)
}
