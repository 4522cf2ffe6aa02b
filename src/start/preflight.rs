//! Everything that can refuse a start, checked before anything on disk changes.

use std::path::Path;

use anyhow::Result;
use tracing::{info, warn};

use crate::cluster::tls;
use crate::node::Node;
use crate::process::privileges::Daemon;
use crate::settings::{EtcdConfig, Report, Version, checks};
use crate::volume::{Db, access};

pub async fn check(node: &Node, report: &mut Report) {
    let Node { settings, volume, .. } = node;
    checks::member(settings, report);
    tls::check(settings, report);
    let has_data =
        volume.check().and_then(|()| volume.has_data()).map_err(|error| report.errors.push(format!("{error:#}")));
    if has_data == Ok(false) {
        checks::first_start(settings, report);
        report.errors.extend(volume.journal().err().map(|error| format!("{error:#}")));
    }
    match node.config_version().await {
        Ok(version) => drop(EtcdConfig::new(&settings.options, version, report)),
        Err(error) => return report.errors.push(format!("{error:#}")),
    }
    if has_data == Ok(true) && node.binary().is_ok() {
        check_version_step(node, report).await;
    }
}

/// etcd cannot read newer data, and must pass through each minor version.
async fn check_version_step(node: &Node, report: &mut Report) {
    let Some(data) = Db::open(&node.volume.db_path()).ok().and_then(|db| db.cluster_version()) else { return };
    let may_step_back = u16::from(node.settings.options.is_on("next-cluster-version-compatible"));
    let fits = |binary: Version| (data.minor - may_step_back..=data.minor.saturating_add(1)).contains(&binary.minor);
    let binary = match node.etcd_version().await {
        // The remembered answer may be stale where the binary is a wrapper script.
        Ok(binary) if !fits(binary) => node.ask_etcd_version().await,
        known => known,
    };
    let binary = match binary {
        Ok(binary) if fits(binary) => return,
        Ok(binary) => binary,
        Err(error) => return report.warnings.push(format!("{error:#}")),
    };
    let way_out = match binary.minor < data.minor {
        true => format!("run etcd 3.{} again; to downgrade, follow etcd's downgrade guide", data.minor),
        false => format!("upgrade one minor version at a time: run etcd 3.{} on every member first", data.minor + 1),
    };
    let subject = node.volume.data_dir.display();
    report.error(subject, format!("the data is of etcd 3.{}, and the binary is {binary}; {way_out}", data.minor));
}

/// The first changes on disk: makes the data directory and, as root, hands it to the daemon user.
pub fn move_in(node: &Node, daemon: Option<Daemon>) -> Result<Report> {
    let Node { settings, volume, .. } = node;
    let mut report = Report::default();
    let Some(daemon) = daemon else { return volume.create().map(|()| report) };
    volume.create()?;
    let wal_dir = volume.wal_dir();
    let to_make = [settings.wal_dir.as_ref().map(|_| wal_dir.as_path()), settings.own.conf_file.as_deref()];
    let made = to_make
        .into_iter()
        .flatten()
        .filter_map(Path::parent)
        .filter(|parent| !parent.exists() && std::fs::create_dir_all(parent).is_ok());
    for path in made.chain([volume.data_dir.as_path(), &wal_dir]).filter_map(|path| path.canonicalize().ok()) {
        // Some network volumes refuse root, yet serve the daemon user.
        if let Err(error) = daemon.own_tree(&path) {
            warn!("cannot give {} to UID {}: {error}", path.display(), daemon.uid);
        }
    }
    daemon.assume()?;
    info!("Running as UID {} and GID {}", daemon.uid, daemon.gid);
    checks::files(settings, &mut report);
    report.errors.extend(access::check_usable(&volume.data_dir).err().map(|error| error.to_string()));
    Ok(report)
}
