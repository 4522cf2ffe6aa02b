//! Data directories, proxies and options that a member brings along from plain etcd.

use std::fs;

use crate::support::*;

#[test]
fn with_no_data_directory_set_the_one_that_etcd_would_use_is_found() {
    let mut cluster = Cluster::plain(1);
    let member = cluster[0].unset("ETCD_DATA_DIR");
    let default = member.home.join("m-0.etcd");
    fs::create_dir(&default).unwrap();
    // Only `config` runs before the place is known to be right, as the usual one is outside this test's directory.
    let shown = member.run(&["config"]).succeeds();
    assert!(shown.out.contains(default.to_str().unwrap()) && shown.err.contains("Set it to that"), "{}", shown.err);

    member.start_bare();
    cluster.put(0, "key", "value");
    cluster.stop(0..1, SIGKILL).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn data_that_debians_unit_left_one_level_down_is_found() {
    let mut cluster = Cluster::plain(1);
    let parent = cluster[0].data_dir();
    cluster[0].set("ETCD_DATA_DIR", parent.join("default")).start_bare();
    cluster.put(0, "key", "value");
    cluster.stop(0..1, SIGKILL).set("ETCD_DATA_DIR", parent).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
}

#[test]
fn a_reset_says_that_it_drops_the_v2_keys() {
    let mut cluster = Cluster::plain(2);
    cluster.set("ETCD_ENABLE_V2", "true").form_until_ready(2);
    cluster.stop(1..2, SIGKILL).wipe(1..2).start(1..2)[0].logs(&["Waiting: etcd has no quorum"]);
    let shown = cluster[0].run(&["reset", "--yes"]).succeeds().out;
    assert!(shown.contains("v2"), "{shown}");
    cluster.settles(0..2);
    cluster[0].logs(&["WARN", "v2"]);
    assert!(!cluster[0].log().contains("It has every write"));
}

#[test]
fn a_proxy_that_would_take_the_peers_traffic_is_warned_of() {
    let mut cluster = Cluster::plain(1);
    let own = format!("m-0={}", cluster[0].peer_url());
    let member = cluster[0].set("ETCD_INITIAL_CLUSTER", format!("{own},m-1=https://m-1.{DOMAIN}:{PEER_PORT}"));
    let warnings = member.set("https_proxy", "http://user:secret@proxy.test:3128").run(&["config"]).err;
    assert!(warnings.contains("HTTPS_PROXY") && warnings.contains("ETCD_INIT_S3_PROXY"), "{warnings}");
    assert!(!warnings.contains("secret"));
    assert!(!member.set("NO_PROXY", format!(".{DOMAIN}")).run(&["config"]).err.contains("HTTPS_PROXY"));
}

/// The endpoint's name does not resolve. MinIO takes a request that is written for a proxy, and so stands for one.
#[test]
fn s3_has_a_proxy_of_its_own() {
    let mut cluster = Cluster::plain(1);
    let mut s3 = S3::new(&cluster, false);
    s3.start().serve(&mut cluster, "saved");
    cluster.set("AWS_ENDPOINT_URL", format!("http://behind-a-proxy.test:{}", S3::PORT));
    cluster.set("ETCD_INIT_S3_PROXY", &s3.url).form_until_ready(1);
    cluster.save(0);
    assert!(s3.list("saved").iter().any(|(key, _)| key.contains("/db-")));
}

#[test]
fn extra_auth_flags_are_split_on_commas() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Full);
    cluster.form_until_ready(1);
    // A Job reaches the member by a name that its certificate lacks.
    let job = cluster[1].set("ETCD_LISTEN_CLIENT_URLS", format!("https://0.0.0.0:{CLIENT_PORT}"));
    job.set("ETCD_CLUSTER_DOMAIN", "unnamed.test").unset("ETCD_INITIAL_CLUSTER");
    cluster.set_hosts(&[("unnamed.test", &cluster[0].address)]);
    cluster[1].run(&["snapshot", "save"]).fails_saying(&["not valid for name"]);
    cluster[1].set("ETCD_EXTRA_AUTH_FLAGS", "--dial-timeout=5s,--insecure-skip-tls-verify");
    cluster.save(1);
}
