//! The settings of the init itself, as opposed to etcd's options.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::report::Report;
use super::value;
use super::vars::Vars;

pub const VARIABLES: &[&str] = &[
    "ALLOW_NONE_AUTHENTICATION",
    "BITNAMI_DEBUG",
    "ETCD_CLUSTER_DOMAIN",
    "ETCD_CONF_FILE",
    "ETCD_CONFIG_FILE",
    "ETCD_DAEMON_GROUP",
    "ETCD_DAEMON_USER",
    "ETCD_DISABLE_PRESTOP",
    "ETCD_DISASTER_RECOVERY",
    "ETCD_EXTRA_AUTH_FLAGS",
    "ETCD_INIT_ETCD_BIN",
    "ETCD_INIT_LEARNER_TIMEOUT",
    "ETCD_INIT_LOG_FORMAT",
    "ETCD_INIT_PAUSE",
    "ETCD_INIT_PREUPGRADE_TIMEOUT",
    "ETCD_INIT_SNAPSHOTS_DIR",
    "ETCD_INIT_SNAPSHOT_FILENAME",
    "ETCD_INIT_STOP_TIMEOUT",
    "ETCD_ON_K8S",
    "ETCD_PREUPGRADE_START_DELAY",
    "ETCD_ROOT_PASSWORD",
    "ETCD_SNAPSHOTS_DIR",
    "ETCD_START_FROM_SNAPSHOT",
    "MY_STS_NAME",
];

/// A leader whose successor is stopping too needs 7 s, and Docker kills at 10 s.
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Password(String);

impl Password {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

#[derive(Clone, Debug)]
pub struct Own {
    pub allow_no_authentication: bool,
    pub root_password: Option<Password>,
    pub static_membership: bool,
    pub paused: bool,
    pub recovery: bool,
    pub snapshots_dir: PathBuf,
    pub startup_snapshot: Option<PathBuf>,
    pub on_kubernetes: bool,
    pub cluster_domain: Option<String>,
    pub stateful_set: Option<String>,
    pub etcd_bin: Option<PathBuf>,
    pub conf_file: Option<PathBuf>,
    pub config_file: Option<PathBuf>,
    pub daemon_user: Option<String>,
    pub daemon_group: Option<String>,
    pub skip_client_verification: bool,
    pub stop_timeout: Duration,
    pub learner_timeout: Duration,
    pub preupgrade_delay: Duration,
    pub preupgrade_timeout: Duration,
    pub json_logs: bool,
    pub debug: bool,
}

/// The variables that are plain text.
#[derive(Default, Deserialize)]
struct Texts {
    etcd_cluster_domain: Option<String>,
    etcd_conf_file: Option<PathBuf>,
    etcd_config_file: Option<PathBuf>,
    etcd_daemon_group: Option<String>,
    etcd_daemon_user: Option<String>,
    etcd_extra_auth_flags: Option<String>,
    etcd_init_etcd_bin: Option<PathBuf>,
    etcd_init_snapshot_filename: Option<PathBuf>,
    etcd_init_snapshots_dir: Option<PathBuf>,
    etcd_root_password: Option<String>,
    etcd_snapshots_dir: Option<PathBuf>,
    my_sts_name: Option<String>,
}

impl Own {
    pub fn read(vars: &Vars, report: &mut Report) -> Self {
        let pairs = vars.iter().map(|(name, var)| (name.to_owned(), var.text.clone()));
        let texts: Texts = envy::from_iter(pairs).unwrap_or_else(|error| {
            report.error("the environment", format!("{error}; set each variable once"));
            Texts::default()
        });
        let mut typed = Typed { vars, report };
        let startup_snapshot = match (typed.switch("ETCD_START_FROM_SNAPSHOT"), texts.etcd_init_snapshot_filename) {
            (true, Some(file)) => Some(texts.etcd_init_snapshots_dir.unwrap_or("/init-snapshot".into()).join(file)),
            (true, None) => {
                let fix = "names no file; set ETCD_INIT_SNAPSHOT_FILENAME, or turn it off";
                typed.report.error("ETCD_START_FROM_SNAPSHOT=\"yes\"", fix);
                None
            }
            (false, _) => None,
        };
        let extra_flags = texts.etcd_extra_auth_flags.unwrap_or_default();
        let (skipping, others): (Vec<_>, Vec<_>) = extra_flags
            .split_whitespace()
            .partition(|flag| matches!(*flag, "--insecure-skip-tls-verify" | "--insecure-skip-tls-verify=true"));
        if !others.is_empty() {
            typed.report.warn("ETCD_EXTRA_AUTH_FLAGS", "only --insecure-skip-tls-verify has an effect");
        }
        Self {
            allow_no_authentication: typed.switch("ALLOW_NONE_AUTHENTICATION"),
            root_password: texts.etcd_root_password.map(Password),
            static_membership: typed.switch("ETCD_DISABLE_PRESTOP"),
            paused: typed.switch("ETCD_INIT_PAUSE"),
            recovery: typed.switch("ETCD_DISASTER_RECOVERY"),
            snapshots_dir: texts.etcd_snapshots_dir.unwrap_or("/snapshots".into()),
            startup_snapshot,
            on_kubernetes: typed.switch("ETCD_ON_K8S"),
            cluster_domain: texts.etcd_cluster_domain,
            stateful_set: texts.my_sts_name,
            etcd_bin: texts.etcd_init_etcd_bin,
            conf_file: texts.etcd_conf_file,
            config_file: texts.etcd_config_file,
            daemon_user: texts.etcd_daemon_user,
            daemon_group: texts.etcd_daemon_group,
            skip_client_verification: !skipping.is_empty(),
            stop_timeout: typed.seconds("ETCD_INIT_STOP_TIMEOUT", DEFAULT_STOP_TIMEOUT),
            learner_timeout: typed.seconds("ETCD_INIT_LEARNER_TIMEOUT", Duration::from_secs(30)),
            preupgrade_delay: typed.seconds("ETCD_PREUPGRADE_START_DELAY", Duration::ZERO),
            preupgrade_timeout: typed.seconds("ETCD_INIT_PREUPGRADE_TIMEOUT", Duration::from_secs(60)),
            json_logs: typed.get("ETCD_INIT_LOG_FORMAT", |text| value::choice(text, &["text", "json"])) == Some("json"),
            debug: typed.switch("BITNAMI_DEBUG"),
        }
    }
}

struct Typed<'a> {
    vars: &'a Vars,
    report: &'a mut Report,
}

impl Typed<'_> {
    fn get<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let var = self.vars.get(name)?;
        parse(&var.text).map_err(|problem| self.report.error(format!("{}={:?}", var.origin, var.text), problem)).ok()
    }

    fn switch(&mut self, name: &str) -> bool {
        self.get(name, value::boolean).unwrap_or(false)
    }

    fn seconds(&mut self, name: &str, default: Duration) -> Duration {
        self.get(name, value::seconds).unwrap_or(default)
    }
}
