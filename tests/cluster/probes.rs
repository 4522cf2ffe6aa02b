//! Exec and HTTP probes, and the init's own port.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use etcd_client::AlarmType;
use nix::sys::signal::kill;
use rcgen::ExtendedKeyUsagePurpose::ServerAuth;

use crate::support::*;

/// By exec and by HTTP. `None` passes, and words are in the cause of a failure.
#[track_caller]
fn probe(member: &Member, name: &str, cause: Option<&str>) {
    let (ran, (status, body)) = (member.run(&["health", name, "--timeout", "2s"]), member.fetch(&format!("/{name}z")));
    match cause {
        None => assert_eq!((ran.code, status), (0, 200), "{}{body}", ran.err),
        Some(words) => {
            ran.fails_saying(&[words]);
            assert!(status == 503 && body.contains(words), "{status} {body}");
        }
    }
}

crate::on_each_version!(
    lost_quorum_fails_only_ready_and_a_frozen_etcd_fails_all,
    alarms_are_seen_with_no_login,
    a_restarted_follower_is_ready_once_it_reaches_every_voter
);

fn lost_quorum_fails_only_ready_and_a_frozen_etcd_fails_all(version: &str) {
    let mut cluster = Cluster::new(2, version, if version == main_etcd() { Security::Full } else { Security::Plain });
    cluster[0].run(&["health", "live"]).fails_saying(&["not live: no init runs"]);
    cluster.with_http().start(0..1)[0].logs(&["Waiting"]);
    probe(&cluster[0], "live", None);
    probe(&cluster[0], "startup", None);
    probe(&cluster[0], "ready", Some("the init waits: no answer from m-1"));
    cluster.start(1..2)[0].becomes_ready();
    probe(&cluster[0], "ready", None);

    cluster[1].stop(SIGKILL);
    for _ in ["lost", "after a restart"] {
        until("it has loaded", || cluster[0].run(&["health", "startup"]).out.trim() == "ok");
        probe(&cluster[0], "ready", Some("not ready: no quorum"));
        probe(&cluster[0], "live", None);
        cluster.stop(0..1, SIGKILL).start(0..1);
    }
    cluster.start(1..2)[0].becomes_ready();
    freeze(cluster[0].etcd_pid());
    ["live", "ready"].iter().for_each(|name| probe(&cluster[0], name, Some("etcd is stopped by a signal")));
    freeze(cluster[0].pid());
    cluster[0].run(&["health", "live", "--timeout", "200ms"]).fails_saying(&["the init does not respond"]);
}

fn a_restarted_follower_is_ready_once_it_reaches_every_voter(version: &str) {
    let mut cluster = Cluster::new(5, version, if version == main_etcd() { Security::Full } else { Security::Plain });
    cluster.with_http().set("ETCD_INIT_PEER_WAIT", "10m").form_until_ready(5);
    let leader = cluster.leader(5);
    let [away, restarted, untouched] = [1, 2, 3].map(|offset| (leader + offset) % 5);
    cluster[away].stop(SIGTERM);
    cluster.stop(restarted..restarted + 1, SIGTERM).start(restarted..restarted + 1);
    until("it waits", || cluster[restarted].fetch("/readyz").1.contains("in case DNS is stale"));
    probe(&cluster[restarted], "ready", Some(&format!("cannot reach m-{away}")));
    probe(&cluster[restarted], "live", None);
    probe(&cluster[untouched], "ready", None);
    cluster.put(restarted, "it", "serves");

    cluster.start(away..away + 1)[restarted].becomes_ready();
    cluster[away].stop(SIGTERM);
    cluster.put(restarted, "it", "still serves");
    probe(&cluster[restarted], "ready", None);
}

#[test]
fn a_dead_voter_holds_back_no_leader_and_a_follower_only_for_the_wait() {
    let mut cluster = Cluster::plain(3);
    cluster.with_http().set("ETCD_INIT_PEER_WAIT", "10m").form_until_ready(3);
    cluster.stop(0..3, SIGKILL).start(0..2);
    let leader = cluster.leader(2);
    cluster[leader].becomes_ready();

    let follower = 1 - leader;
    cluster.stop(follower..follower + 1, SIGKILL).set("ETCD_INIT_PEER_WAIT", "2s");
    cluster.start(follower..follower + 1)[follower].becomes_ready();
}

