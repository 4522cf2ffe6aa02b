//! Every option of etcd 3.4 to 3.7: its type, and where each version reads it.
//!
//! An option has one name here, its flag without `experimental-`, whatever a version calls it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::Version;
use super::value::Kind::{self, *};

#[derive(Debug)]
pub struct Opt {
    pub name: &'static str,
    pub kind: Kind,
    /// The YAML path, where it is not the name.
    key: Option<&'static str>,
    /// The YAML path before a version.
    former_key: Option<(Version, &'static str)>,
    /// The minor version from which the name has no `experimental-`.
    stable_from: Option<u16>,
    pub gate: Option<&'static str>,
    flag_only: bool,
    since: Version,
    /// The 3.4 patch release that also got it.
    backport: Option<u16>,
    last_minor: u16,
}

/// Where one version of etcd reads an option.
#[derive(Debug, PartialEq, Eq)]
pub enum Home {
    Key(String),
    /// A key that takes one string, where later versions take a list.
    SingleKey(String),
    Gate(&'static str),
    Flag,
}

const EXPERIMENTAL: &str = "experimental-";
const NEVER: u16 = u16::MAX;
const GATES_FROM: u16 = 6;
const NAME_LISTS_FROM: Version = Version::new(5, 15);

const fn opt(name: &'static str, kind: Kind) -> Opt {
    Opt {
        name,
        kind,
        key: None,
        former_key: None,
        stable_from: None,
        gate: None,
        flag_only: false,
        since: Version::OLDEST,
        backport: None,
        last_minor: NEVER,
    }
}

impl Opt {
    const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }
    const fn key_before(self, minor: u16, patch: u16, key: &'static str) -> Self {
        Self { former_key: Some((Version::new(minor, patch), key)), ..self }
    }
    const fn stable_from(self, minor: u16) -> Self {
        Self { stable_from: Some(minor), ..self }
    }
    const fn gate(self, gate: &'static str) -> Self {
        Self { gate: Some(gate), ..self.stable_from(NEVER) }
    }
    const fn flag_only(self) -> Self {
        Self { flag_only: true, ..self }
    }
    const fn since(self, minor: u16, patch: u16) -> Self {
        Self { since: Version::new(minor, patch), ..self }
    }
    const fn backport(self, patch: u16) -> Self {
        Self { backport: Some(patch), ..self }
    }
    const fn until(self, last_minor: u16) -> Self {
        Self { last_minor, ..self }
    }

    /// `None` where that version lacks the option.
    pub fn home(&self, version: Version) -> Option<Home> {
        let backported = version.minor == 4 && self.backport.is_some_and(|patch| version.patch >= patch);
        if (version < self.since && !backported) || version.minor > self.last_minor {
            return None;
        }
        if self.flag_only {
            return Some(Home::Flag);
        }
        if let Some(gate) = self.gate.filter(|_| version.minor >= GATES_FROM) {
            return Some(Home::Gate(gate));
        }
        let key = match (self.former_key, self.key, self.stable_from) {
            (Some((before, key)), ..) if version < before => key.to_owned(),
            (_, Some(key), _) => key.to_owned(),
            (.., Some(stable)) if version.minor < stable => format!("{EXPERIMENTAL}{}", self.name),
            _ => self.name.to_owned(),
        };
        if self.kind == List && self.former_key.is_some() && version < NAME_LISTS_FROM {
            Some(Home::SingleKey(key))
        } else {
            Some(Home::Key(key))
        }
    }

    pub fn depends_on_version(&self) -> bool {
        self.home(Version::OLDEST).is_none() || self.home(Version::OLDEST) != self.home(Version::NEWEST)
    }

    /// Every flag that any version has for it, oldest first.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let experimental = self.stable_from.map(|_| format!("{EXPERIMENTAL}{}", self.name));
        let singular = (self.name == "log-outputs").then(|| "log-output".to_owned());
        let stable = (self.stable_from != Some(NEVER)).then(|| self.name.to_owned());
        [experimental, singular, stable].into_iter().flatten()
    }

