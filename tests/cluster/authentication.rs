//! The root password.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::support::*;

crate::on_each_version!(no_anonymous_write_gets_through_from_launch);

fn no_anonymous_write_gets_through_from_launch(version: &str) {
    hammer_while_forming(Cluster::new(3, version, Security::Password));
}

#[test]
fn no_write_without_the_password_gets_through_mutual_tls() {
    hammer_while_forming(Cluster::new(3, main_etcd(), Security::Full));
}

#[test]
fn a_restored_cluster_gets_authentication_before_it_opens() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.save_snapshot(0, "db-1");
    cluster
        .stop(0..1, SIGKILL)
        .wipe(0..1)
        .list(0..3)
        .set("ETCD_DISASTER_RECOVERY", "yes")
        .set("ETCD_ROOT_PASSWORD", PASSWORD)
        .set("ETCD_BCRYPT_COST", "4");
    cluster.access.password = Some(PASSWORD.to_owned());
    hammer_while_forming(cluster);
}

fn hammer_while_forming(mut cluster: Cluster) {
    let outsider = Access { password: None, ..cluster.access.clone() };
    let urls: Vec<_> = cluster.members[..3]
        .iter()
        .flat_map(|member| [member.client_url(), member.peer_url()])
        .map(str::to_owned)
        .collect();
    let (is_formed, started) = (AtomicBool::new(false), Instant::now());
    let hammer = |url: &str| {
        let mut refused = 0;
        while !is_formed.load(Ordering::Relaxed) && started.elapsed() < Duration::from_secs(120) {
            let error = outsider.put(url, "intruder", "").expect_err("an outsider wrote");
            refused += usize::from(error.contains("etcdserver:") || error.contains("auth:"));
            // Six of these would otherwise take the CPU from what they watch.
            std::thread::sleep(Duration::from_millis(2));
        }
        refused
    };
    let refused: usize = std::thread::scope(|scope| {
        let hammers: Vec<_> = urls.iter().map(|url| scope.spawn(|| hammer(url))).collect();
        cluster.form(3);
        is_formed.store(true, Ordering::Relaxed);
        hammers.into_iter().map(|hammer| hammer.join().unwrap()).sum()
    });
    assert!(refused > 0, "the outsider never reached etcd");
    assert_eq!(cluster.get(0, "intruder"), None);
}

crate::plain_and_secure!(no_secret_is_in_a_log_an_argument_list_or_a_readable_file);

fn no_secret_is_in_a_log_an_argument_list_or_a_readable_file(security: Security) {
    let mut cluster =
        Cluster::new(3, main_etcd(), if security == Security::Plain { Security::Password } else { security });
    cluster.set("BITNAMI_DEBUG", "true").form(3);
    cluster.stop(2..3, SIGKILL).wipe(2..3).start(2..3).settles(0..3);
    cluster[3].env = cluster[0].env.clone();
    cluster[3].arguments = ["etcdctl", "watch", "key"].map(String::from).into();
    cluster[3].start();
    until("etcdctl runs", || cluster.put(0, "key", "seen") > 0 && cluster[3].log().contains("seen"));

    let read = |path: String| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    for member in &cluster.members[..4] {
        assert!(!member.whole_log().contains(PASSWORD));
        for pid in children_of(member.pid()).into_iter().chain([member.pid()]) {
            assert!(!read(format!("/proc/{pid}/cmdline")).contains(PASSWORD));
        }
    }
    for member in &cluster.members[..3] {
        let environment = read(format!("/proc/{}/environ", member.etcd_pid()));
        assert!(environment.contains("PATH=") && !environment.contains(PASSWORD));
        assert_eq!(Ran::of(Command::new("grep").args(["-rlF", PASSWORD]).arg(&member.home)).out, "");
        assert!(!member.whole_log().contains(PASSWORD));
    }
}

#[test]
fn duties_go_on_after_a_simple_token_expires() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Password);
    cluster.set("ETCD_AUTH_TOKEN_TTL", "1");
    joins_after_tokens_expire(cluster);
}

