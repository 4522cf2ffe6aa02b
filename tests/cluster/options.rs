//! That etcd really honours what the init writes.

use std::fs;
use std::process::Command;

use etcd_init::config::Version;
use etcd_init::config::table::{self, Home};
use etcd_init::config::value::Kind;
use serde_json::json;

use crate::support::*;

crate::on_each_version!(
    every_key_has_the_type_that_etcd_wants,
    every_flag_of_etcd_is_in_the_table,
    retention_with_no_mode_compacts_and_the_gateway_is_on,
    tls_sections_take_effect
);

/// etcd ignores an unknown key. Given a mapping for a known one, it names the Go type it wants.
fn every_key_has_the_type_that_etcd_wants(version: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut checked = 0;
    for opt in table::OPTIONS {
        let (key, types): (_, &[&str]) = match (opt.home(Version::parse(version).unwrap()), opt.kind) {
            (Some(Home::SingleKey(key)), _) => (key, &["string"]),
            (Some(Home::Key(key)), Kind::Bool) => (key, &["bool"]),
            (Some(Home::Key(key)), Kind::Int) => (key, &["int", "int64"]),
            (Some(Home::Key(key)), Kind::Uint | Kind::Millis | Kind::Seconds) => (key, &["uint", "uint32", "uint64"]),
            (Some(Home::Key(key)), Kind::Nanos) => (key, &["time.Duration"]),
            (Some(Home::Key(key)), Kind::List) => (key, &["[]string"]),
            (Some(Home::Key(key)), _) => (key, &["string", "config.V2DeprecationEnum"]),
            _ => continue,
        };
        // Should etcd ignore the key, this makes it exit before it listens.
        let mut config = json!({ "data-dir": "/dev/null/data" });
        *key.split('.').fold(&mut config, |node, part| &mut node[part]) = json!({ "a": 1 });
        fs::write(&file, config.to_string()).unwrap();
        let ran = Ran::of(Command::new(etcd_tool(version, "etcd")).arg("--config-file").arg(file.path()).env_clear());
        let wanted =
            ran.err.split(" of type ").nth(1).and_then(|rest| rest.split(['"', '\n', ' ']).next()).unwrap_or("nothing");
        let wanted = wanted.trim_end_matches('.');
        assert!(types.contains(&wanted), "{key} takes {wanted}, not {types:?}:\n{}", ran.err);
        checked += 1;
    }
    assert!(checked > 75, "only {checked} keys");
}

fn every_flag_of_etcd_is_in_the_table(version: &str) {
    let ran = Ran::of(Command::new(etcd_tool(version, "etcd")).arg("--help"));
    let help = ran.out + &ran.err;
    let flags: Vec<_> =
        help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split([' ', '=']).next()).collect();
    let is_missing =
        |flag: &&&str| table::by_flag(flag).is_none_or(|opt| opt.home(Version::parse(version).unwrap()).is_none());
    // With no proxy to fall back on, that flag does nothing, and has no key in a file.
    let is_taken = |flag: &&&str| has_flag(version, if **flag == "discovery-fallback" { "proxy" } else { flag });
    let missing: Vec<_> = flags.iter().filter(is_missing).filter(is_taken).collect();
    assert!(flags.len() > 70 && missing.is_empty(), "of {} flags, these are missing: {missing:?}", flags.len());
}

fn retention_with_no_mode_compacts_and_the_gateway_is_on(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.set("ETCD_AUTO_COMPACTION_RETENTION", "1s").form(1);
    let first = cluster.put(0, "key", "1");
    cluster.put(0, "key", "2");
    until("the first revision is compacted", || {
        let (_, body) = http(
            cluster[0].client_url(),
            "POST /v3/kv/range",
            &json!({ "key": "a2V5", "revision": first }).to_string(),
        )
        .unwrap();
        body.contains("required revision has been compacted")
    });
}

#[test]
fn every_default_is_the_one_that_flags_give() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Plain);
    let mut under_flags = cluster[0].start_bare().etcd_start_line();
    cluster.stop(0..1, SIGKILL).wipe(0..1);
    let mut under_init = cluster[0].start().etcd_start_line();
    for line in [&mut under_flags, &mut under_init] {
        (line["ts"], line["initial-cluster-token"]) = Default::default();
    }
    assert_eq!(under_init, under_flags);
}

