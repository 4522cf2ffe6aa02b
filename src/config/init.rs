//! The settings of the init itself, as opposed to etcd's options.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::live::Live;
use super::report::Report;
use super::s3::S3;
use super::snapshots::Snapshots;
use super::typed::Typed;
use super::upkeep::Upkeep;
use super::vars::Vars;
use super::{value, variables};
use crate::protocol::StandbyLearners;
use crate::protocol::url::Url;

/// A leader whose successor is stopping too needs 7 s, and Docker kills at 10 s.
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(8);
const DEFAULT_LEARNER_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_PREUPGRADE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq)]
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
    pub root_password: Option<Live<Password>>,
    pub rotates_root_password: bool,
    pub users_file: Option<PathBuf>,
    pub static_membership: bool,
    pub paused: bool,
    pub recovery: bool,
    pub snapshots: Snapshots,
    /// The errors are kept until something needs S3.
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
    pub standby_learners: StandbyLearners,
    /// How long a member that `preupgrade` retires is unready before it is removed.
    pub drain_time: Duration,
    /// How long after the init's start a follower is unready while it cannot reach another voter.
    pub peer_wait: Duration,
    pub preupgrade_delay: Duration,
    pub preupgrade_timeout: Duration,
    pub json_logs: bool,
    pub debug: bool,
}

impl InitSettings {
    pub fn read(vars: &Vars, report: &mut Report) -> Self {
        let mut typed = Typed { vars, report };
        let snapshots = Snapshots::read(&mut typed);
        let s3 = S3::read(&mut typed);
        if snapshots.store.is_s3() || snapshots.startup.as_ref().is_some_and(|startup| startup.is_s3()) {
            typed.report.errors.extend(s3.clone().err().into_iter().flatten());
        }
        let _only_checked = typed.switch(variables::ETCD_ON_K8S);
        let skip_client_verification = skips_client_verification(&mut typed);
        Self {
            allow_no_authentication: typed.switch(variables::ALLOW_NONE_AUTHENTICATION),
            root_password: Live::read(&mut typed, &[variables::ETCD_ROOT_PASSWORD], root_password),
            rotates_root_password: typed.switch(variables::ETCD_INIT_ROTATE_ROOT_PASSWORD),
            users_file: typed.path(variables::ETCD_INIT_USERS_FILE),
            static_membership: typed.switch(variables::ETCD_DISABLE_PRESTOP),
            paused: typed.switch(variables::ETCD_INIT_PAUSE),
            recovery: typed.switch(variables::ETCD_DISASTER_RECOVERY),
            snapshots,
            s3,
            upkeep: Upkeep::read(&mut typed),
            cluster_domain: typed.text(variables::ETCD_CLUSTER_DOMAIN),
            stateful_set: typed.text(variables::MY_STS_NAME),
            etcd_bin: typed.path(variables::ETCD_INIT_ETCD_BIN),
            conf_file: typed.path(variables::ETCD_CONF_FILE),
            config_file: typed.path(variables::ETCD_CONFIG_FILE),
            daemon_user: typed.text(variables::ETCD_DAEMON_USER),
            daemon_group: typed.text(variables::ETCD_DAEMON_GROUP),
            skip_client_verification,
            stop_timeout: typed.seconds(variables::ETCD_INIT_STOP_TIMEOUT, DEFAULT_STOP_TIMEOUT),
            learner_timeout: typed.seconds(variables::ETCD_INIT_LEARNER_TIMEOUT, DEFAULT_LEARNER_TIMEOUT),
            standby_learners: typed.get(variables::ETCD_INIT_STANDBY_LEARNERS, standby_learners).unwrap_or_default(),
            drain_time: typed.seconds(variables::ETCD_INIT_DRAIN_TIME, Duration::ZERO),
            peer_wait: typed.seconds(variables::ETCD_INIT_PEER_WAIT, Duration::ZERO),
            preupgrade_delay: typed.seconds(variables::ETCD_PREUPGRADE_START_DELAY, Duration::ZERO),
            preupgrade_timeout: typed.seconds(variables::ETCD_INIT_PREUPGRADE_TIMEOUT, DEFAULT_PREUPGRADE_TIMEOUT),
            json_logs: typed.get(variables::ETCD_INIT_LOG_FORMAT, |text| value::choice(text, &["text", "json"]))
                == Some("json"),
            debug: typed.switch(variables::BITNAMI_DEBUG),
        }
    }
}

fn root_password(typed: &mut Typed) -> Option<Password> {
    typed.text(variables::ETCD_ROOT_PASSWORD).map(Password)
}

fn standby_learners(text: &str) -> Result<StandbyLearners, String> {
    let name_or_url =
        |word: &str| Ok(if word.contains("://") { Url::parse(word)?.to_string() } else { word.to_owned() });
    value::words(text).map(name_or_url).collect::<Result<_, _>>().map(StandbyLearners)
}

/// Bitnami's scripts hand these flags to etcdctl. The init has a client of its own, so only one of them means anything.
fn skips_client_verification(typed: &mut Typed) -> bool {
    let flags = typed.text(variables::ETCD_EXTRA_AUTH_FLAGS).unwrap_or_default();
    let skips = |flag: &str| matches!(flag, "--insecure-skip-tls-verify" | "--insecure-skip-tls-verify=true");
    if !value::words(&flags).all(skips) {
        typed.report.warn(variables::ETCD_EXTRA_AUTH_FLAGS, "only --insecure-skip-tls-verify has an effect");
    }
    value::words(&flags).any(skips)
}
