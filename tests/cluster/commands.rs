//! `status`, `etcdctl` and `completions`.

use serde_json::json;

use crate::support::*;

crate::plain_and_secure!(status_shows_roles_figures_and_who_is_missing, etcdctl_is_filled_in_and_the_user_overrides_it);
crate::on_each_version!(status_shows_an_alarm);

fn status_shows_roles_figures_and_who_is_missing(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    let ids = cluster.form(3);
    let status = cluster[1].run(&["status", "--json"]).succeeds().json();
    assert_eq!(status["cluster_id"], format!("{:x}", cluster.entries(0)[0].cluster_id));
    assert_eq!((&status["quorum"], &status["paused"]), (&json!(true), &json!(false)));
    for (member, (name, id)) in status["members"].as_array().unwrap().iter().zip(&ids) {
        let role = if status["leader"] == *name { "leader" } else { "voter" };
        assert_eq!(
            json!([member["name"], member["id"], member["role"], member["version"]]),
            json!([name, format!("{id:x}"), role, main_etcd()])
        );
        assert!(member["lag"].is_u64() && member["db_bytes"].as_u64() > Some(0), "{member}");
    }
    assert!(status["leader"].is_string());

    cluster[2].stop(SIGTERM);
    cluster.put(0, "key", "value");
    let text = cluster[2].run(&["status"]).succeeds().out;
    assert!(
        text.contains("has quorum")
            && text.lines().any(|line| line.starts_with("m-2") && line.contains("connection refused")),
        "{text}"
    );

    cluster[1].stop(SIGKILL);
    let status = cluster[0].run(&["status", "--json"]).fails_saying(&["no read gets through quorum"]).json();
    assert_eq!((&status["quorum"], status["members"].as_array().unwrap().len()), (&json!(false), 3));
}

fn status_shows_an_alarm(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.set("ETCD_QUOTA_BACKEND_BYTES", "100000").form(1);
    // The db itself is under its quota, so the init would clear the alarm.
    cluster[0].run(&["pause"]).succeeds();
    until("the quota is hit", || {
        cluster
            .access
            .put(cluster[0].client_url(), "key", &"x".repeat(50_000))
            .is_err_and(|error| error.contains("space exceeded"))
    });
    until("the alarm shows", || {
        cluster[0].run(&["status", "--json"]).json()["members"][0]["alarms"] == json!(["NOSPACE"])
    });
}

fn etcdctl_is_filled_in_and_the_user_overrides_it(security: Security) {
    let mut cluster = Cluster::new(2, main_etcd(), security);
    cluster.form(2);
    cluster[0].run(&["etcdctl", "put", "key", "--", "--value"]).succeeds();
    assert_eq!(cluster.get(1, "key").as_deref(), Some("--value"));

    let other = cluster[1].client_url().to_owned();
    assert!(
        cluster[0].run(&["etcdctl", "--endpoints", &other, "endpoint", "status"]).succeeds().out.starts_with(&other)
    );
    assert!(
        cluster[0]
            .set("ETCDCTL_ENDPOINTS", &other)
            .run(&["etcdctl", "endpoint", "status"])
            .succeeds()
            .out
            .starts_with(&other)
    );
    assert!(cluster[0].run(&["etcdctl", "--help"]).succeeds().out.contains("lease"));
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = r#"source <("$0" completions bash); COMP_WORDS=(etcd-init "$@"); COMP_CWORD=$#
        $(complete -p etcd-init | awk '{ print $(NF - 1) }') etcd-init "${@: -1}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, expected) in [(&["snaps"][..], "snapshot\n"), (&["reset", "--with"], "--without\n")] {
        let ran = Ran::of(std::process::Command::new("bash").args(["-c", complete, INIT]).args(typed));
        assert_eq!(ran.succeeds().out, expected);
    }
}
