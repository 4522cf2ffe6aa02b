//! The chart under a parent, whose values were written for Bitnami's.

use super::*;

/// The parent has no templates of its own.
fn template_under(values: Value) -> Ran {
    let parent = tempfile::tempdir().unwrap();
    fs::create_dir(parent.path().join("charts")).unwrap();
    copy_tree(Path::new(CHART), &parent.path().join("charts/etcd"));
    fs::write(parent.path().join("Chart.yaml"), "{ apiVersion: v2, name: parent, version: 1.0.0 }").unwrap();
    fs::write(parent.path().join("values.yaml"), values.to_string()).unwrap();
    helm(&["template", "kv", parent.path().to_str().unwrap()])
}

#[test]
fn global_values_and_bitnamis_are_honoured_and_a_parents_own_are_left_alone() {
    let objects = parse_objects(&template_under(json!({
        "global": { "imageRegistry": "mirror.example", "imagePullSecrets": ["pull"], "storageClass": "fast" },
        "etcd": {
            "prefix": "/parent",
            "auth": { "rbac": { "create": false }, "tls": { "enabled": false, "sni": "" } },
            "service": { "type": "NodePort", "port": 12379, "peerPort": 2380, "nodePorts": { "clientPort": 31379 } },
            "persistence": { "storageClass": null, "reclaimPolicy": "Delete" },
            "autoCompactionMode": "revision",
            "autoCompactionRetention": 1000,
            "extraEnvVars": [{ "name": "ETCD_QUOTA_BACKEND_BYTES", "value": "4294967296" }],
            "readinessProbe": { "enabled": true, "periodSeconds": 20 },
            "podAntiAffinityPreset": "hard",
            "pdb": { "create": false },
            "metrics": { "enabled": false },
        },
    })).succeeds().out);
    let pod = member_pod(&objects);
    assert_eq!(pod["containers"][0]["image"], "mirror.example/etcd-init:3.5");
    assert_eq!(pod["imagePullSecrets"], json!([{ "name": "pull" }]));
    assert_eq!(of_kind(&objects, "StatefulSet")["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"], "fast");
    let names = ["ALLOW_NONE_AUTHENTICATION", "ETCD_AUTO_COMPACTION_MODE", "ETCD_AUTO_COMPACTION_RETENTION"];
    assert_eq!(names.map(|name| variable(&objects, name)), ["true", "revision", "1000"]);
    assert_eq!(variable(&objects, "ETCD_QUOTA_BACKEND_BYTES"), "4294967296");
    assert_eq!(pod["containers"][0]["readinessProbe"]["periodSeconds"], 20);
    assert!(pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].is_array());
    let port = &objects.iter().find(|object| object["spec"]["type"] == "NodePort").unwrap()["spec"]["ports"][0];
    assert_eq!([&port["port"], &port["targetPort"], &port["nodePort"]], [12379, 2379, 31379]);
    assert!(objects.iter().all(|object| object["kind"] != "PodDisruptionBudget"));
}

#[test]
fn each_of_bitnamis_values_that_cannot_be_honoured_is_named() {
    template_under(json!({ "etcd": {
        "image": { "repository": "bitnamilegacy/etcd", "tag": "latest" },
        "containerPorts": { "client": 12379 },
        "disasterRecovery": { "enabled": true },
        "service": { "enabled": false, "loadBalancerIP": "192.0.2.1" },
        "networkPolicy": { "allowExternal": false },
        "command": ["etcd"],
    }}))
    .fails_saying(&[
        "image.repository=bitnamilegacy/etcd",
        "image.tag=latest",
        "containerPorts.client=12379",
        "disasterRecovery.enabled is not supported; leave it out, and see snapshots",
        "service.enabled=false",
        "service.loadBalancerIP",
        "networkPolicy.allowExternal=false",
        "command is not supported",
    ]);
}

/// The chart lists its own values a second time, to tell them from a parent's.
#[test]
fn every_value_of_the_schema_is_known_as_the_charts_own() {
    let read = |name| fs::read_to_string(Path::new(CHART).join(name)).unwrap();
    let (schema, template) = (read("values.schema.json"), read("templates/_bitnami-values.tpl"));
    let list = template.split_once("\nknown: [").unwrap().1.split_once(']').unwrap().0;
    let known: Vec<_> = list.split(',').map(str::trim).collect();
    for (name, section) in serde_json::from_str::<Value>(&schema).unwrap()["properties"].as_object().unwrap() {
        let is_known = |key: &String| known.contains(&format!("{name}.{key}").as_str());
        let are_all_known = section["properties"].as_object().is_some_and(|keys| keys.keys().all(is_known));
        assert!(known.contains(&name.as_str()) || are_all_known, "{name}");
    }
}
