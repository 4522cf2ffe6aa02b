//! Every variable of the init itself. Those that set etcd's options are in `table`.
//!
//! Only the list below can make a `Variable`, and only a `Variable` can be read, so none is read without being listed.

use std::fmt;

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    name: &'static str,
    handling: Handling,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Handling {
    pub cleaning: Cleaning,
    /// No message shows a secret. An empty `_FILE` is an error for one, since the user meant to set it.
    pub is_secret: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cleaning {
    /// Env files and templates leave spaces and quotes around a value.
    TrimAndUnquote,
    Trim,
    Verbatim,
}

impl Handling {
    pub const PLAIN: Self = Self { cleaning: Cleaning::TrimAndUnquote, is_secret: false };
    pub const KEY: Self = Self { cleaning: Cleaning::TrimAndUnquote, is_secret: true };
    /// Quotes can be part of a token.
    pub const TOKEN: Self = Self { cleaning: Cleaning::Trim, is_secret: true };
    /// Quotes and spaces can be part of a password.
    pub const PASSWORD: Self = Self { cleaning: Cleaning::Verbatim, is_secret: true };
}

impl Variable {
    pub(super) fn named(name: &str) -> Option<Self> {
        ALL.iter().find(|variable| variable.name == name).copied()
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub(super) fn handling(self) -> Handling {
        self.handling
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Defines a constant with the name of each variable, and the list of them all.
macro_rules! variables {
    ($($name:ident: $handling:ident,)*) => {
        $(pub const $name: Variable = Variable { name: stringify!($name), handling: Handling::$handling };)*

        pub static ALL: &[Variable] = &[$($name),*];
    };
}

variables! {
    ALLOW_NONE_AUTHENTICATION: PLAIN,
    AWS_ACCESS_KEY_ID: PLAIN,
    AWS_CA_BUNDLE: PLAIN,
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: PLAIN,
    AWS_CONTAINER_CREDENTIALS_FULL_URI: PLAIN,
    AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: PLAIN,
    AWS_DEFAULT_REGION: PLAIN,
    AWS_ENDPOINT_URL: PLAIN,
    AWS_ENDPOINT_URL_S3: PLAIN,
    AWS_ENDPOINT_URL_STS: PLAIN,
    AWS_REGION: PLAIN,
    AWS_ROLE_ARN: PLAIN,
    AWS_ROLE_SESSION_NAME: PLAIN,
    AWS_SECRET_ACCESS_KEY: KEY,
    AWS_SESSION_TOKEN: TOKEN,
    AWS_WEB_IDENTITY_TOKEN_FILE: PLAIN,
    BITNAMI_DEBUG: PLAIN,
    ETCD_CLUSTER_DOMAIN: PLAIN,
    ETCD_CONFIG_FILE: PLAIN,
    ETCD_CONF_FILE: PLAIN,
    ETCD_DAEMON_GROUP: PLAIN,
    ETCD_DAEMON_USER: PLAIN,
    ETCD_DISABLE_PRESTOP: PLAIN,
    ETCD_DISASTER_RECOVERY: PLAIN,
    ETCD_EXTRA_AUTH_FLAGS: PLAIN,
    ETCD_INIT_BACKUP_WINDOW: PLAIN,
    ETCD_INIT_CONDITIONS: PLAIN,
    ETCD_INIT_CONDITION_INTERVAL: PLAIN,
    ETCD_INIT_DEFRAG_THRESHOLD: PLAIN,
    ETCD_INIT_DRAIN_TIME: PLAIN,
    ETCD_INIT_ETCD_BIN: PLAIN,
    ETCD_INIT_HTTP_ADDRESS: PLAIN,
    ETCD_INIT_KUBE_CREDENTIALS_DIR: PLAIN,
    ETCD_INIT_KUBE_URL: PLAIN,
    ETCD_INIT_LEARNER_TIMEOUT: PLAIN,
    ETCD_INIT_LOG_FORMAT: PLAIN,
    ETCD_INIT_PAUSE: PLAIN,
    ETCD_INIT_PEER_WAIT: PLAIN,
    ETCD_INIT_PREUPGRADE_TIMEOUT: PLAIN,
    ETCD_INIT_ROTATE_ROOT_PASSWORD: PLAIN,
    ETCD_INIT_S3_CHECKSUM: PLAIN,
    ETCD_INIT_S3_CREDENTIALS: PLAIN,
    ETCD_INIT_S3_KMS_KEY_ID: PLAIN,
    ETCD_INIT_S3_PATH_STYLE: PLAIN,
    // The URL may hold a password.
    ETCD_INIT_S3_PROXY: KEY,
    ETCD_INIT_S3_SSE: PLAIN,
    ETCD_INIT_SNAPSHOTS_DIR: PLAIN,
    ETCD_INIT_SNAPSHOT_COMPRESSION: PLAIN,
    ETCD_INIT_SNAPSHOT_FILENAME: PLAIN,
    ETCD_INIT_SNAPSHOT_IDENTITY: KEY,
    ETCD_INIT_SNAPSHOT_INTERVAL: PLAIN,
    ETCD_INIT_SNAPSHOT_KEEP_DAILY: PLAIN,
    ETCD_INIT_SNAPSHOT_KEEP_HOURLY: PLAIN,
    ETCD_INIT_SNAPSHOT_KEEP_WEEKLY: PLAIN,
    // A private key that was put here by mistake must not be shown.
    ETCD_INIT_SNAPSHOT_RECIPIENTS: KEY,
    ETCD_INIT_STANDBY_LEARNERS: PLAIN,
    ETCD_INIT_STOP_TIMEOUT: PLAIN,
    ETCD_INIT_USERS_FILE: PLAIN,
    ETCD_ON_K8S: PLAIN,
    ETCD_PREUPGRADE_START_DELAY: PLAIN,
    ETCD_ROOT_PASSWORD: PASSWORD,
    ETCD_SNAPSHOTS_DIR: PLAIN,
    ETCD_SNAPSHOT_HISTORY_LIMIT: PLAIN,
    ETCD_START_FROM_SNAPSHOT: PLAIN,
    KUBERNETES_SERVICE_HOST: PLAIN,
    KUBERNETES_SERVICE_PORT: PLAIN,
    MY_STS_NAME: PLAIN,
}