#[test]
fn duties_go_on_after_a_jwt_expires() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Password);
    let key = cluster.path("jwt.pem");
    Ran::of(Command::new("openssl").args(["genrsa", "-out"]).arg(&key).arg("2048")).succeeds();
    cluster.set("ETCD_AUTH_TOKEN", format!("jwt,priv-key={},sign-method=RS256,ttl=2s", key.display()));
    joins_after_tokens_expire(cluster);
}

fn joins_after_tokens_expire(mut cluster: Cluster) {
    cluster.form(1);
    cluster.list(0..2).start(1..2).settles(0..2);
    // etcd logs this when the init's next look presents a token that has run out.
    let rejections = |cluster: &Cluster| cluster[0].log().matches("invalid auth token").count();
    let before = rejections(&cluster);
    until("a token expires", || rejections(&cluster) > before);
    cluster.list(0..3).start(2..3).settles(0..3);
    assert!(!cluster[2].log().contains("Asking the leader"));
    cluster[2].run(&["status"]).succeeds();
    cluster[2].run(&["prestop"]).succeeds();
    cluster.settles(0..2);
    cluster.list(0..1)[0].run(&["preupgrade"]).succeeds();
    cluster.settles(0..1);
}

crate::on_each_version!(a_wrong_or_missing_password_is_reported_and_the_member_serves);

fn a_wrong_or_missing_password_is_reported_and_the_member_serves(version: &str) {
    let mut cluster = Cluster::new(2, version, Security::Password);
    cluster.form(2);
    for (password, report) in
        [("wrong", "ETCD_ROOT_PASSWORD is not this cluster's root password"), ("", "ETCD_ROOT_PASSWORD is not set")]
    {
        cluster.stop(1..2, SIGTERM)[1]
            .set("ETCD_ROOT_PASSWORD", password)
            .set("ALLOW_NONE_AUTHENTICATION", "yes")
            .start();
        cluster[1].logs(&["ERROR", report]);
        cluster.settles(0..2);
        cluster[1].becomes_ready();
        cluster[1].run(&["status"]).fails_saying(&[report]);
    }
    cluster[0].stop(SIGKILL);
    cluster[1].run(&["health", "live"]).succeeds();
    cluster[1].run(&["health", "ready"]).fails_saying(&["not ready"]);
}

#[test]
fn an_empty_member_with_the_wrong_password_neither_founds_nor_joins() {
    let mut cluster = Cluster::new(2, main_etcd(), Security::Password);
    cluster[1].set("ETCD_ROOT_PASSWORD", "wrong");
    cluster.start(0..2)[0].logs(&["Waiting: no answer from m-1", "different ETCD_ROOT_PASSWORD"]);
    cluster.stop(0..1, SIGTERM).list(0..1).form(1);
    cluster[1].logs(&["Waiting", "ETCD_ROOT_PASSWORD is not this cluster's root password"]);
    cluster.settles(0..1);
}

crate::on_each_version!(an_open_cluster_is_closed_unless_the_user_allows_it_open);

fn an_open_cluster_is_closed_unless_the_user_allows_it_open(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    cluster.form(3);
    cluster.stop(0..3, SIGKILL).set("ETCD_ROOT_PASSWORD", PASSWORD).set("ETCD_BCRYPT_COST", "4").form(3);
    cluster[0].logs(&["WARN", "this cluster has authentication off"]);
    cluster.put(0, "key", "value");

    cluster.stop(0..3, SIGKILL).set("ALLOW_NONE_AUTHENTICATION", "no").start(0..3);
    until("anonymous reads are refused", || {
        cluster.access.read(cluster[0].client_url(), "key").is_err_and(|error| error.contains("user name is empty"))
    });
    cluster.access.password = Some(PASSWORD.to_owned());
    assert_eq!(cluster.get(1, "key").as_deref(), Some("value"));
    assert!((0..3).all(|index| !cluster[index].log().contains(" ERROR ")));
}