#[test]
fn a_learner_is_live_and_not_ready_and_its_lag_is_measured() {
    let mut cluster = Cluster::plain(1);
    cluster.with_http().set("ETCD_INIT_LEARNER_TIMEOUT", "10m").form(1);
    cluster[0].run(&["pause"]).succeeds();
    cluster.list(0..2).start(1..2);
    until("it has announced itself", || cluster.entries(0).iter().any(|entry| entry.name == "m-1"));
    cluster[1].run(&["pause"]).succeeds();
    until("it serves", || cluster[1].fetch("/readyz").1.contains("learner"));
    probe(&cluster[1], "ready", Some("this member is a learner"));
    probe(&cluster[1], "live", None);

    cluster[1].stop(SIGKILL);
    (0..10).for_each(|_| _ = cluster.put(0, "key", "value"));
    cluster[0].run(&["resume"]).succeeds();
    until("the lag shows", || metric(&cluster[0], r#"learner_lag_entries{member="m-1"}"#) >= Some(10.0));
    passes_promtool(&cluster[0]);
}

fn alarms_are_seen_with_no_login(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Password);
    let id = cluster.with_http().form(1)["m-0"];
    // It cannot log in, so it neither clears an alarm nor could ask for one.
    cluster.stop(0..1, SIGTERM).set("ETCD_ROOT_PASSWORD", "wrong").set("ETCD_INIT_PAUSE", "yes").form(1);
    // Where etcd hides its alarms, the init reads them from the db, which etcd commits a moment after it answers.
    cluster.raise_alarm(0, AlarmType::Nospace, id);
    until("readiness tells of NOSPACE", || cluster[0].fetch("/readyz").1.contains("NOSPACE"));
    probe(&cluster[0], "ready", None);
    probe(&cluster[0], "live", None);

    cluster.raise_alarm(0, AlarmType::Corrupt, id);
    until("it is not ready", || cluster[0].fetch("/readyz").0 == 503);
    probe(&cluster[0], "ready", Some("a CORRUPT alarm is raised"));
    probe(&cluster[0], "live", None);
    assert!(cluster[0].fetch("/status").1.contains("CORRUPT"));
}

/// From 3.4.42 on, `/health` hides an alarm behind a failed login. Here it is out of reach instead.
#[test]
fn an_alarm_is_seen_without_etcds_health_route() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Plain);
    cluster.set("ETCD_LISTEN_CLIENT_HTTP_URLS", "unix://http:0");
    let id = cluster.form_until_ready(1)["m-0"];
    cluster[0].run(&["pause"]).succeeds();
    std::fs::remove_file(cluster[0].home.join("http:0")).unwrap();
    cluster[0].run(&["health", "ready"]).succeeds();
    cluster.raise_alarm(0, AlarmType::Corrupt, id);
    // Authentication comes last, so that the init has had no cause to open a connection to `/health`.
    cluster.enable_authentication_by_hand(0, "unknown to the init");
    until("it is not ready", || cluster[0].run(&["health", "ready"]).err.contains("CORRUPT"));
}

#[test]
fn an_etcd_that_is_slow_to_load_is_live_and_is_left_to_finish() {
    let mut cluster = Cluster::plain(1);
    let hold =
        "[ \"$1\" = --version ] || { echo run >>\"$0.runs\"; until [ -e \"$0.release\" ]; do sleep 0.05; done; }";
    cluster.form(1);
    cluster.put(0, "key", "value");
    cluster.save(0);
    cluster.stop(0..1, SIGTERM).with_http().set("ETCD_DISASTER_RECOVERY", "yes")[0].wrap_etcd(hold);
    let (runs, release) = (cluster[0].home.join("wrapper.runs"), cluster[0].home.join("wrapper.release"));
    // On its data, and then as the temporary etcd of a restore.
    for (startup, expected_runs) in [(Some("etcd is loading its data"), 1), (None, 2)] {
        cluster[0].start();
        until("etcd is held", || runs.exists());
        let held = std::time::Instant::now();
        // Longer than any patience that the init has with a call.
        until("it has been held for long", || {
            probe(&cluster[0], "live", None);
            probe(&cluster[0], "startup", startup);
            assert_eq!(cluster[0].fetch("/readyz").0, 503);
            std::thread::sleep(held.elapsed() / 4);
            held.elapsed().as_secs() >= 9
        });
        fs::write(&release, "").unwrap();
        cluster[0].becomes_ready();
        assert_eq!(fs::read_to_string(&runs).unwrap().lines().count(), expected_runs);
        // A restore takes a temporary etcd only to set a password, or for alarms.
        cluster.stop(0..1, SIGTERM).wipe(0..1).set("ETCD_ROOT_PASSWORD", PASSWORD).set("ETCD_BCRYPT_COST", "4");
        [&runs, &release].iter().for_each(|path| fs::remove_file(path).unwrap());
    }
}