fn tls_sections_take_effect(version: &str) {
    let mut cluster = Cluster::new(2, version, Security::Full);
    cluster.members.iter_mut().for_each(|member| _ = member.unset("ETCD_ROOT_PASSWORD"));
    cluster.access.password = None;
    cluster
        .set("ETCD_CIPHER_SUITES", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,");
    cluster.form(2);

    let strangers = Authority::new(&cluster.path(""), "strangers");
    let stranger =
        Access { tls: Some((cluster.authority.path.clone(), strangers.issue("stranger", &[]))), ..Access::default() };
    assert!(stranger.put(cluster[0].client_url(), "key", "value").is_err());
    assert!(http(&cluster[0].peer_url().replace("https", "http"), "GET /members", "").is_err());
    cluster.put(0, "key", "value");
}

#[test]
fn awkward_values_take_effect() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Password);
    let token = "a: #\"b' \\n \u{85}\u{2028}é\t{c}";
    let (log, password, member) = (cluster.path("etcd log"), cluster.path("password"), &mut cluster[0]);
    fs::write(&password, format!("{PASSWORD}\n")).unwrap();
    let list = format!(" 007={} , ", member.peer_url());
    for (name, value) in [
        ("ETCD_NAME", "007"),
        ("ETCD_INITIAL_CLUSTER", &list),
        ("ETCD_INITIAL_CLUSTER_TOKEN", token),
        ("ETCD_ROOT_PASSWORD", ""),
        ("ETCD_ROOT_PASSWORD_FILE", password.to_str().unwrap()),
        ("ETCD_LOG_OUTPUTS", &format!("stderr, {},", log.display())),
        ("ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME", "1h30m"),
        ("ETCD_RAFT_READ_TIMEOUT", "7s"),
        ("ETCD_HEARTBEAT_INTERVAL", " 50 "),
        ("ETCD_CFG_ELECTION_TIMEOUT", "0.7s"),
        ("ETCD_HOST_WHITELIST", "b, a,"),
        ("ETCD_QUOTA_BACKEND_BYTES", ""),
        ("ETCD_PRE_VOTE", "OFF"),
        ("ETCD_ENABLE_PPROF", "True"),
        ("ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "YES"),
        ("ETCD_EXPERIMENTAL_COMPACT_HASH_CHECK_ENABLED", "1"),
        ("ETCD_ENABLE_V2", "on"),
    ] {
        member.set(name, value);
    }
    member.arguments = ["run", "--", "-snapshot-count", "4321"].map(String::from).into();
    let started = member.start().etcd_start_line();
    assert_eq!(cluster.entries(0)[0].name, "007");
    for (field, expected) in [
        ("corrupt-check-time-interval", json!("1h30m0s")),
        ("heartbeat-interval", json!("50ms")),
        ("election-timeout", json!("700ms")),
        ("host-whitelist", json!(["a", "b"])),
        ("quota-backend-bytes", json!(2_u64 << 30)),
        ("pre-vote", json!(false)),
        ("snapshot-count", json!(4321)),
    ] {
        assert_eq!(started[field], expected, "{field} in {started}");
    }
    if has_flag(at_least_3_5(), "feature-gates") {
        assert_eq!(started["feature-gates"], "CompactHashCheck=true,InitialCorruptCheck=true");
    } else {
        assert_eq!([&started["initial-corrupt-check"], &started["compact-check-time-enabled"]], [true; 2]);
    }
    assert!(fs::read_to_string(log).unwrap().contains("starting an etcd server"));
    assert!(
        fs::read_to_string(format!("/proc/{}/cmdline", cluster[0].etcd_pid()))
            .unwrap()
            .contains("--raft-read-timeout=7000000000ns")
    );
    let has_route = |route| http(cluster[0].client_url(), route, "").unwrap().0 != 404;
    assert!(has_route("GET /debug/pprof/cmdline"));
    assert!(has_route("GET /v2/members") || !has_flag(at_least_3_5(), "enable-v2"));

    // etcd shows the token only at a first start, which a password moves out of sight.
    cluster.stop(0..1, SIGTERM).wipe(0..1)[0].unset("ETCD_ROOT_PASSWORD_FILE").set("ALLOW_NONE_AUTHENTICATION", " Yes");
    let used = cluster[0].start().etcd_start_line()["initial-cluster-token"].take();
    assert_eq!(used.as_str().unwrap().rsplit_once('-').unwrap().0, token);
}

#[test]
fn members_on_ipv6_form_a_cluster() {
    let mut cluster = Cluster::plain(2);
    // There is one IPv6 loopback address, so ports tell members and tests apart.
    let base = 20_000 + 4 * cluster.address(0).split('.').nth(2).unwrap().parse::<usize>().unwrap();
    for index in 0..2 {
        let [client, peer] = [0, 1].map(|offset| format!("http://[::1]:{}", base + 2 * index + offset));
        cluster[index].set("ETCD_LISTEN_CLIENT_URLS", &client).set("ETCD_ADVERTISE_CLIENT_URLS", client);
        cluster[index].set("ETCD_LISTEN_PEER_URLS", &peer).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", peer);
    }
    cluster.list(0..2).form(2);
}

#[test]
fn a_mounted_config_file_is_honoured_and_never_overwritten() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Plain);
    let (path, text) = (cluster[0].home.join("etcd.yaml"), "snapshot-count: 1234\nname: overridden\n");
    fs::write(&path, text).unwrap();
    assert_eq!(cluster[0].start().etcd_start_line()["snapshot-count"], 1234);
    cluster.settles(0..1);
    cluster[0].logs(&["name: overridden by ETCD_NAME"]);
    assert_eq!(fs::read_to_string(path).unwrap(), text);
}

