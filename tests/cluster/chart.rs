//! The chart's manifests, on a real API server. `scripts/test-kubernetes` runs them.

use std::fs;
use std::path::Path;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/etcd");

fn helm(arguments: &[&str]) -> Ran {
    Ran::of(Command::new(tool("helm")).env_clear().env("KUBECONFIG", "/dev/null").args(arguments))
}

fn render(flags: &[&str]) -> Vec<Value> {
    let text = helm(&[&["template", "kv", CHART], flags].concat()).succeeds().out;
    // As Kubernetes reads them, 0440 is octal.
    let parse = |text: &str| serde_saphyr::from_str::<Value>(&text.replace(": 0440", ": 288")).unwrap();
    text.split("\n---\n").map(parse).filter(|object| !object.is_null()).collect()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

fn example(name: &str) -> String {
    format!("--values={CHART}/examples/{name}.yaml")
}

/// The defaults, each example, and the values that no example has.
fn documented_values() -> Vec<String> {
    let examples = fs::read_dir(Path::new(CHART).join("examples")).unwrap();
    let examples = examples.map(|file| format!("--values={}", file.unwrap().path().display()));
    let others = [
        "--set=replicaCount=3",
        "--set=replicaCount=0",
        "--set=auth.rootPassword=1234,podLabels.team=a,podAnnotations.a=b,jobAnnotations.a=b,nodeSelector.a=b,priorityClassName=system-cluster-critical",
        "--set=tls.peer.enabled=true,tls.certManager.enabled=true,tls.certManager.issuerRef.name=own,service.type=LoadBalancer",
        "--set=extraVolumes[0].name=x,extraVolumes[0].emptyDir.medium=Memory,extraVolumeMounts[0].name=x,extraVolumeMounts[0].mountPath=/x,envFrom[0].secretRef.name=x,tolerations[0].operator=Exists,imagePullSecrets[0].name=x",
    ];
    others.map(String::from).into_iter().chain(examples).collect()
}

/// Stand-ins for the operators' own, which check no field.
fn define_custom_resources(api: &ApiServer) {
    let (certificates, monitoring) = ("cert-manager.io", "monitoring.coreos.com");
    for (group, kind) in [
        (certificates, "Certificate"),
        (certificates, "Issuer"),
        (monitoring, "PodMonitor"),
        (monitoring, "PrometheusRule"),
    ] {
        let plural = kind.to_lowercase() + "s";
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let definition = json!({
            "metadata": { "name": format!("{plural}.{group}") },
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
            },
        });
        api.call(Method::POST, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).unwrap();
        eventually("it is served", || api.call(Method::GET, &format!("/apis/{group}/v1/{plural}"), Value::Null));
    }
}

/// Pod Security refuses only pods, so this is the one that a controller would make.
fn pod_of(workload: &Value) -> Option<Value> {
    let mut pod = workload["spec"].get("jobTemplate").unwrap_or(workload)["spec"].get("template")?.clone();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = (json!("v1"), json!("Pod"), json!("made"));
    if let Some(volumes) = pod["spec"].get_mut("volumes").and_then(Value::as_array_mut)
        && workload["kind"] != "CronJob"
    {
        volumes.push(json!({ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }));
    }
    Some(pod)
}

