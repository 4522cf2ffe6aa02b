//! The options for one run of etcd, and the spawn.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tracing::{info, warn};

use super::private::{self, SocketDir};
use crate::cluster::{Listeners, SOCKET};
use crate::decide::Member;
use crate::duties::FORMING_URL;
use crate::node::Node;
use crate::process::{Binary, Child, Relay};
use crate::settings::{self, EtcdConfig, Options, Report, roster};
use crate::volume::durable;

pub struct Launch {
    options: Options,
    /// The other founding members, until they all vote.
    pub founding: Vec<String>,
    /// This member founded, and hides from clients until then.
    pub is_forming: bool,
    /// The member list that a joiner starts from.
    pub joining: Option<Vec<Member>>,
}

/// A running etcd, and what must live as long as it does.
pub struct Launched {
    pub etcd: Child,
    pub relay: Relay,
    pub sockets: Option<SocketDir>,
    pub probes: Option<Listeners>,
    _config_dir: Option<TempDir>,
}

impl Launch {
    pub(super) fn as_configured(node: &Node) -> Self {
        Self { options: node.settings.options.clone(), founding: Vec::new(), is_forming: false, joining: None }
    }

    pub(super) fn restart(node: &Node) -> Self {
        let mut launch = Self::as_configured(node);
        launch.options.set("initial-cluster-state", "existing");
        let journal = node.volume.journal().inspect_err(|error| warn!("{error:#}")).unwrap_or_default();
        if launch.options.is_on("force-new-cluster") && journal.forced {
            warn!("{} has already acted and is ignored; unset it", launch.options.origin("force-new-cluster"));
            launch.options.remove("force-new-cluster");
        }
        Self { founding: journal.founding, is_forming: journal.is_founder, ..launch }
    }

    pub(super) fn found(options: Options, joiners: Vec<String>) -> Self {
        Self { options, is_forming: !joiners.is_empty(), founding: joiners, joining: None }
    }

    /// etcd wants exactly the current members' peer URLs, under any distinct names.
    pub(super) fn join(node: &Node, members: &[Member], founding: Vec<String>) -> Self {
        let own_urls = node.peer_urls();
        let name = |member: &Member| {
            if member.is_at(&own_urls) { node.settings.name.clone() } else { format!("{:x}", member.id) }
        };
        let names: Vec<_> = members.iter().map(name).collect();
        let list =
            roster::join(names.iter().zip(members).map(|(name, member)| (name.as_str(), member.peer_urls.clone())));
        let mut launch = Self::as_configured(node);
        launch.options.set("initial-cluster", list);
        launch.options.set("initial-cluster-state", "existing");
        launch.options.remove("force-new-cluster");
        Self { joining: Some(members.to_vec()), founding, ..launch }
    }

    pub async fn spawn(&self, node: &Node) -> Result<Launched> {
        let mut options = self.options.clone();
        let mut command = Binary::command(&node.binary()?.path);
        let (mut sockets, mut probes) = (None, None);
        let is_forming = self.is_forming;
        if is_forming || node.dialer.is_locked_out() {
            let private = format!("unix://{SOCKET}");
            let both = format!("{},{private}", options.text("listen-client-urls").unwrap_or_default());
            options.set("listen-client-urls", if is_forming { private } else { both });
            options.make_paths_absolute();
            command.current_dir(sockets.insert(SocketDir::new(&node.volume)?).path());
        }
        if is_forming {
            // etcd's check would hold each joiner for 5 s. Learners cannot cost quorum, and no
            // client sees this etcd, which restarts with the user's setting.
            options.set("strict-reconfig-check", false);
            // The joiners see this in the member list, and are not ready until it is gone.
            let advertised = options.text("advertise-client-urls").unwrap_or_default();
            options.set("advertise-client-urls", format!("{advertised},{FORMING_URL}"));
            options.remove("listen-client-http-urls");
            probes = node.dialer.answer_probes(&["listen-client-urls", "listen-client-http-urls"]).ok();
        }

        info!("Generating etcd config file using env variables");
        let config = EtcdConfig::new(&options, node.config_version().await?, &mut Report::default());
        let (path, _config_dir) = write_config(node, config.yaml().as_bytes())?;
        command.arg("--config-file").arg(&path).args(&config.flags);
        let relay = Relay::attach(&mut command)?;
        let etcd = node.children.spawn_main(&mut command);
        let etcd = etcd.with_context(|| {
            format!("cannot run {:?}; set ETCD_INIT_ETCD_BIN to etcd's path", command.get_program())
        })?;
        info!("Started etcd as process {} with {}", etcd.pid(), path.display());
        Ok(Launched { etcd, relay, sockets, probes, _config_dir })
    }
}

/// To `ETCD_CONF_FILE` unless that is the user's or read-only, else to a private place.
fn write_config(node: &Node, yaml: &[u8]) -> Result<(PathBuf, Option<TempDir>)> {
    let own = &node.settings.own;
    let wanted = std::path::absolute(own.conf_file())?;
    if !settings::belongs_to_user(&wanted) {
        let parent = wanted.parent().filter(|_| own.conf_file.is_some());
        match parent.map_or(Ok(()), std::fs::create_dir_all).and_then(|()| durable::write_unsynced(&wanted, yaml)) {
            Ok(()) => return Ok((wanted, None)),
            Err(error) if own.conf_file.is_some() => {
                warn!("ETCD_CONF_FILE={wanted:?}: cannot write it ({error}); using a private place")
            }
            Err(_) => {}
        }
    }
    let write_in = |directory: &Path| {
        let path = directory.join("etcd.yaml");
        durable::create_dir(directory).and_then(|()| durable::write_unsynced(&path, yaml)).map(|()| path)
    };
    if let Ok(path) = write_in(&node.volume.state_dir()) {
        return Ok((path, None));
    }
    let directory = private::temporary_dir()?;
    Ok((write_in(directory.path())?, Some(directory)))
}
