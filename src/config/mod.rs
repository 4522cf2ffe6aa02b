//! Variables, the user's config file and arguments, turned into typed settings.
//!
//! Nothing here changes anything on disk or reads the process's own environment.

mod arguments;
pub mod checks;
mod file;
pub mod first_start;
pub mod init;
mod live;
mod location;
pub mod member_list;
mod misspelt;
mod options;
#[cfg(test)]
mod properties;
mod proxy;
mod render;
mod report;
pub mod s3;
mod snapshots;
pub mod table;
#[cfg(test)]
mod tests;
mod typed;
pub mod upkeep;
pub mod users;
pub mod value;
pub mod variables;
mod vars;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use crate::protocol::Version;
pub use file::belongs_to_user;
pub use init::{InitSettings, Password};
pub use live::Live;
pub use location::Location;
pub use options::Options;
pub use render::EtcdConfig;
pub use report::{Report, SettingError, Subject};
pub use snapshots::Keys;
pub use vars::PASSED_TO_ETCD;

use self::arguments::Flag;
use self::misspelt::Misspelling;
use self::proxy::ProxiedPeer;
use self::vars::{OptionVar, Vars};
use crate::protocol::roster::ListedMember;
use crate::protocol::url::{self, Url};

const DEFAULT_CONF_FILE: &str = "/opt/bitnami/etcd/conf/etcd.yaml";
const DEFAULT_DATA_DIR: &str = "/bitnami/etcd/data";
const DEFAULT_PEER_URL: &str = "http://localhost:2380";
const DEFAULT_TOKEN: &str = "etcd-cluster";

const DEFAULT_QUOTA_BYTES: i64 = 2 << 30;

const DEFAULTS: &[(&str, &str)] = &[
    ("name", "default"),
    ("data-dir", DEFAULT_DATA_DIR),
    ("listen-client-urls", "http://0.0.0.0:2379"),
    ("advertise-client-urls", "http://127.0.0.1:2379"),
    ("listen-peer-urls", DEFAULT_PEER_URL),
    ("initial-cluster-token", DEFAULT_TOKEN),
    // etcd's default under flags. A config file has none, and then never compacts.
    ("auto-compaction-mode", "periodic"),
];

/// Which of a member's two sets of listeners and certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Peer,
}

impl Side {
    /// This side's name for a TLS option.
    pub fn option(self, name: &str) -> String {
        match self {
            Self::Client => name.to_owned(),
            Self::Peer => format!("peer-{name}"),
        }
    }

    pub fn listen_option(self) -> &'static str {
        match self {
            Self::Client => "listen-client-urls",
            Self::Peer => "listen-peer-urls",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub init: InitSettings,
    pub options: Options,
    pub name: String,
    pub data_dir: PathBuf,
    /// Where another entrypoint would have put the data, given the same settings.
    pub other_data_dirs: Vec<PathBuf>,
    /// Whether the user set `data_dir`.
    pub has_data_dir: bool,
    pub wal_dir: Option<PathBuf>,
    /// The advertised peer URLs. There is at least one.
    pub peer_urls: Vec<Url>,
    /// Whether the user set those, or they come from the member list.
    pub has_peer_urls: bool,
    pub members: Vec<ListedMember>,
    /// Whether the user gave a member list, or `members` is just this member.
    pub has_member_list: bool,
    pub declared_existing: bool,
    pub misspellings: Vec<Misspelling>,
    pub proxied_peer: Option<ProxiedPeer>,
}

impl Settings {
    /// A value with an error in the report falls back to its default, so that later checks run.
    pub fn load(environment: &[(OsString, OsString)], arguments: &[String]) -> (Self, Report) {
        let mut report = Report::default();
        let vars = Vars::read(environment, &mut report);
        let init = InitSettings::read(&vars, &mut report);
        let arguments = arguments::parse(arguments, &mut report);

        let mut options = Options::default();
        read_config_file(arguments.config_file, &init, &mut options, &mut report);
        let dirs_of_file = data_dirs_beside_a_file(&options, &vars);
        for OptionVar { opt, var, .. } in vars.options() {
            options.read(opt, var.origin.clone(), &var.text, &mut report);
        }
        for Flag { opt, origin, text } in arguments.options {
            options.read(opt, origin, &text, &mut report);
        }
        let misspellings = misspelt::find(environment, &options, &init);
        let mut settings = Self { misspellings, ..Self::complete(init, options, &mut report) };
        settings.proxied_peer = proxy::first_proxied_peer(environment, &settings);
        settings.other_data_dirs.extend(dirs_of_file);
        (settings, report)
    }

