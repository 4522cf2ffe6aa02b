//! The options for one run of etcd, and the spawn.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use tempfile::TempDir;
use tracing::{info, warn};

use crate::config::{self, EtcdConfig, InitSettings, Options, Report, Settings, member_list};
use crate::context::Context;
use crate::etcd::{Binary, LogForwarder, PRIVATE_SOCKET, PrivateRoot, capabilities};
use crate::net::Listeners;
use crate::net::tls::TrustedFiles;
use crate::peers;
use crate::process::Child;
use crate::protocol::Member;
use crate::protocol::founding::{FOUNDER_MARK, FoundingPhase};
use crate::util::blocking::on_disk;
use crate::util::durable;
use crate::volume::socket_dir::{self, SocketDir};
use crate::volume::{Volume, auto_tls};

pub struct Launch {
    options: Options,
    pub founding: FoundingPhase,
    /// The member list that a joiner starts from.
    pub joining: Option<Vec<Member>>,
    pub creates_cluster: bool,
}

/// A running etcd, and what must live as long as it does.
pub struct Launched {
    pub etcd: Child,
    pub log: LogForwarder,
    pub socket_dir: Option<SocketDir>,
    /// A founder's etcd has no public client port, so the init answers probes there.
    pub probes: Option<Listeners>,
    pub private_root: Option<PrivateRoot>,
    pub trusted_files: TrustedFiles,
    _config_file: ConfigFile,
}

struct ConfigFile {
    path: PathBuf,
    _temporary_dir: Option<TempDir>,
}

impl Launch {
    fn new(options: Options, founding: FoundingPhase) -> Self {
        Self { options, founding, joining: None, creates_cluster: false }
    }

    pub fn as_configured(context: &Context) -> Self {
        Self::new(context.settings.options.clone(), FoundingPhase::Over)
    }

    pub async fn restart(context: &Context) -> Self {
        let journal = context.on_volume(Volume::journal).await.unwrap_or_else(|error| {
            warn!("{error:#}");
            Default::default()
        });
        let mut options = context.settings.options.clone();
        options.set("initial-cluster-state", "existing");
        if options.is_on("force-new-cluster") && journal.forced {
            warn!("{} has already acted and is ignored; unset it", options.origin("force-new-cluster"));
            options.remove("force-new-cluster");
        }
        Self::new(options, journal.founding_phase())
    }

    pub fn founder(options: Options, founding: FoundingPhase) -> Self {
        Self { creates_cluster: true, ..Self::new(options, founding) }
    }

    /// etcd wants exactly the current members' peer URLs, under any distinct names.
    pub fn joiner(context: &Context, members: &[Member], founding: FoundingPhase) -> Self {
        let own_urls = context.peer_urls();
        let name_of = |member: &Member| {
            if member.is_at(&own_urls) { context.settings.name.clone() } else { format!("{:x}", member.id) }
        };
        let names: Vec<_> = members.iter().map(name_of).collect();
        let pairs = names.iter().zip(members).map(|(name, member)| (name.as_str(), member.peer_urls.clone()));
        let mut options = context.settings.options.clone();
        options.set("initial-cluster", member_list::join(pairs));
        options.set("initial-cluster-state", "existing");
        options.remove("force-new-cluster");
        Self { joining: Some(members.to_vec()), ..Self::new(options, founding) }
    }

