//! The `EtcdIsVoter` condition, in `status` and on a real API server.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const NODES: &str = "/api/v1/nodes";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn conditions(api: &ApiServer, objects: &str, name: &str) -> Vec<Value> {
    let object = api.call(Method::GET, &format!("{objects}/{name}"), Value::Null).unwrap();
    object["status"]["conditions"].as_array().cloned().unwrap_or_default()
}

fn ours(api: &ApiServer, objects: &str, name: &str) -> Value {
    conditions(api, objects, name).into_iter().find(|condition| condition["type"] == "EtcdIsVoter").unwrap_or_default()
}

#[track_caller]
fn becomes(api: &ApiServer, objects: &str, name: &str, status: &str, reason: &str) -> Value {
    eventually(&format!("{name} is {reason}"), || {
        let found = ours(api, objects, name);
        if found["status"] == status && found["reason"] == reason { Ok(found) } else { Err(found) }
    })
}

/// One test, since an API server takes long to start.
#[test]
fn it_follows_a_clusters_whole_life_on_nodes_and_on_pods() {
    let mut cluster = Cluster::new(3, main_etcd(), Security::Password);
    let mut api = ApiServer::start(&cluster);
    let not_ready = json!({ "type": "Ready", "status": "False", "reason": "Kubelet", "lastTransitionTime": "2020-01-01T00:00:00Z" });
    for name in ["m-0", "m-1", "m-2", "m-3", "m-4", "worker"] {
        api.call(Method::POST, NODES, json!({ "metadata": { "name": name }, "status": { "conditions": [not_ready] } }))
            .unwrap();
    }
    let untouched = conditions(&api, NODES, "worker");
    api.mount_new_token("etcd");
    cluster.set("ETCD_INIT_KUBE_URL", &api.url).set("ETCD_INIT_KUBE_CREDENTIALS_DIR", &api.credentials);
    cluster
        .set("ETCD_INIT_CONDITIONS", "nodes")
        .set("ETCD_INIT_CONDITION_INTERVAL", "1s")
        .set("ETCD_STRICT_RECONFIG_CHECK", "false");

    // An API server that refuses changes nothing for etcd.
    let ids = cluster.form_until_ready(3);
    let leader = cluster.leader(3);
    cluster[leader].logs(&["Cannot publish EtcdIsVoter", "403"]);
    cluster.put(0, "key", "value");
    api.apply("deploy/rbac-nodes.yaml");
    let first = becomes(&api, NODES, "m-1", "True", "Voter");
    assert!(first["message"].as_str().unwrap().contains(&format!("{:x}", ids["m-1"])), "{first}");

    // The heartbeat goes on under a new token and a new leader, and the transition stays.
    let old_token = std::fs::read_to_string(api.credentials.join("token")).unwrap();
    api.mount_new_token("etcd");
    let next = (leader + 1) % 3;
    cluster[leader].run(&["etcdctl", "move-leader", &format!("{:x}", ids[&cluster[next].name])]).succeeds();
    until("the old token is refused", || {
        api.call_as(&old_token, Method::GET, "/api/v1/nodes/m-1/status", Value::Null).is_err()
    });
    let later = ours(&api, NODES, "m-1");
    until("the heartbeat moves", || ours(&api, NODES, "m-1")["lastHeartbeatTime"] != later["lastHeartbeatTime"]);
    assert_eq!(ours(&api, NODES, "m-1")["lastTransitionTime"], first["lastTransitionTime"]);

    (0..3).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
    cluster.list(0..4).start(3..4);
    until("it has announced itself", || cluster.entries(0).iter().any(|entry| entry.name == "m-3"));
    cluster[3].run(&["pause"]).succeeds();
    let learning = becomes(&api, NODES, "m-3", "False", "Learner");
    (0..4).for_each(|index| drop(cluster[index].run(&["resume"]).succeeds()));
    let voting = becomes(&api, NODES, "m-3", "True", "Voter");
    assert!(voting["lastTransitionTime"].as_str() >= learning["lastTransitionTime"].as_str());

    let id = cluster.settles(0..4)["m-3"];
    until("a second has passed", || ours(&api, NODES, "m-3")["lastHeartbeatTime"] != voting["lastHeartbeatTime"]);
    cluster[3].stop(SIGKILL);
    let dead = becomes(&api, NODES, "m-3", "False", "Unhealthy");
    assert_ne!(dead["lastTransitionTime"], voting["lastTransitionTime"]);
    until("a second has passed", || ours(&api, NODES, "m-3")["lastHeartbeatTime"] != dead["lastHeartbeatTime"]);
    cluster.remove_by_hand(0, id);
    assert_eq!(becomes(&api, NODES, "m-3", "False", "NotAMember")["lastTransitionTime"], dead["lastTransitionTime"]);

    // With no quorum, a member speaks for itself.
    let snapshot = cluster.save(0);
    cluster.stop(1..3, SIGKILL);
    assert!(becomes(&api, NODES, "m-0", "False", "Unhealthy")["message"].as_str().unwrap().contains("no quorum"));

    cluster.stop(0..1, SIGKILL).list(4..5)[4].run(&["reset", "--from", &snapshot, "--yes"]).succeeds();
    cluster.start(4..5).settles(4..5);
    becomes(&api, NODES, "m-4", "True", "Voter");
    for name in ["m-0", "m-1", "m-2"] {
        becomes(&api, NODES, name, "False", "NotAMember");
        assert!(conditions(&api, NODES, name).contains(&untouched[0]));
    }
    assert_eq!(conditions(&api, NODES, "worker"), untouched);

    let pod = json!({ "metadata": { "name": "m-4" }, "spec": { "containers": [{ "name": "etcd", "image": "none" }] } });
    api.call(Method::POST, PODS, pod).unwrap();
    api.call(Method::PATCH, &format!("{PODS}/m-4/status"), json!({ "status": { "conditions": [not_ready] } })).unwrap();
    let before = conditions(&api, PODS, "m-4");
    api.apply("deploy/rbac-pods.yaml");
    cluster.stop(4..5, SIGTERM).set("ETCD_INIT_CONDITIONS", "pods").start(4..5);
    assert!(becomes(&api, PODS, "m-4", "True", "Voter")["lastProbeTime"].is_string());
    assert!(conditions(&api, PODS, "m-4").contains(&before[0]));

    api.server.stop(SIGKILL);
    cluster[4].logs(&["Cannot publish EtcdIsVoter", "refused"]);
    cluster.stop(4..5, SIGTERM).start(4..5)[4].becomes_ready();
    let token = std::fs::read_to_string(api.credentials.join("token")).unwrap();
    assert!(cluster.members.iter().all(|member| !member.whole_log().contains(&token)));
}

