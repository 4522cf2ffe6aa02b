//! The chart's manifests, on a real API server. `scripts/test-kubernetes` runs them.

mod embedding;
mod monitoring;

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
    parse_objects(&helm(&[&["template", "kv", CHART], flags].concat()).succeeds().out)
}

fn parse_objects(text: &str) -> Vec<Value> {
    // As Kubernetes reads them, 0440 is octal.
    let parse = |text: &str| serde_saphyr::from_str::<Value>(&text.replace(": 0440", ": 288")).unwrap();
    text.split("\n---\n").map(parse).filter(|object| !object.is_null()).collect()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

fn member_pod(objects: &[Value]) -> &Value {
    &of_kind(objects, "StatefulSet")["spec"]["template"]["spec"]
}

fn variable<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    let variables = member_pod(objects)["containers"][0]["env"].as_array().unwrap();
    variables.iter().find(|one| one["name"] == name).map_or(&Value::Null, |one| &one["value"])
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
        "--set=persistence.enabled=false,serviceAccount.create=false,serviceAccount.name=own,service.type=NodePort,service.nodePort=31379,commonLabels.team=a,commonAnnotations.a=b,terminationGracePeriodSeconds=60",
        "--set=restore.from=a/db-1,restore.existingClaim=old,persistence.annotations.a=b,topologySpreadConstraints[0].topologyKey=rack,topologySpreadConstraints[0].maxSkew=1,topologySpreadConstraints[0].whenUnsatisfiable=DoNotSchedule",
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
        && volumes.iter().all(|volume| volume["name"] != "data")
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
    assert!(checked.out.contains("19 rules found"), "{}", checked.out);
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
        ("auth.enabled=false,auth.users[0].name=app", "set auth.enabled=true"),
        ("auth.users[0].name=root", "name"),
        ("restore.from=db-1", "restore.existingClaim"),
        ("service.typ=NodePort", "service.typ is not supported"),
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
fn ordinary_values_reach_their_places() {
    let objects = render(&[
        "--set=commonLabels.team=a,commonAnnotations.note=b,sidecars[0].name=side,initContainers[0].name=first",
        "--set=image.registry=registry.example,restore.from=s3://bucket/old/db-1,snapshots.s3.existingSecret=keys",
        "--set=tls.client.enabled=true,tls.certManager.enabled=true,tls.certManager.extraDnsNames={kv.example}",
    ]);
    let is_marked =
        |it: &Value| it["metadata"]["labels"]["team"] == "a" && it["metadata"]["annotations"]["note"] == "b";
    let pods = objects.iter().filter_map(|object| object["spec"].get("template"));
    assert_eq!(objects.iter().chain(pods).find(|object| !is_marked(object)), None);
    let pod = member_pod(&objects);
    assert_eq!([&pod["initContainers"][0]["name"], &pod["containers"][1]["name"]], ["first", "side"]);
    assert_eq!(pod["containers"][0]["image"], "registry.example/etcd-init:3.5");
    let names = ["ETCD_INIT_SNAPSHOTS_DIR", "ETCD_INIT_SNAPSHOT_FILENAME", "AWS_ACCESS_KEY_ID_FILE"];
    assert_eq!(
        names.map(|name| variable(&objects, name)),
        ["s3://bucket/old", "db-1", "/etc/etcd/s3/AWS_ACCESS_KEY_ID"]
    );
    assert!(
        objects
            .iter()
            .any(|it| it["spec"]["dnsNames"].as_array().is_some_and(|all| all.contains(&json!("kv.example"))))
    );
}

#[test]
fn on_openshift_no_pod_names_an_id() {
    let names_an_id = |flags| {
        let text = Value::from(render(flags)).to_string();
        ["\"runAsUser\"", "\"runAsGroup\"", "\"fsGroup\""].iter().any(|field| text.contains(field))
    };
    assert!(names_an_id(&[]) && !names_an_id(&["--api-versions=security.openshift.io/v1"]));
}

#[test]
fn its_users_file_is_one_that_the_init_takes() {
    let users = r#"--set-json=auth.users=[{"name": "app", "prefix": "/a: $b/", "grants": [{"key": "k", "access": "read"}]},
        {"name": "reader", "prefix": "", "access": "read", "certificateOnly": true}]"#;
    for (flags, count) in [(&[users][..], 2), (&[], 0)] {
        let (objects, directory) = (render(flags), tempfile::tempdir().unwrap());
        let path = directory.path().join("users.yaml");
        fs::write(&path, of_kind(&objects, "ConfigMap")["data"]["users.yaml"].as_str().unwrap()).unwrap();
        fs::write(directory.path().join("app.password"), "secret").unwrap();
        let declared = etcd_init::config::users::Declaration::read(&path).unwrap();
        assert_eq!((declared.accounts.users.len(), declared.passwords.len()), (count, count / 2));
    }
}