    pub async fn spawn(&self, context: &Context) -> Result<Launched> {
        let mut options = self.options.clone();
        let mut command = Binary::command(&context.binary()?.path);
        if Binary::sets_gomaxprocs() && context.etcd_version().await.is_ok_and(capabilities::follows_cpu_limit) {
            command.env_remove("GOMAXPROCS");
        }
        let mut socket_dir = None;
        let needs_root = context.status.credentials.needs_private_root.take() && !self.founding.is_founder();
        if self.founding.is_founder() || needs_root || context.connector.is_locked_out() {
            let public = options.text("listen-client-urls").unwrap_or_default();
            options.set("listen-client-urls", format!("{public},unix://{PRIVATE_SOCKET}"));
            options.make_paths_absolute();
            let directory = context.on_volume(SocketDir::new).await?;
            command.current_dir(directory.path());
            socket_dir = Some(directory);
        }
        let (mut probes, mut private_root) = (None, None);
        if self.founding.is_founder() {
            hide_from_clients(&mut options);
        } else if let Some(directory) = socket_dir.as_ref().filter(|_| needs_root) {
            let (settings, directory) = (context.settings.clone(), directory.path().to_owned());
            let root;
            (options, root) = on_disk(move || admit_only_the_init(options, &settings, &directory)).await?;
            private_root = Some(root);
        }
        if self.founding.is_founder() || needs_root {
            let vacated = ["listen-client-urls", "listen-client-http-urls"];
            probes = peers::answer_liveness_probes(&context.settings, &vacated).ok();
        }
        let log = LogForwarder::attach(&mut command, &mut options)?;

        info!("Generating etcd config file using env variables");
        let config = EtcdConfig::new(&options, context.config_version().await?, &mut Report::default());
        let (settings, yaml) = (context.settings.clone(), config.yaml());
        let prepare_files = move |volume: &Volume| {
            auto_tls::renew_expired(&settings);
            let trusted_files = TrustedFiles::read(&settings).unwrap_or_default();
            ConfigFile::write(&settings.init, volume, yaml.as_bytes()).map(|file| (file, trusted_files))
        };
        let (config_file, trusted_files) = context.on_volume(prepare_files).await?;
        command.arg("--config-file").arg(&config_file.path).args(&config.flags);
        let etcd = context.children.spawn_main(&mut command).with_context(|| {
            format!("cannot run {:?}; set ETCD_INIT_ETCD_BIN to etcd's path", command.get_program())
        })?;
        info!("Started etcd as process {} with {}", etcd.pid(), config_file.path.display());
        Ok(Launched { etcd, log, socket_dir, probes, private_root, trusted_files, _config_file: config_file })
    }
}

fn hide_from_clients(options: &mut Options) {
    options.set("listen-client-urls", format!("unix://{PRIVATE_SOCKET}"));
    options.remove("listen-client-http-urls");
    // etcd's check would hold each joiner for 5 s. Learners cannot cost quorum, and no client sees this etcd, which
    // restarts with the user's setting.
    options.set("strict-reconfig-check", false);
    // The joiners see this in the member list, and are not ready until it is gone.
    let advertised = options.text("advertise-client-urls").unwrap_or_default();
    options.set("advertise-client-urls", format!("{advertised},{FOUNDER_MARK}"));
}

/// The member stays a voter meanwhile. etcd has one CA for all its client listeners, so the public ones must go.
fn admit_only_the_init(mut options: Options, settings: &Settings, directory: &Path) -> Result<(Options, PrivateRoot)> {
    options.set("listen-client-urls", format!("unix://{PRIVATE_SOCKET},unixs://{}", PrivateRoot::SOCKET));
    options.remove("listen-client-http-urls");
    options.remove("listen-metrics-urls");
    let root = PrivateRoot::grant(&mut options, settings, directory)?;
    Ok((options, root))
}

impl ConfigFile {
    /// It goes to `ETCD_CONF_FILE`, unless that is the user's or read-only. Then it goes to a private place.
    fn write(init: &InitSettings, volume: &Volume, yaml: &[u8]) -> Result<Self> {
        let path = std::path::absolute(init.conf_file())?;
        if !config::belongs_to_user(&path) {
            // The default place exists only in the image, and is neither made nor missed elsewhere.
            let is_named = init.conf_file.is_some();
            let parent = path.parent().filter(|_| is_named);
            match parent.map_or(Ok(()), std::fs::create_dir_all).and_then(|()| durable::write_unsynced(&path, yaml)) {
                Ok(()) => return Ok(Self { path, _temporary_dir: None }),
                Err(error) if is_named => {
                    warn!("ETCD_CONF_FILE={path:?}: cannot write it ({error}); using a private place")
                }
                Err(_) => {}
            }
        }
        if let Ok(path) = write_privately(&volume.state_dir(), yaml) {
            return Ok(Self { path, _temporary_dir: None });
        }
        let directory = socket_dir::temporary_dir()?;
        Ok(Self { path: write_privately(directory.path(), yaml)?, _temporary_dir: Some(directory) })
    }
}

fn write_privately(directory: &Path, yaml: &[u8]) -> io::Result<PathBuf> {
    let path = directory.join("etcd.yaml");
    durable::create_dir(directory)?;
    durable::write_unsynced(&path, yaml)?;
    Ok(path)
}
