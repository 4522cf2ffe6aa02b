//! DNS that is late, stale or wrong, and peer URLs that change.

use crate::support::*;

/// Members that advertise `m-N.set.test`, which resolves only once it is published.
fn named(size: usize, security: Security) -> Cluster {
    let mut cluster = Cluster::new(size, main_etcd(), security);
    for member in &mut cluster.members {
        let url = member.peer_url().replace(&member.address, &format!("{}.{DOMAIN}", member.name));
        member.set("ETCD_INITIAL_ADVERTISE_PEER_URLS", url);
    }
    cluster.list(0..size);
    cluster
}

/// Points member N's name, and the domain, at `addresses[N]`.
fn publish(cluster: &Cluster, addresses: &[String]) {
    let names: Vec<_> = (0..addresses.len()).map(|index| format!("m-{index}.{DOMAIN}")).collect();
    let hosts =
        names.iter().zip(addresses).flat_map(|(name, address)| [(name.as_str(), address.as_str()), (DOMAIN, address)]);
    cluster.set_hosts(&hosts.collect::<Vec<_>>());
}

fn addresses(cluster: &Cluster, size: usize) -> Vec<String> {
    cluster.members[..size].iter().map(|member| member.address.clone()).collect()
}

#[test]
fn late_stale_and_crossed_names_are_waited_out() {
    let mut cluster = named(3, Security::Plain);
    let right = addresses(&cluster, 3);
    cluster.set("ETCD_CLUSTER_DOMAIN", DOMAIN).start(0..3)[0].logs(&["Waiting", "m-1.set.test is not in DNS"]);
    publish(&cluster, &[right[0].clone(), cluster.address(99), right[2].clone()]);
    cluster[0].logs(&["Waiting", "m-1.set.test:12380: connection refused"]);
    publish(&cluster, &[right[0].clone(), right[2].clone(), right[2].clone()]);
    cluster[0].logs(&["Waiting", "m-2 answers there", "DNS may be stale"]);
    assert!((0..3).all(|index| !cluster[index].has_data()));
    publish(&cluster, &right);
    cluster.settles(0..3);
}

/// The kubelet writes a pod's own name to its hosts file, long before DNS has the Service.
#[test]
fn members_that_know_each_other_only_by_a_late_domain_form_one_cluster() {
    let mut cluster = named(3, Security::Plain);
    let right = addresses(&cluster, 3);
    let names: Vec<_> = (0..3).map(|index| format!("m-{index}.{DOMAIN}")).collect();
    cluster.set_hosts(&names.iter().zip(&right).map(|(name, at)| (name.as_str(), at.as_str())).collect::<Vec<_>>());
    cluster.members.iter_mut().for_each(|member| _ = member.unset("ETCD_INITIAL_CLUSTER"));
    cluster.set("ETCD_CLUSTER_DOMAIN", DOMAIN).start(0..3);
    for index in 0..3 {
        cluster[index].logs(&["Waiting", "ETCD_CLUSTER_DOMAIN is not in DNS yet"]);
        assert!(!cluster[index].has_data());
    }
    publish(&cluster, &right);
    cluster.settles(0..3);
}

#[test]
fn a_name_that_leads_to_a_namesake_in_another_cluster_is_no_answer() {
    let mut other = Cluster::plain(1);
    let url = format!("http://m-0.other.test:{PEER_PORT}");
    other[0].set("ETCD_INITIAL_ADVERTISE_PEER_URLS", url);
    other.set_hosts(&[("m-0.other.test", &other[0].address)]);
    let ids = other.list(0..1).form(1);

    let mut cluster = named(2, Security::Plain);
    publish(&cluster, &[other[0].address.clone(), cluster[1].address.clone()]);
    cluster[1].start().logs(&["Waiting", "answers there, whose peer URLs are http://m-0.other.test"]);
    publish(&cluster, &addresses(&cluster, 2));
    cluster.start(0..1).settles(0..2);
    assert_eq!(other.settles(0..1), ids);
}

crate::plain_and_secure!(a_member_whose_list_was_outgrown_is_warned_and_finds_the_others_in_dns);

