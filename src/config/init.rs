//! The settings of the init itself, as opposed to etcd's options.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::report::Report;
use super::s3::S3;
use super::snapshots::Snapshots;
use super::typed::Typed;
use super::upkeep::Upkeep;
use super::value;
use super::vars::Vars;

pub const VARIABLES: &[&str] = &[
    "ALLOW_NONE_AUTHENTICATION",
    "AWS_ACCESS_KEY_ID",
    "AWS_CA_BUNDLE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT_URL_STS",
    "AWS_REGION",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "BITNAMI_DEBUG",
    "ETCD_CLUSTER_DOMAIN",
    "ETCD_CONFIG_FILE",
    "ETCD_CONF_FILE",
    "ETCD_DAEMON_GROUP",
    "ETCD_DAEMON_USER",
    "ETCD_DISABLE_PRESTOP",
    "ETCD_DISASTER_RECOVERY",
    "ETCD_EXTRA_AUTH_FLAGS",
    "ETCD_INIT_CONDITIONS",
    "ETCD_INIT_CONDITION_INTERVAL",
    "ETCD_INIT_DEFRAG_THRESHOLD",
    "ETCD_INIT_ETCD_BIN",
    "ETCD_INIT_HTTP_ADDRESS",
    "ETCD_INIT_KUBE_CREDENTIALS_DIR",
    "ETCD_INIT_KUBE_URL",
    "ETCD_INIT_LEARNER_TIMEOUT",
    "ETCD_INIT_LOG_FORMAT",
    "ETCD_INIT_PAUSE",
    "ETCD_INIT_PREUPGRADE_TIMEOUT",
    "ETCD_INIT_S3_CREDENTIALS",
    "ETCD_INIT_S3_PATH_STYLE",
    "ETCD_INIT_SNAPSHOTS_DIR",
    "ETCD_INIT_SNAPSHOT_COMPRESSION",
    "ETCD_INIT_SNAPSHOT_FILENAME",
    "ETCD_INIT_SNAPSHOT_IDENTITY",
    "ETCD_INIT_SNAPSHOT_INTERVAL",
    "ETCD_INIT_SNAPSHOT_KEEP_DAILY",
    "ETCD_INIT_SNAPSHOT_KEEP_HOURLY",
    "ETCD_INIT_SNAPSHOT_KEEP_WEEKLY",
    "ETCD_INIT_SNAPSHOT_RECIPIENTS",
    "ETCD_INIT_STOP_TIMEOUT",
    "ETCD_ON_K8S",
    "ETCD_PREUPGRADE_START_DELAY",
    "ETCD_ROOT_PASSWORD",
    "ETCD_SNAPSHOTS_DIR",
    "ETCD_SNAPSHOT_HISTORY_LIMIT",
    "ETCD_START_FROM_SNAPSHOT",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "MY_STS_NAME",
];

/// A leader whose successor is stopping too needs 7 s, and Docker kills at 10 s.
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Password(pub(super) String);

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
pub struct InitSettings {
    pub allow_no_authentication: bool,
    pub root_password: Option<Password>,
    pub static_membership: bool,
    pub paused: bool,
    pub recovery: bool,
    pub snapshots: Snapshots,
    /// Or what is wrong with its variables.
    pub s3: Result<S3, Vec<String>>,
    pub upkeep: Upkeep,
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

    etcd_root_password: Option<String>,

    my_sts_name: Option<String>,
}

impl InitSettings {
    pub fn read(vars: &Vars, report: &mut Report) -> Self {
        let pairs = vars.iter().map(|(name, var)| (name.to_owned(), var.text.clone()));
        let texts: Texts = envy::from_iter(pairs).unwrap_or_else(|error| {
            report.error("the environment", format!("{error}; set each variable once"));
            Texts::default()
        });
        let mut typed = Typed { vars, report };
        let (snapshots, s3) = (Snapshots::read(&mut typed), S3::read(&mut typed));
        if snapshots.store.is_s3() || snapshots.startup.as_ref().is_some_and(|startup| startup.is_s3()) {
            typed.report.errors.extend(s3.clone().err().into_iter().flatten());
        }
        let _only_checked = typed.switch("ETCD_ON_K8S");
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
            snapshots,
            s3,
            upkeep: Upkeep::read(&mut typed),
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