    /// Every YAML path that any version has for it. A flag's name counts, since etcd ignores
    /// a top-level `cert-file` in silence and its author meant it.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let paths = [self.key, self.former_key.map(|(_, key)| key)];
        paths.into_iter().flatten().map(str::to_owned).chain(self.flags())
    }
}

pub fn by_flag(flag: &str) -> Option<&'static Opt> {
    let name = flag.strip_prefix(EXPERIMENTAL).unwrap_or(flag);
    OPTIONS.iter().filter(|opt| opt.name.starts_with(name)).find(|opt| opt.flags().any(|known| known == flag))
}

/// A config file can hold tens of thousands of keys. Where two options have one key, it is the first's.
static BY_KEY: LazyLock<BTreeMap<String, &'static Opt>> = LazyLock::new(|| {
    let mut by_key = BTreeMap::new();
    for opt in OPTIONS {
        opt.keys().for_each(|key| _ = by_key.entry(key).or_insert(opt));
    }
    by_key
});

pub fn by_key(path: &str) -> Option<&'static Opt> {
    BY_KEY.get(path).copied()
}

/// Whether `path` holds other keys, as `peer-transport-security` does.
pub fn is_section(path: &str) -> bool {
    let inside = format!("{path}.");
    BY_KEY.range(inside.clone()..).next().is_some_and(|(key, _)| key.starts_with(&inside))
}

pub fn variable(flag: &str) -> String {
    format!("ETCD_{}", flag.to_ascii_uppercase().replace('-', "_"))
}

const TLS_VERSIONS: Kind = Choice(&["TLS1.2", "TLS1.3"]);