    fn complete(init: InitSettings, mut options: Options, report: &mut Report) -> Self {
        let has_data_dir = options.get("data-dir").is_some();
        for (name, value) in DEFAULTS {
            options.set_default(name, *value);
        }
        // The gateway is on under flags, but off under etcd 3.4's config file.
        options.set_default("enable-grpc-gateway", true);
        let name = options.text("name").unwrap_or_default().to_owned();

        let mut peer_urls = options.urls("initial-advertise-peer-urls");
        let has_peer_urls = !peer_urls.is_empty();
        let fallback = Url::parse(DEFAULT_PEER_URL).expect("the default is a URL");
        let list = options.text("initial-cluster").unwrap_or_default();
        let mut members = match member_list::parse(list, peer_urls.first().unwrap_or(&fallback)) {
            Ok(members) => members,
            Err(problem) => {
                report.error(options.subject("initial-cluster"), problem);
                Vec::new()
            }
        };
        // A list of bare hosts knows this member by its URL alone.
        if !list.contains('=')
            && let Some(me) = members.iter_mut().find(|member| member.urls.iter().any(|url| peer_urls.contains(url)))
        {
            me.name.clone_from(&name);
        }
        if peer_urls.is_empty() {
            peer_urls = members.iter().find(|member| member.name == name).map_or(vec![fallback], |me| me.urls.clone());
        }
        let has_member_list = !members.is_empty();
        if !has_member_list {
            members.push(ListedMember { name: name.clone(), urls: peer_urls.clone() });
        }
        options.set("initial-advertise-peer-urls", url::strings(&peer_urls).join(","));

        let mut settings = Self {
            other_data_dirs: vec![DEFAULT_DATA_DIR.into(), format!("{name}.etcd").into()],
            name,
            data_dir: options.text("data-dir").unwrap_or_default().into(),
            wal_dir: options.text("wal-dir").map(PathBuf::from),
            declared_existing: options.text("initial-cluster-state") == Some("existing"),
            peer_urls,
            members,
            has_data_dir,
            has_peer_urls,
            has_member_list,
            misspellings: Vec::new(),
            proxied_peer: None,
            options,
            init,
        };
        if settings.etcd_discovery_option().is_none() {
            let list = member_list::join(
                settings.members.iter().map(|member| (member.name.as_str(), url::strings(&member.urls))),
            );
            settings.options.set("initial-cluster", list);
        }
        settings
    }

    pub fn use_data_dir(&mut self, path: &Path) {
        self.options.set("data-dir", path.to_string_lossy());
        self.data_dir = path.to_owned();
    }

    /// The option that makes etcd find its cluster without the init.
    pub fn etcd_discovery_option(&self) -> Option<&'static str> {
        let is_set = |name: &&str| self.options.get(name).is_some_and(|entry| entry.value != "off");
        ["discovery", "discovery-srv", "discovery-endpoints", "proxy"].into_iter().find(is_set)
    }

    pub fn own_listing(&self) -> Option<&ListedMember> {
        self.members.iter().find(|member| member.name == self.name)
    }

    pub fn others(&self) -> impl Iterator<Item = &ListedMember> {
        let is_me = |member: &ListedMember| {
            member.name == self.name || member.urls.iter().any(|url| self.peer_urls.contains(url))
        };
        self.members.iter().filter(move |member| !is_me(member))
    }

    /// Whether no setting leads to another member.
    pub fn is_alone(&self) -> bool {
        self.others().next().is_none() && self.init.cluster_domain.is_none() && self.etcd_discovery_option().is_none()
    }

    pub fn has_default_token(&self) -> bool {
        self.options.text("initial-cluster-token") == Some(DEFAULT_TOKEN)
    }

    /// Whether a client needs neither a password nor a certificate.
    pub fn is_open(&self) -> bool {
        let asks_for_certificate =
            self.options.is_on("client-cert-auth") || self.options.get("trusted-ca-file").is_some();
        let all_tls = self
            .options
            .urls("listen-client-urls")
            .iter()
            .all(|url| url.is_tls() || url.is_loopback() || url.is_socket());
        self.init.root_password.is_none() && !(asks_for_certificate && all_tls)
    }

    /// `None` where it is turned off.
    pub fn quota_bytes(&self) -> Option<i64> {
        match self.options.get("quota-backend-bytes").and_then(|entry| entry.value.as_i64()) {
            None | Some(0) => Some(DEFAULT_QUOTA_BYTES),
            Some(quota) => (quota > 0).then_some(quota),
        }
    }

    /// With less than a twentieth of the quota free, a cleared NOSPACE alarm would be back at once.
    pub fn fits_quota(&self, db_bytes: i64) -> bool {
        self.quota_bytes().is_none_or(|quota| db_bytes <= quota - quota / 20)
    }

    pub fn depends_on_version(&self) -> bool {
        self.options.entries().any(|entry| entry.opt.depends_on_version())
            || self.options.text("logger") == Some("capnslog")
    }
}

impl InitSettings {
    pub fn conf_file(&self) -> &Path {
        self.conf_file.as_deref().unwrap_or(Path::new(DEFAULT_CONF_FILE))
    }
}

/// Reads the file that a flag or a variable names, or else one that the user mounted where the init writes its own.
fn read_config_file(from_flag: Option<String>, init: &InitSettings, options: &mut Options, report: &mut Report) {
    let conf_file = init.conf_file();
    if let Some(path) = from_flag.map(PathBuf::from).or(init.config_file.clone()) {
        file::read(&path, options, report);
    } else if belongs_to_user(conf_file) {
        file::read(conf_file, options, report);
    } else if !conf_file.exists() {
        warn_of_unread_file(&conf_file.with_file_name("etcd.conf.yml"), report);
    }
}

/// Where etcd put its data under another entrypoint. Beside a config file, or any `ETCD_CFG_*`, it took neither its
/// name nor its directory from a variable.
fn data_dirs_beside_a_file(from_file: &Options, vars: &Vars) -> Vec<PathBuf> {
    let mut dirs = Vec::from_iter(from_file.text("data-dir").map(PathBuf::from));
    if from_file.entries().next().is_some() || vars.has_cfg_variable() {
        dirs.push(format!("{}.etcd", from_file.text("name").unwrap_or("default")).into());
    }
    dirs
}

fn warn_of_unread_file(path: &Path, report: &mut Report) {
    if path.exists() {
        report.warn(path.display(), "not read; point ETCD_CONFIG_FILE at it to use it");
    }
}
