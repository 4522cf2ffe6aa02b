//! Settings that would make a second cluster stop a member with no data, and no other.

use std::fs;

use crate::support::*;

/// One error that has all of `words`, and no change on disk.
#[track_caller]
fn is_refused(member: &mut Member, words: &[&str]) {
    let before = listing(&member.home);
    assert_eq!(member.start().exit_code(), 1);
    member.logs(&[&["ERROR"], words].concat());
    assert_eq!(member.log().matches("ERROR").count(), 1, "{}", member.log());
    assert_eq!(listing(&member.home), before);
}

/// The URLs of three hosts, by names that resolve.
fn named_urls(cluster: &Cluster) -> [String; 3] {
    let hosts = [0, 1, 2].map(|index| format!("m-{index}.{DOMAIN}"));
    cluster.set_hosts(&[0, 1, 2].map(|index| (hosts[index].as_str(), cluster[index].address.as_str())));
    hosts.map(|host| format!("http://{host}:{PEER_PORT}"))
}

#[test]
fn a_list_that_etcds_bootstrap_refuses_is_refused() {
    let mut cluster = Cluster::plain(1);
    let [a, b, c] = named_urls(&cluster);
    let one_name = format!("store={a},store={b},store={c}");
    for (list, advertised, fix) in [
        (&one_name, a.clone(), "give each member its own name"),
        (&one_name, String::new(), "give each member its own name"),
        (&format!("store={b},other={a}"), a.clone(), "correct ETCD_NAME"),
        (&format!("store={a}"), format!("{a},{b}"), "make them equal"),
    ] {
        let member = cluster[0].set("ETCD_NAME", "store").set("ETCD_INITIAL_CLUSTER", list);
        is_refused(member.set("ETCD_INITIAL_ADVERTISE_PEER_URLS", advertised), &["ETCD_INITIAL_CLUSTER=", &a, fix]);
        assert_ne!(member.start_bare().exit_code(), 0);
        member.logs(&["fatal", "--initial-cluster"]);
        member.wipe();
    }
}

#[test]
fn one_name_may_have_several_urls_and_a_member_with_data_ignores_its_list() {
    let mut cluster = Cluster::plain(1);
    let [a, b, c] = named_urls(&cluster);
    let listeners = [0, 1].map(|index| cluster[index].peer_url().to_owned()).join(",");
    cluster[0].set("ETCD_LISTEN_PEER_URLS", listeners).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", format!("{a},{b}"));
    let ids = cluster.set("ETCD_INITIAL_CLUSTER", format!("m-0={b},m-0={a}")).form(1);
    cluster.stop(0..1, SIGTERM).set("ETCD_INITIAL_CLUSTER", format!("m-0={a},m-0={b},m-0={c}"));
    assert_eq!(cluster.form(1), ids);
}

#[test]
fn a_misspelt_list_stops_only_a_member_that_would_found_alone() {
    let mut cluster = Cluster::plain(2);
    let ids = cluster.set("ETCD_STRICT_RECONFIG_CHECK", "false").form_until_ready(2);
    let list = cluster[1].env.remove("ETCD_INITIAL_CLUSTER").unwrap();
    cluster.stop(1..2, SIGTERM)[1].set("ETCD_INITAL_CLUSTER", &list).start();
    assert_eq!(cluster.settles(0..2), ids);

    let file = cluster.path("etcd.conf.yml");
    let member = &mut cluster.stop(1..2, SIGTERM)[1];
    is_refused(member.wipe(), &["ETCD_INITAL_CLUSTER", &list, "rename it to ETCD_INITIAL_CLUSTER"]);
    fs::write(&file, format!("initial_cluster: {list}\n")).unwrap();
    member.unset("ETCD_INITAL_CLUSTER").set("ETCD_CONFIG_FILE", file);
    is_refused(member, &["initial_cluster", "rename it to initial-cluster"]);
}