#[rustfmt::skip]
pub static OPTIONS: &[Opt] = &[
    // The member
    opt("name", Text),
    opt("data-dir", Text),
    opt("wal-dir", Text),
    opt("listen-client-urls", ListenUrls),
    opt("listen-client-http-urls", ListenUrls).since(5, 8).backport(25),
    opt("listen-peer-urls", ListenUrls),
    opt("listen-metrics-urls", ListenUrls),
    opt("advertise-client-urls", Urls),
    opt("initial-advertise-peer-urls", Urls),
    opt("socket-reuse-address", Bool).since(5, 10).key("socket-options.reuse-address"),
    opt("socket-reuse-port", Bool).since(5, 10).key("socket-options.reuse-port"),

    // The cluster
    opt("initial-cluster", Text),
    opt("initial-cluster-state", Choice(&["new", "existing"])),
    opt("initial-cluster-token", Text),
    opt("force-new-cluster", Bool),
    opt("strict-reconfig-check", Bool),
    opt("max-learners", Int).since(6, 0).stable_from(6),
    opt("downgrade-check-time", Nanos).since(5, 0).stable_from(6),
    opt("feature-gates", Gates).since(6, 0),

    // Raft
    opt("heartbeat-interval", Millis),
    opt("election-timeout", Millis),
    opt("initial-election-tick-advance", Bool),
    opt("pre-vote", Bool),
    opt("snapshot-count", Uint),
    opt("snapshot-catchup-entries", Uint).since(5, 14).stable_from(6).key_before(6, 0, "experimental-snapshot-catch-up-entries"),
    opt("max-snapshots", Uint),
    opt("max-wals", Uint),
    opt("raft-read-timeout", Nanos).since(5, 0).flag_only(),
    opt("raft-write-timeout", Nanos).since(5, 0).flag_only(),

    // Storage
    opt("quota-backend-bytes", Int),
    opt("backend-batch-interval", Nanos),
    opt("backend-batch-limit", Int),
    opt("backend-bbolt-freelist-type", Choice(&["array", "map"])).stable_from(5),
    opt("bootstrap-defrag-threshold-megabytes", Uint).since(5, 0).stable_from(6),
    opt("auto-compaction-mode", Choice(&["periodic", "revision"])),
    opt("auto-compaction-retention", Retention),
    opt("compaction-batch-limit", Int).stable_from(6),
    opt("compaction-sleep-interval", Nanos).since(5, 16).stable_from(6),
    opt("compact-hash-check-enabled", Bool).since(5, 5).gate("CompactHashCheck"),
    opt("compact-hash-check-time", Nanos).since(5, 5).stable_from(6),
    opt("corrupt-check-time", Nanos).stable_from(6),
    opt("initial-corrupt-check", Bool).gate("InitialCorruptCheck"),
    opt("enable-lease-checkpoint", Bool).gate("LeaseCheckpoint"),
    opt("enable-lease-checkpoint-persist", Bool).since(5, 2).backport(20).gate("LeaseCheckpointPersist"),
    opt("memory-mlock", Bool).since(5, 0).stable_from(6),
    opt("stop-grpc-service-on-defrag", Bool).since(5, 14).gate("StopGRPCServiceOnDefrag"),
    opt("txn-mode-write-with-shared-buffer", Bool).since(5, 0).gate("TxnModeWriteWithSharedBuffer"),
    opt("unsafe-no-fsync", Bool),
    opt("next-cluster-version-compatible", Bool).since(4, 31).until(4),

    // Serving
    opt("max-request-bytes", Uint),
    opt("max-txn-ops", Uint),
    opt("max-concurrent-streams", Uint).since(5, 5).backport(20),
    opt("grpc-keepalive-interval", Nanos),
    opt("grpc-keepalive-min-time", Nanos),
    opt("grpc-keepalive-timeout", Nanos),
    opt("enable-grpc-gateway", Bool),
    opt("watch-progress-notify-interval", Nanos).stable_from(6),
    opt("cors", Origins),
    opt("host-whitelist", Commas),

    // Authentication
    opt("auth-token", Text),
    opt("auth-token-ttl", Seconds),
    opt("bcrypt-cost", Uint),

    // TLS
    opt("cipher-suites", List),
    opt("tls-min-version", TLS_VERSIONS).since(5, 8).backport(25),
    opt("tls-max-version", TLS_VERSIONS).since(5, 8).backport(25),
    opt("self-signed-cert-validity", Uint).since(5, 1),
    opt("auto-tls", Bool).key("client-transport-security.auto-tls"),
    opt("cert-file", File).key("client-transport-security.cert-file"),
    opt("key-file", File).key("client-transport-security.key-file"),
    opt("trusted-ca-file", File).key("client-transport-security.trusted-ca-file"),
    opt("client-cert-auth", Bool).key("client-transport-security.client-cert-auth"),
    opt("client-cert-file", File).since(5, 0).key("client-transport-security.client-cert-file"),
    opt("client-key-file", File).since(5, 0).key("client-transport-security.client-key-file"),
    opt("peer-auto-tls", Bool).key("peer-transport-security.auto-tls"),
    opt("peer-cert-file", File).key("peer-transport-security.cert-file"),
    opt("peer-key-file", File).key("peer-transport-security.key-file"),
    opt("peer-trusted-ca-file", File).key("peer-transport-security.trusted-ca-file"),
    opt("peer-client-cert-auth", Bool).key("peer-transport-security.client-cert-auth"),
    opt("peer-client-cert-file", File).since(5, 0).key("peer-transport-security.client-cert-file"),
    opt("peer-client-key-file", File).since(5, 0).key("peer-transport-security.client-key-file"),
    // Where etcd documents no key, the name of its Go field serves as one.
    opt("client-crl-file", File).key("ClientTLSInfo.CRLFile"),
    opt("peer-crl-file", File).key("PeerTLSInfo.CRLFile"),
    opt("client-cert-allowed-hostname", List).key("client-transport-security.allowed-hostname").key_before(5, 14, "ClientTLSInfo.AllowedHostname"),
    opt("peer-cert-allowed-hostname", List).key("peer-transport-security.allowed-hostname").key_before(5, 14, "PeerTLSInfo.AllowedHostname"),
    opt("peer-cert-allowed-cn", List).key("peer-transport-security.allowed-cn").key_before(5, 14, "PeerTLSInfo.AllowedCN"),
    opt("peer-skip-client-san-verification", Bool).stable_from(6).key("peer-transport-security.skip-client-san-verification").key_before(6, 0, "PeerTLSInfo.SkipClientSANVerify"),

    // Logs, metrics and traces
    opt("logger", Choice(&["zap", "capnslog"])),
    opt("log-level", Choice(&["debug", "info", "warn", "error", "dpanic", "panic", "fatal"])),
    opt("log-format", Choice(&["json", "console"])).since(6, 0),
    opt("log-outputs", List),
    opt("log-package-levels", Text).until(4),
    opt("debug", Bool).until(4),
    opt("enable-log-rotation", Bool).since(5, 0),
    opt("log-rotation-config-json", Text).since(5, 0),
    opt("warning-apply-duration", Nanos).stable_from(6),
    opt("warning-unary-request-duration", Nanos).since(6, 0).stable_from(6),
    opt("metrics", Choice(&["basic", "extensive"])),
    opt("enable-pprof", Bool),
    opt("enable-distributed-tracing", Bool).since(5, 0).stable_from(6),
    opt("distributed-tracing-address", Text).since(5, 0).stable_from(6),
    opt("distributed-tracing-instance-id", Text).since(5, 0).stable_from(6),
    opt("distributed-tracing-service-name", Text).since(5, 0).stable_from(6),
    opt("distributed-tracing-sampling-rate", Int).since(5, 11).stable_from(6),

    // Discovery
    opt("discovery-srv", Text),
    opt("discovery-srv-name", Text),
    opt("discovery", Secret).until(6),
    opt("discovery-fallback", Choice(&["exit", "proxy"])).until(5),
    opt("discovery-proxy", Secret).until(6),
    opt("discovery-token", Secret).since(6, 0).key("discovery-config.token"),
    opt("discovery-endpoints", List).since(6, 0).key("discovery-config.client.endpoints"),
    opt("discovery-dial-timeout", Nanos).since(6, 0).key("discovery-config.client.dial-timeout"),
    opt("discovery-request-timeout", Nanos).since(6, 0).key("discovery-config.client.request-timeout"),
    opt("discovery-keepalive-time", Nanos).since(6, 0).key("discovery-config.client.keepalive-time"),
    opt("discovery-keepalive-timeout", Nanos).since(6, 0).key("discovery-config.client.keepalive-timeout"),
    opt("discovery-user", Text).since(6, 0).key("discovery-config.client.auth.username"),
    opt("discovery-password", Secret).since(6, 0).key("discovery-config.client.auth.password"),
    opt("discovery-cacert", File).since(6, 0).key("discovery-config.client.secure.cacert"),
    opt("discovery-cert", File).since(6, 0).key("discovery-config.client.secure.cert"),
    opt("discovery-key", File).since(6, 0).key("discovery-config.client.secure.key"),
    opt("discovery-insecure-transport", Bool).since(6, 0).key("discovery-config.client.secure.insecure-transport"),
    opt("discovery-insecure-skip-tls-verify", Bool).since(6, 0).key("discovery-config.client.secure.insecure-skip-tls-verify"),

    // The v2 API
    opt("enable-v2", Bool).until(5),
    opt("enable-v2v3", Text).until(5).stable_from(NEVER),
    opt("v2-deprecation", Choice(&["not-yet", "write-only", "write-only-drop-data", "write-only-skip-check", "gone"])).since(5, 0),
    opt("proxy", Choice(&["off", "readonly", "on"])).until(5),
    opt("proxy-dial-timeout", Millis).until(5),
    opt("proxy-failure-wait", Millis).until(5),
    opt("proxy-read-timeout", Millis).until(5),
    opt("proxy-refresh-interval", Millis).until(5),
    opt("proxy-write-timeout", Millis).until(5),
];
