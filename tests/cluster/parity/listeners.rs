//! Readiness follows what clients get, and the waiting room is as strict as etcd's own port.

use std::fs;
use std::process::Command;

use super::certificates::{EXPIRED, Recipe, USUAL, openssl};
use crate::support::*;

#[test]
fn a_lone_member_whose_peer_certificate_has_expired_is_ready_and_saves_snapshots() {
    let mut cluster = Recipe { dates: EXPIRED, ..USUAL }.cluster(1);
    cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "1s").form_until_ready(1);
    cluster[0].run(&["health", "live"]).succeeds();
    cluster[0].logs(&["Saved"]);
}

#[test]
fn a_member_whose_client_port_takes_only_the_applications_name_is_ready() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Full);
    let application = cluster.authority.issue("application", &["application.test"]);
    cluster.access.tls = Some((cluster.authority.path.clone(), application));
    cluster.set("ETCD_CLIENT_CERT_ALLOWED_HOSTNAME", "application.test").form_until_ready(1);
}

#[test]
fn a_member_that_listens_on_every_address_is_ready_where_ipv6_is_off() {
    in_own_network(|| {
        fs::write("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "1").unwrap();
        let mut cluster = Cluster::on_subnet("127.0.1".to_owned(), 1, main_etcd(), Security::Password);
        cluster.set("ETCD_LISTEN_CLIENT_URLS", format!("http://[::]:{CLIENT_PORT}"));
        cluster.set("ETCD_LISTEN_PEER_URLS", format!("http://[::]:{PEER_PORT}")).form_until_ready(1);
    });
}

/// Whether the peer port of the first member answers a request from `openssl s_client`.
fn answers(cluster: &Cluster, options: &str) -> bool {
    let client = format!("openssl s_client -quiet -connect {}:{PEER_PORT} {options}", cluster[0].address);
    let script = format!("printf 'GET /version HTTP/1.0\\r\\n\\r\\n' | {client}");
    Ran::of(Command::new("sh").args(["-c", &script]).current_dir(cluster.path(""))).out.starts_with("HTTP/")
}

const USUAL_CALLER: &str = "-cert leaf.crt -key leaf.key";

/// Under plain etcd and in the waiting room, the usual caller is answered, and one with `refused` options is not.
fn is_as_strict_as_etcd(cluster: &mut Cluster, refused: &str) {
    for start in [Member::start_bare, Member::start] {
        start(&mut cluster[0]);
        until("it answers", || answers(cluster, USUAL_CALLER));
        assert!(!answers(cluster, refused));
        cluster[0].stop(SIGKILL);
        let _may_not_exist = fs::remove_dir_all(cluster[0].data_dir());
    }
}

/// Another certificate of the same CA. Returns the options that present it.
fn other_caller(cluster: &Cluster, names: &str) -> &'static str {
    let directory = cluster.path("");
    fs::write(cluster.path("extensions"), format!("subjectAltName={names}")).unwrap();
    openssl(&directory, "req -new -subj /CN=other -key leaf.key -out csr");
    openssl(
        &directory,
        "ca -batch -config ca.cnf -extfile extensions -in csr -cert root.crt -keyfile root.key -days 1 -out other.crt",
    );
    "-cert other.crt -key leaf.key"
}

#[test]
fn the_waiting_room_takes_only_etcds_versions_and_suites() {
    let mut cluster = USUAL.cluster(2);
    is_as_strict_as_etcd(cluster.set("ETCD_TLS_MIN_VERSION", "TLS1.3"), &format!("{USUAL_CALLER} -tls1_2"));
    cluster.set("ETCD_TLS_MIN_VERSION", "TLS1.2").set("ETCD_CIPHER_SUITES", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256");
    is_as_strict_as_etcd(&mut cluster, &format!("{USUAL_CALLER} -tls1_2 -cipher ECDHE-ECDSA-AES256-GCM-SHA384"));
}

#[test]
fn the_waiting_room_takes_only_etcds_allowed_names() {
    for (variable, allowed) in [("ETCD_PEER_CERT_ALLOWED_CN", "leaf"), ("ETCD_PEER_CERT_ALLOWED_HOSTNAME", "m-1.etcd")]
    {
        let mut cluster = USUAL.cluster(2);
        let other = other_caller(&cluster, "IP:127.0.0.1");
        is_as_strict_as_etcd(cluster.set(variable, allowed), other);
    }
}

#[test]
fn the_waiting_room_refuses_a_caller_whose_certificate_names_another_address() {
    let mut cluster = USUAL.cluster(2);
    let other = other_caller(&cluster, "IP:192.0.2.1");
    is_as_strict_as_etcd(&mut cluster, other);
}

#[test]
fn the_waiting_room_refuses_a_revoked_certificate() {
    let mut cluster = USUAL.cluster(2);
    let (other, directory) = (other_caller(&cluster, "IP:127.0.0.1"), cluster.path(""));
    let as_ca = "ca -config ca.cnf -cert root.crt -keyfile root.key";
    // A reason makes it a list of version 2, and from 3.6 on etcd reads no other.
    let reason = if minor_of(main_etcd()) < 6 { "" } else { " -crl_reason keyCompromise" };
    openssl(&directory, &format!("{as_ca} -revoke other.crt{reason}"));
    openssl(&directory, &format!("{as_ca} -gencrl -crldays 1 -out crl.pem"));
    openssl(&directory, "crl -in crl.pem -outform DER -out crl.der");
    is_as_strict_as_etcd(cluster.set("ETCD_PEER_CRL_FILE", directory.join("crl.der")), other);
}

#[test]
fn an_auto_tls_certificate_that_has_expired_is_renewed_and_its_expiry_exported() {
    let mut cluster = Cluster::plain(1);
    let secure = cluster[0].peer_url().replace("http:", "https:");
    cluster.set("ETCD_LISTEN_PEER_URLS", &secure).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &secure);
    cluster.set("ETCD_PEER_AUTO_TLS", "true").with_http().list(0..1).form_until_ready(1);
    Recipe { dates: EXPIRED, ..USUAL }.make(&cluster.stop(0..1, SIGTERM).path(""));
    for (from, to) in [("leaf.crt", "cert.pem"), ("leaf.key", "key.pem")] {
        fs::copy(cluster.path(from), cluster[0].data_dir().join("fixtures/peer").join(to)).unwrap();
    }
    cluster.form_until_ready(1);
    cluster[0].logs(&["WARN", "auto-TLS certificate", "expired at 2021"]);
    let metrics = cluster[0].fetch("/metrics").1;
    let expiry = metrics.lines().find(|line| line.contains("peer-auto-tls")).unwrap_or_else(|| panic!("{metrics}"));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(expiry.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap() > now, "{expiry}");
}
