//! Finds data that is not at `ETCD_DATA_DIR`. Bitnami's scripts overwrite that variable, and etcd
//! ignores it beside a config file, so a member that moves in may never have used it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Volume;
use crate::config::{Report, Settings};
use crate::protocol::Contents;

/// Points `settings` at the one directory that is in use. Changes nothing on disk.
pub fn locate(settings: &mut Settings, report: &mut Report) {
    let configured = Volume::new(settings);
    let is_used = is_in_use(&configured);
    // Its own errors are reported later, and a directory that an init has used needs no search.
    if is_used.as_ref().is_ok_and(|is_used| *is_used && configured.state_dir().exists()) {
        return;
    }
    let is_used = is_used.unwrap_or(false);
    let mut candidates = settings.other_data_dirs.clone();
    if !is_used {
        candidates.extend(packagers_dirs(settings));
    }
    let mut others = Vec::new();
    for path in distinct_dirs(&candidates, &configured) {
        match is_in_use(&Volume::at(path.clone())) {
            Ok(true) => others.push(path),
            Err(error) if !is_used => report.errors.push(format!("{error:#}. It may hold this member's data")),
            Ok(false) | Err(_) => {}
        }
    }
    let subject = settings.options.subject("data-dir");
    match others.as_slice() {
        [] if !is_used && !settings.has_data_dir => use_empty_volume(settings, report),
        [] => {}
        [only] if !is_used => {
            let other = only.display();
            report.warn(subject, format!("has no data, so {other} is used, which has. Set it to that"));
            settings.use_data_dir(only);
        }
        _ => {
            let places = others.iter().chain(is_used.then_some(&configured.data_dir.path));
            let places: Vec<_> = places.map(|path| path.display().to_string()).collect();
            let places = places.join(" and in ");
            report.error(subject, format!("there is data in {places}; move away what is not this member's"));
        }
    }
}

/// Where etcd's own image has the data when no directory is set, since it runs in `/`.
fn etcds_default_dirs(settings: &Settings) -> [PathBuf; 3] {
    let own = format!("{}.etcd", settings.name);
    [own.clone().into(), Path::new("/").join(own), "/default.etcd".into()]
}

/// Debian's and Red Hat's units keep the data one level below `/var/lib/etcd`.
fn packagers_dirs(settings: &Settings) -> Vec<PathBuf> {
    let parent = if settings.has_data_dir { &settings.data_dir } else { Path::new("/var/lib/etcd") };
    let mut dirs =
        ["default", "default.etcd", &format!("{}.etcd", settings.name)].map(|name| parent.join(name)).to_vec();
    if !settings.has_data_dir {
        dirs.extend(etcds_default_dirs(settings));
    }
    dirs
}

/// Someone has made or mounted that directory for the data. Anywhere else it may be lost with the container.
fn use_empty_volume(settings: &mut Settings, report: &mut Report) {
    let Some(path) = etcds_default_dirs(settings).iter().find_map(|path| path.canonicalize().ok()) else { return };
    let problem = format!("not set, so {} is used, as under etcd's own image. Set it to that", path.display());
    report.warn(settings.options.origin("data-dir"), problem);
    settings.use_data_dir(&path);
}

/// The other candidates that exist, each once, whatever links lead to it.
fn distinct_dirs(candidates: &[PathBuf], configured: &Volume) -> Vec<PathBuf> {
    let configured = configured.data_dir.path.canonicalize().ok();
    let existing = candidates.iter().filter_map(|path| path.canonicalize().ok());
    let mut others: Vec<_> = existing.filter(|path| Some(path) != configured.as_ref()).collect();
    others.sort();
    others.dedup();
    others
}

fn is_in_use(volume: &Volume) -> Result<bool> {
    Ok(volume.data_dir.has_wal()?
        || !matches!(volume.contents()?, Contents::Empty)
        || !volume.set_aside_copies()?.is_empty())
}