fn a_member_whose_list_was_outgrown_is_warned_and_finds_the_others_in_dns(security: Security) {
    let mut cluster = named(1, security);
    publish(&cluster, &addresses(&cluster, 3));
    cluster.form(1);
    let writer = cluster.writer();
    let own_list = cluster[0].env["ETCD_INITIAL_CLUSTER"].clone();
    cluster.list(0..3).start(1..3).settles(0..3);
    cluster[0].logs(&["WARN", "ETCD_INITIAL_CLUSTER does not list", "m-1", "m-2", "second cluster"]);

    cluster.stop(0..1, SIGKILL).wipe(0..1)[0].set("ETCD_INITIAL_CLUSTER", own_list).set("ETCD_CLUSTER_DOMAIN", DOMAIN);
    cluster.start(0..1).settles(0..3);
    cluster.holds_all_of(writer, 0..3);
}

#[test]
fn the_lists_of_peers_widen_the_roster() {
    let mut cluster = Cluster::plain(3);
    let whole = cluster[1].env["ETCD_INITIAL_CLUSTER"].clone();
    cluster.list(0..2)[1].set("ETCD_INITIAL_CLUSTER", whole);
    cluster.start(0..2)[0].logs(&["Waiting: no answer from m-2"]);
}

crate::plain_and_secure!(a_changed_peer_url_is_updated);

fn a_changed_peer_url_is_updated(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    let ids = cluster.form(3);
    let moved = cluster[2].peer_url().replace(&PEER_PORT.to_string(), "12381");
    cluster.stop(2..3, SIGTERM)[2]
        .set("ETCD_LISTEN_PEER_URLS", &moved)
        .set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &moved)
        .start();
    until("the member list has the new URL", || cluster.entries(0)[2].peer_urls == [moved.clone()]);
    assert_eq!(cluster.settles(0..3), ids);
}

#[test]
fn a_lone_member_starts_under_a_new_name_and_address() {
    let mut cluster = Cluster::plain(1);
    let id = cluster.form(1)["m-0"];
    cluster.stop(0..1, SIGTERM);
    let data_dir = cluster[0].data_dir();
    cluster[1].set("ETCD_DATA_DIR", data_dir).start();
    until("the member list follows", || cluster.entries(1)[0].peer_urls == [cluster[1].peer_url()]);
    assert_eq!(cluster.entries(1)[0].id, id);
}

/// The two rolls of docs/operations.md.
#[test]
fn peer_urls_move_to_tls_one_member_at_a_time() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.form(3);
    let writer = cluster.writer();
    for index in 0..3 {
        cluster[index].stop(SIGTERM);
        cluster.authority.equip(&mut cluster.members[index], "ETCD_PEER_");
        cluster.start(index..index + 1).settles(0..3);
    }
    for index in 0..3 {
        let secure = cluster[index].peer_url().replace("http:", "https:");
        cluster[index].stop(SIGTERM);
        writer.makes_progress();
        cluster[index].set("ETCD_LISTEN_PEER_URLS", &secure).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &secure).start();
        until("the member list has the new URL", || cluster.entries(index)[index].peer_urls == [secure.clone()]);
        assert_eq!(cluster.settles(0..3), ids);
    }
    cluster.holds_all_of(writer, 0..3);
}

/// A module such as `libnss_systemd` crashes a static program that loads it. `compat` stands for
/// them all, as it comes with glibc.
#[test]
fn only_a_dynamic_build_loads_the_hosts_name_service_modules() {
    let mut cluster = named(2, Security::Plain);
    let services = "passwd: compat files\ngroup: compat files\nhosts: compat files\n";
    std::fs::write(cluster.path("nsswitch.conf"), services).unwrap();
    publish(&cluster, &addresses(&cluster, 2));
    cluster.form(2);
    let is_dynamic = Ran::of(std::process::Command::new("ldd").arg(init_under_test())).out.contains("libc.so");
    let mapped = std::fs::read_to_string(format!("/proc/{}/maps", cluster[0].pid())).unwrap();
    assert_eq!(mapped.contains("libnss_compat"), is_dynamic);
}