/// One test, since an API server takes long to start.
#[test]
fn the_manifests_are_accepted_as_restricted_and_the_password_is_made_once() {
    let mut cluster = Cluster::plain(1);
    let api = ApiServer::start(&cluster);
    define_custom_resources(&api);
    let restricted = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
    api.call(Method::PATCH, "/api/v1/namespaces/default", restricted).unwrap();
    let try_out = |object: &Value| api.create(object, "?dryRun=All&fieldValidation=Strict");
    let unrestricted =
        pod_of(of_kind(&render(&["--set=podSecurityContext.runAsNonRoot=false"]), "StatefulSet")).unwrap();
    eventually("Pod Security is enforced", || {
        try_out(&unrestricted).err().filter(|why| why.contains("PodSecurity")).ok_or("no")
    });

    for values in documented_values() {
        helm(&["lint", "--strict", CHART, &values]).succeeds();
        for object in render(&[&values]).into_iter().flat_map(|object| pod_of(&object).into_iter().chain([object])) {
            try_out(&object).unwrap_or_else(|why| panic!("{values}: {why}"));
        }
    }

    let hook = render(&["--show-only=templates/password-hook.yaml"]);
    cluster.set("ETCD_INIT_KUBE_URL", &api.url).set("ETCD_INIT_KUBE_CREDENTIALS_DIR", &api.credentials);
    let pod = &of_kind(&hook, "Job")["spec"]["template"]["spec"];
    let arguments: Vec<_> =
        pod["containers"][0]["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    api.mount_new_token(pod["serviceAccountName"].as_str().unwrap());
    cluster[0].run(&arguments).fails_saying(&["cannot create the Secret kv-etcd-root", "403"]);
    ["Role", "RoleBinding"].iter().for_each(|kind| drop(api.create(of_kind(&hook, kind), "").unwrap()));
    until("it is made", || cluster[0].run(&arguments).out.contains("Created"));
    let secret = || api.call(Method::GET, "/api/v1/namespaces/default/secrets/kv-etcd-root", Value::Null).unwrap();
    let first = secret();
    assert!(first["data"]["password"].as_str().unwrap().len() > 40 && first["data"]["token-key"].is_string());
    assert!(cluster[0].run(&arguments).succeeds().out.contains("stays as it is"));
    assert_eq!(secret(), first);
}

#[test]
fn it_renders_the_same_each_time_and_the_alert_rules_parse() {
    let objects = render(&[&example("production")]);
    assert_eq!(objects, render(&[&example("production")]));
    let rules = tempfile::NamedTempFile::new().unwrap();
    fs::write(&rules, of_kind(&objects, "PrometheusRule")["spec"].to_string()).unwrap();
    let checked = Ran::of(Command::new(tool("promtool")).args(["check", "rules"]).arg(rules.path())).succeeds();
    assert!(checked.out.contains("12 rules found"), "{}", checked.out);
}

#[test]
fn its_variables_are_all_known_and_the_users_text_stays_text() {
    let own = r#"--set-json=env={"ETCD_INITIAL_CLUSTER_TOKEN": "a: $(HOME) #", "ETCD_SNAPSHOT_COUNT": 8000000000}"#;
    let objects = render(&[&example("production"), own]);
    let variables =
        of_kind(&objects, "StatefulSet")["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    let value = |name: &str| &variables.iter().find(|one| one["name"] == name).unwrap()["value"];
    assert_eq!(
        (value("ETCD_INITIAL_CLUSTER_TOKEN"), value("ETCD_SNAPSHOT_COUNT")),
        (&json!("a: $$(HOME) #"), &json!("8000000000"))
    );
    let expand = |one: &Value| {
        Some((one["name"].as_str()?.into(), one["value"].as_str()?.replace("$(MY_POD_NAME)", "kv-etcd-0").into()))
    };
    let (_, report) = etcd_init::config::Settings::load(&variables.iter().filter_map(expand).collect::<Vec<_>>(), &[]);
    // The Secrets are not mounted here, and this is no pod.
    let is_expected = |error: &&String| {
        ["cannot read the file", "needs the API server", "needs credentials"].iter().any(|words| error.contains(words))
    };
    assert_eq!(
        report.errors.iter().filter(|error| !is_expected(error)).chain(&report.warnings).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn values_that_make_no_sense_are_refused() {
    for (values, words) in [
        ("replicas=3", "replicas"),
        ("replicaCount=-1", "replicaCount"),
        ("persistence.size=lots", "size"),
        ("tls.client.enabled=true", "set tls.client.secretName"),
        ("tls.peer.secretName=x", "set tls.peer.enabled=true"),
        ("snapshots.s3.url=s3://x", "set snapshots.enabled=true"),
        ("snapshots.window=7d", "set snapshots.enabled=true"),
        ("snapshots.enabled=true,snapshots.window=week", "window"),
        ("auth.rootPassword=x,auth.existingSecret=y", "keep one"),
    ] {
        helm(&["template", "kv", CHART, "--set", values]).fails_saying(&[words]);
    }
}

#[test]
fn the_network_policy_lets_members_and_clients_ask_for_vitals() {
    let objects = render(&["--set=networkPolicy.enabled=true"]);
    let rules = of_kind(&objects, "NetworkPolicy")["spec"]["ingress"].as_array().unwrap();
    let vitals = json!({ "port": 2380, "protocol": "UDP" });
    let rule = rules.iter().find(|rule| rule["ports"].as_array().unwrap().contains(&vitals)).unwrap();
    let release = json!({ "app.kubernetes.io/name": "etcd", "app.kubernetes.io/instance": "kv" });
    assert_eq!(rule["from"], json!([{ "podSelector": { "matchLabels": release } }, { "podSelector": {} }]));
}

/// A mistake is often noticed only the next morning.
#[test]
fn by_default_it_keeps_a_day_of_hourly_snapshots() {
    let objects = render(&["--set=snapshots.enabled=true"]);
    let variables =
        of_kind(&objects, "StatefulSet")["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    assert!(variables.contains(&json!({ "name": "ETCD_INIT_SNAPSHOT_KEEP_HOURLY", "value": "24" })));
}

#[test]
fn the_drills_own_settings_are_enough_for_a_drill() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_INIT_BACKUP_WINDOW", "1h").form_until_ready(1);
    crate::backups::is_shipped(&cluster, cluster.put(0, "key", "value"));
    let values =
        "--set=snapshots.enabled=true,snapshots.drill.schedule=@daily,auth.enabled=false,conditions.enabled=true";
    let objects = render(&[values]);
    let container = &of_kind(&objects, "CronJob")["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
    let mut job = cluster.host("job", 9);
    for one in container["env"].as_array().unwrap().iter().filter(|one| one["value"].is_string()) {
        job.set(
            one["name"].as_str().unwrap(),
            one["value"].as_str().unwrap().replace("$(MY_POD_NAME)", "kv-etcd-drill-1"),
        );
    }
    // In place of what the image and the pod's volumes give it.
    job.use_etcd(main_etcd())
        .set("ETCD_SNAPSHOTS_DIR", cluster.path("snapshots"))
        .set("ETCD_DATA_DIR", cluster.path("job/data"));
    let arguments: Vec<_> = container["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    assert!(job.run(&arguments).succeeds().out.contains("Passed"));
}

#[test]
fn the_backup_alerts_fire_on_their_faults_and_not_on_a_healthy_cluster() {
    let directory = tempfile::tempdir().unwrap();
    let objects = render(&[&example("production")]);
    fs::write(directory.path().join("rules.json"), of_kind(&objects, "PrometheusRule")["spec"].to_string()).unwrap();
    // For each alert: its metric, its values each minute when all is well and when not, and the minute at which it fires.
    let cases = [
        ("EtcdBackupFailing", "failed_saves_total", "3+0x60", "0+1x60", 30),
        ("EtcdLogUnshipped", "unshipped_age_seconds", "0.8+0x60", "0+60x60", 5),
        ("EtcdLogHasHole", "log_holes_total", "0+0x60", "0 0 1+0x60", 5),
        ("EtcdLogHasNoBase", "first_restorable_timestamp_seconds", "1+0x60", "_x60", 20),
        ("EtcdDrillOverdue", "last_good_drill_timestamp_seconds", "0+0x60", "-200000+0x60", 20),
        ("EtcdDrillNeverPassed", "last_good_drill_timestamp_seconds", "0+60x3100", "_x60", 3010),
    ];
    let tests = cases.iter().flat_map(|(alert, metric, healthy, faulty, minute)| {
        [(healthy, 0), (faulty, 1)].map(|(values, firing)| {
            let count = format!(r#"count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)"#);
            json!({
                "input_series": [{ "series": format!(r#"etcd_init_{metric}{{job="default/kv-etcd",pod="a"}}"#), "values": values }],
                "promql_expr_test": [
                    { "expr": count, "eval_time": format!("{minute}m"), "exp_samples": [{ "labels": "{}", "value": firing }] },
                ],
            })
        })
    });
    let file = json!({ "rule_files": ["rules.json"], "tests": tests.collect::<Vec<_>>() });
    fs::write(directory.path().join("tests.json"), file.to_string()).unwrap();
    Ran::of(Command::new(tool("promtool")).args(["test", "rules", "tests.json"]).current_dir(&directory)).succeeds();
}
