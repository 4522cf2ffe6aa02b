use std::os::unix::ffi::OsStringExt;

use serde_json::{Value, json};

use super::*;

pub(super) fn load(vars: &[(&str, &str)], arguments: &[&str]) -> (Settings, Report) {
    let mut environment = vec![("ETCD_CONF_FILE".into(), "/nonexistent/etcd.yaml".into())];
    environment.extend(vars.iter().map(|(name, value)| (name.into(), value.into())));
    let arguments: Vec<_> = arguments.iter().map(|word| word.to_string()).collect();
    Settings::load(&environment, &arguments)
}

fn rendered(version: &str, vars: &[(&str, &str)], arguments: &[&str]) -> (Value, Report) {
    let (settings, mut report) = load(vars, arguments);
    let config = EtcdConfig::new(&settings.options, Version::parse(version).unwrap(), &mut report);
    (serde_saphyr::from_str(&config.yaml()).unwrap(), report)
}

#[track_caller]
fn check(version: &str, variable: &str, text: &str, path: &str, expected: Value) {
    let (yaml, report) = rendered(version, &[(variable, text)], &[]);
    assert_eq!(report.errors, [""; 0]);
    assert_eq!(yaml.pointer(&format!("/{path}")).unwrap_or(&Value::Null), &expected, "{yaml}");
}