#[test]
fn probes_pass_with_no_ca_file_no_local_name_and_no_client_usage() {
    for has_authority in [false, true] {
        let mut cluster = Cluster::plain(1);
        let (certificate, key) = cluster.authority.issue_for("server", &["elsewhere.test"], &[ServerAuth]);
        let (url, authority) = (cluster[0].client_url().replace("http:", "https:"), cluster.authority.path.clone());
        cluster.set("ETCD_LISTEN_CLIENT_URLS", &url).set("ETCD_ADVERTISE_CLIENT_URLS", url);
        cluster.set("ETCD_CERT_FILE", certificate).set("ETCD_KEY_FILE", key);
        if has_authority {
            cluster.set("ETCD_TRUSTED_CA_FILE", authority).set("ETCD_CLIENT_CERT_AUTH", "true");
        }
        cluster.with_http().start(0..1)[0].becomes_ready();
        ["live", "ready", "startup"].iter().for_each(|name| probe(&cluster[0], name, None));
    }
}

#[test]
fn a_probe_in_the_container_finds_an_init_that_was_set_up_by_flags() {
    let mut cluster = Cluster::plain(1);
    // The probe runs beside PID 1, with none of its flags.
    cluster[0].prelude = format!("(until {INIT} health ready; do sleep 0.05; done; echo probe passed) &");
    cluster[0].arguments = ["etcd", "--data-dir=by-flag"].map(String::from).into();
    cluster[0].start().logs(&["probe passed"]);
}

fn metric(member: &Member, name: &str) -> Option<f64> {
    member.fetch("/metrics").1.lines().find_map(|line| line.strip_prefix(&format!("etcd_init_{name} "))?.parse().ok())
}

