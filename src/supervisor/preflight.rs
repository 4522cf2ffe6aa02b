//! Everything that can refuse a start, checked before anything on disk changes; and then the first changes.

use std::path::PathBuf;

use anyhow::Result;
use tracing::{info, warn};

use crate::config::users::Declaration;
use crate::config::{EtcdConfig, Report, Settings, checks, first_start, variables};
use crate::context::Context;
use crate::etcd::capabilities;
use crate::net::{dns, tls};
use crate::process::privileges::Daemon;
use crate::util::file_error;

pub async fn check(context: &Context, report: &mut Report) {
    let Context { settings, volume, .. } = context;
    checks::member(settings, report);
    tls::check(settings, report);
    let has_wal = volume.check().and_then(|()| volume.data_dir.has_wal());
    match &has_wal {
        Ok(true) => {}
        Ok(false) => {
            first_start::check(settings, report);
            check_lone_listing(settings, report).await;
            if let Err(error) = volume.journal() {
                report.errors.push(format!("{error:#}"));
            }
        }
        Err(error) => report.errors.push(format!("{error:#}")),
    }
    // A member with data must start, and logs what is wrong with the file once it runs.
    if let (Ok(false), Some(Err(error))) = (&has_wal, settings.init.users_file.as_deref().map(Declaration::read)) {
        report.add_unless_blamed(error);
    }
    check_log_encryption(context, report).await;
    match context.config_version().await {
        // Rendering the options reports those that this version cannot take.
        Ok(version) => {
            drop(EtcdConfig::new(&settings.options, version, report));
            if matches!(has_wal, Ok(false)) {
                first_start::check_discovery(settings, version, report);
            }
        }
        Err(error) => report.errors.push(format!("{error:#}")),
    }
}

async fn check_log_encryption(context: &Context, report: &mut Report) {
    let snapshots = &context.settings.init.snapshots;
    if snapshots.window.is_some()
        && snapshots.keys.get().recipients.is_empty()
        && let Ok(version) = context.etcd_version().await
        && capabilities::logs_passwords_in_clear(version)
    {
        let problem = format!(
            "etcd {version} writes passwords to its log in clear; set ETCD_INIT_SNAPSHOT_IDENTITY or \
             ETCD_INIT_SNAPSHOT_RECIPIENTS, so that what is shipped is encrypted"
        );
        report.error(variables::ETCD_INIT_BACKUP_WINDOW, problem);
    }
}

/// A list that names only this member, at another host than it advertises, may be a list of someone else. Where there are
/// peers, they find that out by dialling.
async fn check_lone_listing(settings: &Settings, report: &mut Report) {
    let list = settings.options.origin("initial-cluster");
    let Some(listed) = settings.own_listing().filter(|_| settings.is_alone() && !report.blames(&list)) else { return };
    for url in listed.urls.iter().filter(|url| !settings.peer_urls.contains(url)) {
        let listed_addresses = dns::lookup(&url.host).await.unwrap_or_default();
        let mut own_addresses = Vec::new();
        for own in &settings.peer_urls {
            own_addresses.extend(dns::lookup(&own.host).await.unwrap_or_default());
        }
        if !listed_addresses.iter().any(|address| own_addresses.contains(address)) {
            let advertised = settings.options.subject("initial-advertise-peer-urls");
            let problem = format!(
                "gives this member {url}, but {advertised}, which DNS does not show to be the same host; make them equal"
            );
            return report.error(settings.options.subject("initial-cluster"), problem);
        }
    }
}

/// Makes the data directory. As root, it then hands that to the daemon user, and becomes that user.
pub fn prepare_volume_and_drop_root(context: &Context, daemon: Option<Daemon>) -> Result<Report> {
    let Context { settings, volume, .. } = context;
    let mut report = Report::default();
    volume.create()?;
    let Some(daemon) = daemon else { return Ok(report) };
    let mut to_hand_over = create_missing_parents(context);
    to_hand_over.extend([volume.data_dir.path.clone(), volume.data_dir.wal_dir()]);
    for path in to_hand_over.iter().filter_map(|path| path.canonicalize().ok()) {
        // Some network volumes refuse root, yet serve the daemon user.
        if let Err(error) = daemon.chown_tree(&path) {
            warn!("cannot give {} to UID {}: {error}", path.display(), daemon.uid);
        }
    }
    daemon.assume()?;
    info!("Running as UID {} and GID {}", daemon.uid, daemon.gid);
    checks::files(settings, &mut report);
    if let Err(error) = file_error::check_usable(&volume.data_dir.path) {
        report.errors.push(error.to_string());
    }
    Ok(report)
}

/// The daemon user may be unable to make the directories above the WAL and `etcd.yaml`. Returns those that were made.
fn create_missing_parents(context: &Context) -> Vec<PathBuf> {
    let wal_dir = context.settings.wal_dir.as_ref().map(|_| context.volume.data_dir.wal_dir());
    let mut made = Vec::new();
    for parent in wal_dir.iter().chain(&context.settings.init.conf_file).filter_map(|path| path.parent()) {
        if !parent.exists() && std::fs::create_dir_all(parent).is_ok() {
            made.push(parent.to_owned());
        }
    }
    made
}