crate::plain_and_secure!(status_shows_each_members_condition_and_since_when);

fn status_shows_each_members_condition_and_since_when(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    cluster.set("ETCD_INIT_CONDITION_INTERVAL", "1s").with_http().form_until_ready(3);
    let kept = |cluster: &Cluster| {
        serde_json::from_str::<Value>(&cluster[0].fetch("/status").1).unwrap()["conditions"].clone()
    };
    until("all vote", || kept(&cluster)["m-2"]["status"] == "True");
    let first = kept(&cluster)["m-2"].clone();
    until("it is refreshed", || kept(&cluster)["m-2"]["lastHeartbeatTime"] != first["lastHeartbeatTime"]);
    let shown = cluster.list(0..4)[0].run(&["status", "--json"]).succeeds().json()["conditions"].clone();
    assert_eq!(
        json!([shown["m-2"]["type"], shown["m-2"]["lastTransitionTime"]]),
        json!(["EtcdIsVoter", first["lastTransitionTime"]])
    );
    assert_eq!(shown["m-3"]["reason"], "NotAMember");

    cluster[2].stop(SIGTERM);
    until("the dead member's changes", || kept(&cluster)["m-2"]["reason"] == "Unhealthy");
    let text = cluster[0].run(&["status"]).succeeds().out;
    assert!(
        text.lines().any(|line| line.starts_with("m-2") && line.contains("False") && line.contains("Unhealthy")),
        "{text}"
    );
}
