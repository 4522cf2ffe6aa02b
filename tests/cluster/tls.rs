//! TLS in the waiting room and in the init's own calls.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

crate::on_each_version!(auto_tls_forms_a_cluster_and_replaces_a_member);

fn use_https(cluster: &mut Cluster) {
    for member in &mut cluster.members {
        member.env.values_mut().for_each(|value| *value = value.replace("http://", "https://"));
    }
}

fn forms_and_replaces_a_member(mut cluster: Cluster) {
    let all_are_ready = |cluster: &Cluster| (0..3).for_each(|index| cluster[index].becomes_ready());
    all_are_ready(cluster.start(0..3));
    cluster[0].run(&["etcdctl", "put", "key", "value"]).succeeds();
    all_are_ready(cluster.stop(2..3, SIGKILL).wipe(2..3).start(2..3));
    assert_eq!(cluster[2].run(&["etcdctl", "get", "key"]).succeeds().out, "key\nvalue\n");
}

fn auto_tls_forms_a_cluster_and_replaces_a_member(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Password);
    use_https(cluster.set("ETCD_AUTO_TLS", "true").set("ETCD_PEER_AUTO_TLS", "true"));
    forms_and_replaces_a_member(cluster);
}

/// A certificate for every member, as `openssl req -x509` makes it: marked as a CA.
fn self_signed(cluster: &Cluster, key_kind: &[&str]) -> (PathBuf, PathBuf) {
    let (certificate, key) = (cluster.path("shared.crt"), cluster.path("shared.key"));
    let names: Vec<_> = cluster.members.iter().map(|member| format!("IP:{}", member.address)).collect();
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-nodes", "-subj", "/CN=etcd", "-newkey"]).args(key_kind);
    openssl.args(["-addext", &format!("subjectAltName=IP:127.0.0.1,{}", names.join(","))]);
    Ran::of(openssl.arg("-out").arg(&certificate).arg("-keyout").arg(&key)).succeeds();
    (certificate, key)
}

#[test]
fn one_self_signed_rsa_certificate_can_be_its_own_authority() {
    let mut cluster = Cluster::plain(3);
    let (certificate, key) = self_signed(&cluster, &["rsa:2048"]);
    for side in ["ETCD_", "ETCD_PEER_"] {
        cluster.set(&format!("{side}CERT_FILE"), &certificate).set(&format!("{side}KEY_FILE"), &key);
        cluster.set(&format!("{side}TRUSTED_CA_FILE"), &certificate);
    }
    use_https(&mut cluster);
    forms_and_replaces_a_member(cluster);
}

#[test]
fn server_tls_with_no_ca_file_and_no_local_name_works() {
    let mut cluster = Cluster::new(3, main_etcd(), Security::Full);
    let (certificate, key) = cluster.authority.issue("public", &["etcd.example"]);
    cluster
        .set("ETCD_CERT_FILE", certificate)
        .set("ETCD_KEY_FILE", key)
        .set("ETCD_TRUSTED_CA_FILE", "")
        .set("ETCD_CLIENT_CERT_AUTH", "");
    forms_and_replaces_a_member(cluster);
}

#[test]
fn a_wrong_ca_or_name_is_reported_and_a_rotated_certificate_is_picked_up() {
    let mut cluster = Cluster::new(2, main_etcd(), Security::Full);
    let (file, address) = ("ETCD_PEER_m-1", cluster[1].address.clone());
    Authority::new(&cluster.path(""), "strangers").issue(file, &[&address, "127.0.0.1"]);
    cluster.start(0..2)[0].logs(&["Waiting: no answer from m-1", "not signed by our trusted CA"]);
    cluster[1].logs(&["Waiting: no answer from m-0", "refuses our certificate"]);

    cluster.authority.issue(file, &["elsewhere.test"]);
    cluster[0].logs(&["Waiting: no answer from m-1", "not valid for name", "elsewhere.test"]);
    assert!(!cluster[0].has_data() && !cluster[1].has_data());

    cluster.authority.issue(file, &[&address, "127.0.0.1"]);
    cluster.settles(0..2);
}

#[test]
fn a_running_leader_picks_up_rotated_certificates() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Full);
    cluster.form(1);
    let address = cluster[0].address.clone();
    for file in ["ETCD_m-0", "ETCD_PEER_m-0"] {
        cluster.authority.issue(file, &[&address, "127.0.0.1"]);
    }
    cluster.list(0..2).start(1..2).settles(0..2);
    cluster[0].logs(&["promoting the learner"]);
}

#[test]
fn a_key_that_only_etcd_can_use_never_stops_a_member_with_data() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    let (certificate, key) = self_signed(&cluster, &["rsa:1024"]);
    cluster.stop(0..1, SIGTERM).set("ETCD_PEER_CERT_FILE", certificate).set("ETCD_PEER_KEY_FILE", key).form(1);
    cluster[0].logs(&["WARN", "ETCD_PEER_KEY_FILE", "cannot use this pair"]);

    let (_, other_key) = cluster.authority.issue("other", &[]);
    let (certificate, _) = cluster.authority.issue("own", &[]);
    cluster[0].set("ETCD_PEER_CERT_FILE", certificate).set("ETCD_PEER_KEY_FILE", other_key);
    cluster[0].run(&["config"]).fails_saying(&["does not go with ETCD_PEER_CERT_FILE"]);
}