fn passes_promtool(member: &Member) {
    let file = member.home.join("metrics");
    fs::write(&file, member.fetch("/metrics").1).unwrap();
    let ran = Ran::of(Command::new("sh").args(["-c", r#""$0" check metrics <"$1""#]).args([tool("promtool"), file]))
        .succeeds();
    assert_eq!(ran.out + &ran.err, "");
}

#[test]
fn the_metrics_follow_the_member_and_show_no_secret() {
    let mut cluster = Cluster::new(2, main_etcd(), Security::Full);
    let (certificate, key) = (cluster.path("dated.crt"), cluster.path("dated.key"));
    let mut request = Command::new("openssl");
    request.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "10", "-subj", "/CN=dated", "-out"]);
    Ran::of(request.arg(&certificate).arg("-keyout").arg(key)).succeeds();
    let bundle = fs::read_to_string(&cluster.authority.path).unwrap() + &fs::read_to_string(certificate).unwrap();
    fs::write(cluster.path("bundle.pem"), bundle).unwrap();
    let bundle = cluster.path("bundle.pem");
    cluster.set("ETCD_TRUSTED_CA_FILE", bundle).with_http().start(0..1)[0].logs(&["Waiting"]);
    assert!(
        metric(&cluster[0], r#"mode{mode="wait"}"#) == Some(1.0) && metric(&cluster[0], "waiting_seconds") > Some(0.0)
    );
    assert_eq!(
        (metric(&cluster[0], "last_snapshot_size_bytes"), metric(&cluster[0], "set_aside_bytes")),
        (None, Some(0.0))
    );
    passes_promtool(&cluster[0]);

    cluster.start(1..2)[1].becomes_ready();
    let snapshot = cluster.save(0);
    cluster[1].run(&["prestop"]).succeeds();
    cluster.stop(1..2, SIGTERM).start(1..2)[1].becomes_ready();
    let (member, now) = (&cluster[1], std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    assert_eq!((metric(member, r#"mode{mode="wait"}"#), metric(member, "waiting_seconds")), (Some(0.0), Some(0.0)));
    until("the store is listed", || {
        metric(member, "last_snapshot_size_bytes") == Some(fs::metadata(&snapshot).unwrap().len() as f64)
    });
    assert!((0.0..600.0).contains(&(now - metric(member, "last_snapshot_timestamp_seconds").unwrap())));
    assert!(metric(member, "set_aside_bytes") > Some(1e6));
    let days_left = |option| {
        (metric(member, &format!(r#"certificate_expiry_timestamp_seconds{{option="{option}"}}"#)).unwrap() - now)
            / 86_400.0
    };
    assert!(days_left("trusted-ca-file").round() == 10.0 && days_left("peer-cert-file") > 100_000.0);
    passes_promtool(member);
    assert!(["/status", "/metrics", "/readyz"].iter().all(|route| !member.fetch(route).1.contains(PASSWORD)));
}

#[test]
fn a_slow_or_oversized_request_is_cut_off_and_blocks_nobody() {
    let mut cluster = Cluster::plain(2);
    cluster.with_http().start(0..1)[0].logs(&["Waiting"]);
    for (port, route) in [(HTTP_PORT, "/livez"), (PEER_PORT, "/etcd-init/member")] {
        let address = format!("{}:{port}", cluster[0].address);
        let send = |text: &str| {
            let mut stream = TcpStream::connect(&address).unwrap();
            let _may_be_cut_off = stream.write_all(text.as_bytes());
            stream
        };
        let rest = |mut stream: TcpStream| {
            let mut reply = String::new();
            stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
            let ended = stream.read_to_string(&mut reply);
            assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "it was never cut off");
            reply
        };
        let slow: Vec<_> = (0..100).map(|_| send(&format!("GET {route} HTTP/1.1\r\nslow: "))).collect();
        assert_eq!(http(&address, &format!("GET {route}"), "").unwrap().0, 200);
        let oversized = rest(send(&format!("GET {route} HTTP/1.1\r\nlarge: {}\r\n\r\n", "x".repeat(9000))));
        assert!(oversized.is_empty() || oversized.starts_with("HTTP/1.1 431"), "{oversized}");
        slow.into_iter().for_each(|stream| assert_eq!(rest(stream), ""));
    }
}

#[test]
fn a_probe_that_a_stop_overtakes_is_not_ready() {
    let mut cluster = Cluster::plain(1);
    // etcd itself never hears of the stop, and so answers.
    cluster.with_http()[0].wrap_etcd("trap '' TERM; \"$etcd\" \"$@\"; exit");
    cluster.form_until_ready(1);
    let etcd = children_of(cluster[0].etcd_pid())[0];
    freeze(etcd);
    let mut probe = TcpStream::connect((cluster[0].address.as_str(), HTTP_PORT)).unwrap();
    probe.write_all(b"GET /readyz HTTP/1.0\r\netcd-init-limit: 4000\r\n\r\n").unwrap();
    // Requests are taken in order, so the probe is now under way.
    cluster[0].fetch("/metrics");
    cluster[0].signal(SIGTERM);
    cluster[0].logs(&["Stopping etcd, as asked"]);
    kill(etcd, Signal::SIGCONT).unwrap();
    let mut reply = String::new();
    probe.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("not ready"), "{reply}");
}

#[test]
fn every_route_answers_while_the_volume_hangs_and_no_threads_pile_up() {
    let mut cluster = Cluster::plain(1);
    let state_dir = cluster[0].data_dir().join("etcd-init");
    let switch = cluster[0].hang_under(&state_dir);
    cluster.with_http().form_until_ready(1);
    until("the start is recorded", || state_dir.join("etcd-binary.json").exists());
    switch.hang();
    for _ in 0..5 {
        for route in ["/livez", "/startupz", "/readyz", "/status", "/metrics"] {
            assert_eq!(cluster[0].fetch(route).0, 200, "{route}");
        }
    }
    switch.spared_the_main_thread();
    let blocked = switch.blocked_calls();
    assert_eq!(blocked.iter().filter(|call| call.ends_with("set-aside")).count(), 1, "{blocked:?}");
}
