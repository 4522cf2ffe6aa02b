//! The alerts, the dashboard, and the runbooks that they name.

use super::*;

const JOB: &str = "default/kv-etcd";

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn rules() -> Value {
    of_kind(&render(&[&example("production"), "--set=alerts.drillMaxAgeHours=1"]), "PrometheusRule")["spec"].clone()
}

fn alerts() -> Vec<Value> {
    rules()["groups"][0]["rules"].as_array().unwrap().clone()
}

/// For each alert: a series, its values each minute when all is well and when not, and the minute at which it fires.
const CASES: &[(&str, &str, &str, &str, u32)] = &[
    ("EtcdNoQuorum", "etcd_server_has_leader{", "1x60", "0x60", 5),
    ("EtcdMemberMissing", "etcd_server_has_leader{", "5x60", "4x60", 15),
    ("EtcdMemberWaiting", "etcd_init_waiting_seconds{", "0x60", "0+60x60", 10),
    ("EtcdDatabaseNearQuota", "etcd_mvcc_db_total_size_in_bytes{", "70x60", "90x60", 15),
    ("EtcdDatabaseFull", r#"etcd_init_alarm{kind="NOSPACE","#, "0x60", "1x60", 5),
    ("EtcdCorrupt", r#"etcd_init_alarm{kind="CORRUPT","#, "0x60", "1x60", 1),
    ("EtcdVolumeFilling", "etcd_init_volume_free_bytes{", "30x60", "39-0.4x60", 40),
    ("EtcdSlowDisk", r#"etcd_disk_wal_fsync_duration_seconds_bucket{le="0.1","#, "0+100x60", "0+50x60", 20),
    ("EtcdLeaderChangesOften", "etcd_server_leader_changes_seen_total{", "0+1x5 5x60", "0+1x60", 20),
    ("EtcdRecoveryMayHaveLostWrites", "etcd_init_recovery_timestamp_seconds{", "-4000x60", "0x60", 5),
    ("EtcdCredentialsPending", r#"etcd_init_credentials_pending{kind="ca","#, "1x3 0x60", "1x60", 20),
    ("EtcdCertificateExpiring", "etcd_init_certificate_expiry_timestamp_seconds{", "900000x60", "500000x60", 1),
    ("EtcdSnapshotOverdue", "etcd_init_last_snapshot_timestamp_seconds{", "0x60", "-20000x60", 20),
    ("EtcdBackupFailing", "etcd_init_failed_saves_total{", "3x60", "0+1x60", 30),
    ("EtcdLogUnshipped", "etcd_init_unshipped_age_seconds{", "0.8x60", "0+60x60", 5),
    ("EtcdLogHasHole", "etcd_init_log_holes_total{", "0x60", "0 0 1x60", 5),
    ("EtcdLogHasNoBase", "etcd_init_first_restorable_timestamp_seconds{", "1x60", "_x60", 20),
    ("EtcdDrillOverdue", "etcd_init_last_good_drill_timestamp_seconds{", "0x60", "-200000x60", 20),
    ("EtcdDrillNeverPassed", "etcd_init_last_good_drill_timestamp_seconds{", "0+60x90", "_x60", 70),
];
/// What those are compared with.
const CONSTANTS: [(&str, &str); 4] = [
    ("etcd_server_quota_backend_bytes{", "100x60"),
    ("etcd_init_volume_size_bytes{", "100x60"),
    (r#"etcd_disk_wal_fsync_duration_seconds_bucket{le="1","#, "0+100x60"),
    (r#"etcd_disk_wal_fsync_duration_seconds_bucket{le="+Inf","#, "0+100x60"),
];

#[test]
fn each_alert_fires_on_its_fault_and_not_on_a_healthy_cluster() {
    assert!(alerts().iter().all(|alert| CASES.iter().any(|case| alert["alert"] == case.0)));
    let series = |(name, values)| json!({ "series": format!(r#"{name}job="{JOB}",pod="a"}}"#), "values": values });
    let tests = CASES.iter().flat_map(|&(alert, metric, healthy, faulty, minute)| {
        [(healthy, 0), (faulty, 1)].map(|(values, firing)| {
            let count = format!(r#"count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)"#);
            json!({
                "input_series": CONSTANTS.into_iter().chain([(metric, values)]).map(series).collect::<Vec<_>>(),
                "promql_expr_test": [
                    { "expr": count, "eval_time": format!("{minute}m"), "exp_samples": [{ "labels": "{}", "value": firing }] },
                ],
            })
        })
    });
    let (directory, file) =
        (tempfile::tempdir().unwrap(), json!({ "rule_files": ["rules.json"], "tests": Vec::from_iter(tests) }));
    fs::write(directory.path().join("rules.json"), rules().to_string()).unwrap();
    fs::write(directory.path().join("tests.json"), file.to_string()).unwrap();
    Ran::of(Command::new(tool("promtool")).args(["test", "rules", "tests.json"]).current_dir(&directory)).succeeds();
}

#[test]
fn each_runbook_that_is_named_exists_and_each_block_of_commands_has_a_test() {
    let manual = read("docs/runbooks.md");
    let sections: Vec<_> =
        manual.split("\n## ").map(|text| (text.lines().next().unwrap().trim_start_matches("# "), text)).collect();
    for alert in alerts() {
        let anchor = alert["annotations"]["runbook_url"].as_str().unwrap().split_once('#').unwrap().1;
        assert!(sections.iter().any(|(heading, _)| heading.to_lowercase().replace(' ', "-") == anchor), "{alert}");
    }
    for call in read("src/cli/commands/status/findings.rs").split("self.add(\"").skip(1) {
        assert!(sections.iter().any(|(heading, _)| call.starts_with(&format!("{heading}\""))), "{call}");
    }
    let tests = (read("tests/kubernetes/runbooks.sh") + &read("tests/kubernetes/production.sh")).replace('"', "");
    for (heading, text) in sections {
        for number in 1..=text.matches("```sh").count() {
            assert!(tests.contains(&format!("runbook {heading} {number}")), "{heading} {number}");
        }
    }
}

#[test]
fn each_query_of_the_dashboard_has_an_answer_and_each_alerts_metrics_exist() {
    let mut cluster = crate::backups::shipping_cluster(3, main_etcd(), Security::Full);
    let mut targets = Vec::new();
    for member in &mut cluster.with_http().members[..3] {
        member.set("ETCD_LISTEN_METRICS_URLS", format!("http://{}:12382", member.address));
        let addresses = [HTTP_PORT, 12382].map(|port| format!("{}:{port}", member.address));
        targets.push(json!({ "targets": addresses, "labels": { "pod": member.name } }));
    }
    cluster.form_until_ready(3);
    crate::backups::is_shipped(&cluster, cluster.put(0, "key", "value"));
    cluster.stop(0..3, SIGKILL).wipe(0..3).form_until_ready(3);
    eventually("a drill passes", || Some(cluster[0].run(&["snapshot", "drill"])).filter(|it| it.code == 0).ok_or("no"));
    let _writer = cluster.writer();

    let mut server = cluster.host("prometheus", 202);
    let config = json!({ "scrape_configs": [{ "job_name": JOB, "scrape_interval": "3s", "static_configs": targets }] });
    fs::write(server.home.join("prometheus.yml"), config.to_string()).unwrap();
    let (mut command, address) = (server.in_namespace(tool("prometheus")), format!("{}:19090", server.address));
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
    server.spawn(command);
    let has_answer = |query: &str| {
        let query = query.replace("$job", JOB).replace("$__rate_interval", "1m");
        let mut ask = Command::new(tool("promtool"));
        ask.env_clear().args(["query", "instant", &format!("http://{address}"), &query]);
        eventually(&query, || {
            Some(Ran::of(&mut ask)).filter(|ran| ran.out.contains("=>") && !ran.out.contains("NaN")).ok_or("none")
        });
    };

    let objects = render(&[&example("production")]);
    let text = objects.iter().find_map(|object| object["data"]["etcd-init.json"].as_str()).unwrap();
    let panels = serde_json::from_str::<Value>(text).unwrap()["panels"].as_array().unwrap().clone();
    let queries: Vec<_> = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten().collect();
    assert!(queries.len() > 20);
    queries.iter().for_each(|query| has_answer(query["expr"].as_str().unwrap()));
    for alert in alerts() {
        let words = alert["expr"].as_str().unwrap().split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.filter(|word| word.starts_with("etcd_")).for_each(has_answer);
    }
}