pub(super) fn file_with(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

pub(super) fn path_of(file: &tempfile::NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

#[test]
#[rustfmt::skip]
fn values_take_the_type_of_their_key() {
    let check = |variable, text, path, expected| check("3.5.30", variable, text, path, expected);
    check("ETCD_NAME", "007", "name", json!("007"));
    check("ETCD_NAME", " yes ", "name", json!("yes"));
    check("ETCD_NAME", "\"a\"", "name", json!("a"));
    check("ETCD_NAME", "", "name", json!("default"));
    check("ETCD_INITIAL_CLUSTER_TOKEN", "\"a: #\"", "initial-cluster-token", json!("\"a: #\""));
    check("ETCD_INITIAL_CLUSTER_STATE", "Existing", "initial-cluster-state", json!("existing"));
    check("ETCD_AUTO_COMPACTION_RETENTION", "1", "auto-compaction-retention", json!("1"));
    check("ETCD_GRPC_KEEPALIVE_TIMEOUT", "1m1.5s", "grpc-keepalive-timeout", json!(61_500_000_000_u64));
    check("ETCD_ELECTION_TIMEOUT", "2s", "election-timeout", json!(2000));
    check("ETCD_AUTH_TOKEN_TTL", "5m", "auth-token-ttl", json!(300));
    check("ETCD_LOG_OUTPUTS", "stderr, /a b.log,", "log-outputs", json!(["stderr", "/a b.log"]));
    check("ETCD_LOG_OUTPUT", "stdout", "log-outputs", json!(["stdout"]));
    check("ETCD_LISTEN_CLIENT_URLS", "http://[::1]:1/, HTTP://:2,", "listen-client-urls", json!("http://[::1]:1,http://0.0.0.0:2"));
    for word in ["True", "YES", "1", "on", " t"] {
        check("ETCD_ENABLE_PPROF", word, "enable-pprof", json!(true));
    }
    for word in ["False", "NO", "0", "off"] {
        check("ETCD_ENABLE_PPROF", word, "enable-pprof", json!(false));
    }
}

#[test]
#[rustfmt::skip]
fn options_are_translated_to_the_version() {
    let old = "ETCD_EXPERIMENTAL_COMPACTION_BATCH_LIMIT";
    check("3.6.0", old, "5", "compaction-batch-limit", json!(5));
    check("3.6.0", old, "5", "experimental-compaction-batch-limit", Value::Null);
    check("3.4.23", "ETCD_COMPACTION_BATCH_LIMIT", "5", "experimental-compaction-batch-limit", json!(5));
    check("3.7.0", "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "yes", "feature-gates", json!("InitialCorruptCheck=true"));
    check("3.5.30", "ETCD_FEATURE_GATES", "InitialCorruptCheck=on", "experimental-initial-corrupt-check", json!(true));
    check("3.6.0", "ETCD_ENABLE_V2", "true", "enable-v2", Value::Null);
    check("3.4.23", "ETCD_TLS_MIN_VERSION", "tls1.3", "tls-min-version", Value::Null);
    check("3.4.25", "ETCD_TLS_MIN_VERSION", "tls1.3", "tls-min-version", json!("TLS1.3"));
    let names = "ETCD_PEER_CERT_ALLOWED_CN";
    check("3.5.13", names, "a", "PeerTLSInfo/AllowedCN", json!("a"));
    check("3.5.14", names, "a", "peer-transport-security/allowed-cn", json!("a"));
    check("3.5.15", names, "a,b", "peer-transport-security/allowed-cn", json!(["a", "b"]));
    assert!(rendered("3.4.23", &[(names, "a,b")], &[]).1.errors[0].contains("takes one name"));
}

#[test]
#[rustfmt::skip]
fn cfg_variables_reach_the_tls_sections() {
    let check = |variable, path, expected| check("3.5.30", variable, "1", path, expected);
    check("ETCD_CFG_CERT_FILE", "client-transport-security/cert-file", json!("1"));
    check("ETCD_CFG_CLIENT_CERT_FILE", "client-transport-security/cert-file", json!("1"));
    check("ETCD_CFG_CA_FILE", "client-transport-security/trusted-ca-file", json!("1"));
    check("ETCD_CFG_CLIENT_CERT_AUTH", "client-transport-security/client-cert-auth", json!(true));
    check("ETCD_CFG_PEER_CLIENT_CERT_AUTH", "peer-transport-security/client-cert-auth", json!(true));
    check("ETCD_CFG_PEER_AUTO_TLS", "peer-transport-security/auto-tls", json!(true));
    check("ETCD_CFG_SNAPSHOT_COUNT", "snapshot-count", json!(1));
}

#[test]
fn later_sources_win() {
    let file = file_with("max-wals: 1\nmax-txn-ops: 1\nmax-snapshots: 1\nsnapshot-count: 1\n");
    let vars = [
        ("ETCD_CONFIG_FILE", path_of(&file)),
        ("ETCD_MAX_TXN_OPS", "2"),
        ("ETCD_MAX_SNAPSHOTS", "2"),
        ("ETCD_CFG_MAX_SNAPSHOTS", "3"),
        ("ETCD_CFG_SNAPSHOT_COUNT", "3"),
    ];
    let (yaml, report) = rendered("3.5.30", &vars, &["-snapshot-count", "4", "--pre-vote", "--enable-pprof=false"]);
    let values = ["max-wals", "max-txn-ops", "max-snapshots", "snapshot-count", "pre-vote", "enable-pprof"]
        .map(|key| &yaml[key]);
    assert_eq!(json!(values), json!([1, 2, 3, 4, true, false]));
    assert!(report.warnings.iter().any(|line| line.ends_with("max-txn-ops: overridden by ETCD_MAX_TXN_OPS")));
}

#[test]
fn a_users_file_keeps_its_spelling() {
    let file = file_with(
        "\u{feff}name: 007\r\ninitial-cluster-token: 1.10\r\nproxy: off\r\nwal-dir:\r\ngrpc-keepalive-timeout: 5\r\n\
         backend-batch-interval: 1ms\r\nauto-tls: yes\r\npeer-transport-security:\r\n  allowed-cn: [a, b]\r\n\
         listen-peer-urls:\r\n- http://127.0.0.1:1\r\nfrom-the-future: {a: 1}\r\n",
    );
    let (yaml, report) = rendered("3.5.30", &[], &["--config-file", path_of(&file)]);
    assert_eq!(report.errors, [""; 0]);
    for (path, expected) in [
        ("/name", json!("007")),
        ("/initial-cluster-token", json!("1.10")),
        ("/proxy", json!("off")),
        ("/grpc-keepalive-timeout", json!(5)),
        ("/backend-batch-interval", json!(1_000_000)),
        ("/client-transport-security/auto-tls", json!(true)),
        ("/peer-transport-security/allowed-cn", json!(["a", "b"])),
        ("/listen-peer-urls", json!("http://127.0.0.1:1")),
        ("/from-the-future/a", json!(1)),
    ] {
        assert_eq!(yaml.pointer(path), Some(&expected), "{path}");
    }
}

#[test]
fn an_empty_file_and_our_own_output_set_nothing() {
    let (settings, mut report) = load(&[("ETCD_NAME", "stale")], &[]);
    let output = EtcdConfig::new(&settings.options, Version::NEWEST, &mut report).yaml();
    for text in [output.as_str(), "", "# nothing yet\n"] {
        let file = file_with(text);
        let (settings, report) = load(&[("ETCD_CONF_FILE", path_of(&file))], &[]);
        assert_eq!((settings.name.as_str(), report.errors), ("default", vec![]));
    }
}

#[test]
fn a_device_or_a_link_is_the_users_though_it_reads_as_empty() {
    let file = file_with("");
    let directory = tempfile::tempdir().unwrap();
    let link = directory.path().join("etcd.yaml");
    std::os::unix::fs::symlink(file.path(), &link).unwrap();
    assert_eq!([file.path(), &link, Path::new("/dev/null")].map(belongs_to_user), [false, true, true]);
}

#[test]
fn a_file_variable_beats_the_plain_one_and_loses_its_newline() {
    let file = file_with(" pa ss\r\n");
    let (settings, _) = load(&[("ETCD_ROOT_PASSWORD", "other"), ("ETCD_ROOT_PASSWORD_FILE", path_of(&file))], &[]);
    assert_eq!(settings.init.root_password.as_ref().unwrap().get().expose(), " pa ss");
    assert!(!format!("{settings:?}").contains("pa ss"));
}

#[test]
fn secrets_are_hidden() {
    let (settings, mut report) = load(&[("ETCD_DISCOVERY_PASSWORD", "hunter2")], &[]);
    let config = EtcdConfig::new(&settings.options, Version::NEWEST, &mut report);
    assert!(config.yaml().contains("hunter2"));
    assert!(!config.yaml_without_secrets().contains("hunter2"));
}

#[test]
fn member_lists_are_read_as_people_write_them() {
    for list in ["a=http://a:7,b=http://b.x:7", " a = http://a:7 ;b=http://b.x:7/,\n", "a b.x", "http://a:7,b.x:7"] {
        let vars =
            [("ETCD_NAME", "a"), ("ETCD_INITIAL_ADVERTISE_PEER_URLS", "http://a:7"), ("ETCD_INITIAL_CLUSTER", list)];
        assert_eq!(load(&vars, &[]).0.options.text("initial-cluster"), Some("a=http://a:7,b=http://b.x:7"), "{list}");
    }
}

#[test]
fn strangers_get_a_hint_and_service_links_none() {
    let (_, report) = load(
        &[
            ("ETCD_HEARTBEAT_INTERVALL", "1"),
            ("ETCD_SERVICE_HOST", "192.0.2.1"),
            ("ETCD_INIT_SERVICE_PORT_PEER", "2380"),
            ("ETCD_PORT", "tcp://192.0.2.1:2379"),
            ("ETCD_HEADLESS_PORT_2379_TCP_ADDR", "192.0.2.1"),
        ],
        &[],
    );
    assert_eq!(
        report.warnings,
        ["ETCD_HEARTBEAT_INTERVALL: unknown variable, ignored; did you mean ETCD_HEARTBEAT_INTERVAL?"]
    );
}

#[test]
fn each_error_names_the_variable_and_the_value() {
    for (variable, text, hint) in [
        ("ETCD_QUOTA_BACKEND_BYTES", "8GB", "digits only"),
        ("ETCD_SNAPSHOT_COUNT", "-1", "0 or more"),
        ("ETCD_GRPC_KEEPALIVE_TIMEOUT", "10", "a unit"),
        ("ETCD_LOG_LEVEL", "loud", "one of debug"),
        ("ETCD_DISASTER_RECOVERY", "maybe", "yes or no"),
        ("ETCD_LISTEN_PEER_URLS", "http://etcd:2380", "IP address"),
        ("ETCD_ADVERTISE_CLIENT_URLS", "http://::1:2379", "brackets"),
        ("ETCD_ADVERTISE_CLIENT_URLS", "etcd:2379", "no scheme"),
        ("ETCD_CORS", "https://example.com", "no port"),
        ("ETCD_INITIAL_CLUSTER", "a=http://x:1,b=http://x:1", "its own peer URL"),
        ("ETCD_ROOT_PASSWORD_FILE", "/nonexistent", "cannot read"),
    ] {
        let errors = load(&[(variable, text)], &[]).1.errors;
        assert_eq!(errors.len(), 1, "{errors:?}");
        assert!(errors[0].starts_with(&format!("{variable}={text:?}: ")) && errors[0].contains(hint), "{errors:?}");
    }
}

#[test]
fn only_our_variables_must_be_utf8() {
    let garbage = || OsString::from_vec(vec![0xff]);
    let (_, report) = Settings::load(&[("OTHER".into(), garbage()), ("ETCD_NAME".into(), garbage())], &[]);
    assert_eq!(report.errors, ["ETCD_NAME: the value is not UTF-8; set it again as UTF-8 text"]);
}

#[test]
fn the_manual_lists_every_variable_of_the_init() {
    let manual = include_str!("../../docs/settings.md");
    let missing: Vec<_> = variables::ALL.iter().filter(|name| !manual.contains(&format!("| `{name}` |"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
#[allow(deprecated, reason = "classic keys are what `age-keygen` makes by default")]
fn snapshot_and_upkeep_settings_take_ordinary_spellings() {
    let keys = [("AWS_ENDPOINT_URL", "minio.test:9000/"), ("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")];
    let own = |name, value| {
        let (settings, report) = load(&[&keys[..], &[(name, value)]].concat(), &[]);
        assert_eq!(report.errors, [""; 0]);
        settings.init
    };
    for text in ["s3://bucket/a/b", " S3://bucket/a/b/ ", "s3://bucket//a/b"] {
        let own = own("ETCD_SNAPSHOTS_DIR", text);
        assert_eq!(own.snapshots.store.to_string(), "s3://bucket/a/b");
        assert_eq!(own.s3.unwrap().endpoint.as_deref(), Some("https://minio.test:9000"));
    }
    for (text, seconds) in [("1d", Some(86_400)), ("1h30m", Some(5400)), ("90", Some(90)), ("0", None), ("off", None)] {
        assert_eq!(
            own("ETCD_INIT_SNAPSHOT_INTERVAL", text).snapshots.interval.map(|interval| interval.as_secs()),
            seconds
        );
    }
    for text in ["2381", ":2381", "0.0.0.0:2381", "http://0.0.0.0:2381/"] {
        assert_eq!(own("ETCD_INIT_HTTP_ADDRESS", text).upkeep.http.unwrap().authority(), "0.0.0.0:2381");
    }
    for (text, percent) in [("30%", Some(30)), ("30", Some(30)), ("0%", None), ("no", None)] {
        assert_eq!(own("ETCD_INIT_DEFRAG_THRESHOLD", text).upkeep.defrag_threshold, percent);
    }
    let identity = age::x25519::Identity::generate();
    let text = format!("# created today\r\n{}\r\n", age::secrecy::ExposeSecret::expose_secret(&identity.to_string()));
    assert_eq!(own("ETCD_INIT_SNAPSHOT_IDENTITY", &text).snapshots.keys.get().recipients.len(), 1);
}

#[test]
fn bad_snapshot_and_upkeep_settings_are_named_and_no_key_is_shown() {
    for (name, value, words) in [
        ("ETCD_SNAPSHOTS_DIR", "s3://bucket", "S3 needs credentials"),
        ("ETCD_SNAPSHOTS_DIR", "https://host/bucket", "AWS_ENDPOINT_URL"),
        ("ETCD_SNAPSHOT_HISTORY_LIMIT", "-1", "ETCD_SNAPSHOT_HISTORY_LIMIT"),
        ("ETCD_INIT_SNAPSHOT_INTERVAL", "0 * * * *", "like 30m"),
        ("ETCD_INIT_SNAPSHOT_COMPRESSION", "gzip", "none, zstd"),
        ("ETCD_INIT_SNAPSHOT_IDENTITY", "AGE-SECRET-KEY-1MISTYPED", "age-keygen"),
        ("ETCD_INIT_SNAPSHOT_RECIPIENTS", "AGE-SECRET-KEY-1MISTYPED", "age1"),
        ("ETCD_INIT_CONDITIONS", "pods", "ETCD_INIT_KUBE_URL"),
        ("ETCD_INIT_HTTP_ADDRESS", "https://0.0.0.0:2381", "plain HTTP"),
        ("ETCD_INIT_HTTP_ADDRESS", "2379", "ETCD_LISTEN_CLIENT_URLS has that port"),
        ("ETCD_INIT_DEFRAG_THRESHOLD", "0.3", "1% to 99%"),
    ] {
        let (settings, mut report) = load(&[(name, value)], &[]);
        checks::member(&settings, &mut report);
        let [error] = report.errors.as_slice() else { panic!("{name}: {:?}", report.errors) };
        assert!(error.contains(words) && !error.contains("MISTYPED"), "{error}");
    }
}