#[test]
fn what_config_prints_starts_etcd() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Password);
    let list = format!("no={}", cluster[0].peer_url());
    let printed = cluster[0].set("ETCD_INITIAL_CLUSTER", list).run(&["config", "--", "--name=no"]).succeeds();
    assert!(!(printed.err + &printed.out).contains(PASSWORD) && !cluster[0].data_dir().exists());
    let path = cluster.path("printed.yaml");
    fs::write(&path, printed.out).unwrap();
    assert_eq!(cluster[0].set("ETCD_CONFIG_FILE", path).start_bare().etcd_start_line()["name"], "no");
}

#[test]
fn bad_settings_get_every_error_at_once_and_touch_nothing() {
    let mut cluster = Cluster::plain(1);
    let member = &mut cluster[0];
    fs::create_dir(member.data_dir()).unwrap();
    member.unset("ALLOW_NONE_AUTHENTICATION").set("ETCD_SNAPSHOT_COUNT", "many").set("ETCD_DISASTER_RECOVERY", "maybe");
    member
        .set("ETCD_HEARTBEAT_INTERVAL", "500")
        .set("ETCD_CERT_FILE", "/nonexistent")
        .set("ETCD_KEY_FILE", "/etc/hosts");
    member.set("ETCD_NAME", "m-O");
    let before = listing(&member.home);
    let errors = [
        "ETCD_SNAPSHOT_COUNT=\"many\": not a whole number",
        "ETCD_DISASTER_RECOVERY=\"maybe\": not a boolean",
        "--snapshot-cuont: etcd has no such flag, so remove it; did you mean --snapshot-count?",
        "ETCD_ROOT_PASSWORD: not set",
        "ETCD_ELECTION_TIMEOUT: 1000 ms is under five times ETCD_HEARTBEAT_INTERVAL",
        "ETCD_CERT_FILE=\"/nonexistent\": cannot read the file",
        "ETCD_KEY_FILE=\"/etc/hosts\": holds no usable key",
        "does not list this member, \"m-O\"",
    ];
    let ran = member.run(&["run", "--", "--snapshot-cuont", "5"]).fails_saying(&errors);
    assert_eq!(ran.err.matches("ERROR").count(), errors.len(), "{}", ran.err);
    assert_eq!(listing(&member.home), before);
}

#[test]
fn the_etcd_command_takes_flags_and_only_warns_of_a_missing_password() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Plain);
    cluster[0].unset("ALLOW_NONE_AUTHENTICATION").arguments =
        ["/usr/local/bin/etcd", "-snapshot-count=77"].map(String::from).into();
    assert_eq!(cluster[0].start().etcd_start_line()["snapshot-count"], 77);
    cluster[0].logs(&["WARN", "Set ETCD_ROOT_PASSWORD"]);
}

/// Its YAML is 1.1, where more characters end a line.
#[test]
fn etcd_reads_any_text_as_it_was_set() {
    let (mut cluster, mut random) = (Cluster::new(1, at_least_3_5(), Security::Plain), fastrand::Rng::with_seed(1));
    let odd = ('\u{1}'..='\u{ff}').chain("\u{2028}\u{2029}\u{feff}\u{fffd}\u{fffe}\u{ffff}".chars());
    let mut characters: Vec<_> = odd.chain((0..200).map(|_| random.char('\u{100}'..))).collect();
    random.shuffle(&mut characters);
    // One character that needs an escape changes how all the others are written.
    let texts = characters.iter().filter(|one| !matches!(one, ',' | '\n')).map(|one| format!("a {one} z"));
    let texts: Vec<_> = texts.collect();
    let token = format!("a{}z", String::from_iter(&characters));
    let allowed = "ETCD_CLIENT_CERT_ALLOWED_HOSTNAME";
    cluster.set("ETCD_INITIAL_CLUSTER_TOKEN", &token).set(allowed, texts.join(",")).form(1);
    let started = cluster[0].etcd_start_line();
    assert!(started["initial-cluster-token"].as_str().unwrap().starts_with(&token), "{started}");
}

/// The file is not flushed, as that would delay each start.
#[test]
fn what_a_power_cut_leaves_of_the_written_config_file_is_written_anew() {
    let mut cluster = Cluster::plain(1);
    let path = cluster[0].home.join("etcd.yaml");
    for length in [0, 600] {
        fs::write(&path, vec![0; length]).unwrap();
        cluster.form(1);
        assert!(fs::read_to_string(&path).unwrap().contains("listen-client-urls"), "{length} zeros stayed");
        cluster.stop(0..1, SIGTERM);
    }
}

#[test]
fn a_file_of_unknown_keys_gets_a_few_warnings_and_a_count() {
    let mut cluster = Cluster::plain(1);
    let file = cluster.path("many.yaml");
    let keys: String = (0..3_000).map(|number| format!("snapshot-c{number}: 1\n")).collect();
    std::fs::write(&file, keys).unwrap();
    (0..100).for_each(|number| _ = cluster[0].set(&format!("ETCD_UNHEARD_OF_{number}"), "1"));
    let log = cluster[0].set("ETCD_CONFIG_FILE", file).start();
    log.logs(&["did you mean snapshot-count?"]);
    log.logs(&["2980 more unknown keys"]);
    log.logs(&["80 more unknown variables"]);
    assert_eq!(log.log().matches("unknown key,").count(), 20);
    cluster.put(0, "key", "value");
}
